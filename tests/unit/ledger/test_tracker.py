import pytest

from exporter.metering.tracker import Tracker
from tests.unit.ledger.helpers import reading, snapshot


def feed(tracker, seconds, *readings, offset=0, **options):
    for second in seconds:
        tracker.observe(snapshot(second + offset, *readings, monotonic=second, **options))


def waiting(tracker):
    return [(each.start, each.end, each.reading.state.vcpus) for each in tracker.batch().observations]


def test_an_interval_changes_only_when_the_reading_does():
    tracker = Tracker()
    feed(tracker, range(10), reading(8))
    feed(tracker, range(10, 20), reading(8))
    feed(tracker, range(20, 31), reading(12))
    assert waiting(tracker) == [(0, 20, 8), (20, 30, 12)]
    assert tracker.vcpu_seconds == {"uid-c1": 20 * 8 + 10 * 12}


def test_time_after_the_last_confirmation_is_held_back():
    tracker = Tracker()
    feed(tracker, range(10), reading(8), unconfirmed_for=3)
    feed(tracker, range(10, 12), reading(12), unconfirmed_for=3)
    assert waiting(tracker) == [(0, 8, 8)]


def test_a_short_lapse_in_confirmation_is_observed_once_confirmed():
    tracker = Tracker()
    feed(tracker, range(11), reading(8))
    for second in range(11, 20):
        feed(tracker, [second], reading(8), unconfirmed_for=second - 10)
    feed(tracker, [20], reading(8))
    assert waiting(tracker) == [(0, 20, 8)]


@pytest.mark.parametrize("back_at", [26, 27, 100])
def test_readings_held_through_an_outage_never_become_observed(back_at):
    tracker = Tracker()
    feed(tracker, range(11), reading(8))
    for second in range(11, back_at):
        feed(tracker, [second], reading(8), unconfirmed_for=second - 10)
    feed(tracker, range(back_at, back_at + 6), reading(8))
    assert waiting(tracker) == [(0, 10, 8), (back_at, back_at + 5, 8)]
    assert tracker.vcpu_seconds == {"uid-c1": 15 * 8}


def test_a_long_pause_between_snapshots_is_not_observed():
    tracker = Tracker()
    feed(tracker, range(11), reading(8))
    feed(tracker, [30], reading(8), unconfirmed_for=10)
    feed(tracker, range(31, 36), reading(8))
    assert waiting(tracker) == [(0, 10, 8), (30, 35, 8)]


@pytest.mark.parametrize("step", [3600, -3600])
def test_a_clock_step_adds_no_observed_time(step):
    tracker = Tracker()
    feed(tracker, range(10), reading(8), offset=10_000)
    feed(tracker, range(10, 21), reading(8), offset=10_000 + step)
    assert waiting(tracker) == [(10_000, 10_010, 8), (10_010 + step, 10_020 + step, 8)]
    assert tracker.vcpu_seconds == {"uid-c1": 20 * 8}


def test_the_counter_rests_while_the_bill_is_unknown_and_goes_with_the_cluster():
    tracker = Tracker()
    feed(tracker, range(10), reading(8))
    feed(tracker, range(10, 20), reading(None, seed=4))
    feed(tracker, range(20, 30), unread=["uid-c1"])
    assert tracker.vcpu_seconds == {"uid-c1": 80}
    feed(tracker, [30])
    assert tracker.vcpu_seconds == {}


def test_what_is_acknowledged_is_not_offered_again():
    tracker = Tracker()
    feed(tracker, range(11), reading(8))
    batch = tracker.batch()
    feed(tracker, range(11, 15), reading(8))
    feed(tracker, range(15, 21), reading(4))
    tracker.acknowledge(batch, [10])
    assert waiting(tracker) == [(10, 15, 8), (15, 20, 4)]
    tracker.acknowledge(tracker.batch(), [15, 20])
    assert tracker.batch() is None


def test_the_oldest_intervals_are_dropped_and_counted_when_too_many_wait():
    tracker = Tracker(max_pending=3)
    for second in range(6):
        feed(tracker, [second], reading(second))
    assert waiting(tracker) == [(2, 3, 2), (3, 4, 3), (4, 5, 4), (5, 5, 5)]
    assert tracker.dropped == 2
