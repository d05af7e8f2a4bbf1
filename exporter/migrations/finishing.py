"""The long part of a migration. Each step commits by itself, so a crash loses little and exporters go on recording."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, delete, select, text, update

from exporter.errors import InputError
from exporter.invoicing.closed import SHARED
from exporter.invoicing.report import Problem, Report
from exporter.ledger import closings, schema
from exporter.ledger.closings import PackedText
from exporter.ledger.database import Database, is_outdated
from exporter.ledger.rollups import due_clusters
from exporter.ledger.tracks import TrackReader, checksum_of
from exporter.migrations import baselines, format_1_data, format_3
from exporter.migrations.tables import operations
from exporter.model.period import Period
from exporter.progress import tracked
from exporter.usage.rolling_up import in_turns, roll_up_next

Item = TypeVar("Item")
_closing, _header = schema.closings.c, schema.header.c


def finish_migration(database: Database, tell: Callable[[str], None]) -> None:
    """Run the remaining steps. Several processes may do so at once, as each step checks whether it is still needed."""
    try:
        _Migration(database, tell).run()
    except InputError:
        with database.reading() as connection:
            if is_outdated(connection):  # Otherwise another process has finished, and dropped the old tables.
                raise


class _Migration:
    def __init__(self, database: Database, tell: Callable[[str], None]) -> None:
        self._database, self._tell, self._now = database, tell, int(time.time())

    def run(self) -> None:
        database, tracks = self._database, schema.tracks.c
        with database.reading() as connection:
            periods = list(closings.closed_periods(connection))
            unsummed = connection.scalars(select(tracks.id).where(tracks.checksum.is_(None))).all()
            old_tracks = connection.scalars(text("SELECT id FROM tracks ORDER BY id")).all()
        self._in_turns("step 1 of 4, checksums", unsummed, _add_checksum)
        self._in_turns("step 2 of 4, intervals", old_tracks, format_1_data.move_intervals)
        in_turns(database, (partial(self._note_terms, period) for period in periods))
        with database.reading() as connection:
            due = due_clusters(connection, self._now) if periods else []
        self._in_turns(
            "step 3 of 4, usage",
            due,
            lambda key, writer: roll_up_next(key, self._now, periods[-1].end, writer),
        )
        # A month's baselines need the later months in their parts.
        steps = self._split_month, self._store_baselines
        works = [partial(work, period) for work in steps for period in periods]
        for work, progress in _counted("step 4 of 4, closed months", works):
            with database.writing() as connection:
                self._note(progress, connection)
            work()
        with database.alone() as connection:
            if is_outdated(connection):
                format_3.drop_leftovers(operations(connection))

    def _in_turns(self, step: str, items: Sequence[Item], job: Callable[[Item, Connection], bool]) -> None:
        def noted(item: Item, progress: str, connection: Connection) -> bool:
            self._note(progress, connection)
            return job(item, connection)

        in_turns(self._database, (partial(noted, *pair) for pair in _counted(step, items)))

    def _note(self, progress: str, connection: Connection) -> None:
        connection.execute(
            update(schema.header).where(_header.migrating.is_not(None)).values(migrating=progress)
        )
        self._tell(progress)

    def _note_terms(self, period: Period, connection: Connection) -> bool:
        """Move the month's `max_gap` to its column, and say of each exception which account it is about."""
        if closings.closed_periods(connection)[period] is not None:
            return True
        format_1_data.move_reports(self._database, connection, period)
        shared = dict(closings.closed_bodies(connection, period, [SHARED])).get(SHARED)
        report = msgspec.json.decode(shared or closings.closed_body(connection, period, "json"), type=Report)
        of_month, texts = _closing.period == str(period), schema.closed_texts.c
        connection.execute(update(schema.closings).where(of_month).values(max_gap=report.max_gap_seconds))
        if shared:
            connection.execute(
                delete(schema.closed_texts).where(texts.period == str(period), texts.name == SHARED)
            )
            exceptions, warnings = _with_accounts(report.exceptions), _with_accounts(report.warnings)
            report = replace(report, exceptions=exceptions, warnings=warnings)
            closings.save_texts(self._database, connection, period, [PackedText.of(SHARED, report)])
        return True

    def _split_month(self, period: Period) -> None:
        with self._database.reading() as connection:
            if SHARED in closings.text_names(connection, period):
                return
            texts = format_1_data.month_in_parts(connection, period, self._now)
        with self._database.writing() as connection:
            if SHARED not in closings.text_names(connection, period):
                closings.save_texts(self._database, connection, period, texts)

    def _store_baselines(self, period: Period) -> None:
        is_done = select(_closing.digests.is_not(None)).where(_closing.period == str(period))
        with self._database.reading() as connection:
            if connection.scalar(is_done):
                return
            texts, digests = baselines.of_month(connection, period, self._now)
        with self._database.writing() as connection:
            if not connection.scalar(is_done):
                closings.save_texts(self._database, connection, period, texts)
                closings.save_digests(connection, period, digests)


def _counted(step: str, items: Sequence[Item]) -> Iterator[tuple[Item, str]]:
    for done, item in enumerate(tracked(items, f"Migrating, {step}")):
        yield item, f"{step}: {100 * done // len(items)}%"


def _with_accounts(problems: Sequence[Problem]) -> list[Problem]:
    return [
        replace(problem, account=problem.subject[8:])
        if not problem.id and problem.subject[:8] == "account "
        else problem
        for problem in problems
    ]


def _add_checksum(track_id: int, connection: Connection) -> bool:
    checksum = checksum_of(TrackReader(connection).sealed(track_id))
    of_track = schema.tracks.c.id == track_id, schema.tracks.c.checksum.is_(None)
    connection.execute(update(schema.tracks).where(*of_track).values(checksum=checksum))
    return True
