"""The long part of a migration. Each step commits by itself, so a crash loses little and exporters go on recording."""

import time
from functools import partial

from sqlalchemy import Connection, select, text, update

from exporter.ledger import closings, schema
from exporter.ledger.database import Database, is_outdated
from exporter.ledger.tracks import TrackReader, checksum_of
from exporter.migrations import baselines, format_1_data, format_3
from exporter.migrations.tables import operations
from exporter.progress import tracked
from exporter.usage.settling import in_turns, settle


def finish_migration(database: Database) -> None:
    """Several processes may do this at once. Each step looks whether it is still needed."""
    now = int(time.time())
    with database.reading() as connection:
        if not is_outdated(connection):
            return
        unsummed = connection.scalars(
            select(schema.tracks.c.id).where(schema.tracks.c.checksum.is_(None))
        ).all()
        old_tracks = connection.scalars(text("SELECT id FROM tracks ORDER BY id")).all()
        periods = list(closings.closed_periods(connection))
    in_turns(
        database, (partial(_add_checksum, number) for number in tracked(unsummed, "Migrating: checksums"))
    )
    moves = (
        partial(format_1_data.move_intervals, number)
        for number in tracked(old_tracks, "Migrating: intervals")
    )
    in_turns(database, moves)
    in_turns(database, (partial(baselines.note_terms, database, period) for period in periods))
    if periods:
        settle(database, now, until=periods[-1].end)
    for prepare in (format_1_data.month_in_parts, baselines.of_month):
        for period in periods:
            with database.reading() as connection:
                store = prepare(connection, period, now) if is_outdated(connection) else None
            if store:
                with database.writing() as connection:
                    if is_outdated(connection):
                        store(database, connection)
    with database.alone() as connection:
        if is_outdated(connection):
            format_3.drop_leftovers(operations(connection))


def _add_checksum(track_id: int, connection: Connection) -> bool:
    checksum = checksum_of(TrackReader(connection).sealed(track_id))
    of_track = schema.tracks.c.id == track_id, schema.tracks.c.checksum.is_(None)
    connection.execute(update(schema.tracks).where(*of_track).values(checksum=checksum))
    return True
