"""The API of real `console` and `serve` processes."""

import subprocess
import sys
import time
from pathlib import Path

import pytest
import requests

from exporter.demo.history import sample_fleet, seed_history
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.rating.price_file import EXAMPLE
from tests.support.api import ask, check_shape, printed
from tests.support.clock import MID_MONTH
from tests.support.exporter import Console, Exporter
from tests.support.processes import run_command
from tests.support.stored_ledgers import all_rows, run

pytestmark = pytest.mark.usefixtures("mid_month")

RUNNING = Period.containing(MID_MONTH)
OPEN = RUNNING.previous
CLOSED = OPEN.previous


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    location = str(tmp_path_factory.mktemp("api") / "ledger.db")
    seed_history(location, sample_fleet(), int(time.time()))
    for month in (CLOSED.previous, CLOSED):
        run("close", "--ledger", location, "--period", month, "--prices", EXAMPLE, "--accept-gaps", "a test")
    return location


@pytest.fixture(scope="module")
def console(ledger):
    before = all_rows(ledger)
    with Console(Path(ledger).parent, "--ledger", ledger, "--prices", EXAMPLE) as server:
        yield server.wait_ready()
    assert "Traceback" not in server.log, server.log
    assert all_rows(ledger) == before


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Exporter(tmp_path_factory.mktemp("demo"), "--demo") as server:
        yield server.wait_ready()
    assert "Traceback" not in server.log, server.log


@pytest.mark.parametrize(
    ("route", "query", "saved_as"),
    [
        ("report", {"period": OPEN}, f'inline; filename="{OPEN}-report.json"'),
        ("report", {"period": OPEN, "compare": "true", "max-gap": "10m"}, "inline"),
        (
            "report",
            {"period": OPEN, "account": "acme", "format": "html"},
            f'inline; filename="{OPEN}-acme.html"',
        ),
        ("report", {"period": CLOSED}, "inline"),
        ("report", {"period": CLOSED, "account": "acme"}, f'inline; filename="{CLOSED}-acme.json"'),
        ("report", {"period": CLOSED, "format": "table"}, f'inline; filename="{CLOSED}-report.txt"'),
        (
            "report",
            {"period": CLOSED, "format": "focus", "detail": "daily"},
            f'attachment; filename="{CLOSED}-report-daily.focus.csv"',
        ),
        ("usage", {"period": OPEN, "by": "cluster,instance_type", "step": "day"}, "inline"),
        (
            "usage",
            {"start": format_time(OPEN.start), "end": format_time(OPEN.end), "meter": "gpu", "format": "csv"},
            f'attachment; filename="{OPEN}-01-usage.csv"',
        ),
        ("unbilled", {"period": OPEN, "min-duration": "1h"}, f'inline; filename="{OPEN}-unbilled.json"'),
        ("showback", {"period": OPEN, "by": "label:team", "idle": "share"}, "inline"),
        ("showback", {"period": CLOSED, "account": "acme", "format": "csv"}, "attachment"),
        ("machines", {"period": CLOSED}, f'inline; filename="{CLOSED}-machines.json"'),
        ("margin", {"period": CLOSED}, f'inline; filename="{CLOSED}-margin.json"'),
    ],
)
def test_an_answer_is_the_commands_byte_for_byte(console, ledger, route, query, saved_as):
    reply = ask(console, route, **query)
    prices = [] if route == "machines" else ["--prices", EXAMPLE]
    expected = printed(route, query, "--ledger", ledger, *prices)
    assert (reply.status_code, reply.content) == (200, expected)
    assert b"acme" in reply.content or route in ("usage", "unbilled")
    assert reply.headers["Content-Disposition"].startswith(saved_as)
    if "format" not in query:
        check_shape(console, route, reply.json())


def test_a_forecast_needs_no_period_and_any_answer_can_be_saved(console):
    reply = ask(console, "report", forecast="", download="true", max_gap="7h")
    assert [reply.json()[key] for key in ("period", "status", "max_gap_seconds")] == [
        str(RUNNING),
        "forecast",
        25200,
    ]
    assert reply.headers["Content-Disposition"].startswith(
        f'attachment; filename="{RUNNING}-forecast-report.json"'
    )


def test_what_the_command_notes_beside_its_answer_comes_in_a_header(console):
    reply = ask(console, "showback", period=OPEN, by="label:größe\n", format="csv")
    assert r"the label 'gr\xf6\xdfe' is not on record" in reply.headers["Hypershift-Note"]
    reply = ask(console, "unbilled", period=OPEN, **{"max-gap": "1m"})
    assert "more may have run unbilled: for longer than `max-gap`" in reply.headers["Hypershift-Note"]


@pytest.mark.parametrize(
    ("target", "parameter", "words"),
    [
        ("report", "period", f"like `period={OPEN}`"),
        ("report?period=2026-13", "period", "is not a month"),
        ("report?{}&period=2026-01", "period", "given twice"),
        ("report?{}&account=", "account", "must not be empty"),
        ("report?{}&account=nobody", "account", "no usage and no charges"),
        ("report?{}&format=xml", "format", "not one of table, json"),
        ("report?{}&compare=maybe", "compare", "neither true nor false"),
        ("report?{}&compare&format=focus", "compare", "FOCUS has no place"),
        ("report?{}&detail=daily", "detail", "goes with `format=focus`"),
        ("report?{}&forecast", "forecast", "only the running month"),
        *((f"report?{{}}&{name}=x", name, "no parameter") for name in ("ledger", "prices", "split", "demo")),
        ("usage?start=2026-01-01", "end", "both `start` and `end`"),
        ("usage?start=2026-01-02&end=2026-01-01", "start", "before"),
        ("usage?{}&by=colour", "by", "is not a key"),
        ("usage?{}&cluster=%00%ff", "cluster", "no cluster"),
        ("usage?{}&account=nobody", "account", "no usage"),
        ("unbilled?{}&min_duration=soon", "min_duration", "not a duration"),
        ("showback?{}&top=-1", "top", "whole number"),
        ("showback?{}&account=acme&cluster=globex-lab", "cluster", "has no cluster with the name or ID"),
        ("margin?{}&account=nobody", "account", "no usage and no charges"),
        ("openapi.json?format=yaml", "format", "no parameter"),
    ],
)
def test_a_bad_parameter_is_named(console, target, parameter, words):
    reply = ask(console, target.format(f"period={OPEN}"))
    assert (reply.status_code, reply.json()["parameter"]) == (400, parameter)
    assert parameter in reply.json()["error"]
    assert words in reply.json()["error"]


def test_the_console_has_no_clusters_and_takes_no_writes(console):
    reply = ask(console, "clusters")
    assert (reply.status_code, "Only `serve` has clusters" in reply.json()["error"]) == (404, True)
    assert "/api/v1/clusters" not in ask(console, "openapi.json").json()["paths"]
    assert requests.post(f"{console.url}/api/v1/report", timeout=60).status_code == 405


@pytest.mark.parametrize("query", [{}, {"cluster": "globex/globex-lab"}, {"format": "csv"}])
def test_the_clusters_are_audits(demo, query):
    flags = (f"--{name}={value}" for name, value in query.items())
    audit = run_command("audit", "--demo", "--format=json", *flags)
    reply = ask(demo, "clusters", **query)
    assert "globex-lab" in reply.text
    assert reply.text.replace("\r\n", "\n") == audit.stdout
    if "format" not in query:
        check_shape(demo, "clusters", reply.json())


def test_schemathesis_finds_the_server_true_to_its_description(demo, tmp_path):
    """Half of its months have usage, so that it also sees real answers."""
    (tmp_path / "schemathesis.toml").write_text(
        f"""
[dictionaries.months]
values = ["{OPEN}", "{RUNNING}"]

[parameters]
"query.period" = {{ dictionary = "months", probability = 0.5 }}

[checks.positive_data_acceptance]
# No schema can say which accounts there are, or which parameters go together.
expected-statuses = [200, 400]
"""
    )
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{demo.url}/api/v1/openapi.json"]
    options = ["--url", demo.url, "--seed=1", "--max-examples=10", "--generation-database=none", "--no-color"]
    result = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Tested: 9" in result.stdout
