"""Reads one cluster's month a day at a time, so that memory does not grow with its intervals."""

from collections.abc import Sequence

from attrs import evolve
from sqlalchemy import Connection, func, select

from exporter.ledger import schema
from exporter.ledger.tracks import Track
from exporter.model.period import Period
from exporter.model.spans import DAY
from exporter.usage.outline import History, Outline
from exporter.usage.records import Records

# A day with more intervals than this is read as sums, wherever a sum may stand in for them.
_BUSY_DAY = 500


def cluster_history(
    connection: Connection, cluster_id: str, period: Period, now: int, by: str = "pool"
) -> History | None:
    """None for a cluster of which the ledger has no record. `by` is one of `outline.GROUPINGS`."""
    records = Records(connection, now, cluster_id)
    if not records.objects:
        return None
    month = records.window(period)
    [life] = records.lives(month)
    tracks = records.tracks_of(life.id)
    start, end = max(month.start, life.start), min(month.end, life.end, now)
    outline = Outline(start, end, by)
    for midnight in range(start - start % DAY, end, DAY) if start < end else ():
        day = evolve(month, start=midnight, end=midnight + DAY)
        cuts = () if _is_busy(connection, tracks, midnight) else None
        outline.add(records.timeline(life, day, cuts).spans)
    first = Period.containing(min(life.start, now))
    return outline.history(period, first_period=first, closed=frozenset(records.closed))


def _is_busy(connection: Connection, tracks: Sequence[Track], midnight: int) -> bool:
    count = 0
    for track in (each for each in tracks if each.sealed_until > midnight):
        column = (schema.format_1_intervals if track.of_format_1 else schema.intervals).c
        ends = select(column.end_at).where(
            column.track_id == track.id, column.end_at > midnight, column.end_at <= midnight + DAY
        )
        count += (
            connection.scalar(select(func.count()).select_from(ends.limit(_BUSY_DAY + 1).subquery())) or 0
        )
    return count > _BUSY_DAY
