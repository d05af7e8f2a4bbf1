"""`import` from a real VictoriaMetrics, and from stand-ins for Thanos and Mimir."""

import gzip
import json
import sys
import threading
import time
import urllib.parse
import urllib.request
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from attrs import Factory, define

from exporter.cli.main import main
from exporter.sources.services import prometheus
from tests.support.processes import run_command
from tests.support.prometheus import Prometheus
from tests.support.remote_write import STALE, remote_write
from tests.support.victoria_metrics import VictoriaMetrics
from tests.unit.ledger.helpers import APRIL, HOUR, T0, Ledger


def labels(id, **more):
    return {"_id": id, "namespace": "acme", "name": id} | more


def scraped(start, end, value):
    return [(T0 + second, value) for second in range(start, end, 30)]


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(str(tmp_path / "ledger.db"))
    yield ledger
    ledger.database.close()


@define
class Clock:
    """Its time passes only in sleep."""

    waits: list = Factory(list)
    on_sleep: object = None

    def sleep(self, seconds):
        self.waits.append(seconds)
        if self.on_sleep:
            self.on_sleep()

    def monotonic(self):
        return sum(self.waits)

    def time(self):
        return T0 + sum(self.waits)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(prometheus, "time", Clock())
    return prometheus.time


@pytest.fixture
def import_(ledger, clock, monkeypatch, capsys):
    """Run the command in this process, over the first six hours of April. Return its status and all it printed."""
    monkeypatch.setattr("exporter.cli.main.guard_streams", lambda: None)
    monkeypatch.setattr("exporter.cli.logs.configure_logging", lambda: None)

    def run(url, *options):
        hours = ("--start", "2025-04-01", "--end", "2025-04-01T06:00Z")
        arguments = ["import", "--prometheus", url, "--ledger", ledger.location, *hours, *options]
        monkeypatch.setattr(sys, "argv", ["hypershift-exporter", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, "".join(capsys.readouterr())

    return run


@pytest.fixture(scope="module")
def victoria(tmp_path_factory):
    with VictoriaMetrics(tmp_path_factory.mktemp("victoria"), prefix="/select/42:7/prometheus") as server:
        first, second = scraped(HOUR, 2 * HOUR, 8), scraped(4 * HOUR, 5 * HOUR, 12)
        now = int(time.time())
        server.write(
            [
                # Each sample comes twice, as from two Prometheus servers with the same labels.
                (labels("c1"), sorted(2 * (first + second))),
                (labels("c2"), [*scraped(HOUR, HOUR + 600, 4), (T0 + HOUR + 600, STALE)]),
                (labels("new"), [(now - 40, 2), (now - 2, 6)]),
            ]
        )
        yield server


def test_victoria_metrics_gives_its_raw_samples_and_the_stretches_without_any_are_named(
    victoria, import_, ledger
):
    assert import_(f"{victoria.root}/select", "--tenant", "42:7", "--chunk", "50m") == (
        0,
        "Read 2 clusters from 2025-04-01T01:00:00Z to 2025-04-01T04:59:30Z; "
        "2.15 cluster-hours were not imported before.\n"
        "No samples from 2025-04-01T00:00:00Z to 2025-04-01T01:00:00Z (1h0m).\n"
        "No samples from 2025-04-01T01:59:30Z to 2025-04-01T04:00:00Z (2h0m).\n"
        "No samples from 2025-04-01T04:59:30Z to 2025-04-01T06:00:00Z (1h0m).\n"
        "note: the samples begin after --start; check the store's retention, "
        "and if Thanos has only downsampled data, add --downsampled\n",
    )
    assert ledger.spans("c1", show="basis") == [
        (HOUR, 2 * HOUR - 30, 8, "imported"),
        (2 * HOUR - 30, 4 * HOUR, 8, "bridged"),
        (4 * HOUR, 5 * HOUR - 30, 12, "imported"),
    ]
    assert ledger.spans("c2", show="basis") == [(HOUR, HOUR + 600, 4, "imported")]


def test_the_latency_offset_of_victoria_metrics_hides_no_sample(victoria, import_, ledger):
    now = int(time.time())
    since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now - HOUR))
    assert import_(victoria.url, "--start", since, "--end", "2999-01-01")[0] == 0
    spans = ledger.spans("new", start=now - HOUR, end=now + HOUR, now=now + HOUR)
    assert [vcpus for _, _, vcpus, _ in spans] == [2, 6]


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [
        ("", ["--tenant", "42:7"], "that of vmselect in /select"),
        ("/select", ["--tenant", "acme"], "is a number"),
        ("/select/42:7/prometheus", ["--tenant", "1"], "the URL names the tenant 42:7"),
        ("/select/42:7/prometheus", ["--selector", "max by (_id) (hypershift_cluster_vcpus)"], "--selector"),
        ("/select/42:7/prometheus", ["--downsampled", "0s"], "from 1m to 24h"),
    ],
)
def test_what_victoria_metrics_cannot_answer_truly_is_refused(
    victoria, import_, ledger, path, options, cause
):
    status, printed = import_(victoria.root + path, *options)
    assert (status, cause in printed, ledger.rows()) == (2, True, 0), printed


def test_samples_that_victoria_metrics_has_thinned_are_read_only_on_request(tmp_path, import_, ledger):
    # Its downsampling is this deduplication, applied to old samples.
    with VictoriaMetrics(tmp_path, flags=["-dedup.minScrapeInterval=1h"]) as server:
        sizes = scraped(10 - 2 * HOUR, 2 * HOUR, 8) + scraped(2 * HOUR + 10, 3 * HOUR, -1)
        server.write([(labels("c1"), sizes + scraped(3 * HOUR + 10, 8 * HOUR, 12))])
        for options in ([], ["--downsampled", "5m"]):
            status, printed = import_(server.url, *options)
            assert (status, "like --downsampled 1h" in printed, ledger.rows()) == (2, True, 0), printed
        status, printed = import_(server.url, "--downsampled", "1h")
    assert (status, "as downsampled data; 6.00 cluster-hours" in printed) == (0, True), printed
    assert ledger.spans(show="basis") == [
        (0, 2 * HOUR - 20, 8, "downsampled"),
        (2 * HOUR - 20, 3 * HOUR - 20, 8, "bridged"),
        (3 * HOUR - 20, 6 * HOUR, 12, "downsampled"),
    ]


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    """A real Prometheus that holds what Thanos would: raw samples of one hour, and each hour's mean and minimum."""

    def hourly(aggregate, *values):
        return labels("c1", block=aggregate, tenant_id="east"), [
            (T0 + hour * HOUR - 0.001, value) for hour, value in enumerate(values)
        ]

    flags = ["--web.enable-remote-write-receiver"]
    with Prometheus(tmp_path_factory.mktemp("blocks"), flags=flags) as server:
        raw = scraped(5 * HOUR, 5 * HOUR + 1800, 20) + scraped(5 * HOUR + 1800, 6 * HOUR, 10)
        remote_write(
            server.url,
            [
                hourly("mean", 8, 8, 8.5, 5.5, 12, 12, 15),
                hourly("min", 8, 8, 8, -1, 12, 12, 10),
                (labels("c1", block="raw", tenant_id="east"), raw),
            ],
        )
        yield server


@define
class StandIn:
    url: str = ""
    requests: list = Factory(list)  # the headers and parameters of each
    status: int = 200
    headers: dict = Factory(dict)
    body: dict = Factory(dict)
    sound_answers: int = 0  # how many come before the three above apply
    mishaps: dict = Factory(dict)  # by the number of a request, what answers it in the store's place
    server: object = None


@pytest.fixture
def store(blocks):
    """Chooses among the blocks as Thanos does, and answers with the faults that a test gives it."""
    stand_in = StandIn()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
            stand_in.requests.append((self.headers, asked))
            if mishap := stand_in.mishaps.get(len(stand_in.requests)):
                mishap(self)
                return
            aggregate = "min" if "min_over_time" in asked["query"] else "mean"
            block = aggregate if int(asked["max_source_resolution"].removesuffix("s")) >= HOUR else "raw"
            query = asked["query"].replace("_vcpus", f'_vcpus{{block="{block}"}}')
            data = blocks.api("query", query=query, time=asked["time"])
            for series in data["result"]:
                del series["metric"]["block"]
            faults = stand_in if len(stand_in.requests) > stand_in.sound_answers else StandIn()
            body = json.dumps({"status": "success", "data": data} | faults.body).encode()
            self.send_response(faults.status)
            for name, value in {"Content-Length": len(body), **faults.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stand_in.url, stand_in.server = f"http://127.0.0.1:{server.server_port}", server
        yield stand_in
        server.shutdown()


def test_the_means_of_thanos_keep_their_sums_and_yield_to_raw_samples(store, import_, ledger):
    assert import_(store.url, "--downsampled", "1h")[0] == 0
    assert "No samples from 2025-04-01T00:00:00Z to 2025-04-01T05:00:00Z" in import_(store.url)[1]
    assert ledger.spans(show="basis") == [
        (0, HOUR + 1800, 8, "downsampled"),
        (HOUR + 1800, 2 * HOUR, 9, "downsampled"),
        (2 * HOUR, 3 * HOUR, 9, "bridged"),  # The mean of 5.5 is half 12 and half -1.
        (3 * HOUR, 5 * HOUR, 12, "downsampled"),
        (5 * HOUR, 5 * HOUR + 1800, 20, "imported"),
        (5 * HOUR + 1800, 6 * HOUR, 10, "imported"),
    ]
    assert (
        "downsampled" in run_command("explain", "c1", "--period", APRIL, "--ledger", ledger.location).stdout
    )


def test_every_request_names_the_tenant_and_asks_for_a_whole_answer(store, import_):
    assert import_(f"{store.url}?partial_response=true&dedup=false", "--tenant", "east")[0] == 0
    assert len(store.requests) == 3
    for headers, asked in store.requests:
        assert (headers["X-Scope-OrgID"], headers["THANOS-TENANT"]) == ("east", "east")
        assert headers["M3-Limit-Require-Exhaustive"] == "true"
        wanted = {"partial_response": "false", "deny_partial_response": "1", "nocache": "1", "dedup": "false"}
        assert wanted.items() <= asked.items()


def test_a_thanos_that_ignores_the_tenant_is_refused(store, import_, ledger):
    status, printed = import_(store.url, "--tenant", "west")
    assert (status, '{tenant_id="west"}' in printed, ledger.rows()) == (2, True, 0), printed


@pytest.mark.parametrize(
    ("fault", "value", "cause"),
    [
        ("body", {"warnings": ["query result may contain partial data"]}, "may contain partial data"),
        ("body", {"isPartial": True}, "isPartial"),
        ("headers", {"M3-Results-Limited": "max_fetch_series_limit_applied"}, "max_fetch_series"),
        ("headers", {"Content-Length": 10**6}, "IncompleteRead"),
        ("status", 206, "HTTP 206"),
        ("status", 503, "HTTP 503"),
    ],
)
def test_a_partial_answer_is_refused(store, import_, ledger, fault, value, cause):
    setattr(store, fault, value)
    status, printed = import_(store.url, "--chunk", "6h")
    assert (status, cause in printed, ledger.rows()) == (2, True, 0), printed


def test_a_failure_midway_says_how_far_the_import_came(store, import_, ledger):
    store.body, store.sound_answers = {"isPartial": True}, 1
    status, printed = import_(store.url, "--start", "2025-04-01T05:00Z", "--chunk", "20m")
    assert (status, "the time before 2025-04-01T05:20:00Z is imported" in printed) == (2, True), printed
    assert ledger.spans() == [(5 * HOUR, 5 * HOUR + 1200, 20, "estimated")]


def refusal(status, headers=(), body=b"<html>Busy</html>"):
    def answer(handler):
        handler.send_response(status)
        for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body)

    return answer


NO_SERIES = b'{"status": "success", "data": {"result": []}}'
IN_THREE_QUERIES = ("--start", "2025-04-01T05:00Z", "--chunk", "20m")


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        (refusal(429), "HTTP 429, Too Many Requests"),
        (refusal(502), "HTTP 502"),
        (refusal(503, body=b'{"status": "error", "error": "no room for secret"}'), "no room for ***"),
        (refusal(504, body=NO_SERIES), "HTTP 504"),
        (refusal(200, {"Content-Length": 999}, NO_SERIES), "IncompleteRead"),
        (refusal(200, {"Content-Encoding": "gzip"}, gzip.compress(NO_SERIES)[:-9]), "ended before"),
        (lambda handler: None, "closed connection"),
    ],
)
def test_a_failure_that_passes_is_noted_and_costs_no_sample(store, import_, ledger, mishap, cause):
    store.mishaps = {1: mishap, 3: mishap, 4: mishap}
    status, printed = import_(store.url, *IN_THREE_QUERIES, "--header", "X-Key: secret")
    assert (status, printed.count(cause), printed.count("trying again in")) == (0, 3, 3), printed
    assert ledger.spans(show="basis") == [
        (5 * HOUR, 5 * HOUR + 1800, 20, "imported"),
        (5 * HOUR + 1800, 6 * HOUR, 10, "imported"),
    ]


def test_a_query_that_times_out_is_sent_again(store, import_, clock, monkeypatch):
    given_up = threading.Event()
    monkeypatch.setattr(prometheus, "_TIMEOUT_SECONDS", 1)
    store.mishaps, clock.on_sleep = {1: lambda handler: given_up.wait(30)}, given_up.set
    status, printed = import_(store.url, *IN_THREE_QUERIES)
    assert (status, "timed out; trying again" in printed) == (0, True), printed


def test_a_store_that_has_answered_is_waited_for_while_it_refuses_connections(store, import_, clock):
    def go_away():
        store.server.shutdown()
        store.server.socket.close()

    store.mishaps, clock.on_sleep = {2: refusal(503)}, go_away
    status, printed = import_(store.url, *IN_THREE_QUERIES)
    assert (status, printed.count("refused; trying again")) == (2, 10), printed
    assert "gave up after 12 tries; the time before 2025-04-01T05:20:00Z is imported" in printed
    assert clock.waits[0] <= 0.5
    assert 30 <= clock.waits[-1] <= 60

    clock.waits.clear()
    assert (import_(store.url)[0], clock.waits) == (2, [])


@pytest.mark.parametrize(
    ("retry_after", "least"),
    [("90", 90), (formatdate(T0 + 90, usegmt=True), 90), (formatdate(T0 - 90, usegmt=True), 0), ("soon", 0)],
)
def test_the_wait_is_as_long_as_the_store_asks(store, import_, clock, retry_after, least):
    store.mishaps = {1: refusal(429, {"Retry-After": retry_after})}
    assert import_(store.url)[0] == 0
    [wait] = clock.waits
    assert least < wait <= least + 0.5


@pytest.mark.parametrize(
    ("retry_after", "requests", "cause"),
    [("250", 3, "gave up after 3 tries"), ("9" * 400, 1, "it asks for a wait of 10m or more")],
)
def test_no_store_keeps_an_import_waiting_past_ten_minutes(store, import_, retry_after, requests, cause):
    store.status, store.headers = 429, {"Retry-After": retry_after}
    status, printed = import_(store.url)
    assert (status, len(store.requests), cause in printed) == (2, requests, True), printed


@pytest.mark.parametrize("status", [206, 302, 400, 401, 403, 404, 422, 500])
def test_a_failure_that_will_not_pass_is_not_retried(store, import_, status):
    store.status, store.headers = status, {"Retry-After": "1"}
    assert (import_(store.url)[0], len(store.requests)) == (2, 1)


def test_headers_come_from_options_a_file_or_the_environment(store, import_, tmp_path, monkeypatch):
    (tmp_path / "headers").write_text("Cookie: a=1; b=2\r\n\r\nX-Key:k\r\n")
    store.body = {"isPartial": False, "infos": ["only a remark"], "warnings": []}
    options = ("--header", "Authorization: Token a:b", "--header", "X-Team: t")
    assert import_(store.url, *options, "--header-file", tmp_path / "headers")[0] == 0
    sent = [store.requests[-1][0][name] for name in ("Authorization", "X-Team", "Cookie", "X-Key")]
    assert sent == ["Token a:b", "t", "a=1; b=2", "k"]
    monkeypatch.setenv("HYPERSHIFT_EXPORTER_HEADER", "Authorization: Token c\nX-Team: u v\n")
    assert import_(store.url)[0] == 0
    assert [store.requests[-1][0][name] for name in ("Authorization", "X-Team")] == ["Token c", "u v"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--header", 'Authorization: Token a"secret'], "no such key as *** or *** (HTTP 401)"),
        (["--header", "X-Team: t", "--header", "Token secret"], "header number 2 is not of the form"),
        (["--header", "X-Key: a\nX-Other: secret"], "header number 1"),
        (["--header", "X-Key: secrét secret"], "header number 1"),
        (["--header", "X-Key:", "secret"], "in quotes"),
        (["--header", "x-scope-orgid: secret", "--tenant", "east"], "X-Scope-OrgID is set twice"),
        (["--header-file", "/no/such/file"], "cannot read the header file"),
    ],
)
def test_the_value_of_a_header_reaches_no_output(store, import_, options, cause):
    store.status = 401
    store.body = {"status": "error", "error": 'no such key as a"secret or Token a\\"secret'}
    status, printed = import_(store.url, *options)
    assert (status, cause in printed, "secret" in printed) == (2, True, False), printed
