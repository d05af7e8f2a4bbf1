"""Checks that the recorded facts are whole and agree with each other."""

from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, func, select

from exporter.errors import CorruptError
from exporter.ledger import schema
from exporter.ledger.items import digest
from exporter.ledger.objects import read_later_accounts
from exporter.ledger.tracks import Track, TrackReader, checksum_of
from exporter.metering.states import StateSpan
from exporter.model.spans import FOREVER
from exporter.model.times import format_time
from exporter.progress import tracked


def checksum_faults(connection: Connection) -> Iterator[str]:
    reader, read = TrackReader(connection), 0
    tracks = reader.tracks()
    for track in tracked(tracks, "Checking intervals"):
        rows = reader.sealed(track.id)
        read += len(rows)
        if checksum_of(rows) != track.checksum or track.sealed_until != (rows[-1][1] if rows else 0):
            yield f"cluster {track.key.cluster_id}: its intervals are not those that were written"
    if strays := (connection.scalar(select(func.count()).select_from(schema.intervals)) or 0) - read:
        yield f"{strays} intervals belong to no cluster"
    with connection.execute(select(schema.items).execution_options(yield_per=10_000)) as items:
        changed = [number for number, stored, document in items if digest(document) != stored]
    lacking = connection.scalar(select(func.max(schema.items.c.id) - func.count()))
    if changed or lacking:
        yield "some items of the intervals are missing or changed"
    reader.items.decode_all(track.latest[2] for track in tracks)  # The latest states have the newest items.


def interval_faults(connection: Connection) -> Iterator[str]:
    """Decode every interval, and yield what is wrong with them."""
    reader = TrackReader(connection)
    firsts = connection.execute(select(schema.objects.c.id, schema.objects.c.first_account))
    listed = read_later_accounts(connection) | set(map(tuple, firsts))
    for track in tracked(reader.tracks(), "Reading intervals"):
        subject = f"cluster {track.key.cluster_id}"
        try:
            spans = reader.intervals(track)
        except CorruptError as error:
            yield f"{subject}: {error}"
            continue
        yield from (f"{subject} at {format_time(moment)}: {fault}" for moment, fault in _faults(track, spans))
        for account in sorted({span.state.setting.account for span in spans} - {""}):
            if (track.key.object_id, account) not in listed:
                yield f"{subject}: it is not listed among the clusters of {account!r}"


def _faults(track: Track, spans: Sequence[StateSpan]) -> Iterator[tuple[int, str]]:
    covered_until = -FOREVER
    for span in spans:
        if not covered_until <= span.start < span.end:
            yield span.start, "an interval overlaps another or is empty"
        covered_until = span.end
    for state, start in {span.state: span.start for span in spans}.items():
        if state.vcpu_count < 0 or (track.key.known and not state.known):
            yield start, "an interval is negative, or lacks a part of its bill"
