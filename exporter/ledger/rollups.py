"""The table of rollups. A late fact takes effect in only one way: it deletes the rollups that depend on it."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple
from zlib import crc32

from sqlalchemy import Connection, bindparam, delete, func, insert, literal, select, update

from exporter.errors import CorruptError
from exporter.ledger.schema import objects, rollup_queue, rollups
from exporter.model.period import Period
from exporter.model.spans import Span
from exporter.model.times import format_time

_column, _queue = rollups.c, rollup_queue.c
_DEPENDENT = delete(rollups).where(
    _column.cluster_id == bindparam("cluster"),
    _column.depends_from < bindparam("end"),
    _column.depends_until > bindparam("start"),
)
# Building a statement takes longer than running it, so the frequent ones are built once.
_READ = {
    hourly: select(*list(_column)[:-1], _column.hourly if hourly else literal(b""))
    .where(
        _column.cluster_id.in_(bindparam("clusters", expanding=True)),
        _column.is_month == bindparam("is_month"),
        _column.start_at >= bindparam("start"),
        _column.start_at < bindparam("end"),
    )
    .order_by(_column.cluster_id, _column.start_at)
    for hourly in (False, True)
}
_REPLACED = delete(rollups).where(*(key == bindparam(key.name) for key in rollups.primary_key))
_LATEST = select(func.max(_column.depends_until)).where(_column.cluster_id == bindparam("cluster"))
_SCHEDULE = (
    update(rollup_queue)
    .where(_queue.cluster_id == bindparam("cluster"))
    .values(due_at=bindparam("due"), depends_until=func.coalesce(_LATEST.scalar_subquery(), 0))
)


class Rollup(NamedTuple):
    cluster_id: str
    is_month: bool
    start_at: int
    end_at: int
    max_gap: int
    depends_from: int
    depends_until: int
    digest: str  # of a month's usage, whatever the ledger's numbers for its items
    checksum: int
    spans: bytes
    hourly: bytes  # empty for a month. The checksum's upper half covers it.

    @property
    def due_checksum(self) -> int:
        of_spans = crc32(self.spans, crc32(repr(self[2:8]).encode()))
        return of_spans | (crc32(self.hourly) >> 1 << 32 if self.hourly else self.checksum >> 32 << 32)


def read_rollups(
    connection: Connection,
    cluster_ids: Collection[str],
    window: Span,
    *,
    is_month: bool,
    hourly: bool = False,
) -> list[Rollup]:
    """Return the rollups that begin in the window, by cluster and time."""
    wanted = {"clusters": list(cluster_ids), "is_month": is_month, "start": window.start, "end": window.end}
    found = list(map(Rollup._make, connection.execute(_READ[hourly], wanted).all()))
    for rollup in found:
        if rollup.checksum != rollup.due_checksum:
            raise CorruptError(
                f"the ledger is corrupt: the stored usage of cluster {rollup.cluster_id} from "
                f"{format_time(rollup.start_at)} is damaged; `ledger settle` works it out anew"
            )
    return found


def month_digests(connection: Connection, period: Period, max_gap: int) -> dict[str, tuple[int, str]]:
    """By cluster, the end and the digest of its rollup for the month."""
    statement = select(_column.cluster_id, _column.end_at, _column.digest).where(
        _column.cluster_id.in_(select(_queue.cluster_id)),
        _column.is_month == True,  # noqa: E712 (only a comparison lets the key be used)
        _column.start_at == period.start,
        _column.max_gap == max_gap,
    )
    return {cluster_id: (end, digest) for cluster_id, end, digest in connection.execute(statement).all()}


def save_rollups(connection: Connection, new: Iterable[Rollup]) -> None:
    if rows := [rollup._replace(checksum=rollup.due_checksum)._asdict() for rollup in new]:
        connection.execute(_REPLACED, rows)
        connection.execute(insert(rollups), rows)


def due_clusters(connection: Connection, now: int) -> list[str]:
    statement = select(_queue.cluster_id).where(_queue.due_at <= now).order_by(_queue.due_at)
    return list(connection.scalars(statement))


def schedule(connection: Connection, cluster_id: str, due_at: int) -> None:
    connection.execute(_SCHEDULE, {"cluster": cluster_id, "due": due_at})


def outdate(connection: Connection, facts: Mapping[str, Span]) -> None:
    """Delete the rollups that depend on each cluster's span in `facts`, and queue those clusters."""
    if not facts:
        return
    connection.execute(
        _DEPENDENT, [{"cluster": key, "start": at.start, "end": at.end} for key, at in facts.items()]
    )
    theirs = _queue.cluster_id.in_(facts)
    connection.execute(update(rollup_queue).where(theirs).values(due_at=0))
    if new := facts.keys() - set(connection.scalars(select(_queue.cluster_id).where(theirs))):
        connection.execute(
            insert(rollup_queue), [{"cluster_id": key, "due_at": 0, "depends_until": 0} for key in new]
        )


def outdate_if_late(connection: Connection, facts: Mapping[str, Span]) -> None:
    """Like `outdate`, but quick for new intervals, on which nearly always no rollup depends yet."""
    earliest = min(span.start for span in facts.values())
    reaching = connection.execute(
        select(_queue.cluster_id, _queue.depends_until).where(_queue.depends_until > earliest)
    )
    outdate(
        connection,
        {key: facts[key] for key, until in reaching.all() if key in facts and until > facts[key].start},
    )


def outdate_other_gaps(connection: Connection, period: Period, max_gap: int) -> None:
    """Delete the month's rollups that were made under another `max_gap` than it was closed with."""
    of_month = _column.start_at >= period.start, _column.start_at < period.end
    if connection.execute(delete(rollups).where(*of_month, _column.max_gap != max_gap)).rowcount:
        connection.execute(update(rollup_queue).values(due_at=0))


def outdate_all(connection: Connection) -> None:
    connection.execute(delete(rollups))
    connection.execute(delete(rollup_queue))
    clusters = select(objects.c.cluster_id, literal(0), literal(0)).distinct()
    connection.execute(insert(rollup_queue).from_select(list(_queue), clusters))
