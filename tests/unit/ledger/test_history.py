import tracemalloc

import pytest

from exporter.demo.history import sample_fleet, seed_history
from exporter.ledger.database import Database
from exporter.model.clusters import MachineLabels, Node, NodeClaim
from exporter.usage.history import cluster_history
from exporter.usage.outline import MOST_CHANGES, OTHERS, UNCLASSED
from exporter.usage.records import Records
from tests.support.busy_ledger import write_busy_month
from tests.support.stored_ledgers import load_format_1
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, LATER, MAY, T0, Ledger, reading


def history_of(location, period=APRIL, now=LATER, id="c1", by="pool"):
    with Database(location, "read") as database, database.reading() as connection:
        return cluster_history(Records(connection, now, id), id, period, by)


def changes(history):
    start = history.period.start
    return [
        (each.at - start, each.after and (dict(each.after.vcpus), each.after.quality))
        for each in history.changes
    ]


def assert_agrees_with_the_report(ledger, period, now=LATER):
    rows = ledger.report(period, now=now).clusters
    assert rows
    for id in {row.id for row in rows}:
        history = history_of(ledger.location, period, now, id)
        total = history.total

        def reported(field, id=id):
            return sum(getattr(row, field) or 0 for row in rows if row.id == id)

        assert total.vcpu_seconds.total() == reported("vcpu_seconds")
        assert total.unbilled_vcpu_seconds == reported("unbilled_vcpu_seconds")
        assert total.seconds["observed"] + total.seconds["amended"] == reported("observed_seconds")
        for quality in ("amended", "estimated", "incomplete"):
            assert total.seconds[quality] == reported(f"{quality}_seconds")
        assert sum(bucket.vcpu_seconds.total() for bucket in history.buckets) == total.vcpu_seconds.total()


def test_the_running_month_ends_with_the_last_record_and_lists_each_change(ledger):
    ledger.write(reading(8), T0, MAY.start + 100)
    ledger.write(reading(4, seed=4), MAY.start + 100, MAY.start + 200)
    ledger.write(reading(4), MAY.start + 300, MAY.start + 400)
    history = history_of(ledger.location, MAY, MAY.start + DAY)
    assert changes(history) == [
        (0, ({"workers": 8}, "observed")),
        (100, ({"workers": 4, "Karpenter": 4}, "observed")),
        (200, ({"workers": 4}, "estimated")),
        (300, ({"workers": 4}, "observed")),
    ]
    assert history.total.vcpu_seconds == {"workers": 2000, "Karpenter": 400}
    assert (history.total.end, history.first_period) == (MAY.start + 400, APRIL)
    assert history_of(ledger.location, id="unrecorded") is None
    assert history_of(ledger.location, APRIL.previous).buckets == []
    assert history_of(ledger.location, MAY.next, MAY.start + DAY).buckets == []


def test_reading_by_days_gives_the_reports_figures_across_midnights(ledger):
    ledger.write(reading(8, seed=96, status=8), T0, T0 + DAY - HOUR)
    ledger.write(reading(8, seed=96, status=8, guest=False), T0 + DAY - HOUR, T0 + 3 * DAY)
    ledger.write(reading(8, nodes=[Node("stray", 16)]), T0 + 3 * DAY, T0 + 4 * DAY - 2 * HOUR)
    ledger.write(reading(4, nodes=[Node("stray", 16)]), T0 + 4 * DAY + 3 * HOUR, T0 + 6 * DAY - 4 * HOUR)
    ledger.write(reading(4), T0 + 6 * DAY + 4 * HOUR, APRIL.end)
    ledger.amend(T0 + 9 * DAY - HOUR, T0 + 9 * DAY + HOUR, vcpus=20)
    ledger.amend(T0 + 12 * DAY, T0 + 13 * DAY)
    assert_agrees_with_the_report(ledger, APRIL)
    history = history_of(ledger.location)
    assert history.total.seconds["amended"] == 2 * HOUR
    assert history.total.blank_seconds == 8 * HOUR
    assert (12 * DAY, None) in changes(history)
    assert len(history.buckets) == 29 * 4


@pytest.mark.parametrize("period", [APRIL.previous, APRIL, MAY], ids=str)
def test_a_released_ledger_gives_the_reports_figures(tmp_path, period):
    assert_agrees_with_the_report(Ledger(load_format_1(str(tmp_path / "old.db"))), period)


def test_memory_and_size_do_not_grow_with_the_intervals(tmp_path):
    location = str(tmp_path / "busy.db")
    vcpu_seconds = write_busy_month(location, APRIL, 40_000)
    history_of(location, MAY)  # The first reading also compiles statements.
    tracemalloc.start()
    try:
        history = history_of(location)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert history.total.vcpu_seconds == {UNCLASSED: vcpu_seconds}
    assert (len(history.buckets), history.averaged_seconds) == (120, 29 * DAY)
    assert peak < 2**21, "the rows of the whole month take several times this"


def test_changes_and_groups_are_capped_and_still_add_up(tmp_path):
    ledger = Ledger(str(tmp_path / "ledger.db"))
    count = MOST_CHANGES + 5
    for n in range(count):
        claim = NodeClaim("k", 4, "k", labels=MachineLabels(karpenter_pool=f"p{n}"))
        state = reading(1 + n % 2, nodes=[Node("k", 4)], claims=[claim])
        ledger.write(state, T0 + n * HOUR, T0 + (n + 1) * HOUR)
    history = history_of(ledger.location, now=T0 + count * HOUR)
    assert (len(history.changes), history.change_count) == (MOST_CHANGES, count)
    assert history.changes[-1].at == T0 + (count - 1) * HOUR
    groups = history.total.vcpu_seconds
    assert (len(groups), groups.total() - groups["workers"]) == (101, 4 * count * HOUR)
    assert OTHERS in groups


@pytest.mark.parametrize("into_may", [0, 1, 11 * DAY + 9 * 3600 + 60, 30 * DAY])
def test_sample_history_gives_the_same_clean_months_on_any_day(tmp_path, into_may):
    def months(name, now):
        ledger = Ledger(str(tmp_path / name))
        seed_history(ledger.location, sample_fleet(), now)
        return [ledger.report(month, now=now) for month in (APRIL, APRIL.previous, APRIL.previous.previous)]

    reports = months("then.db", MAY.start + into_may)
    assert reports == months("other-day.db", MAY.start + 20 * DAY)
    for report in reports:
        assert (report.exceptions, [each.kind for each in report.warnings]) == ([], ["unbilled"])
        # The exporter was down for all of them, and one also lost its guest.
        assert [row.estimated_seconds - 2400 for row in report.clusters] == [0, 0, 0, 3 * HOUR, 0]


def test_sample_history_has_each_class_and_ends_at_the_present_size(tmp_path):
    fleet, ledger, now = sample_fleet(), Ledger(str(tmp_path / "demo.db")), MAY.start + 20 * DAY + 60
    seed_history(ledger.location, fleet, now)
    assert {("spot", "arm64"), ("reserved", "amd64"), ("on-demand", "amd64")} <= ledger.usage(
        "capacity_type", "arch"
    ).keys()
    assert ledger.usage(meter="gpu")[()] > 0
    for billed in fleet.billed(0):
        history = history_of(ledger.location, MAY, now, billed.cluster.id)
        last = history.changes[-1].after
        assert (history.total.end, sum(last.vcpus.values())) == (now, billed.reading.state.vcpus)
    assert_agrees_with_the_report(ledger, MAY, now)
