"""Stores the rollups of days that have ended, and of those that a late fact has put out of date."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from attrs import evolve
from sqlalchemy import Connection

from exporter.ledger.database import Database
from exporter.ledger.rollups import Rollup, due_clusters, read_rollups, save_rollups, schedule
from exporter.model.period import Period
from exporter.model.spans import DAY, FOREVER, Span, hull, midnight, within
from exporter.model.times import format_time
from exporter.progress import tracked
from exporter.usage.billed import BilledSpan, Window
from exporter.usage.lifetime import Lifetime
from exporter.usage.query import DAYS_AT_ONCE, cluster_spans
from exporter.usage.records import Records
from exporter.usage.resolver import resolve
from exporter.usage.rollups import RollupDecoder, digest_of, encode, rolled_up

_TURN_SECONDS = 0.2
_PAUSE_SECONDS = 0.02  # SQLite's writers wait in no queue, so the others need a moment to find the lock free.


def settle(database: Database, now: int, *, until: int = FOREVER, only: str | None = None) -> None:
    """Roll up what is due in the months before `until`, of all clusters or `only` one."""
    with database.reading() as connection:
        due = [key for key in due_clusters(connection, now) if only in (None, key)]
    in_turns(database, (partial(roll_up_next, key, now, until) for key in tracked(due, "Rolling up usage")))


def in_turns(database: Database, jobs: Iterator[Callable[[Connection], bool]]) -> None:
    """Call each job until it returns True.

    Jobs run under the write lock, so that no fact slips in between reading and storing. The lock is released often.
    """
    job = next(jobs, None)
    while job:
        with database.writing() as connection:
            turn_ends = time.monotonic() + _TURN_SECONDS
            while job is not None and time.monotonic() < turn_ends:
                job = next(jobs, None) if job(connection) else job
        if job:
            time.sleep(_PAUSE_SECONDS)


def rollup_faults(records: Records, *, deep: bool) -> Iterator[str]:
    """Check each rollup's checksum by reading it. `deep` also resolves its time again and compares."""
    for cluster_id in tracked(records.objects, "Checking usage"):
        for is_month in (False, True):
            ever = Span(-FOREVER, FOREVER)
            rows = read_rollups(records.connection, [cluster_id], ever, is_month=is_month, hourly=True)
            if deep:
                yield from _differences(records, cluster_id, rows)


def _differences(records: Records, cluster_id: str, rollups: Sequence[Rollup]) -> Iterator[str]:
    stored = RollupDecoder(rollups, records.reader.items).spans(cluster_id)
    fresh = records.assuming({cluster_id: records.amendments[cluster_id]})
    for rollup in rollups:
        fresh.now = max(records.now, rollup.end_at + rollup.max_gap + 1)
        window = Window(rollup.start_at, rollup.end_at, rollup.max_gap)
        found = cluster_spans(fresh, window, [cluster_id], "month" if rollup.is_month else "hour")
        if stored[rollup.start_at] != [span for _, spans in found for span in spans]:
            yield (
                f"cluster {cluster_id} at {format_time(rollup.start_at)}: the stored usage is not what the "
                "record gives; if the record is right, `ledger settle` works it out anew"
            )


def roll_up_next(cluster_id: str, now: int, until: int, connection: Connection) -> bool:
    """Store a few days of the cluster's first month that lacks any. Return True if nothing was left to store."""
    records = Records(connection, now, cluster_id)
    lifetime = records.lifetime(cluster_id)
    months = {
        row.start_at: row for row in read_rollups(connection, [lifetime.id], Span(0, FOREVER), is_month=True)
    }
    # A cluster may be years older than its record. That time is one unknown span, which is not worth storing.
    first = min(records.reader.first_recorded(records.tracks_of(lifetime.id)), records.now)
    period = Period.containing(max(lifetime.start, first))
    while period.start < min(lifetime.end, until):
        month = records.window(period)
        stored = months.get(period.start)
        start = stored.end_at if stored else max(month.start, midnight(lifetime.start))
        if start < min(month.end, lifetime.end):
            end = min(month.end, midnight(lifetime.end + DAY - 1), midnight(records.now - month.max_gap - 1))
            if start >= end:
                schedule(connection, lifetime.id, start + DAY + month.max_gap + 1)
                return True
            _extend(records, lifetime, evolve(month, start=start, end=end), stored)
            return False
        period = period.next
    schedule(connection, lifetime.id, FOREVER if period.start >= lifetime.end else 0)
    return True


def _extend(records: Records, lifetime: Lifetime, window: Window, month: Rollup | None) -> None:
    """Lengthen a month's rollup over the days that are stored, and over the first few that are not."""
    connection, items = records.connection, records.reader.items
    days = {
        row.start_at: row
        for row in read_rollups(connection, [lifetime.id], Span(window.start, window.end), is_month=False)
    }

    def rollup(is_month: bool, time: Window, depends: Span, spans: Sequence[BilledSpan]) -> Rollup:
        digest = digest_of(spans) if is_month else ""
        times = time.start, time.end, time.max_gap, depends.start, depends.end
        return Rollup(lifetime.id, is_month, *times, digest, 0, *encode(spans, items))

    first = next((at for at in range(window.start, window.end, DAY) if at not in days), window.end)
    end = min(first + DAYS_AT_ONCE * DAY, window.end)
    end = next((at for at in range(first, end, DAY) if at in days), end)
    earlier = [*filter(None, [month]), *(row for at, row in days.items() if at < first)]
    spans = [span for stored in RollupDecoder(earlier, items).spans(lifetime.id).values() for span in stored]
    resolved, new = resolve(records, lifetime, evolve(window, start=first, end=end)), []
    for day in (evolve(window, start=at, end=at + DAY) for at in range(first, end, DAY)):
        day_spans = rolled_up(within(resolved.spans, day.start, day.end), hourly=True)
        new.append(rollup(False, day, resolved.depends_on(day), day_spans))
        spans += day_spans

    whole = evolve(window, start=Period.containing(window.start).start, end=end)
    depends = Span(*whole.reach)
    for row in (*earlier, *new):
        depends = hull(depends, Span(row.depends_from, row.depends_until))
    save_rollups(connection, [*new, rollup(True, whole, depends, rolled_up(spans))])
    schedule(connection, lifetime.id, 0)
