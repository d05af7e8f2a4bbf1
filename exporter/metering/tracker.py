"""Turns snapshots of the fleet into observations, and holds them until they are written."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from attrs import define, evolve, frozen
from msgspec.structs import replace

from exporter.metering.history import Roll
from exporter.metering.limits import (
    EXACT_CHANGES,
    ITEMS_IN_A_DAY,
    SLOT_SECONDS,
    Churn,
    DailyAllowance,
    averaged,
    slot_of,
)
from exporter.metering.observations import Observation, Reading
from exporter.metering.roll_call import RollCall
from exporter.metering.snapshots import Census, Snapshot
from exporter.metering.states import StateSpan
from exporter.model.spans import HOUR, midnight

# Several missed confirmations in a row. After that a relist proves the present, not the time between.
MAX_UNCONFIRMED_SECONDS = 15
# Above the jitter between reading two clocks, and the second to which intervals are rounded.
CLOCK_STEP_SECONDS = 2
# This is 16 hours of 500 clusters that each change every 10 minutes.
MAX_PENDING = 50_000


@define(eq=False)
class _Pending:
    """An observation that is not written in full, and may still be growing."""

    reading: Reading
    start: int  # the first second not yet written
    end: int | None = None
    departed: bool = False
    to_average: bool = False


@define(eq=False)
class _Followed:
    """A cluster that is in the latest snapshot."""

    as_seen: Reading
    admitted: Reading  # with as much detail as its allowance had room for
    counted_vcpus: int  # 0 while its bill is unknown
    pending: _Pending


@frozen
class Batch:
    observations: Sequence[Observation]
    census: Census | None  # None if the last one is already written
    management_id: str
    until: int
    pending: Sequence[_Pending]
    rolls: Sequence[Roll]


class Tracker:
    """Follows each cluster. Not thread-safe. A snapshot takes effect once the watches are confirmed past it."""

    def __init__(self, max_pending: int = MAX_PENDING) -> None:
        self.vcpu_seconds: Mapping[str, int] = {}  # replaced, never changed, so any thread may read it
        self.dropped = 0
        self._max_pending = max_pending
        self._unconfirmed: deque[Snapshot] = deque()
        self._last: Snapshot | None = None
        self._current: Snapshot | None = None  # the latest that has taken effect
        self._cursor = 0  # the followed clusters are confirmed up to here
        self._followed: dict[str, _Followed] = {}
        self._finished: deque[_Pending] = deque()
        self._churn: defaultdict[str, Churn] = defaultdict(Churn)
        self._allowances: defaultdict[str, DailyAllowance] = defaultdict(DailyAllowance)
        self._of_busy_slot: list[_Pending] = []  # finished, and to be averaged
        self._roll_call = RollCall()
        self._census: Census | None = None
        self._written_census: Census | None = None

    @property
    def finished_count(self) -> int:
        return len(self._finished)

    @property
    def open_count(self) -> int:
        return len(self._followed)

    def observe(self, snapshot: Snapshot) -> None:
        if snapshot.unconfirmed_for > MAX_UNCONFIRMED_SECONDS:
            self._lose_sight()
            return
        confirmed_at = snapshot.monotonic - snapshot.unconfirmed_for
        if self._last:
            unseen_for = snapshot.monotonic - self._last.monotonic
            newly_confirmed = confirmed_at - (self._last.monotonic - self._last.unconfirmed_for)
            if max(unseen_for, newly_confirmed) > MAX_UNCONFIRMED_SECONDS:
                self._lose_sight()
        self._last = snapshot
        self._unconfirmed.append(snapshot)
        while self._unconfirmed and self._unconfirmed[0].monotonic <= confirmed_at:
            self._apply(self._unconfirmed.popleft())
        if current := self._current:
            self._advance(_wall_time(current, confirmed_at))
            if self._census is None or self._census.at != self._cursor:
                self._census = Census(self._cursor, current.coverage, current.present_uids)

    def _end_slot(self) -> None:
        for followed in self._followed.values():
            if followed.pending.to_average:
                self._finish(followed.pending)
                followed.pending = _Pending(followed.admitted, self._cursor)
                self._call_roll(followed)
        held, self._of_busy_slot = self._of_busy_slot, []
        self._churn.clear()
        # The ledger averages best, as it knows which seconds another replica has written. While it is away,
        # though, one busy cluster must not push the others' observations out of the queue.
        crowded = len(self._finished) + len(held) > self._max_pending // 10
        for pending in _averaged_here(held) if crowded else held:
            self._enqueue(pending)

    def batch(self) -> Batch | None:
        """Everything that is not written yet. It stays here until `acknowledge`."""
        if self._census is None:
            return None
        pending = [
            *self._finished,
            *self._of_busy_slot,
            *(followed.pending for followed in self._followed.values()),
        ]
        observations = [
            Observation(
                entry.reading,
                entry.start,
                self._cursor if entry.end is None else entry.end,
                entry.departed,
                entry.to_average,
            )
            for entry in pending
        ]
        census = None if self._census is self._written_census else self._census
        rolls = self._roll_call.waiting()
        if not (
            census
            or rolls
            or self._finished
            or self._of_busy_slot
            or any(observation.start < observation.end for observation in observations)
        ):
            return None
        return Batch(observations, census, self._census.coverage.management_id, self._cursor, pending, rolls)

    def acknowledge(self, batch: Batch, written_until: Sequence[int]) -> None:
        """Forget what was written. `written_until` has each observation's first second that must be offered again."""
        done = set()
        for pending, offered, until in zip(batch.pending, batch.observations, written_until, strict=True):
            pending.start = until
            if pending.start == pending.end and pending.departed == offered.departed:
                done.add(pending)
        if done:
            self._finished = deque(pending for pending in self._finished if pending not in done)
            self._of_busy_slot = [pending for pending in self._of_busy_slot if pending not in done]
        self._roll_call.acknowledge(batch.rolls)
        self._written_census = batch.census or self._written_census

    def _apply(self, snapshot: Snapshot) -> None:
        if self._current:
            expected = _wall_time(self._current, snapshot.monotonic)
            if abs(snapshot.at - expected) > CLOCK_STEP_SECONDS:
                self._advance(expected)
                self._finish_all()
            else:
                self._advance(snapshot.at)
        if self._current is None:
            self._cursor = int(snapshot.at)
        self._current = snapshot
        self._census = Census(self._cursor, snapshot.coverage, snapshot.present_uids)

        previous, self._followed = self._followed, {}
        for reading in snapshot.readings:
            uid = reading.cluster.uid
            earlier = previous.get(uid)
            unchanged = earlier and (earlier.as_seen is reading or earlier.as_seen == reading)
            self._followed[uid] = previous.pop(uid) if unchanged else self._follow(reading, earlier)
            self._call_roll(self._followed[uid])
        for uid, followed in previous.items():
            self._roll_call.forget(uid)
            followed.pending.departed = uid not in snapshot.present_uids
            self._finish(followed.pending)
        counted = {uid: total for uid, total in self.vcpu_seconds.items() if uid in snapshot.present_uids}
        self.vcpu_seconds = dict.fromkeys(self._followed, 0) | counted

    def _call_roll(self, followed: _Followed) -> None:
        """Note the machines under the recorded source, which for a cluster that flaps may not be the one read."""
        reading = followed.pending.reading
        if self._current:
            self._roll_call.call(self._cursor, reading, self._current.sightings.get(reading.cluster.uid))

    def _follow(self, reading: Reading, earlier: _Followed | None) -> _Followed:
        allowance = self._allowances[reading.cluster.uid]
        state = allowance.admit(reading.state)
        admitted = reading if state is reading.state else replace(reading, state=state)
        pending = _Pending(admitted, self._cursor)
        if earlier:
            churn = self._churn[reading.cluster.uid]
            pending.reading = churn.note(earlier.pending.reading, admitted)
            pending.to_average = churn.changes > EXACT_CHANGES or allowance.items > ITEMS_IN_A_DAY
        return _Followed(reading, admitted, reading.state.vcpu_count if reading.known else 0, pending)

    def _advance(self, wall_time: float) -> None:
        until = int(wall_time)
        if until <= self._cursor:
            return
        totals = dict(self.vcpu_seconds)
        for uid, followed in self._followed.items():
            totals[uid] += followed.counted_vcpus * (until - self._cursor)
        self.vcpu_seconds = totals
        if midnight(until) > self._cursor:
            self._allowances.clear()
        slot_end = slot_of(self._cursor) + SLOT_SECONDS
        hours = range(self._cursor - self._cursor % HOUR + HOUR, until + 1, HOUR)
        if slot_end <= until:
            self._cursor = slot_end
            self._end_slot()
        # Each day needs a first roll. The others end whatever a replica that has since stopped said last.
        for hour in hours:
            self._roll_call.repeat(hour)
        self._cursor = until

    def _lose_sight(self) -> None:
        self._unconfirmed.clear()
        self._finish_all()

    def _finish_all(self) -> None:
        for uid, followed in self._followed.items():
            self._roll_call.forget(uid)
            self._finish(followed.pending)
        self._followed = {}
        self._current = None
        self._end_slot()

    def _finish(self, pending: _Pending) -> None:
        pending.end = self._cursor
        if pending.to_average:
            self._of_busy_slot.append(pending)
        else:
            self._enqueue(pending)

    def _enqueue(self, pending: _Pending) -> None:
        self._finished.append(pending)
        if len(self._finished) > self._max_pending:
            self._finished.popleft()
            self.dropped += 1


def _averaged_here(held: Sequence[_Pending]) -> Iterator[_Pending]:
    def all_but_state(pending: _Pending) -> object:
        reading = pending.reading
        return reading.cluster, reading.source, reading.known, reading.paused

    for _, alike in groupby(sorted(held, key=lambda pending: pending.reading.cluster.uid), all_but_state):
        *_, last = group = list(alike)
        for span in averaged(
            [StateSpan(pending.start, pending.end or 0, pending.reading.state) for pending in group]
        ):
            reading = replace(last.reading, state=span.state)
            departed = last.departed and span.end == last.end
            yield evolve(last, reading=reading, start=span.start, end=span.end, departed=departed)


def _wall_time(snapshot: Snapshot, monotonic: float) -> float:
    """A moment on the wall clock as it stood at `snapshot`, whatever steps it has taken since."""
    return snapshot.at + (monotonic - snapshot.monotonic)
