"""Commits observations. An instant that a track already covers is never written again."""

from bisect import insort
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from attrs import frozen
from msgspec import Struct
from msgspec.structs import astuple, replace
from sqlalchemy import Connection, bindparam, func, insert, select, update

from exporter.ledger.database import among
from exporter.ledger.items import ItemTable
from exporter.ledger.objects import record_objects, refuse_dump_among_live_clusters
from exporter.ledger.rollups import outdate_if_late
from exporter.ledger.schema import intervals, tracks
from exporter.ledger.tracks import TrackKey, checksum_of
from exporter.metering.limits import averaged, slot_of
from exporter.metering.observations import DUMP_MANAGEMENT_ID, Observation
from exporter.metering.snapshots import Census
from exporter.metering.states import StateSpan
from exporter.model.spans import START, Span, hull, uncovered

# Three commits. Until a track's writer has been silent for this long, a replica that disagrees with it
# waits; if the two took turns, each commit would add a row.
_PATIENCE_SECONDS = 15


class _Interval(Span, frozen=True, gc=False):
    state: bytes


class Offer(StateSpan, frozen=True, gc=False):
    track: TrackKey
    to_average: bool = False


@frozen
class Replica:
    """A writer that can offer an observation again later."""

    id: int
    now: int


@frozen
class Written:
    until: Sequence[int]  # for each observation, the first second that must be offered again
    new_seconds: int


class _Track(Struct):
    id: int
    stored: _Interval | None  # the latest interval as the database has it
    latest: _Interval | None
    sealed_until: int = 0
    writer: int | None = None
    checksum: int | None = 0  # None until a migration has worked it out
    covered: list[Span] = []
    sealed: list[_Interval] = []
    to_average: list[StateSpan] = []
    waiting: bool = False
    new_seconds: int = 0
    written: Span | None = None  # from the first to the last second that has changed

    def offer(self, offer: Offer, items: ItemTable, replica: Replica | None) -> int:
        """Add the offer's time that is not covered yet, and return the first second that must be offered again."""
        if self.waiting:
            return offer.start
        for start, end in list(uncovered(self.covered, offer.start, offer.end)):
            if offer.to_average:
                self.to_average.append(StateSpan(start, end, offer.state))
            else:
                if self.to_average:
                    self.add_averages(items)
                if not self._add(_Interval(start, end, items.encode(offer.state)), replica):
                    return start
            insort(self.covered, Span(start, end), key=START)
            self.new_seconds += end - start
        return offer.end

    def add_averages(self, items: ItemTable) -> None:
        """Merge the waiting spans into their slot's average. Each commit does so, so that a crash loses little."""
        spans, latest, self.to_average = self.to_average, self.latest, []
        if latest and latest.end == spans[0].start and latest.start >= slot_of(latest.end):
            so_far = StateSpan(latest.start, latest.end, items.decode_all([latest.state])[latest.state])
            spans, self.latest = [so_far, *spans], None
        for span in averaged(spans):
            self._add(_Interval(span.start, span.end, items.encode(span.state)), None)

    def _add(self, interval: _Interval, replica: Replica | None) -> bool:
        """Add an interval, or return False if it is left to another writer for now."""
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
        self.written = hull(self.written, interval) if self.written else interval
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
    """Store observations and their HostedClusters.

    Without `replica`, nothing is left for later. A writer that keeps `items` must drop it after a failure.
    """
    if management_id == DUMP_MANAGEMENT_ID:
        refuse_dump_among_live_clusters(connection)
    object_ids = record_objects(connection, observations, census, management_id)
    offers = []
    for seen in observations:
        reading, cluster = seen.reading, seen.reading.cluster
        object_id = object_ids[cluster.id, cluster.uid]
        key = TrackKey(cluster.id, object_id, reading.source, reading.known, reading.paused)
        offers.append(Offer(seen.start, seen.end, reading.state, key, seen.to_average))
    return write_intervals(connection, offers, replica, items)


def write_intervals(
    connection: Connection,
    offers: Sequence[Offer],
    replica: Replica | None = None,
    items: ItemTable | None = None,
) -> Written:
    """Add to the tracks of objects that the ledger already has."""
    items = (items or ItemTable(connection)).use(connection)
    items.prepare(offer.state for offer in offers if not offer.to_average)
    loaded = _load_tracks(connection, dict.fromkeys(offer.track for offer in offers))
    paired = [(loaded[offer.track], offer) for offer in offers]
    _load_sealed(connection, paired)
    until = [track.offer(offer, items, replica) for track, offer in paired]
    written: dict[str, Span] = {}
    for key, track in loaded.items():
        if track.to_average:
            track.add_averages(items)
        if track.written:
            other = written.get(key.cluster_id)
            written[key.cluster_id] = hull(other, track.written) if other else track.written
    if written:
        _save(connection, loaded)
        outdate_if_late(connection, written)
    return Written(until, sum(track.new_seconds for track in loaded.values()))


def _load_tracks(connection: Connection, keys: Collection[TrackKey]) -> dict[TrackKey, _Track]:
    loaded, cluster_ids = {}, {key.object_id: key.cluster_id for key in keys}
    rows = connection.execute(select(tracks).where(among(tracks.c.object_id, cluster_ids)))
    for (
        number,
        object_id,
        source,
        known,
        paused,
        start,
        end,
        state,
        sealed_until,
        writer,
        checksum,
    ) in rows.all():
        latest = _Interval(start, end, state)
        key = TrackKey(cluster_ids[object_id], object_id, source, known, paused)
        loaded[key] = _Track(number, latest, latest, sealed_until, writer, checksum, [latest])
    if new := [key for key in keys if key not in loaded]:
        last_id = connection.scalar(select(func.max(tracks.c.id))) or 0
        loaded |= {key: _Track(number, None, None) for number, key in enumerate(new, last_id + 1)}
    return loaded


def _load_sealed(connection: Connection, offers: Sequence[tuple[_Track, Offer]]) -> None:
    """Add to `covered` the sealed intervals that the offers overlap. Only a writer behind another has any."""
    late = [(track, offer) for track, offer in offers if offer.start < track.sealed_until]
    if not late:
        return
    behind = {track.id: track for track, _ in late}
    start, end = min(offer.start for _, offer in late), max(offer.end for _, offer in late)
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


def _save(connection: Connection, loaded: dict[TrackKey, _Track]) -> None:
    new, replaced, sealed = [], [], []
    lengthened: defaultdict[tuple[int, int | None], list[int]] = defaultdict(list)
    for key, track in loaded.items():
        if track.latest is None or track.latest is track.stored:
            continue
        if track.stored and not track.sealed and track.stored.state == track.latest.state:
            lengthened[track.latest.end, track.writer].append(track.id)
            continue
        sealed += [_columns(interval) | {"track_id": track.id} for interval in track.sealed]
        row = _columns(track.latest) | {"sealed_until": track.sealed_until, "writer": track.writer}
        added = checksum_of(map(astuple, track.sealed))
        row["checksum"] = None if track.checksum is None else track.checksum + added
        if track.stored:
            replaced.append(row | {"track": track.id})
        else:
            identity = {
                "object_id": key.object_id,
                "source": key.source,
                "known": key.known,
                "paused": key.paused,
            }
            new.append(row | identity | {"id": track.id})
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
