"""Reads tracks and their intervals."""

from bisect import insort
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from zlib import crc32

from sqlalchemy import BigInteger, Connection, Select, bindparam, func, literal, select

from exporter.ledger.database import among
from exporter.ledger.items import ItemTable
from exporter.ledger.schema import intervals, objects, tracks
from exporter.metering.observations import Source
from exporter.metering.states import StateSpan
from exporter.model.spans import FOREVER


class TrackKey(NamedTuple):
    cluster_id: str
    object_id: int
    source: Source
    known: bool
    paused: bool


class Track(NamedTuple):
    """What one source says of one object."""

    id: int
    key: TrackKey
    uid: str
    sealed_until: int
    checksum: int | None
    latest: tuple[int, int, bytes]  # the interval that is not sealed

    @property
    def recorded_until(self) -> int:
        return max(self.latest[1], self.sealed_until)


def checksum_of(rows: Iterable[Sequence[Any]]) -> int:
    """A sum over the intervals, so that they can be sealed in any order."""
    return sum([crc32(state, (start * 65_599 + end) & 0xFFFFFFFF) for start, end, state in rows])


def _around() -> Select[Any]:
    """Select a track's intervals from `since` to `until` and the last one before, as one range of the key."""
    column, other = intervals.c, intervals.alias().c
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


_AROUND = _around()


class TrackReader:
    """The tracks of a ledger as one transaction sees them."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.items = ItemTable(connection)

    def tracks(self, object_ids: Collection[int] | None = None) -> list[Track]:
        column = tracks.c
        key = objects.c.cluster_id, column.object_id, column.source, column.known, column.paused
        statement = select(
            column.id,
            *key,
            objects.c.uid,
            column.sealed_until,
            column.checksum,
            column.start_at,
            column.end_at,
            column.state,
        )
        if object_ids is not None:
            statement = statement.where(among(column.object_id, object_ids))
        rows = self._connection.execute(statement.join_from(tracks, objects).order_by(column.id)).all()
        return [
            Track(row[0], TrackKey(*row[1:6]), row[6], row[7], row[8], (row[9], row[10], row[11]))
            for row in rows
        ]

    def sealed(self, track_id: int, since: int = -FOREVER, until: int = FOREVER) -> Sequence[Sequence[Any]]:
        return self._connection.execute(_AROUND, {"track": track_id, "since": since, "until": until}).all()

    def rows(self, track: Track, since: int = -FOREVER, until: int = FOREVER) -> list[Sequence[Any]]:
        """Start, end and stored state of the intervals that overlap the window, and of the last one before it."""
        rows = list(self.sealed(track.id, since, until)) if track.sealed_until else []
        insort(rows, track.latest, key=lambda row: row[0])
        return rows

    def intervals(self, track: Track, since: int = -FOREVER, until: int = FOREVER) -> list[StateSpan]:
        rows = self.rows(track, since, until)
        states = self.items.decode_all([row[2] for row in rows])
        return [StateSpan(start, end, states[state]) for start, end, state in rows]

    def last_ends(self, chosen: Iterable[Track], until: int, limit: int) -> Iterator[int]:
        """For each track, when its last sealed intervals before a moment ended."""
        end = intervals.c.end_at
        for track in chosen:
            ends = select(end).where(intervals.c.track_id == track.id, end <= until).order_by(end.desc())
            yield from self._connection.scalars(ends.limit(limit)).all()

    def first_recorded(self, chosen: Iterable[Track]) -> int:
        return min((self.rows(track, -FOREVER, -FOREVER)[0][0] for track in chosen), default=FOREVER)
