"""A real VictoriaMetrics, of one node."""

import json
import urllib.request

from tests.support.processes import Process, eventually, free_port
from tests.support.programs import system_program
from tests.support.remote_write import remote_write


class VictoriaMetrics(Process):
    def __init__(self, folder, *, prefix="", flags=()):
        """`prefix` goes before every path, as the tenant does in a cluster."""
        address = f"127.0.0.1:{free_port()}"
        self.root = f"http://{address}"
        self.url = self.root + prefix
        super().__init__(
            [
                system_program("victoria-metrics"),
                f"-storageDataPath={folder}/data",
                f"-httpListenAddr={address}",
                f"-http.pathPrefix={prefix}",
                "-retentionPeriod=100y",
                *flags,
            ],
            folder / "victoria-metrics.log",
        )
        eventually(lambda: self._get("/health"))

    def write(self, all_series):
        """Return once every series can be read."""
        remote_write(self.url, all_series)

        def readable():
            self._get("/internal/force_flush")
            lines = self._get('/api/v1/export?match[]={_id!=""}').splitlines()
            return len({str(json.loads(line)["metric"]) for line in lines}) == len(all_series)

        eventually(readable)

    def _get(self, path):
        with urllib.request.urlopen(self.url + path, timeout=10) as response:
            return response.read()
