"""Commits observations. An instant that a track already covers is never written again."""

from bisect import insort
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from attrs import Factory, define, frozen
from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, func, insert, select, update

from exporter.ledger.changes import note_changes
from exporter.ledger.database import among
from exporter.ledger.items import ItemTable
from exporter.ledger.objects import record_objects, refuse_dump_among_live_clusters
from exporter.ledger.schema import intervals, tracks
from exporter.ledger.settled_days import SETTLED_TRACK, settle
from exporter.metering.limits import averaged
from exporter.metering.observations import DUMP_MANAGEMENT_ID, Observation
from exporter.metering.snapshots import Census
from exporter.metering.states import StateSpan
from exporter.model.spans import DAY, FOREVER, START, Span, uncovered

# Three commits. Until a track's writer has been silent for this long, a replica that disagrees with it
# waits; if the two took turns, each commit would add a row.
_PATIENCE_SECONDS = 15

_TrackKey = tuple[int, str, bool, bool]  # object ID, source, known, paused


class _Interval(Span, frozen=True, gc=False):
    state: bytes


@frozen
class Replica:
    """A writer that can offer an observation again later."""

    id: int
    now: int


@frozen
class Written:
    until: Sequence[int]  # for each observation, the first second that must be offered again
    new_seconds: int


@define
class _Track:
    id: int
    stored: _Interval | None  # the latest interval as the database has it
    latest: _Interval | None
    sealed_until: int = 0
    writer: int | None = None
    covered: list[Span] = Factory(list)
    sealed: list[_Interval] = Factory(list)
    to_average: list[StateSpan] = Factory(list)
    waiting: bool = False
    new_seconds: int = 0
    earliest_new: int = FOREVER

    def offer(self, observation: Observation, items: ItemTable, replica: Replica | None) -> int:
        """Take the time that is not covered yet, and return the first second that must be offered again."""
        if self.waiting:
            return observation.start
        state = observation.reading.state
        for start, end in list(uncovered(self.covered, observation.start, observation.end)):
            if observation.to_average:
                self.to_average.append(StateSpan(start, end, state))
            else:
                self.add_averages(items)
                if not self._add(_Interval(start, end, items.encode(state)), replica):
                    return start
            insort(self.covered, Span(start, end), key=START)
            self.new_seconds += end - start
            self.earliest_new = min(self.earliest_new, start)
        return observation.end

    def add_averages(self, items: ItemTable) -> None:
        for span in averaged(self.to_average):
            self._add(_Interval(span.start, span.end, items.encode(span.state)), None)
        self.to_average = []

    def _add(self, interval: _Interval, replica: Replica | None) -> bool:
        """Return False if it is better left to another writer for now."""
        latest = self.latest
        touches = latest is not None and latest.end == interval.start
        if latest and touches and latest.state == interval.state:
            self.latest = replace(latest, end=interval.end)
        elif touches and replica and self._is_led_by_another(replica, interval.start):
            self.waiting = True
            return False
        else:
            if latest:
                self.sealed.append(latest)
                self.sealed_until = max(self.sealed_until, latest.end)
            self.latest = interval
        self.writer = replica.id if replica else None
        return True

    def _is_led_by_another(self, replica: Replica, written_until: int) -> bool:
        return self.writer not in (None, replica.id) and 0 <= replica.now - written_until <= _PATIENCE_SECONDS


def record(
    connection: Connection,
    observations: Sequence[Observation],
    management_id: str = "",
    census: Census | None = None,
    replica: Replica | None = None,
    items: ItemTable | None = None,
) -> Written:
    """Without `replica`, nothing is left for later. A writer that keeps `items` must drop it after a failure."""
    if management_id == DUMP_MANAGEMENT_ID:
        refuse_dump_among_live_clusters(connection)
    object_ids = record_objects(connection, observations, census, management_id)
    offers = [
        ((object_ids[r.cluster.id, r.cluster.uid], r.source, r.known, r.paused), observation)
        for observation in observations
        for r in [observation.reading]
    ]
    return write_intervals(connection, offers, replica, items)


def write_intervals(
    connection: Connection,
    offers: Sequence[tuple[_TrackKey, Observation]],
    replica: Replica | None = None,
    items: ItemTable | None = None,
) -> Written:
    """Add observations to the tracks of objects that the ledger already has."""
    items = (items or ItemTable(connection)).use(connection)
    items.prepare(each.reading.state for _, each in offers if not each.to_average)
    loaded = _load_tracks(connection, [key for key, _ in offers])
    _load_sealed(connection, [(loaded[key], each) for key, each in offers])
    until = [loaded[key].offer(each, items, replica) for key, each in offers]
    for track in loaded.values():
        track.add_averages(items)

    new_seconds = sum(track.new_seconds for track in loaded.values())
    if new_seconds:
        _save(connection, loaded)
        since: dict[int, int] = {}
        for key, track in loaded.items():
            if track.new_seconds:
                since[key[0]] = min(since.get(key[0], FOREVER), track.earliest_new)
            if key[1:] == SETTLED_TRACK:
                days = {each.start - each.start % DAY for each in track.sealed}
                settle(connection, items, track.id, [day for day in days if day + DAY <= track.sealed_until])
        note_changes(connection, since)
    return Written(until, new_seconds)


def _load_tracks(connection: Connection, keys: Sequence[_TrackKey]) -> dict[_TrackKey, _Track]:
    loaded = {}
    rows = connection.execute(select(tracks).where(among(tracks.c.object_id, {key[0] for key in keys})))
    for number, object_id, source, known, paused, start, end, state, sealed_until, writer in rows.all():
        latest = _Interval(start, end, state)
        loaded[object_id, source, known, paused] = _Track(
            number, latest, latest, sealed_until, writer, [latest]
        )
    if new := [key for key in dict.fromkeys(keys) if key not in loaded]:
        last_id = connection.scalar(select(func.max(tracks.c.id))) or 0
        loaded |= {key: _Track(number, None, None) for number, key in enumerate(new, last_id + 1)}
    return loaded


def _load_sealed(connection: Connection, offers: Sequence[tuple[_Track, Observation]]) -> None:
    """Find the sealed intervals in the way. Only a writer that is behind another has any to find."""
    late = [(track, each) for track, each in offers if each.start < track.sealed_until]
    if not late:
        return
    behind = {track.id: track for track, _ in late}
    start, end = min(each.start for _, each in late), max(each.end for _, each in late)
    column = intervals.c
    ending_inside = select(column.track_id, column.start_at, column.end_at).where(
        among(column.track_id, behind), column.end_at > start, column.end_at <= end
    )
    following = select(column.start_at).where(column.track_id == tracks.c.id, column.end_at > end)
    ending_later = select(tracks.c.id, following.order_by(column.end_at).limit(1).scalar_subquery())
    for number, since, until in connection.execute(ending_inside).all():
        behind[number].covered.append(Span(since, until))
    for number, since in connection.execute(ending_later.where(among(tracks.c.id, behind))).all():
        if since is not None and since < end:
            behind[number].covered.append(Span(since, end))
    for track in behind.values():
        track.covered.sort(key=START)


def _save(connection: Connection, loaded: dict[_TrackKey, _Track]) -> None:
    new, replaced, sealed = [], [], []
    lengthened: defaultdict[tuple[int, int | None], list[int]] = defaultdict(list)
    for key, track in loaded.items():
        if track.latest is None or track.latest is track.stored:
            continue
        if track.stored and not track.sealed:
            lengthened[track.latest.end, track.writer].append(track.id)
            continue
        sealed += [_columns(interval) | {"track_id": track.id} for interval in track.sealed]
        row = _columns(track.latest) | {"sealed_until": track.sealed_until, "writer": track.writer}
        if track.stored:
            replaced.append(row | {"track": track.id})
        else:
            new.append(
                row | dict(zip(("object_id", "source", "known", "paused"), key, strict=True), id=track.id)
            )

    for (end, writer), numbers in lengthened.items():
        connection.execute(
            update(tracks).where(among(tracks.c.id, numbers)).values(end_at=end, writer=writer)
        )
    if new:
        connection.execute(insert(tracks), new)
    if replaced:
        connection.execute(update(tracks).where(tracks.c.id == bindparam("track")), replaced)
    if sealed:
        connection.execute(insert(intervals), sealed)


def _columns(interval: _Interval) -> dict[str, Any]:
    return {"start_at": interval.start, "end_at": interval.end, "state": interval.state}
