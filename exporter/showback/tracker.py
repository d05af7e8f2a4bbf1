"""Decides each second in which clusters the pods are known, and holds what they requested until it is written."""

import time
from collections.abc import Sequence
from typing import Any

from attrs import frozen

from exporter.fleet.billed import BilledCluster
from exporter.fleet.fleet import Fleet
from exporter.fleet.guest import Guest
from exporter.fleet.journals import Journals
from exporter.fleet.store import Store
from exporter.metering.readings import account_of
from exporter.metering.tracker import CLOCK_STEP_SECONDS, MAX_UNCONFIRMED_SECONDS
from exporter.model.kinds import Kind
from exporter.model.text import storable
from exporter.showback.holdings.journal import HeldSpan, Journal, Part, Subject
from exporter.showback.holdings.requests import capacity_of, places_of
from exporter.time_slices import TimeSlicer

# About 40 MB, or ten minutes of a fleet in which 200 pods start or end each second.
MAX_BACKLOG = 250_000
_OF_GUEST: Sequence[tuple[Part, Kind]] = (
    ("pods", Kind.Pod),
    ("volumes", Kind.PersistentVolumeClaim),
    ("services", Kind.Service),
)
_OF_CONTROL_PLANE: Sequence[tuple[Part, Kind]] = (
    ("control_plane_pods", Kind.Pod),
    ("control_plane_volumes", Kind.PersistentVolumeClaim),
)


@frozen
class HeldBatch:
    ended: Sequence[HeldSpan]
    growing: Sequence[tuple[Journal, HeldSpan]]

    @property
    def spans(self) -> list[HeldSpan]:
        return [*self.ended, *(span for _, span in self.growing)]


class ShowbackTracker:
    """It lives on the event loop. `now` is on the monotonic clock."""

    def __init__(self, fleet: Fleet, max_backlog: int = MAX_BACKLOG) -> None:
        self.dropped_seconds = 0
        self._fleet = fleet
        self._max_backlog = max_backlog
        self._open: set[Journal] = set()
        self._visited: set[Journal] = set()
        self._ended: list[HeldSpan] = []
        self._located_by: dict[Journals, BilledCluster] = {}
        self._last: tuple[float, float] | None = None

    async def observe(self) -> None:
        self._notice_jumps()
        self._visited, located_by, slicer = set(), {}, TimeSlicer()
        async for billed in slicer.over(self._fleet.last_billed()):
            if (guest := billed.guest) and (journals := guest.journals):
                located_by[journals] = billed
                try:
                    await self._observe_guest(billed, guest, journals, slicer)
                except Exception as fault:
                    guest.drop_workloads_after(fault)
        self._located_by = located_by
        self._observe_control_planes()
        for journal in self._open - self._visited:
            self._close(journal, journal.seen_until)
        self._limit_backlog()

    def batch(self, *, final: bool = False) -> HeldBatch:
        """Everything that is not written yet. Offering it twice does no harm."""
        spans = (
            (each, each.until(each.seen_until if final else each.confirmed_until)) for each in self._open
        )
        return HeldBatch(list(self._ended), [(journal, span) for journal, span in spans if span])

    def acknowledge(self, batch: HeldBatch) -> None:
        written = set(map(id, batch.ended))
        self._ended = [span for span in self._ended if id(span) not in written]
        for journal, span in batch.growing:
            if journal.start == span.start:  # Otherwise it has been opened anew since the batch was made.
                journal.forget_before(span.end)

    def _notice_jumps(self) -> None:
        """Nothing is known of time that a step of the clock makes up, or in which the process was frozen."""
        now, wall = time.monotonic(), time.time()
        last_now, last_wall = self._last or (now, wall)
        self._last = now, wall
        if (
            now - last_now > MAX_UNCONFIRMED_SECONDS
            or abs(wall - last_wall - now + last_now) > CLOCK_STEP_SECONDS
        ):
            for journal in list(self._open):
                self._close(journal, journal.seen_until)

    async def _observe_guest(
        self, billed: BilledCluster, guest: Guest, journals: Journals, slicer: TimeSlicer
    ) -> None:
        places = None
        if billed is not self._located_by.get(journals) and billed.bill.sets:
            places = places_of(billed.cluster, billed.bill, self._fleet.sizes)
            journals.set_machines(capacity_of(billed.reading.state))
        async for _ in slicer.over(journals.follow(places)):
            pass
        stores = journals.plane.stores
        claims = stores[Kind.ResourceClaim]
        journals.set_devices_known(
            not claims.wanted or (claims.is_current(time.monotonic()) and not claims.failure)
        )
        cluster_id, account = billed.reading.cluster.id, billed.reading.state.setting.account
        has_labels = _has_labels(stores.get(Kind.Namespace))
        for part, kind in _OF_GUEST:
            is_known = has_labels and (part != "pods" or billed.bill.sets is not None)
            subject = Subject(cluster_id, part, account) if is_known else None
            self._visit(journals.by_scope["", part], subject, stores[kind], guest.nodes.confirmed_at)

    def _observe_control_planes(self) -> None:
        fleet = self._fleet
        clusters, confirmed_at = fleet.roster.by_control_plane if fleet.listed else {}, fleet.confirmed_at
        for scope, journals in fleet.management_journals.items():
            for namespace in clusters.keys() & {scope} if scope else clusters:
                cluster = clusters[namespace]
                for part, kind in _OF_CONTROL_PLANE:
                    subject = Subject(storable(cluster.id), part, account_of(cluster))
                    self._visit(
                        journals.by_scope[namespace, part], subject, journals.plane.stores[kind], confirmed_at
                    )
            for key in [key for key, each in journals.by_scope.items() if not (each.levels or each.subject)]:
                del journals.by_scope[key]

    def _visit(
        self, journal: Journal, subject: Subject | None, store: Store[Any], server_seen_at: float | None
    ) -> None:
        """The store's own watch is long, so a short one to the same server, `server_seen_at`, confirms it too."""
        now, wall = time.monotonic(), time.time()
        if subject is None or store.failure or not store.is_current(now):
            self._close(journal, journal.confirmed_until)
            return
        if journal.subject != subject:
            self._close(journal, int(wall))
            journal.open(subject, int(wall))
            self._open.add(journal)
        self._visited.add(journal)
        confirmed_at = min(max(store.confirmed_at or 0, server_seen_at or 0), now)
        journal.seen_until, journal.confirmed_until = int(wall), int(wall - (now - confirmed_at))

    def _close(self, journal: Journal, end: int) -> None:
        if journal.subject:
            self._ended += filter(None, [journal.until(end)])
            journal.close()
            self._open.remove(journal)

    def _limit_backlog(self) -> None:
        """Give up the largest first, so that one busy tenant does not cost the others their record."""

        def size(each: Journal | HeldSpan) -> int:
            return len(each.changes) + (1 + len(each.levels) if isinstance(each, HeldSpan) else 0)

        excess = (
            sum(map(size, self._ended)) + sum([len(each.changes) for each in self._open]) - self._max_backlog
        )
        if excess <= 0:
            return
        dropped = set()
        waiting: list[Journal | HeldSpan] = [*self._ended, *self._open]
        for each in sorted(waiting, key=size, reverse=True):
            if excess <= 0:
                break
            excess -= size(each)
            if isinstance(each, HeldSpan):
                dropped.add(id(each))
                self.dropped_seconds += each.seconds
            else:
                self.dropped_seconds += each.seen_until - each.start
                each.start, each.changes = each.seen_until, {}
        self._ended = [span for span in self._ended if id(span) not in dropped]


def _has_labels(namespaces: Store[Any] | None) -> bool:
    """An identity that may not list Namespaces, or finds too many, loses only the labels that pods would inherit."""
    if namespaces is None or namespaces.is_current(time.monotonic()):
        return True
    return namespaces.failure is not None and namespaces.failure.reason in ("forbidden", "too_many")
