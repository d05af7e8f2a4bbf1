"""Commits observations. An instant that a track already covers is never written again."""

from bisect import insort
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from attrs import Factory, define, frozen
from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, func, insert, select, update

from exporter.ledger.rules.observations import Census, Observation, parts_id
from exporter.ledger.rules.spans import FOREVER, START, Span, uncovered
from exporter.ledger.store.database import among, note_change
from exporter.ledger.store.objects import record_objects
from exporter.ledger.store.schema import intervals, parts, tracks

# Three commits. Until a track's writer has been silent for this long, a replica that disagrees with it
# waits; if the two took turns, each commit would add a row.
_PATIENCE_SECONDS = 15

_TrackKey = tuple[int, bool, bool]  # object ID, known, paused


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
    stored: Span | None  # the latest interval as the database has it
    latest: Span | None
    sealed_until: int = 0
    writer: int | None = None
    covered: list[Span] = Factory(list)
    sealed: list[Span] = Factory(list)
    waiting: bool = False

    def add(self, span: Span, replica: Replica | None) -> bool:
        """Add time that is not covered yet, unless it is better left to another writer for now."""
        latest = self.latest
        touches = latest is not None and latest.end == span.start
        if latest and touches and _content(latest) == _content(span):
            self.latest = replace(latest, end=span.end)
        elif touches and replica and self._is_led_by_another(replica, span.start):
            self.waiting = True
            return False
        else:
            if latest:
                self.sealed.append(latest)
                self.sealed_until = max(self.sealed_until, latest.end)
            self.latest = span
        self.writer = replica.id if replica else None
        insort(self.covered, span, key=START)
        return True

    def _is_led_by_another(self, replica: Replica, written_until: int) -> bool:
        return self.writer not in (None, replica.id) and 0 <= replica.now - written_until <= _PATIENCE_SECONDS


def record(
    connection: Connection,
    observations: Sequence[Observation],
    management_id: str = "",
    census: Census | None = None,
    replica: Replica | None = None,
) -> Written:
    """Without `replica`, nothing is left for later."""
    object_ids = record_objects(connection, observations, census, management_id)
    keys = [
        (object_ids[each.holder.id, each.holder.uid], each.bill.known, each.bill.paused)
        for each in observations
    ]
    loaded = _load_tracks(connection, keys)
    _load_sealed(connection, [(loaded[key], each) for key, each in zip(keys, observations, strict=True)])

    ids = {document: parts_id(document) for document in {each.bill.parts for each in observations}}
    until, new_seconds, earliest = [], 0, FOREVER
    for key, observation in zip(keys, observations, strict=True):
        track, bill = loaded[key], observation.bill
        if track.waiting:
            until.append(observation.start)
            continue
        until.append(observation.end)
        for start, end in list(uncovered(track.covered, observation.start, observation.end)):
            if not track.add(Span(start, end, bill.vcpus, bill.account, ids[bill.parts]), replica):
                until[-1] = start
                break
            new_seconds += end - start
            earliest = min(earliest, start)

    if new_seconds:
        _save(connection, loaded, {number: document for document, number in ids.items()})
        note_change(connection, earliest)
    return Written(until, new_seconds)


def _content(span: Span) -> tuple[int, str, int | None]:
    return span.vcpus, span.account, span.parts_id


def _load_tracks(connection: Connection, keys: Sequence[_TrackKey]) -> dict[_TrackKey, _Track]:
    loaded = {}
    rows = connection.execute(select(tracks).where(among(tracks.c.object_id, {key[0] for key in keys})))
    for number, object_id, known, paused, *interval, sealed_until, writer in rows.all():
        latest = Span(*interval)
        loaded[object_id, known, paused] = _Track(number, latest, latest, sealed_until, writer, [latest])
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


def _save(connection: Connection, loaded: dict[_TrackKey, _Track], documents: dict[int, str]) -> None:
    new, replaced, sealed = [], [], []
    lengthened: defaultdict[tuple[int, int | None], list[int]] = defaultdict(list)
    used_parts = set()
    for (object_id, known, paused), track in loaded.items():
        if track.latest is None or track.latest is track.stored:
            continue
        if track.stored and not track.sealed:
            lengthened[track.latest.end, track.writer].append(track.id)
            continue
        used_parts |= {span.parts_id for span in (track.latest, *track.sealed)}
        sealed += [_columns(span) | {"track_id": track.id} for span in track.sealed]
        row = _columns(track.latest) | {"sealed_until": track.sealed_until, "writer": track.writer}
        if track.stored:
            replaced.append(row | {"track": track.id})
        else:
            new.append(row | {"id": track.id, "object_id": object_id, "known": known, "paused": paused})

    _save_parts(connection, {number: text for number, text in documents.items() if number in used_parts})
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


def _save_parts(connection: Connection, documents: dict[int, str]) -> None:
    if not documents:
        return
    stored = set(connection.scalars(select(parts.c.id).where(among(parts.c.id, documents))))
    if missing := [{"id": key, "document": text} for key, text in documents.items() if key not in stored]:
        connection.execute(insert(parts), missing)


def _columns(span: Span) -> dict[str, Any]:
    return {
        "start_at": span.start,
        "end_at": span.end,
        "vcpus": span.vcpus,
        "account": span.account,
        "parts_id": span.parts_id,
    }
