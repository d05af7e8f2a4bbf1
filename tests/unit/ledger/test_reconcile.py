"""`reconcile`. A vCPU-hour is worth 0.171 / 4, so an m5.4xlarge is 0.684 an hour."""

import json
from decimal import Decimal

import pytest

from exporter.errors import InputError
from exporter.invoicing.verify import find_faults
from exporter.ledger.merging import merge_ledger
from exporter.migrations.copying import copy_ledger
from exporter.model.times import format_time
from tests.support.cloud_bills import TAG, hours, write_export
from tests.unit.contracts.helpers import command, document, prices
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, LATER, MAY, T0, Ledger
from tests.unit.ledger.machines import machine, run

PRICES = "currency: USD\nrates: [{from: 2025-01-01, vcpu: {price: 0.171, per: 4}}]\n"
A, END = machine("a"), 120 * HOUR
OF_A = hours("i-a", "m5.xlarge", T0, 120)
HIDDEN = hours("i-x", "m5.4xlarge", T0 + 10 * HOUR, 100, tag="c1")
BASE = Decimal("20.52")  # 120 hours of one m5.xlarge


class Desk:
    def __init__(self, ledger, folder):
        self.ledger, self._folder = ledger, folder
        (folder / "prices.yaml").write_text(PRICES)

    def text(self, *usages, options=(), status=1, tag=TAG):
        path = write_export(self._folder / "export.csv", usages)
        arguments = (
            "--cloud-bill",
            path,
            "--prices",
            self._folder / "prices.yaml",
            *(["--tag", tag] if tag else []),
        )
        return command(self.ledger, "reconcile", "--period", APRIL, *arguments, *options, status=status)

    def ask(self, *usages, record=False, **options):
        """(cluster, state, cloud hours, billed hours, worth) by instance."""
        self.last = json.loads(
            self.text(*usages, options=["--format=json", *["--record"] * record], **options)
        )
        return {
            row["instance_id"]: (
                *(row["id"], row["state"], row["cloud_seconds"] / HOUR, row["billed_seconds"] / HOUR),
                row["amount"],
            )
            for row in self.last["instances"]
        }

    def decide(self, kind, start=0, end=END, *more):
        times = "--start", format_time(T0 + start), "--end", format_time(T0 + end)
        command(self.ledger, "ledger", kind, "c1", *times, "--reason", "why", *more)

    def episodes(self):
        return sorted((each.state, each.vcpu_seconds / HOUR) for each in self.ledger.episodes())

    def total(self, period=APRIL):
        report = document(self.ledger, "report", "--period", period, "--prices", self._folder / "prices.yaml")
        return sum(Decimal(invoice["total"]) for invoice in report["accounts"])


@pytest.fixture
def desk(ledger, tmp_path):
    return Desk(ledger, tmp_path)


@pytest.fixture
def on_sqlite(tmp_path):
    """For rules that store nothing."""
    return Desk(Ledger(str(tmp_path / "ledger.db")), tmp_path)


def test_each_instance_gets_its_state(desk):
    run(desk.ledger, 0, END, A, machine("gone"), machine("small", 2), departed=True)
    usages = OF_A, HIDDEN, hours("i-small", "m5.24xlarge", T0, 120), hours("i-other", "m5.large", T0, 3)
    assert desk.ask(*usages) == {
        "i-small": ("c1", "unbilled", 120, 120, "482.22"),  # 94 vCPUs for 120 hours
        "i-x": ("c1", "unbilled", 100, 0, "68.40"),
        "i-gone": ("c1", "not_in_cloud_bill", 0, 120, None),
        "i-a": ("c1", "matched", 120, 120, None),
        "i-other": (None, "foreign", 3, 0, None),
    }
    assert "1 matched, 1 foreign. What went unbilled is worth 550.62 USD." in desk.text(*usages)
    assert desk.episodes() == []
    desk.ask(*usages, record=True)
    desk.decide("recover")
    assert desk.total() == Decimal("601.92")  # (4 + 4 + 96) * 120 + 16 * 100 vCPU-hours
    assert desk.ledger.usage(meter="node") == {(): 3 * 120 + 100}


@pytest.mark.parametrize(("minutes", "state"), [(15, "matched"), (16, "unbilled")])
def test_a_quarter_of_an_hour_for_each_start_is_no_difference(on_sqlite, minutes, state):
    for start in (0, 10 * HOUR):
        run(on_sqlite.ledger, start, start + 60 * minutes)
        run(on_sqlite.ledger, start + 60 * minutes, start + 5 * HOUR, A)
        run(on_sqlite.ledger, start + 5 * HOUR, start + 10 * HOUR, departed=bool(start))
    usages = [hours("i-a", "m5.xlarge", T0 + start, 5) for start in (0, 10 * HOUR)]
    assert on_sqlite.ask(*usages, tag=None, status=int(state == "unbilled"))["i-a"][1] == state


def test_a_node_with_anothers_instance_id_gains_and_harms_nothing(on_sqlite):
    run(on_sqlite.ledger, 0, END, A, departed=True)
    invented = machine("a", 2, witness="guest"), machine("x", 2, witness="guest")
    run(on_sqlite.ledger, 0, END, *invented, id="c0", account="evil", departed=True)
    assert on_sqlite.ask(hours("i-a", "m5.xlarge", T0, 120, tag="c0"), HIDDEN) == {
        "i-x": ("c1", "unbilled", 100, 0, "68.40"),
        "i-a": ("c1", "matched", 120, 120, None),
    }
    assert "also claims 2 instances" in on_sqlite.last["notes"][-1]


def test_time_billed_without_a_name_is_netted_and_incomplete_time_is_not_compared(on_sqlite):
    run(on_sqlite.ledger, 0, 30 * HOUR, A)
    run(on_sqlite.ledger, 30 * HOUR, 50 * HOUR, source="status", unnamed=4 + 16)
    run(on_sqlite.ledger, 50 * HOUR, 60 * HOUR, A)
    run(on_sqlite.ledger, 70 * HOUR, END, A, departed=True)
    late = hours("i-late", "m5.large", T0 + END, 5, tag="c1")
    assert on_sqlite.ask(OF_A, HIDDEN, late, record=True) == {
        "i-x": ("c1", "unbilled", 90, 20, "47.88"),
        "i-a": ("c1", "matched", 110, 110, None),
    }
    assert [row["instance_id"] for row in on_sqlite.last["uncompared"]] == ["i-late"]
    assert "25.00 hours of 3 instances" in on_sqlite.last["notes"][1]
    assert on_sqlite.episodes() == [("open", 16 * 10), ("open", 16 * 20), ("open", 16 * 40)]


def test_what_an_amendment_gave_away_is_not_found_again(on_sqlite):
    run(on_sqlite.ledger, 0, END, A, departed=True)
    on_sqlite.ledger.amend(T0, T0 + DAY, vcpus=0)
    on_sqlite.ledger.amend(T0 + DAY, T0 + 2 * DAY, vcpus=2)
    assert on_sqlite.ask(OF_A, tag=None, status=0)["i-a"][1] == "matched"


def test_an_export_by_day_is_compared_but_not_recorded(on_sqlite):
    run(on_sqlite.ledger, 0, END, A, departed=True)
    usages = (
        hours("i-a", "m5.xlarge", T0, 120, step=DAY),
        hours("i-x", "m5.4xlarge", T0, 100, tag="c1", step=DAY),
    )
    assert on_sqlite.ask(*usages)["i-x"] == ("c1", "unbilled", 100, 0, "68.40")
    with pytest.raises(InputError, match="Hourly"):
        on_sqlite.ask(*usages, record=True)


def test_an_instance_of_unknown_size_has_an_unknown_worth(on_sqlite):
    run(on_sqlite.ledger, 0, END, A, departed=True)
    found = on_sqlite.ask(OF_A, hours("i-x", "z9.huge", T0, 10, tag="c1"), record=True)
    assert found["i-x"] == ("c1", "unbilled", 10, 0, None)
    assert on_sqlite.last["instances"][0]["unbilled_vcpu_seconds"] is None


def test_a_finding_is_charged_once_and_only_by_a_later_recovery(desk):
    run(desk.ledger, 0, 60 * HOUR, A, machine("x", 16, "unbilled"))
    run(desk.ledger, 60 * HOUR, END, A, departed=True)
    desk.decide("recover")
    whole = hours("i-x", "m5.4xlarge", T0, 100)
    for _ in range(2):
        assert desk.ask(OF_A, whole, record=True, tag=None)["i-x"] == ("c1", "unbilled", 100, 60, "27.36")
        assert desk.episodes() == [("open", 16 * 40), ("recovered", 16 * 60)]
        assert desk.total() == BASE + Decimal("41.04")
    desk.decide("recover")
    assert desk.ask(OF_A, whole, record=True, tag=None, status=0)["i-x"] == ("c1", "matched", 100, 100, None)
    assert desk.total() == BASE + Decimal("68.40")
    rows = document(desk.ledger, "machines", "--period", APRIL)["machines"]
    assert [(row["node"], row["billed_seconds"] / HOUR) for row in rows][1] == ("x", 100)
    assert not list(find_faults(desk.ledger.database, LATER, deep=True))


def test_time_in_an_episode_is_not_recorded_again(on_sqlite):
    run(on_sqlite.ledger, 0, 30 * 60, A)
    run(on_sqlite.ledger, 30 * 60, END, A, machine("x", 16, "unbilled"), departed=True)
    assert (
        on_sqlite.ask(OF_A, hours("i-x", "m5.4xlarge", T0, 120), record=True, tag=None)["i-x"][4] == "82.08"
    )
    assert on_sqlite.episodes() == [("open", 16 * 120)]


def test_a_newer_export_replaces_only_what_it_covers_and_no_decision(desk):
    run(desk.ledger, 0, END, A, departed=True)
    desk.ask(OF_A, HIDDEN, record=True)
    desk.ask(hours("i-elsewhere", "m5.large", T0, 120), record=True, tag=None, status=0)
    assert "1,600.00 vCPU-hours that were recorded before stay open" in desk.last["notes"][-1]
    desk.ask(OF_A[:24], HIDDEN[:14], record=True, tag=None)
    assert desk.episodes() == [("open", 1600)]
    desk.decide("waive", 0, 20 * HOUR)
    desk.decide("recover", 100 * HOUR, END)
    desk.ask(OF_A, HIDDEN[:50], record=True)
    assert desk.episodes() == [("open", 16 * 40), ("recovered", 16 * 10), ("waived", 16 * 10)]


@pytest.mark.parametrize("raised", [("--vcpus", 20), ("--add-vcpus", 16)])
def test_a_bill_raised_by_hand_pays_for_the_finding(on_sqlite, raised):
    run(on_sqlite.ledger, 0, END, A, departed=True)
    on_sqlite.ask(OF_A, HIDDEN, record=True)
    on_sqlite.decide("amend", 10 * HOUR, 110 * HOUR, *raised)
    on_sqlite.decide("recover")
    on_sqlite.ask(OF_A, HIDDEN, record=True, status=0)
    assert on_sqlite.total() == BASE + Decimal("68.40")


def test_a_finding_lapses_where_its_time_is_now_billed_by_another_record(on_sqlite):
    run(on_sqlite.ledger, 0, END, A, source="status", departed=True)
    on_sqlite.ask(OF_A, HIDDEN, record=True)
    assert on_sqlite.episodes() == [("open", 1600)]
    run(on_sqlite.ledger, 10 * HOUR, 60 * HOUR, A, machine("x", 16))
    assert on_sqlite.episodes() == [("open", 800)]
    on_sqlite.decide("recover")
    assert on_sqlite.total() == BASE + Decimal("68.40")


def test_in_a_closed_month_only_recovering_makes_a_correction(desk):
    run(desk.ledger, 0, END, A, departed=True)
    desk.ledger.close(APRIL, prices(PRICES))
    desk.ask(OF_A, HIDDEN, record=True)
    assert (desk.total(), desk.total(MAY)) == (BASE, 0)
    desk.decide("recover")
    assert (desk.total(), desk.total(MAY)) == (BASE, Decimal("68.40"))


def test_findings_are_merged_with_their_recovery_and_verified(desk, tmp_path):
    run(desk.ledger, 0, END, A, departed=True)
    copy_ledger(desk.ledger.database, str(tmp_path / "other.db"))
    other = Desk(Ledger(str(tmp_path / "other.db")), tmp_path)
    other.ask(OF_A, HIDDEN, record=True)
    other.decide("recover", 0, 60 * HOUR)
    assert merge_ledger(other.ledger.database, desk.ledger.database).added.findings == 1
    assert desk.episodes() == [("open", 800), ("recovered", 800)]
    desk.ledger.sql("UPDATE cloud_findings SET end_at = end_at + 1")
    assert any("a finding of `reconcile`" in each for each in find_faults(desk.ledger.database, LATER))
