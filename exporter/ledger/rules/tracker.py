"""Turns snapshots of the fleet into intervals, and holds them until they are written."""

from collections import deque
from collections.abc import Mapping, Sequence

from attrs import define, frozen

from exporter.ledger.rules.observations import Bill, Census, Holder, Observation, bill_of, holder_of
from exporter.model.metering import Reading, Snapshot

# Several missed confirmations in a row. After that a relist proves the present, not the time between.
MAX_UNCONFIRMED_SECONDS = 15
# Above the jitter between reading two clocks, and the second to which intervals are rounded.
_CLOCK_STEP_SECONDS = 2
# About 35 MB: 16 hours of 500 clusters that each change every 10 minutes.
MAX_PENDING = 50_000


@define(eq=False)
class _Run:
    """A stretch of one unchanged reading."""

    holder: Holder
    bill: Bill
    start: int  # the first second not yet written
    end: int | None = None
    departed: bool = False


@frozen
class Batch:
    observations: Sequence[Observation]
    census: Census | None  # None if the last one is already written
    management_id: str
    until: int
    runs: Sequence[_Run]
    finished: int  # how many of the runs, from the first, had ended


class Tracker:
    """Not thread-safe. A snapshot takes effect only once the watches are confirmed past its moment."""

    def __init__(self, max_pending: int = MAX_PENDING) -> None:
        self.vcpu_seconds: Mapping[str, int] = {}  # replaced, never changed, so any thread may read it
        self.dropped = 0
        self._max_pending = max_pending
        self._unconfirmed: deque[Snapshot] = deque()
        self._last: Snapshot | None = None
        self._current: Snapshot | None = None  # the latest that has taken effect
        self._cursor = 0  # the open runs are confirmed up to here
        self._open: dict[str, tuple[Reading, _Run]] = {}
        self._finished: deque[_Run] = deque()
        self._census: Census | None = None
        self._written_census: Census | None = None

    @property
    def finished_count(self) -> int:
        return len(self._finished)

    @property
    def open_count(self) -> int:
        return len(self._open)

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

    def batch(self) -> Batch | None:
        """Everything that is not written yet. It stays here until `acknowledge`."""
        if self._census is None:
            return None
        runs = [*self._finished, *(run for _, run in self._open.values())]
        observations = [
            Observation(
                run.holder, run.bill, run.start, self._cursor if run.end is None else run.end, run.departed
            )
            for run in runs
        ]
        census = None if self._census is self._written_census else self._census
        if not (census or self._finished or any(each.start < each.end for each in observations)):
            return None
        management_id = self._census.coverage.management_id
        return Batch(observations, census, management_id, self._cursor, runs, len(self._finished))

    def acknowledge(self, batch: Batch, written_until: Sequence[int]) -> None:
        """`written_until` has, for each observation, the first second that must be offered again."""
        for run, until in zip(batch.runs, written_until, strict=True):
            run.start = until
        done = {run for run in batch.runs[: batch.finished] if run.start == run.end}
        if done:
            self._finished = deque(run for run in self._finished if run not in done)
        self._written_census = batch.census or self._written_census

    def _apply(self, snapshot: Snapshot) -> None:
        if self._current:
            expected = _wall_time(self._current, snapshot.monotonic)
            if abs(snapshot.at - expected) > _CLOCK_STEP_SECONDS:
                self._advance(expected)
                self._finish_all()
            else:
                self._advance(snapshot.at)
        if self._current is None:
            self._cursor = int(snapshot.at)
        self._current = snapshot
        self._census = Census(self._cursor, snapshot.coverage, snapshot.present_uids)

        previous, self._open = self._open, {}
        for reading in snapshot.readings:
            entry = previous.get(reading.uid)
            if entry and (entry[0] is reading or entry[0] == reading):
                self._open[reading.uid] = previous.pop(reading.uid)
            else:
                self._open[reading.uid] = reading, _Run(holder_of(reading), bill_of(reading), self._cursor)
        for uid, (_, run) in previous.items():
            run.departed = uid not in snapshot.present_uids
            self._finish(run)
        counted = {uid: total for uid, total in self.vcpu_seconds.items() if uid in snapshot.present_uids}
        self.vcpu_seconds = dict.fromkeys(self._open, 0) | counted

    def _advance(self, wall_time: float) -> None:
        seconds = int(wall_time) - self._cursor
        if seconds <= 0:
            return
        self._cursor += seconds
        totals = dict(self.vcpu_seconds)
        for uid, (_, run) in self._open.items():
            if run.bill.known:
                totals[uid] += run.bill.vcpus * seconds
        self.vcpu_seconds = totals

    def _lose_sight(self) -> None:
        self._unconfirmed.clear()
        self._finish_all()

    def _finish_all(self) -> None:
        for _, run in self._open.values():
            self._finish(run)
        self._open = {}
        self._current = None

    def _finish(self, run: _Run) -> None:
        run.end = self._cursor
        self._finished.append(run)
        if len(self._finished) > self._max_pending:
            self._finished.popleft()
            self.dropped += 1


def _wall_time(snapshot: Snapshot, monotonic: float) -> float:
    """A moment on the wall clock as it stood at `snapshot`, whatever steps it has taken since."""
    return snapshot.at + (monotonic - snapshot.monotonic)
