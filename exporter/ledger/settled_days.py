"""Sums of a day's intervals, which spare a report those of a busy cluster. They are derived, and optional.

A sum covers a run of alike intervals within one UTC day: all of the day, unless something interrupts it.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from sqlalchemy import Connection, bindparam, delete, func, insert, select

from exporter.ledger.items import ItemTable
from exporter.ledger.schema import settled_days
from exporter.ledger.tracks import TrackReader, sealed_intervals
from exporter.metering.meters import METERS
from exporter.metering.states import State, StateSpan, UnbilledNode, average
from exporter.model.spans import DAY, FOREVER, uncovered, within
from exporter.progress import tracked

SETTLED_TRACK = ("measured", True, False)  # its source, known and not paused: no other track can beat it
_FEWEST_INTERVALS = 4

_BEGINNING_BETWEEN = (
    select(settled_days.c.start_at, settled_days.c.state)
    .where(settled_days.c.track_id == bindparam("track"))
    .where(settled_days.c.start_at >= bindparam("start"), settled_days.c.start_at < bindparam("end"))
    .order_by(settled_days.c.start_at)
)


def settle(connection: Connection, items: ItemTable, track_id: int, days: Iterable[int]) -> None:
    """Store the sums that these days can have and still lack."""
    for day in days:
        settled = settled_between(connection, items, track_id, day, day + DAY)
        for start, end in uncovered(settled, day, day + DAY):
            rows = sealed_intervals(connection, track_id, start, end)
            states = items.decode_all(row[2] for row in rows)
            spans = within([StateSpan(row[0], row[1], states[row[2]]) for row in rows], start, end)
            for run in _busy_runs(spans):
                values = {"track_id": track_id, "start_at": run[0].start, "state": items.encode(average(run))}
                connection.execute(insert(settled_days), values)


def settle_anew(connection: Connection) -> int:
    """Work out every sum again from the intervals, and return how many there are."""
    connection.execute(delete(settled_days))
    reader = TrackReader(connection)
    for track in tracked(list(reader.tracks()), "Settling"):
        if not track.of_format_1 and (track.source, track.known, track.paused) == SETTLED_TRACK:
            days = {row[0] - row[0] % DAY for row in reader.rows(track, -FOREVER, FOREVER)}
            settle(connection, reader.items, track.id, sorted(days))
    return connection.scalar(select(func.count()).select_from(settled_days)) or 0


def settled_between(
    connection: Connection, items: ItemTable, track_id: int, start: int, end: int
) -> list[StateSpan]:
    """The sums that lie wholly in a window."""
    rows = connection.execute(_BEGINNING_BETWEEN, {"track": track_id, "start": start, "end": end}).all()
    states = items.decode_all(state for _, state in rows)
    sums = (StateSpan(at, at + states[state].seconds, states[state]) for at, state in rows)
    return [each for each in sums if each.end <= end]


def is_sum_of(settled: StateSpan, intervals: Sequence[StateSpan]) -> bool:
    inside = within(intervals, settled.start, settled.end)
    if not inside:
        return False
    due, stored = average(inside), settled.state
    return (due.setting, dict(due.counts), due.seconds) == (
        stored.setting,
        dict(stored.counts),
        stored.seconds,
    )


def _busy_runs(spans: Sequence[StateSpan]) -> Iterator[Sequence[StateSpan]]:
    kinds = {state: _kind(state) for state in {span.state for span in spans}}
    runs: list[list[StateSpan]] = []
    for span in (span for span in spans if kinds[span.state] is not None):
        if runs and (runs[-1][-1].end, kinds[runs[-1][-1].state]) == (span.start, kinds[span.state]):
            runs[-1].append(span)
        else:
            runs.append([span])
    for run in runs:
        # The intervals next to an interruption stay out, since that is judged by the levels on its two sides.
        inner = run[bool(run[0].start % DAY) : len(run) - bool(run[-1].end % DAY)]
        if len(inner) >= _FEWEST_INTERVALS:
            yield inner


def _kind(state: State) -> Hashable | None:
    """A sum of states of one kind tells a report all that they would."""
    if state.each(UnbilledNode):
        return None  # An episode needs its exact times.
    known = (meter.is_known_in(state) for meter in METERS.values())
    return state.setting, state.nodes_were_compared, *known
