"""Marks the clusters that have new facts, so that only their closed months are checked for corrections.

New marks go into batch 0. `close` first moves them into a numbered batch, then reads the ledger without holding
the write lock, and at last deletes the batches that it has seen. What is written meanwhile thus stays marked.
"""

from collections.abc import Mapping

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from exporter.ledger.database import among, format_of
from exporter.ledger.schema import changes, header, objects

_NEW = changes.c.batch == 0


def note_changes(connection: Connection, since: Mapping[int, int]) -> None:
    """`since` has the earliest instant that was written, by object ID."""
    stored = select(changes.c.object_id, changes.c.since).where(_NEW, among(changes.c.object_id, since))
    marked: dict[int, int] = dict(connection.execute(stored).all())
    if new := [{"batch": 0, "object_id": key, "since": at} for key, at in since.items() if key not in marked]:
        connection.execute(insert(changes), new)
    if earlier := [{"key": key, "since": since[key]} for key, at in marked.items() if since[key] < at]:
        connection.execute(update(changes).where(_NEW, changes.c.object_id == bindparam("key")), earlier)


def note_change_of_cluster(connection: Connection, cluster_id: str, since: int) -> None:
    numbers = connection.scalars(select(objects.c.id).where(objects.c.cluster_id == cluster_id))
    note_changes(connection, dict.fromkeys(numbers, since))


def changed_before(connection: Connection, moment: int) -> set[str]:
    """The IDs of the clusters with a new fact about the time before `moment`."""
    clusters = select(objects.c.cluster_id)
    if (since := format_1_mark(connection)) is not None and since < moment:
        return set(connection.scalars(clusters))
    if format_of(connection) == 1:
        return set()
    return set(connection.scalars(clusters.join(changes).where(changes.c.since < moment)))


def format_1_mark(connection: Connection) -> int | None:
    """Format 1 had one mark for all clusters."""
    since: int | None = connection.scalar(select(header.c.changed_since))
    return since


def begin_batch(connection: Connection) -> None:
    connection.execute(update(changes).where(_NEW).values(batch=last_batch(connection) + 1))


def last_batch(connection: Connection) -> int:
    return connection.scalar(select(func.max(changes.c.batch))) or 0


def forget_batches(connection: Connection, last: int) -> None:
    connection.execute(delete(changes).where(changes.c.batch.between(1, last)))
    connection.execute(update(header).values(changed_since=None))
