"""The real `serve` command, and what it exposes."""

import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import COMMAND, Process, eventually, free_port


class Series:
    """One scrape. Names are given without `hypershift_`."""

    def __init__(self, text):
        self.text = text
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]
        keys = [(sample.name, *sorted(sample.labels.items())) for sample in self.samples]
        assert len(keys) == len(set(keys)), "duplicate series"

    def select(self, metric, /, **labels):
        names = (metric, f"hypershift_{metric}")
        return [s for s in self.samples if s.name in names and labels.items() <= s.labels.items()]

    def value(self, metric, /, **labels):
        """The one matching series' value, or None if there is none."""
        found = self.select(metric, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def by(self, label, metric, /, **labels):
        found = self.select(metric, **labels)
        values = {sample.labels[label]: sample.value for sample in found}
        assert len(values) == len(found), found
        return values

    def total(self, metric, /, **labels):
        return sum(sample.value for sample in self.select(metric, **labels))


class Exporter(Process):
    subcommand = "serve"
    trust = None  # an SSL context, for an https URL
    token = None  # sent unless a request has headers of its own

    def __init__(self, folder, *arguments, command=COMMAND, **popen_options):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"
        log = folder / f"exporter-{self.port}.log"
        super().__init__(
            [*command, self.subcommand, "--listen", self.address, *arguments], log, **popen_options
        )

    def get(self, path, headers=None):
        if headers is None:
            headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        request = urllib.request.Request(self.url + path, headers=headers)
        with urllib.request.urlopen(request, timeout=60, context=self.trust) as reply:
            return reply.read()

    def wait_ready(self, timeout=60):
        def ready():
            if self.popen.poll() is not None:
                raise RuntimeError(f"the exporter ended:\n{self.log}")
            return self.get("/readyz")

        eventually(ready, timeout)
        return self

    def scrape(self):
        return Series(self.get("/metrics").decode())

    def expect(self, metric, value, /, timeout=45, **labels):
        """Wait until a series has this value; None for absent."""

        def check():
            series = self.scrape()
            found = series.value(metric, **labels)
            assert found == value, f"{metric}{labels} is {found}, not {value}\n{self.log[-2000:]}"
            return series

        return eventually(check, timeout)


class Console(Exporter):
    subcommand = "console"
