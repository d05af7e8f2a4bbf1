"""Which machines ran in each resolved span. The span's own HostedCluster and source choose the history."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from exporter.ledger.machine_days import read_pages
from exporter.metering.history import Page, Stay
from exporter.model.accounts import Accounts
from exporter.model.period import Period
from exporter.model.spans import midnight, uncovered, union
from exporter.model.witnesses import Sighting
from exporter.usage.billed import BilledSpan, Window
from exporter.usage.query import Timeline, timelines
from exporter.usage.records import Records

_Side = dict[str, Sighting]
_STAYS_IN_A_UNIT_OF_WORK = 4


class Presence(NamedTuple):
    span: BilledSpan
    seen: Sequence[Stay]
    inferred: Sequence[Stay] = ()  # from both sides of time that was not measured


class _Cursor:
    """Reads the stays of one page of machine history, for spans in order of time."""

    def __init__(self, page: Page) -> None:
        self._coming = sorted(page.stays(), key=lambda stay: -stay.start)
        self._begun: list[Stay] = []

    def stays(self, start: int, end: int) -> list[Stay]:
        while self._coming and self._coming[-1].start < end:
            self._begun.append(self._coming.pop())
        self._begun = [stay for stay in self._begun if stay.end > start]
        return [
            Stay(max(stay.start, start), min(stay.end, end), stay.key, stay.sighting) for stay in self._begun
        ]


class Presences:
    """The machines that ran in one account's part of one cluster. Another account's time is never read."""

    def __init__(self, records: Records, timeline: Timeline, window: Window) -> None:
        self._records, self._timeline, self._window = records, timeline, window
        self._cursors = self._read(timeline.spans)
        self.has_history = bool(self._cursors)

    def of(self, spans: Sequence[BilledSpan]) -> Iterator[Presence]:
        """The machines in each of the timeline's spans, cut in any way but never crossing midnight. Call only once."""
        before: _Side = {}
        stretch: list[Presence] = []
        for index, span in enumerate(spans):
            if index and spans[index - 1].end != span.start:
                yield from stretch
                before, stretch = {}, []
            found = Presence(span, self._stays(self._cursors, span))
            if not _is_measured(span):
                if span.start == self._window.start:
                    before = self._beyond_month(is_after=False)
                stretch.append(found)
                continue
            if stretch:
                yield from self._inferred(stretch, before, _at(found.seen, span.start))
            yield found
            is_last_measured = index + 1 < len(spans) and not _is_measured(spans[index + 1])
            before, stretch = _at(found.seen, span.end - 1) if is_last_measured else {}, []
        goes_on = before and stretch and stretch[-1].span.end == self._window.end
        yield from self._inferred(stretch, before, self._beyond_month(is_after=True) if goes_on else {})

    def _read(self, spans: Sequence[BilledSpan]) -> dict[tuple[object, ...], _Cursor]:
        uids, cluster_id = {span.uid for span in spans if span.uid}, self._timeline.lifetime.id
        if not uids:
            return {}
        cursors = {}
        for key, page in read_pages(
            self._records.connection, cluster_id, uids, spans[0].start, spans[-1].end
        ):
            self._records.spend(len(page.marks))
            cursors[tuple(key[1:])] = _Cursor(page)
        return cursors

    def _stays(self, cursors: dict[tuple[object, ...], _Cursor], span: BilledSpan) -> list[Stay]:
        cursor = cursors.get((span.uid, midnight(span.start), span.source))
        stays = cursor.stays(span.start, span.end) if cursor else []
        self._records.spend(len(stays) // _STAYS_IN_A_UNIT_OF_WORK)
        return stays

    def _beyond_month(self, *, is_after: bool) -> _Side:
        """The machines at the other end of a stretch that crosses the month's edge."""
        records, timeline = self._records, self._timeline
        edge = self._window.end if is_after else self._window.start
        month = records.window(Period.containing(edge if is_after else edge - 1), self._window.max_gap)
        scope = Accounts.named([timeline.account])
        found = timelines(records, month, scope, cluster_ids=[timeline.lifetime.id])
        spans = [span for part in found if part.account == timeline.account for span in part.spans]
        for span in spans if is_after else reversed(spans):
            if edge != (span.start if is_after else span.end):
                break
            if _is_measured(span):
                at = edge if is_after else edge - 1
                second = replace(span, start=at, end=at + 1)
                return _at(self._stays(self._read([second]), second), at)
            edge = span.end if is_after else span.start
        return {}

    def _inferred(self, stretch: Sequence[Presence], before: _Side, after: _Side) -> Iterator[Presence]:
        """Infer that a machine seen on both sides of a stretch ran in it, except where a witness says otherwise."""
        lasting = {key: _lesser(sighting, after[key]) for key, sighting in before.items() if key in after}
        for span, seen, _ in stretch:
            self._records.spend(len(lasting) // _STAYS_IN_A_UNIT_OF_WORK)
            told: dict[str, list[Stay]] = {}
            for stay in seen:
                if stay.sighting.standing != "unknown" or stay.key not in lasting:
                    told.setdefault(stay.key, []).append(stay)
            inferred = [
                Stay(start, end, key, sighting)
                for key, sighting in lasting.items()
                for start, end in uncovered(union(told.get(key, ())), span.start, span.end)
            ]
            yield Presence(span, [stay for stays in told.values() for stay in stays], inferred)


def _is_measured(span: BilledSpan) -> bool:
    return span.source == "measured" and span.basis not in ("bridged", "unknown")


def _at(stays: Sequence[Stay], moment: int) -> _Side:
    return {
        stay.key: stay.sighting
        for stay in stays
        if stay.start <= moment < stay.end and stay.sighting.standing != "stopped"
    }


def _lesser(before: Sighting, after: Sighting) -> Sighting:
    lesser = min(before, after, key=lambda sighting: sighting.vcpus or 0)
    return lesser if before.standing == after.standing else replace(lesser, standing="unknown")
