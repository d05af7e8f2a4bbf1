"""The history of machines: which ones a HostedCluster had, kept as changes, a day at a time."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from attrs import frozen
from msgspec.structs import replace

from exporter.metering.limits import CHARACTERS_OF_A_MARK, GUEST_MARKS_IN_A_DAY, MARKS_OF_A_MACHINE
from exporter.metering.observations import Source
from exporter.model.spans import DAY, Span, midnight
from exporter.model.witnesses import Sighting

AT = attrgetter("at")


class Mark(NamedTuple):
    """From `at` on, a machine is as sighted, or gone."""

    at: int
    sighting: Sighting
    is_there: bool


class PageKey(NamedTuple):
    cluster_id: str
    uid: str
    day: int
    source: Source


@frozen(eq=False)
class Roll:
    """All machines of one HostedCluster. It holds until the next roll of its source, or to the end of its day."""

    cluster_id: str
    uid: str
    source: Source
    at: int
    sightings: Sequence[Sighting] | None  # None where they were dropped while the ledger was away

    @property
    def page(self) -> PageKey:
        return PageKey(self.cluster_id, self.uid, midnight(self.at), self.source)


class Stay(Span, frozen=True, gc=False):
    """A time in which one machine did not change."""

    key: str
    sighting: Sighting


@frozen
class Page:
    """One day of the rolls from one source."""

    since: int  # the moment of its first roll
    marks: Sequence[Mark] = ()  # in order of time

    @property
    def changed_at(self) -> int:
        return self.marks[-1].at if self.marks else self.since

    def stays(self) -> list[Stay]:
        """Each span in which a machine did not change. They are in no order, and different machines' overlap."""
        found: list[Stay] = []
        present: dict[str, Mark] = {}
        for mark in self.marks:
            key = mark.sighting.key
            if (last := present.pop(key, None)) and last.at < mark.at:
                found.append(Stay(last.at, mark.at, key, last.sighting))
            if mark.is_there:
                present[key] = mark
        end = midnight(self.since) + DAY
        return found + [Stay(last.at, end, key, last.sighting) for key, last in present.items()]

    def rolls_at(self, moments: Iterable[int]) -> Iterator[tuple[int, Sequence[Sighting]]]:
        """The machines at each moment. The moments are in order."""
        present: dict[str, Sighting] = {}
        position = 0
        for moment in moments:
            while position < len(self.marks) and (mark := self.marks[position]).at <= moment:
                _apply(present, mark)
                position += 1
            yield moment, tuple(present.values())

    def moments(self) -> set[int]:
        return {self.since, *map(AT, self.marks)}


def with_rolls(page: Page | None, rolls: Mapping[int, Sequence[Sighting]]) -> Page:
    """The page with `rolls`, keyed by moment, added. A late roll holds only until the page's next change."""
    first = min(rolls)
    page = page or Page(first)
    later = page.rolls_at(sorted(at for at in page.moments() if at >= first))
    writer = _MarkWriter(page.marks[: bisect_left(page.marks, first, key=AT)])
    for at, sightings in sorted({**dict(later), **rolls}.items()):
        writer.note(at, sightings)
    return Page(min(page.since, first), writer.marks)


def recalled(pages: Iterable[tuple[Source, Page]]) -> list[Mark]:
    """Join the marks of pages that are in order. A machine that its source's next page lacks is marked gone."""
    marks: list[Mark] = []
    latest: dict[Source, Page] = {}
    for source, page in pages:
        if earlier := latest.get(source):
            [(_, before)], [(_, after)] = earlier.rolls_at([page.since]), page.rolls_at([page.since])
            staying = {sighting.key for sighting in after}
            marks += [Mark(page.since, sighting, False) for sighting in before if sighting.key not in staying]
        marks += page.marks
        latest[source] = page
    return sorted(marks, key=AT)


def _apply(present: dict[str, Sighting], mark: Mark) -> None:
    if mark.is_there:
        present[mark.sighting.key] = mark.sighting
    else:
        present.pop(mark.sighting.key, None)


class _MarkWriter:
    """Adds marks within a page's limits. A machine that does not fit is left out, never stated wrongly."""

    def __init__(self, marks: Iterable[Mark]) -> None:
        self.marks: list[Mark] = []
        self._present: dict[str, Sighting] = {}
        self._counts = Counter[str]()
        self._of_guest = 0
        for mark in marks:
            self._add(mark.sighting.key, mark)

    def note(self, at: int, sightings: Iterable[Sighting]) -> None:
        if self._of_guest >= GUEST_MARKS_IN_A_DAY:  # Only a shortcut: `_admitted` would refuse these.
            unchanged = set(self._present.values())
            sightings = [
                sighting for sighting in sightings if sighting.witness != "guest" or sighting in unchanged
            ]
        seen, present = {sighting.key: sighting for sighting in sightings}, self._present
        for key in [key for key in present if key not in seen]:
            self._add(key, Mark(at, present[key], False))
        changed = [(key, sighting) for key, sighting in seen.items() if present.get(key) != sighting]
        # If not all fit, those that cost the customer most are named.
        changed.sort(key=lambda pair: (pair[1].standing != "billed", -(pair[1].vcpus or 0), pair[0]))
        for key, sighting in changed:
            admitted, before = self._admitted(key, sighting), present.get(key)
            if admitted and admitted != before:
                self._add(key, Mark(at, admitted, True))
            elif before and not admitted:
                self._add(key, Mark(at, before, False))

    def _admitted(self, key: str, sighting: Sighting) -> Sighting | None:
        is_restless = self._counts[key] >= MARKS_OF_A_MACHINE
        if sighting.witness == "guest":
            return None if is_restless or self._of_guest >= GUEST_MARKS_IN_A_DAY else sighting
        if not is_restless:
            return sighting
        # A tenant can flap the Node of a real machine too. Only whether it runs is then kept.
        standing = "stopped" if sighting.standing == "stopped" else "unknown"
        return replace(self._present.get(key, sighting), standing=standing, witness=sighting.witness)

    def _add(self, key: str, mark: Mark) -> None:
        self.marks.append(mark)
        self._counts[key] += 1
        sighting = mark.sighting
        if mark.is_there:
            self._present[key] = sighting
        else:
            self._present.pop(key, None)
        if sighting.witness == "guest":
            text = (
                len(sighting.provider_id)
                + len(sighting.node)
                + len(sighting.instance_type)
                + len(sighting.pool)
            )
            self._of_guest += 1 + text // CHARACTERS_OF_A_MARK
