"""Checks a whole ledger."""

from collections.abc import Generator, Iterator, Mapping
from typing import Any

from sqlalchemy import Connection, Row, func, select, union_all

from exporter.ledger.books import Books
from exporter.ledger.rules.observations import IMPORTED_UID, decode_parts, parts_id
from exporter.ledger.rules.spans import FOREVER
from exporter.ledger.store.database import Database
from exporter.ledger.store.errors import CorruptError
from exporter.ledger.store.schema import closed_reports, intervals, objects, parts, tracks
from exporter.model.times import format_time


def find_faults(database: Database, now: int) -> Generator[str, None, None]:
    if damage := database.damage():
        yield from damage
        return
    with database.reading() as connection:
        yield from _interval_faults(connection)
        yield from _closing_faults(connection, Books(connection, now))


def _interval_faults(connection: Connection) -> Iterator[str]:
    totals = {
        key: sum(part.vcpus or 0 for part in decode_parts(document))
        for key, document in connection.execute(select(parts))
        if key == parts_id(document)
    }
    owned = select(tracks, objects.c.cluster_id, objects.c.uid).join(objects)
    strays = select(func.count()).where(intervals.c.track_id.not_in(owned.with_only_columns(tracks.c.id)))
    if count := connection.scalar(strays):
        yield f"{count} intervals belong to no cluster"
    for track in connection.execute(owned).all():
        for moment, fault in _track_faults(connection, track, totals):
            yield f"cluster {track.cluster_id} at {format_time(moment)}: {fault}"


def _track_faults(
    connection: Connection, track: Row[Any], totals: Mapping[int, int]
) -> Iterator[tuple[int, str]]:
    of_track = intervals.c.track_id == track.id
    if (connection.scalar(select(func.max(intervals.c.end_at)).where(of_track)) or 0) != track.sealed_until:
        yield track.sealed_until, "the intervals do not end where they were written to"

    names = ("start_at", "end_at", "vcpus", "parts_id")
    both = union_all(
        select(*intervals.c[names]).where(of_track), select(*tracks.c[names]).where(tracks.c.id == track.id)
    )
    covered_until, has_parts = -FOREVER, track.uid != IMPORTED_UID
    with connection.execute(both.order_by("end_at").execution_options(yield_per=10_000)) as rows:
        for start, end, vcpus, key in rows:
            if not covered_until <= start < end:
                yield start, "an interval overlaps another or is empty"
            if vcpus < 0 or (has_parts and totals.get(key) != vcpus):
                yield start, "an interval is not the sum of its parts"
            covered_until = end


def _closing_faults(connection: Connection, books: Books) -> Iterator[str]:
    for period in books.closed:
        formats = select(closed_reports.c.format).where(closed_reports.c.period == str(period))
        try:
            for output_format in connection.scalars(formats).all():
                books.closed_body(period, output_format)
            if not books.may_have_changed(period) and books.corrections(period)[0]:
                yield f"{period} no longer adds up to what was charged, and no late fact accounts for it"
        except CorruptError as error:
            yield str(error)
