"""A real Prometheus."""

import json
import urllib.parse
import urllib.request

import yaml

from tests.support.processes import Process, eventually, free_port
from tests.support.programs import program


class Prometheus(Process):
    def __init__(self, folder, targets=(), *, config=None, flags=()):
        """Scrape `targets` (HOST:PORT) every second. `config` replaces top-level keys of prometheus.yml."""
        folder.mkdir(parents=True, exist_ok=True)
        default = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [
                {"job_name": "hypershift-exporter", "static_configs": [{"targets": list(targets)}]}
            ],
        }
        (folder / "prometheus.yml").write_text(yaml.safe_dump(default | (config or {})))
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        super().__init__(
            [
                program("prometheus"),
                f"--config.file={folder}/prometheus.yml",
                f"--storage.tsdb.path={folder}/data",
                f"--web.listen-address={address}",
                *flags,
            ],
            folder / "prometheus.log",
        )
        eventually(lambda: self.api("query", query="1"))

    def api(self, path, **parameters):
        url = f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url, timeout=10) as response:
            return json.load(response)["data"]

    def query(self, expression):
        """An instant vector, as (labels, value) pairs."""
        return [
            (row["metric"], float(row["value"][1])) for row in self.api("query", query=expression)["result"]
        ]
