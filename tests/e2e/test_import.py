import json
import ssl
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from tests.support.processes import free_port, run_command
from tests.support.prometheus import Prometheus
from tests.support.remote_write import remote_write
from tests.unit.ledger.helpers import APRIL, HOUR, T0, Ledger, location, postgres, reading

__all__ = ["location", "postgres"]

TOKEN = "sha256~very-secret"
DAY_ONE = ("--start", "2025-04-01", "--end", "2025-04-02")


def each_minute(start, end, value):
    return [(T0 + second, value) for second in range(start, end, 60)]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    prod = {"_id": "c1", "namespace": "monitoring", "exported_namespace": "acme", "name": "prod"}
    lab = {"_id": "c2", "namespace": "globex", "name": "lab"}
    with Prometheus(
        tmp_path_factory.mktemp("prometheus"), flags=["--web.enable-remote-write-receiver"]
    ) as server:
        remote_write(
            server.url,
            [
                (prod | {"instance": "a"}, each_minute(0, HOUR, 8) + each_minute(HOUR, 2 * HOUR, 12)),
                (prod | {"instance": "b"}, each_minute(0, HOUR, 8)),
                (lab, each_minute(0, 600, 4) + each_minute(600, 1200, -1) + each_minute(HOUR, HOUR + 60, 2)),
                ({"name": "no-id"}, each_minute(0, 60, 100)),
            ],
        )
        yield server


def vcpu_seconds(location):
    result = run_command("report", "--period", APRIL, "--format", "json", "--ledger", location)
    return {
        (row["account"], row["name"]): row["vcpu_seconds"] for row in json.loads(result.stdout)["clusters"]
    }


def test_an_import_gives_a_report_whatever_its_chunks_and_repeating_it_changes_nothing(prometheus, location):
    def import_(*options):
        result = run_command("import", "--prometheus", prometheus.url, "--ledger", location, *options)
        assert result.returncode == 0, result.stderr
        return result

    import_("--start", "2025-04-01T00:30:30Z", "--end", "2025-04-02", "--chunk", "47m")
    assert "passed over 1 series" in import_(*DAY_ONE).stderr
    ledger = Ledger(location)
    last = 2 * HOUR  # The last sample holds for one scrape.
    assert ledger.spans("c1") == [(0, HOUR, 8, "estimated"), (HOUR, last, 12, "estimated")]
    assert ledger.spans("c2", show="basis") == [
        (0, 600, 4, "imported"),
        (600, HOUR, 2, "bridged"),
        (HOUR, HOUR + 300, 2, "imported"),
    ]
    assert vcpu_seconds(location) == {
        ("acme", "prod"): 8 * HOUR + 12 * (last - HOUR),
        ("globex", "lab"): 9000,
    }

    def contents():
        return [
            sorted(ledger.sql(f"SELECT * FROM {table}"))
            for table in ("objects", "state_tracks", "state_intervals")
        ]

    before = contents()
    assert "0.00 cluster-hours" in import_(*DAY_ONE, "--chunk", "31m").stdout
    assert contents() == before


def test_an_import_fills_only_what_was_not_observed(prometheus, tmp_path):
    ledger = Ledger(str(tmp_path / "ledger.db"))
    ledger.write(reading(6), T0 + 600, T0 + HOUR, departed=True)
    run_command("import", "--prometheus", prometheus.url, *DAY_ONE, "--ledger", ledger.location)
    in_use_again = HOUR, 2 * HOUR, 12, "estimated"
    assert ledger.spans() == [(0, 600, 8, "estimated"), (600, HOUR, 6, "observed"), in_use_again]


@pytest.fixture
def proxy(prometheus, tmp_path):
    """Stands in for the proxy that adds TLS and tokens to a cluster's Prometheus, and for its faults."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = 200, b""
            if self.headers["Authorization"] != f"Bearer {TOKEN}":
                status, body = (
                    401,
                    json.dumps({"status": "error", "error": self.headers["Authorization"]}).encode(),
                )
            elif self.path.startswith("/moved"):
                status = 302
            elif self.path.startswith("/partial"):
                body = b'{"status": "success", "data": {"result": []}, "warnings": ["a store is down"]}'
            else:
                body = urllib.request.urlopen(prometheus.url + self.path).read()
            self.send_response(status)
            self.send_header("Location", self.path.removeprefix("/moved"))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    (tmp_path / "token").write_text(TOKEN + "\n")
    (tmp_path / "old-token").write_text("expired-secret")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_import_uses_a_token_and_a_private_ca(proxy, tmp_path):
    credentials = ("--token-file", tmp_path / "token", "--ca-file", tmp_path / "ca.pem")
    result = run_command("import", "--prometheus", proxy, *DAY_ONE, *credentials)
    assert result.stdout.startswith("Read 2 clusters"), result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("{proxy} --token-file {folder}/token", "--ca-file"),
        ("{proxy} --token-file {folder}/old-token --ca-file {folder}/ca.pem", "HTTP 401"),
        ("{proxy}/moved --token-file {folder}/token --ca-file {folder}/ca.pem", "a redirect"),
        ("{proxy}/partial --token-file {folder}/token --ca-file {folder}/ca.pem", "a store is down"),
        ("http://user:secret@127.0.0.1:{unused_port}", "refused"),
        ("{prometheus}/graph", "not an answer of the Prometheus query API"),
        ("{prometheus} --selector sum(", "parse error in --selector"),
        ("{prometheus} --selector up{{job=}}", "parse error"),
        ("{prometheus} --selector other_metric", "has no samples of other_metric"),
    ],
)
def test_a_failed_import_names_the_cause_and_no_secret(proxy, prometheus, tmp_path, arguments, cause):
    arguments = arguments.format(
        proxy=proxy, folder=tmp_path, prometheus=prometheus.url, unused_port=free_port()
    )
    result = run_command("import", *DAY_ONE, "--prometheus", *arguments.split())
    assert (result.returncode, cause in result.stderr, "secret" in result.stderr) == (2, True, False), (
        result.stderr
    )
    assert not (tmp_path / "state").exists()
