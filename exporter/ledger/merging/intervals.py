"""Merges tracks. Each interval keeps its source and its format, which decide how it is trusted and billed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from attrs import evolve
from sqlalchemy import Connection, Table, func, insert, select, update

from exporter.ledger import schema
from exporter.ledger.changes import note_changes
from exporter.ledger.database import Database, among
from exporter.ledger.settled_days import SETTLED_TRACK, settle
from exporter.ledger.tracks import Track, TrackReader
from exporter.model.spans import DAY, FOREVER, Span, uncovered, union, within
from exporter.progress import tracked

_Kind = tuple[int, str, bool, bool]  # object ID, source, known, paused


class _Stored(Span, frozen=True, gc=False):
    content: Sequence[Any]  # the columns after `end_at`


def merge_intervals(
    reader: Connection, target: Database, writer: Connection, object_ids: Mapping[int, int]
) -> int:
    """Add the time that no track of the same kind covers, in either format. Return the number of intervals."""
    merger = _Merger(reader, target, writer)
    theirs = tracked(list(merger.theirs.tracks()), "Merging intervals")
    return sum(merger.add(evolve(track, object_id=object_ids[track.object_id])) for track in theirs)


def _kind(track: Track) -> _Kind:
    return track.object_id, track.source, track.known, track.paused


class _Merger:
    def __init__(self, reader: Connection, target: Database, writer: Connection) -> None:
        self._reader, self._target, self._writer = reader, target, writer
        self.theirs, self._ours = TrackReader(reader), TrackReader(writer)
        self._own_tracks: defaultdict[_Kind, list[Track]] = defaultdict(list)
        for track in self._ours.tracks():
            self._own_tracks[_kind(track)].append(track)

    def add(self, track: Track) -> int:
        lacking = self._lacking(track)
        if not lacking:
            return 0
        if track.of_format_1:
            self._copy_parts({each.content[-1] for each in lacking})
            self._store(track, lacking, schema.format_1_tracks, schema.format_1_intervals)
        else:
            track_id = self._store(track, self._encoded_anew(lacking), schema.tracks, schema.intervals)
            if _kind(track)[1:] == SETTLED_TRACK:
                days = {at - at % DAY for each in lacking for at in (each.start, each.end - 1)}
                settle(self._writer, self._ours.items, track_id, sorted(days))
        note_changes(self._writer, {track.object_id: lacking[0].start})
        return len(lacking)

    def _lacking(self, track: Track) -> list[_Stored]:
        offered = [_Stored(row[0], row[1], row[2:]) for row in self.theirs.rows(track, -FOREVER, FOREVER)]
        start, end = offered[0].start, offered[-1].end
        rows = (row for own in self._own_tracks[_kind(track)] for row in self._ours.rows(own, start, end))
        holes = uncovered(union(Span(row[0], row[1]) for row in rows), start, end)
        return [each for hole in holes for each in within(offered, *hole)]

    def _encoded_anew(self, intervals: Sequence[_Stored]) -> list[_Stored]:
        """Each ledger numbers its items in its own way."""
        states = self.theirs.items.decode_all(each.content[0] for each in intervals)
        self._ours.items.prepare(states.values())
        encoded = {theirs: (self._ours.items.encode(state),) for theirs, state in states.items()}
        return [_Stored(each.start, each.end, encoded[each.content[0]]) for each in intervals]

    def _copy_parts(self, wanted: set[int]) -> None:
        parts = schema.format_1_parts
        wanted = wanted - set(self._writer.scalars(select(parts.c.id).where(among(parts.c.id, wanted))))
        rows = self._reader.execute(select(parts).where(among(parts.c.id, wanted))).all()
        self._target.load(self._writer, list(parts.columns), rows)

    def _store(self, track: Track, new: Sequence[_Stored], tracks: Table, intervals: Table) -> int:
        """A track that exists keeps its latest interval, which an exporter may be lengthening."""
        alike = self._own_tracks[_kind(track)]
        own = next((each for each in alike if each.of_format_1 == track.of_format_1), None)
        if own:
            alike.remove(own)
        else:
            *new, latest = new
            own = self._create(track, latest, tracks, intervals)
        rows = [(own.id, each.start, each.end, *each.content) for each in new]
        self._target.load(self._writer, list(intervals.columns), rows)
        sealed_until = max([own.sealed_until, *(each.end for each in new[-1:])])
        self._writer.execute(update(tracks).where(tracks.c.id == own.id).values(sealed_until=sealed_until))
        alike.append(evolve(own, sealed_until=sealed_until))
        return own.id

    def _create(self, like: Track, latest: _Stored, tracks: Table, intervals: Table) -> Track:
        number = (self._writer.scalar(select(func.max(tracks.c.id))) or 0) + 1
        track = evolve(like, id=number, sealed_until=0, latest=(latest.start, latest.end, *latest.content))
        row = dict(zip(intervals.columns.keys()[1:], track.latest, strict=True))
        row |= {"id": number, "object_id": track.object_id, "known": track.known, "paused": track.paused}
        row |= {"sealed_until": 0} | ({} if track.of_format_1 else {"source": track.source})
        self._writer.execute(insert(tracks), row)
        return track
