"""Merges the history of machines. Each second takes its machines from the ledger whose interval is kept."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection

from exporter.errors import CorruptError
from exporter.ledger.machine_days import all_bodies, decode, encode, load_bodies, save_bodies
from exporter.ledger.tracks import Track, TrackReader
from exporter.metering.history import Page, PageKey, with_rolls
from exporter.model.spans import DAY, Span, uncovered, union, within


class _Recorded:
    """Tells for which times a ledger's pages of machines are backed by intervals."""

    def __init__(self, connection: Connection) -> None:
        self._reader = TrackReader(connection)
        self._tracks = defaultdict[tuple[str, str, str], list[Track]](list)
        for track in self._reader.tracks():
            self._tracks[track.key.cluster_id, track.uid, track.key.source].append(track)

    def of(self, key: PageKey, page: Page) -> list[Span]:
        window, tracks = (page.since, key.day + DAY), self._tracks[key.cluster_id, key.uid, key.source]
        rows = (row for track in tracks for row in self._reader.rows(track, *window))
        return within(union(Span(row[0], row[1]) for row in rows), *window)


def merge_machines(reader: Connection, writer: Connection) -> int:
    """Merge the machines, which must precede the intervals. Return how many of the target's rows are new or changed."""
    theirs, ours, count = _Recorded(reader), _Recorded(writer), 0
    for bodies in all_bodies(reader):
        stored, changed = load_bodies(writer, bodies), {}
        for key, body in bodies.items():
            if body == stored.get(key):
                continue
            page, own = decode(key, body), _unless_damaged(key, stored.get(key))
            if own is None:
                changed[key] = body
                continue
            covered = ours.of(key, own)
            holes = [
                Span(*at) for time in theirs.of(key, page) for at in uncovered(covered, time.start, time.end)
            ]
            if holes and (filled := _filled(own, page, holes)) != own:
                changed[key] = encode(filled)
        save_bodies(writer, changed, stored)
        count += len(changed)
    return count


def _unless_damaged(key: PageKey, body: bytes | None) -> Page | None:
    try:
        return None if body is None else decode(key, body)
    except CorruptError:
        return None


def _filled(own: Page, other: Page, holes: Sequence[Span]) -> Page:
    inside = (at for at in own.moments() | other.moments() if within(holes, at, at + 1))
    taken = other.rolls_at(sorted({*inside, *(hole.start for hole in holes)}))
    resumed = own.rolls_at(hole.end for hole in holes if hole.end % DAY)
    return with_rolls(own, {**dict(resumed), **dict(taken)})
