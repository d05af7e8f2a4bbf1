"""Reads clusters' timelines, one cluster at a time so that memory does not grow with the fleet."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import BigInteger, Connection, Row, Select, Table, bindparam, func, literal, select

from exporter.errors import InputError
from exporter.ledger.rules.life import Amendment, Incarnation, life_of
from exporter.ledger.rules.observations import decode_parts, parts_id, storable
from exporter.ledger.rules.spans import FOREVER, START, Basis, Span
from exporter.ledger.rules.timeline import Timeline, Track, Window, resolve
from exporter.ledger.store import schema
from exporter.ledger.store.errors import CorruptError
from exporter.model.metering import Part


def _sealed_in_reach() -> Select[int, int, int, str, int]:
    """One track's intervals between `since` and `until`, with the last one before: one range of the key."""
    column, other = schema.intervals.c, schema.intervals.alias().c
    of_track = other.track_id == bindparam("track")
    before = select(func.max(other.end_at)).where(of_track, other.end_at <= bindparam("since"))
    after = select(func.min(other.end_at)).where(of_track, other.end_at >= bindparam("until"))
    return (
        select(column.start_at, column.end_at, column.vcpus, column.account, column.parts_id)
        .where(
            column.track_id == bindparam("track"),
            column.end_at >= func.coalesce(before.scalar_subquery(), literal(-FOREVER, BigInteger)),
            column.end_at <= func.coalesce(after.scalar_subquery(), literal(FOREVER, BigInteger)),
        )
        .order_by(column.end_at)
    )


_SEALED_IN_REACH = _sealed_in_reach()
# Few enough to be freed before they set off the garbage collector, which otherwise takes a fifth of a report.
_ROWS_AT_ONCE = 250


class Records:
    """The clusters of a ledger, or one of them, as one transaction sees them."""

    def __init__(self, connection: Connection, cluster_id: str | None = None) -> None:
        self._connection = connection

        def rows(table: Table, statement: Select[Any]) -> Sequence[Row[Any]]:
            if cluster_id is not None:
                statement = statement.where(table.c.cluster_id == storable(cluster_id))
            return connection.execute(statement.order_by(table.c.id)).all()

        objects = schema.objects
        self.incarnations: defaultdict[str, list[Incarnation]] = defaultdict(list)
        self.amendments: defaultdict[str, list[Amendment]] = defaultdict(list)
        self._tracks: defaultdict[str, list[Row[Any]]] = defaultdict(list)
        for row in rows(objects, select(objects)):
            self.incarnations[row.cluster_id].append(Incarnation(**row._asdict()))
        for row in rows(schema.amendments, select(schema.amendments)):
            self.amendments[row.cluster_id].append(Amendment(**row._asdict()))
        for row in rows(objects, select(schema.tracks, objects.c.cluster_id, objects.c.uid).join(objects)):
            self._tracks[row.cluster_id].append(row)
        self.lives = {key: life_of(each, self.amendments[key]) for key, each in self.incarnations.items()}

    def timelines(self, window: Window) -> Iterator[Timeline]:
        for life in self.lives.values():
            if life.start < window.end and (life.end > window.start or life.revived_by):
                yield self.timeline(life.id, window)

    def timeline(self, cluster_id: str, window: Window) -> Timeline:
        tracks = [self._track(row, window) for row in self._tracks[cluster_id]]
        return resolve(self.lives[cluster_id], tracks, self.amendments[cluster_id], window)

    def find(self, reference: str, start: int, end: int) -> str:
        """The ID meant by an ID, NAME or NAMESPACE/NAME. Of several, the one that lived in the window."""
        if reference in self.lives:
            return reference
        matches = [
            self.lives[key]
            for key, incarnations in self.incarnations.items()
            if any(reference in (each.name, f"{each.namespace}/{each.name}") for each in incarnations)
        ]
        matches = [life for life in matches if life.start < end and life.end > start] or matches
        if not matches:
            raise InputError(f"the ledger has no cluster with the name or ID {reference!r}")
        if len(matches) > 1:
            choices = ", ".join(f"{life.id} ({life.namespace}/{life.name})" for life in matches)
            raise InputError(f"{reference!r} names {len(matches)} clusters; give one of the IDs: {choices}")
        return matches[0].id

    def parts(self, spans: Iterable[Span]) -> dict[int | None, tuple[Part, ...]]:
        """The parts of the spans' bills, by `parts_id`."""
        found: dict[int | None, tuple[Part, ...]] = {None: ()}
        statement = select(schema.parts.c.document).where(schema.parts.c.id == bindparam("key"))
        for key in {span.parts_id for span in spans} - {None}:
            document = self._connection.scalar(statement, {"key": key})
            if document is None or parts_id(document) != key:
                raise CorruptError("the ledger is corrupt: an interval's parts are missing or changed")
            found[key] = decode_parts(document)
        return found

    def _track(self, row: Row[Any], window: Window) -> Track:
        basis: Basis = "recorded" if row.known else "unknown"
        since, until = window.reach
        uid, spans = row.uid, []
        if row.sealed_until:
            sealed = self._connection.execute(
                _SEALED_IN_REACH, {"track": row.id, "since": since, "until": until}
            )
            spans = [
                Span(start, end, vcpus, account, parts, basis, uid)
                for rows in sealed.partitions(_ROWS_AT_ONCE)
                for start, end, vcpus, account, parts in rows
            ]
        insort(
            spans, Span(row.start_at, row.end_at, row.vcpus, row.account, row.parts_id, basis, uid), key=START
        )
        return Track(row.object_id, uid, row.known, row.paused, max(row.end_at, row.sealed_until), spans)
