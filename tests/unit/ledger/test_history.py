import pytest

from exporter.demo.history import sample_fleet, seed_history
from exporter.errors import InputError
from exporter.usage.history import PlottedSpan, cluster_history
from tests.unit.ledger.helpers import APRIL, DAY, MAY, T0, Ledger, reading


def test_history_is_the_running_month_with_equal_neighbours_joined(ledger):
    ledger.write(reading(8), T0, MAY.start + 100)
    ledger.write(reading(4, seed=4), MAY.start + 100, MAY.start + 200)
    ledger.write(reading(4), MAY.start + 300, MAY.start + 400)
    history = cluster_history(ledger.location, "c1", MAY.start + DAY)
    assert history.spans == [
        PlottedSpan(MAY.start, MAY.start + 200, 8, "observed"),
        PlottedSpan(MAY.start + 200, MAY.start + 300, 4, "estimated"),
        PlottedSpan(MAY.start + 300, MAY.start + 400, 4, "observed"),
    ]
    assert (history.period, history.vcpu_seconds) == ("2025-05", 2400)
    assert (history.observed_seconds, history.estimated_seconds, history.incomplete_seconds) == (300, 100, 0)
    assert cluster_history(ledger.location, "unrecorded", MAY.start + DAY).spans == []


def test_history_creates_no_ledger(tmp_path):
    with pytest.raises(InputError, match="there is no ledger"):
        cluster_history(str(tmp_path / "none.db"), "c1", T0)
    assert list(tmp_path.iterdir()) == []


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
        assert [row.estimated_seconds - row.unverified_seconds for row in report.clusters] == [2400] * 5


def test_sample_history_has_each_class_and_ends_at_the_present_size(tmp_path):
    fleet, ledger, now = sample_fleet(), Ledger(str(tmp_path / "demo.db")), MAY.start + 20 * DAY + 60
    seed_history(ledger.location, fleet, now)
    assert {("spot", "arm64"), ("reserved", "amd64"), ("on-demand", "amd64")} <= ledger.usage(
        "capacity_type", "arch"
    ).keys()
    assert ledger.usage(meter="gpu")[()] > 0
    for billed in fleet.billed(0):
        last = cluster_history(ledger.location, billed.cluster.id, now).spans[-1]
        assert (last.end, last.vcpus) == (now, billed.reading.state.vcpus)
