import pytest

from exporter.errors import InputError
from exporter.ledger.demo import sample_fleet, seed_history
from exporter.ledger.history import Stretch, cluster_history
from tests.unit.ledger.helpers import APRIL, DAY, MAY, T0, Ledger, reading


def test_history_is_the_running_month_with_equal_neighbours_joined(ledger):
    ledger.write(reading(8), T0, MAY.start + 100)
    ledger.write(reading(4, seed=4), MAY.start + 100, MAY.start + 200)
    ledger.write(reading(4), MAY.start + 300, MAY.start + 400)
    history = cluster_history(ledger.location, "c1", MAY.start + DAY)
    assert history.spans == [
        Stretch(MAY.start, MAY.start + 200, 8, "observed"),
        Stretch(MAY.start + 200, MAY.start + 300, 4, "estimated"),
        Stretch(MAY.start + 300, MAY.start + 400, 4, "observed"),
    ]
    assert (history.period, history.vcpu_seconds) == ("2025-05", 2400)
    assert (history.observed_seconds, history.estimated_seconds, history.incomplete_seconds) == (300, 100, 0)
    assert cluster_history(ledger.location, "unrecorded", MAY.start + DAY).spans == []


def test_history_creates_no_ledger(tmp_path):
    with pytest.raises(InputError, match="there is no ledger"):
        cluster_history(str(tmp_path / "none.db"), "c1", T0)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("into_may", [0, 1, 11 * DAY + 9 * 3600 + 60, 30 * DAY])
def test_sample_history_gives_the_same_clean_last_month_on_any_day(tmp_path, into_may):
    def april(name, now):
        ledger = Ledger(str(tmp_path / name))
        seed_history(ledger.location, sample_fleet(now))
        return ledger.report(APRIL, now=now)

    report = april("then.db", MAY.start + into_may)
    assert report == april("other-day.db", MAY.start + 20 * DAY)
    assert report.exceptions == []
    assert [row.estimated_seconds for row in report.clusters] == [2400] * 5


def test_sample_history_ends_at_the_present_size(tmp_path):
    fleet, location = sample_fleet(MAY.start + 20 * DAY), str(tmp_path / "demo.db")
    seed_history(location, fleet)
    last = [cluster_history(location, each.id, fleet.at).spans[-1] for each in fleet.readings]
    assert [(span.end, span.vcpus) for span in last] == [(fleet.at, each.vcpus) for each in fleet.readings]
