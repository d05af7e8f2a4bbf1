"""Tracks in which clusters the pods are known each second, and holds their requests until they are written."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from attrs import Factory, define, frozen
from msgspec.structs import replace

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
from exporter.showback.holdings.requests import Place, capacity_of, places_of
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


@define(eq=False)
class _View:
    """The journals that one store feeds, which are all known for the same time."""

    open: set[Journal] = Factory(set)
    basis: object = None  # what the journals' subjects were made from
    seen_until: int = 0
    seen_before: int = 0  # `seen_until` at the visit before
    confirmed_until: int = 0  # A watch that has gone silent may have missed what came after.
    unconfirmed: list[HeldSpan] = Factory(list)  # of closed journals, until a watch confirms their end
    is_visited: bool = False

    def close(self, journal: Journal, end: int) -> None:
        self.unconfirmed += filter(None, [journal.until(end)])
        journal.close()

    def closed_until(self, end: int) -> list[HeldSpan]:
        return [replace(span, end=min(span.end, end)) for span in self.unconfirmed if span.start < end]


class ShowbackTracker:
    """Opens and closes the journals. It runs on the event loop, and `now` is on the monotonic clock."""

    def __init__(self, fleet: Fleet, max_backlog: int = MAX_BACKLOG) -> None:
        self.dropped_seconds = 0
        self._fleet = fleet
        self._max_backlog = max_backlog
        self._views: defaultdict[Store[Any], _View] = defaultdict(_View)
        self._ended: list[HeldSpan] = []
        self._located_by: dict[Journals, BilledCluster] = {}
        self._last: tuple[float, float] | None = None

    async def observe(self) -> None:
        self._notice_jumps()
        located_by, slicer = {}, TimeSlicer()
        async for billed in slicer.over(self._fleet.last_billed()):
            if (guest := billed.guest) and (journals := guest.journals):
                located_by[journals] = billed
                try:
                    if moves := journals.follow(self._new_places(billed, journals)):
                        async for _ in slicer.over(moves):
                            pass
                    self._observe_guest(billed, guest, journals)
                except Exception as fault:
                    guest.drop_workloads_after(fault)
        self._located_by = located_by
        self._observe_control_planes()
        for store, view in list(self._views.items()):
            if not view.is_visited:
                self._close_all(self._views.pop(store), view.seen_until)
            view.is_visited = False
        self._limit_backlog()

    def batch(self, *, final: bool = False) -> HeldBatch:
        """Everything that is not written yet. Offering it twice does no harm."""
        ended, growing = list(self._ended), list[tuple[Journal, HeldSpan]]()
        for view in self._views.values():
            end = view.seen_until if final else view.confirmed_until
            ended += view.closed_until(end)
            growing += ((journal, span) for journal in view.open if (span := journal.until(end)))
        return HeldBatch(ended, growing)

    def acknowledge(self, batch: HeldBatch) -> None:
        written = set(map(id, batch.ended))
        self._ended = [span for span in self._ended if id(span) not in written]
        for journal, span in batch.growing:
            if journal.start == span.start:  # Otherwise it has been opened anew since the batch was made.
                journal.forget_before(span.end)

    def _notice_jumps(self) -> None:
        """Close all journals after a step of the clock or a frozen process, since nothing is known of that time."""
        now, wall = time.monotonic(), time.time()
        last_now, last_wall = self._last or (now, wall)
        self._last = now, wall
        if (
            now - last_now > MAX_UNCONFIRMED_SECONDS
            or abs(wall - last_wall - now + last_now) > CLOCK_STEP_SECONDS
        ):
            for view in self._views.values():
                self._close_all(view, view.seen_until)

    def _new_places(self, billed: BilledCluster, journals: Journals) -> dict[str, Place] | None:
        if billed is self._located_by.get(journals) or not billed.bill.sets:
            return None
        journals.set_machines(capacity_of(billed.reading.state))
        return places_of(billed.cluster, billed.bill, self._fleet.sizes)

    def _observe_guest(self, billed: BilledCluster, guest: Guest, journals: Journals) -> None:
        stores = journals.plane.stores
        claims = stores[Kind.ResourceClaim]
        journals.set_devices_known(
            not claims.wanted or (claims.is_current(time.monotonic()) and not claims.failure)
        )
        basis = cluster_id, account = billed.reading.cluster.id, billed.reading.state.setting.account
        has_labels = _has_labels(stores.get(Kind.Namespace))
        for part, kind in _OF_GUEST:
            is_known = has_labels and (part != "pods" or billed.bill.sets is not None)
            if view := self._visit(stores[kind], guest.nodes.confirmed_at, basis if is_known else None):
                self._open(view, {journals.by_scope["", part]: Subject(cluster_id, part, account)})

    def _observe_control_planes(self) -> None:
        """Open the control planes' journals. Thousands share a store, so only a change of roster or account does."""
        fleet = self._fleet
        clusters = fleet.roster.by_control_plane if fleet.listed else {}
        basis = fleet.listed and fleet.roster, fleet.roster.changes_of_account
        for scope, journals in fleet.management_journals.items():
            for part, kind in _OF_CONTROL_PLANE:
                if view := self._visit(journals.plane.stores[kind], fleet.confirmed_at, basis):
                    subjects = {
                        journals.by_scope[name, part]: Subject(
                            storable(cluster.id), part, account_of(cluster)
                        )
                        for name in (clusters.keys() & {scope} if scope else clusters)
                        for cluster in [clusters[name]]
                    }
                    self._open(view, subjects)
                    journals.forget_idle()

    def _visit(self, store: Store[Any], server_seen_at: float | None, basis: object) -> _View | None:
        """Note how far the store is known, and return its view if journals must be opened for a new `basis`.

        A `basis` of None is unknown, and closes them. The store's own watch is long, so `server_seen_at`, from a
        short watch of the same server, confirms the store too.
        """
        now, wall, view = time.monotonic(), time.time(), self._views[store]
        view.is_visited = True
        if basis is None or not store.is_current(now) or store.failure:
            self._close_all(view, view.confirmed_until)
            return None
        confirmed_at = min(max(store.confirmed_at or 0, server_seen_at or 0), now)
        view.seen_before, view.seen_until = view.seen_until, int(wall)
        view.confirmed_until = int(wall - (now - confirmed_at))
        while view.unconfirmed and view.unconfirmed[0].end <= view.confirmed_until:
            self._ended.append(view.unconfirmed.pop(0))
        if view.basis == basis:
            return None
        view.basis = basis
        return view

    def _open(self, view: _View, subjects: Mapping[Journal, Subject]) -> None:
        for journal in view.open - subjects.keys():
            view.close(journal, view.seen_before)
        for journal, subject in subjects.items():
            if journal.subject != subject:
                view.close(journal, view.seen_until)
                journal.open(subject, view.seen_until)
        view.open = set(subjects)

    def _close_all(self, view: _View, end: int) -> None:
        view.basis = None
        while view.open:
            view.close(view.open.pop(), end)
        self._ended += view.closed_until(end)
        view.unconfirmed = []

    def _limit_backlog(self) -> None:
        """Drop what exceeds the backlog, the largest first, so that one busy tenant does not cost the others theirs."""

        def size(held: Journal | HeldSpan) -> int:
            return len(held.changes) + (1 + len(held.levels) if isinstance(held, HeldSpan) else 0)

        views = self._views.values()
        changes = sum([len(journal.changes) for view in views for journal in view.open])
        excess = sum(map(size, self._ended)) + changes - self._max_backlog
        if excess <= 0:
            return
        dropped, seen_until = set(), {journal: view.seen_until for view in views for journal in view.open}
        waiting: list[Journal | HeldSpan] = [*self._ended, *seen_until]
        for held in sorted(waiting, key=size, reverse=True):
            if excess <= 0:
                break
            excess -= size(held)
            if isinstance(held, HeldSpan):
                dropped.add(id(held))
                self.dropped_seconds += held.seconds
            else:
                self.dropped_seconds += seen_until[held] - held.start
                held.start, held.changes = seen_until[held], {}
        self._ended = [span for span in self._ended if id(span) not in dropped]


def _has_labels(namespaces: Store[Any] | None) -> bool:
    """Whether to go on recording: Namespaces are current, not read, forbidden or too many.

    In the last two cases, only the labels that pods would inherit are lost.
    """
    if namespaces is None or namespaces.is_current(time.monotonic()):
        return True
    return namespaces.failure is not None and namespaces.failure.reason in ("forbidden", "too_many")
