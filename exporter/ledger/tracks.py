"""Reads tracks and their intervals, of either format."""

from bisect import insort
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from attrs import frozen
from sqlalchemy import BigInteger, Connection, Select, Table, bindparam, func, literal, select

from exporter.ledger import schema
from exporter.ledger.database import among, format_of
from exporter.ledger.format_1 import Format1States
from exporter.ledger.items import ItemTable
from exporter.metering.observations import IMPORTED_UID, Source
from exporter.metering.states import State
from exporter.model.spans import FOREVER


@frozen
class Track:
    """What one source says of one object."""

    id: int
    of_format_1: bool
    object_id: int
    cluster_id: str
    uid: str
    source: Source
    known: bool
    paused: bool
    sealed_until: int
    latest: tuple[Any, ...]  # the interval that is not sealed, as a row

    @property
    def recorded_until(self) -> int:
        end: int = self.latest[1]
        return max(end, self.sealed_until)


def _around(table: Table) -> Select[Any]:
    """A track's intervals from `since` to `until`, with the last one before: one range of the key."""
    column, other = table.c, table.alias().c
    of_track = other.track_id == bindparam("track")
    before = select(func.max(other.end_at)).where(of_track, other.end_at <= bindparam("since"))
    after = select(func.min(other.end_at)).where(of_track, other.end_at >= bindparam("until"))
    return (
        select(*list(column)[1:])
        .where(
            column.track_id == bindparam("track"),
            column.end_at >= func.coalesce(before.scalar_subquery(), literal(-FOREVER, BigInteger)),
            column.end_at <= func.coalesce(after.scalar_subquery(), literal(FOREVER, BigInteger)),
        )
        .order_by(column.end_at)
    )


_AROUND = {False: _around(schema.intervals), True: _around(schema.format_1_intervals)}


def sealed_intervals(
    connection: Connection, track_id: int, since: int, until: int, *, of_format_1: bool = False
) -> Sequence[Sequence[Any]]:
    """Rows of start, end and the stored state."""
    return connection.execute(_AROUND[of_format_1], {"track": track_id, "since": since, "until": until}).all()


class TrackReader:
    """The tracks of a ledger as one transaction sees them."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._format = format_of(connection)
        self._format_1_states = Format1States(connection)
        self.items = ItemTable(connection)

    def tracks(self, object_ids: Collection[int] | None = None) -> Iterator[Track]:
        """Those of format 1 come first, as they were committed first."""
        objects = schema.objects
        for table in (schema.format_1_tracks, schema.tracks)[: self._format]:
            old = table is schema.format_1_tracks
            statement = select(table, objects.c.cluster_id, objects.c.uid).join(objects).order_by(table.c.id)
            if object_ids is not None:
                statement = statement.where(among(table.c.object_id, object_ids))
            for row in self._connection.execute(statement).all():
                # Format 1 did not tell the join from status, and called both observed.
                old_source: Source = "imported" if row.uid == IMPORTED_UID else "measured"
                content = (row.vcpus, row.account, row.parts_id) if old else (row.state,)
                yield Track(
                    id=row.id,
                    of_format_1=old,
                    object_id=row.object_id,
                    cluster_id=row.cluster_id,
                    uid=row.uid,
                    source=old_source if old else row.source,
                    known=row.known,
                    paused=row.paused,
                    sealed_until=row.sealed_until,
                    latest=(row.start_at, row.end_at, *content),
                )

    def rows(self, track: Track, since: int, until: int) -> list[Sequence[Any]]:
        """At least the intervals that overlap the window and the last one before it, each from start to end."""
        rows: list[Sequence[Any]] = []
        if track.sealed_until:
            rows += sealed_intervals(self._connection, track.id, since, until, of_format_1=track.of_format_1)
        insort(rows, track.latest, key=lambda row: row[0])
        return rows

    def intervals(
        self, track: Track, since: int, until: int, *, with_words: bool = False
    ) -> Iterator[tuple[int, int, State]]:
        """The same with their states. `with_words` adds the parts that format 1 stored as sentences."""
        rows = self.rows(track, since, until)
        if track.of_format_1:
            return self._format_1_states.of_rows(rows, known=track.known, with_words=with_words)
        states = self.items.decode_all(row[2] for row in rows)
        return ((start, end, states[state]) for start, end, state in rows)
