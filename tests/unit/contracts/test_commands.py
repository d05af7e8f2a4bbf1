"""`usage`, `unbilled`, `close` and the amendments, as they are typed."""

import click
import pytest

from exporter.cli.main import cli
from exporter.errors import InputError
from exporter.model.clusters import Node
from tests.unit.contracts.helpers import A_DOLLAR, cluster, command, document, sheet
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, MAY, T0, reading

A_DAY = ("--start", "2025-04-02", "--end", "2025-04-03", "--reason", "why")


@pytest.fixture
def closing(tmp_path):
    (tmp_path / "prices.yaml").write_text(A_DOLLAR)
    return "close", "--period", APRIL, "--prices", tmp_path / "prices.yaml"


def test_usage_steps_follow_the_calendar_and_are_cut_to_the_window(ledger):
    ledger.write(cluster({"workers": 1}, [("c6g.2xlarge", "spot")]), T0, MAY.end)
    window = ("usage", "--start", "2025-04-30T22:00", "--end", "2025-05-01T01:30")
    rows = document(ledger, *window, "--step", "month", "--by", "capacity_type,cluster")["rows"]
    assert [
        (r["start"][5:16], r["end"][5:16], r["capacity_type"], r["cluster"], r["seconds"] / HOUR)
        for r in rows
    ] == [
        ("04-30T22:00", "05-01T00:00", "on-demand", "c1", 8),
        ("04-30T22:00", "05-01T00:00", "spot", "c1", 16),
        ("05-01T00:00", "05-01T01:30", "on-demand", "c1", 6),
        ("05-01T00:00", "05-01T01:30", "spot", "c1", 12),
    ]
    hourly = sheet(command(ledger, *window, "--step", "hour", "--meter", "memory", "--format", "csv"))
    assert [int(row["seconds"]) / HOUR for row in hourly] == [32, 32, 32, 16]


def test_a_meter_that_is_known_in_part_says_how_much_is_not(ledger):
    ledger.import_(4, T0, T0 + DAY)
    ledger.write(cluster({"workers": 2}), T0 + DAY, T0 + 2 * DAY, departed=True)
    usage = ("usage", "--period", APRIL, "--meter", "node")
    daily, whole = (document(ledger, *usage, *more)["rows"] for more in (["--step", "day"], []))
    assert [(row["seconds"], row["unknown_seconds"]) for row in daily + whole] == [
        (None, DAY),
        (2 * DAY, 0),
        (2 * DAY, DAY),
    ]
    assert ">=48.00" in command(ledger, *usage)


def test_a_mistyped_account_is_not_an_empty_answer(ledger):
    ledger.write(reading(), T0, APRIL.end)
    with pytest.raises(InputError, match="account 'acem'"):
        command(ledger, "usage", "--period", APRIL, "--account", "acem")


@pytest.mark.parametrize("vcpus", ["+16", "-16"])
def test_a_signed_vcpus_is_refused_and_names_add_vcpus(vcpus):
    with pytest.raises(click.BadParameter, match="--add-vcpus"):
        cli.main(["ledger", "amend", "c1", *A_DAY, "--vcpus", vcpus], standalone_mode=False)


def test_a_dry_run_shows_the_effect_and_amended_time_is_shown_as_such(ledger):
    ledger.write(reading(8), T0, APRIL.end)
    amend = ("ledger", "amend", "c1", *A_DAY, "--add-vcpus", -2)
    assert "5,760.00 before, 5,712.00 after" in command(ledger, *amend, "--dry-run")
    assert document(ledger, "ledger", "amendments") == {"amendments": []}
    assert command(ledger, *amend).startswith("Amendment 1 ")
    assert "amended" in command(ledger, "usage", "--period", APRIL, "--by", "quality")
    assert "Amended h" in command(ledger, "report", "--period", APRIL)


def test_one_outage_of_many_clusters_is_shown_once_with_one_mend(ledger, closing):
    for number in range(8):
        ledger.write(reading(id=f"c{number}"), T0, T0 + DAY)
        ledger.write(reading(id=f"c{number}"), T0 + 2 * DAY + number, APRIL.end)
    said = command(ledger, *closing, "--dry-run", status=1)
    assert (said.count("8 clusters (acme/c0, "), said.count("fix:")) == (1, 1)
    assert "import --prometheus URL --start 2025-04-02T00:00:00Z --end 2025-04-03T00:00:07Z" in said
    assert len(document(ledger, "report", "--period", APRIL)["exceptions"]) == 8


def test_open_unbilled_usage_stops_only_a_strict_close(ledger, closing):
    ledger.write(reading(nodes=[Node("lost", 16)]), T0, APRIL.end)
    command(ledger, *closing, "--dry-run")
    command(ledger, *closing, "--strict", status=1)
    command(
        ledger,
        "ledger",
        "waive",
        "c1",
        "--start",
        "2025-04-01",
        "--end",
        "2025-05-01",
        "--reason",
        "our fault",
    )
    command(ledger, *closing, "--strict")
    [episode] = document(ledger, "unbilled", "--period", APRIL)["episodes"]
    assert (episode["state"], episode["amount"], episode["nodes"][0]["name"]) == (
        "waived",
        "11520.00",
        "lost",
    )


@pytest.fixture
def by_month(tmp_path):
    (path := tmp_path / "prices.yaml").write_text(
        "currency: USD\nrates: [{from: 2025-01-01, cluster: {price: 180, per: month}}]"
    )
    return "--prices", path


def test_every_format_says_that_a_price_is_for_a_month(ledger, by_month):
    ledger.write(cluster({"workers": 1}), APRIL.start, APRIL.start + 15 * DAY, departed=True)
    command(ledger, "close", "--period", APRIL, *by_month)
    report = "report", "--period", APRIL, "--account", "acme"
    [line] = document(ledger, *report)["accounts"][0]["lines"]
    assert (line["months"], line["per"], line["amount"]) == ("0.5", "720", "90.00")
    assert "180/month" in command(ledger, *report)
    assert "per cluster-month" in command(ledger, *report, "--format", "html")
    assert sheet(command(ledger, *report, "--format", "csv"))[-1]["units"] == "0.5"


def test_a_longer_month_is_no_change_of_a_price_for_a_month(ledger, by_month):
    ledger.write(cluster({"workers": 1}), APRIL.start, APRIL.next.end + DAY)
    [change] = document(ledger, "report", "--period", APRIL.next, *by_month, "--compare")["comparisons"]
    assert (change["difference"], change["causes"]) == ("0.00", [])
