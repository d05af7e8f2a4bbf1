"""Checks that what a ledger stores is whole and agrees with itself."""

from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, Table, func, select

from exporter.ledger import schema
from exporter.ledger.database import format_of
from exporter.ledger.errors import CorruptError
from exporter.ledger.later_accounts import later_accounts
from exporter.ledger.settled_days import is_sum_of, settled_between
from exporter.ledger.tracks import Track, TrackReader
from exporter.metering.observations import IMPORTED_UID
from exporter.metering.states import Format1Part, State, StateSpan
from exporter.model.spans import FOREVER
from exporter.model.times import format_time
from exporter.progress import tracked


def storage_faults(connection: Connection) -> Iterator[str]:
    pairs = [(schema.format_1_tracks, schema.format_1_intervals), (schema.tracks, schema.intervals)]
    for tracks, intervals in pairs[: format_of(connection)]:
        if count := _count_strays(connection, tracks, intervals):
            yield f"{count} intervals belong to no cluster"
    reader = TrackReader(connection)
    firsts = connection.execute(select(schema.objects.c.id, schema.objects.c.first_account))
    listed = later_accounts(connection) | set(map(tuple, firsts))
    for track in tracked(list(reader.tracks()), "Checking intervals"):
        try:
            spans = [StateSpan(*each) for each in reader.intervals(track, -FOREVER, FOREVER, with_words=True)]
            for moment, fault in (
                *_interval_faults(track, spans),
                *_settled_faults(connection, reader, track, spans),
            ):
                yield f"cluster {track.cluster_id} at {format_time(moment)}: {fault}"
            for account in sorted({span.state.setting.account for span in spans} - {""}):
                if (track.object_id, account) not in listed:
                    yield f"cluster {track.cluster_id}: it is not listed among the clusters of {account!r}"
        except CorruptError as error:
            yield f"cluster {track.cluster_id}: {error}"


def _count_strays(connection: Connection, tracks: Table, intervals: Table) -> int | None:
    owned = select(tracks.c.id).join(schema.objects)
    return connection.scalar(select(func.count()).where(intervals.c.track_id.not_in(owned)))


def _interval_faults(track: Track, spans: Sequence[StateSpan]) -> Iterator[tuple[int, str]]:
    covered_until, sealed_until, checked = -FOREVER, 0, set[State]()
    for span in spans:
        start, end, state = span.start, span.end, span.state
        if not covered_until <= start < end:
            yield start, "an interval overlaps another or is empty"
        if state not in checked and (fault := _state_fault(track, state)):
            yield start, fault
        checked.add(state)
        covered_until = end
        if (start, end) != track.latest[:2]:
            sealed_until = max(sealed_until, end)
    if sealed_until != track.sealed_until:
        yield track.sealed_until, "the intervals do not end where they were written to"


def _state_fault(track: Track, state: State) -> str | None:
    if track.of_format_1 and track.uid != IMPORTED_UID:
        parts = sum(part.vcpus or 0 for part, _ in state.each(Format1Part))
        return None if parts == state.vcpu_count else "an interval is not the sum of its parts"
    if state.vcpu_count < 0 or (track.known and not state.known):
        return "an interval is negative, or lacks a part of its bill"
    return None


def _settled_faults(
    connection: Connection, reader: TrackReader, track: Track, spans: Sequence[StateSpan]
) -> Iterator[tuple[int, str]]:
    if track.of_format_1:
        return
    for each in settled_between(connection, reader.items, track.id, -FOREVER, FOREVER):
        if not is_sum_of(each, spans):
            yield (
                each.start,
                "a settled day is not the sum of its intervals; `ledger settle` works them out anew",
            )
