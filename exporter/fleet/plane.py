"""The workloads of one API server, or of one namespace in it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from exporter.fleet.budget import MemoryAccount
from exporter.fleet.store import Origin, Store
from exporter.model.kinds import HOLDER_KINDS, OWNER_KINDS, Kind
from exporter.model.workloads import Labels, Namespace, Pod, Ref, unplaced
from exporter.pressure import PodUsage
from exporter.workloads.index import WorkloadIndex
from exporter.workloads.labels import workload_labels
from exporter.workloads.totals import Totals

WallClock = Callable[[], float | None]  # None in a dump, where no time passes


class Plane:
    def __init__(
        self,
        origin: Origin,
        wall_clock: WallClock,
        account: MemoryAccount | None = None,
        *,
        reads_namespaces: bool = False,
    ) -> None:
        self.account = account or MemoryAccount()  # Closing it empties the plane for good.
        self.account.on_close.add(self._discard)
        self.index = WorkloadIndex()
        self.stores: dict[Kind, Store[Any]] = {}
        # Tells the source about each store. Most clusters never need some owner kinds, and so never watch them.
        self.on_new_store: Callable[[Store[Any]], object] | None = None
        self.followers: list[Callable[[object, object], None]] = []  # each is told every old and new record
        self._origin = origin
        self._history_size = 0
        self._pods_with_claims = 0
        self._wall_clock = wall_clock
        self._unneeded_owners = {kind.name: kind for kind in OWNER_KINDS}
        for kind in HOLDER_KINDS:
            self.store(kind)
        if reads_namespaces:
            self.store(Kind.Namespace)

    def store(self, kind: Kind) -> Store[Any]:
        if kind not in self.stores:
            self.stores[kind] = Store(kind, self._origin, self._apply, self.account)
            if self.on_new_store:
                self.on_new_store(self.stores[kind])
        return self.stores[kind]

    def known_kinds(self, now: float) -> tuple[Kind, ...]:
        return tuple(kind for kind in HOLDER_KINDS if self.stores[kind].is_current(now))

    def unknown_kinds(self, now: float) -> tuple[Kind, ...]:
        """The kinds that are in use and not current."""
        return tuple(
            kind for kind, store in self.stores.items() if not (store.is_current(now) or store.unused)
        )

    def knows_namespaces(self, now: float) -> bool:
        return Kind.Namespace in self.stores and self.stores[Kind.Namespace].is_current(now)

    def namespace_labels(self, name: str, now: float) -> Labels | None:
        """A Namespace's allocation labels, or None while they are unknown."""
        if not self.knows_namespaces(now):
            return None
        record = self.stores[Kind.Namespace].records.get(name)
        if record is None:
            return ()
        return record.labels if isinstance(record, Namespace) else None

    def labels(self, workload: Ref, keys: Sequence[str], now: float) -> tuple[str, ...]:
        if not keys:
            return ()
        members = (record for record, _ in self.index.members(workload, self.known_kinds(now)))
        return workload_labels(keys, members, self.namespace_labels(workload.namespace, now))

    def totals(self, now: float) -> Iterator[tuple[Ref, Totals]]:
        known = self.known_kinds(now)
        for workload in self.index.workloads():
            if not (totals := self.index.totals(workload, known)).empty:
                yield workload, totals

    def identify(self, usage: PodUsage) -> tuple[Ref, tuple[str, ...]] | None:
        pod = unplaced(self.stores[Kind.Pod].records.get(f"{usage.namespace}/{usage.name}"))
        return (self.index.workload_of(pod.controller), pod.local_volumes) if isinstance(pod, Pod) else None

    def expire(self) -> None:
        if (now := self._wall_clock()) is not None:
            self.index.expire(now)
            self._count_history()

    def take_changes(self) -> set[Ref] | None:
        changes = self.index.take_changes()
        self._count_history()
        return changes

    def _discard(self) -> None:
        """Free the index, and break the reference cycles through the followers."""
        self.index = WorkloadIndex()
        self.followers.clear()

    def _count_history(self) -> None:
        if growth := self.index.history_size - self._history_size:
            self.account.add(growth)
            self._history_size += growth

    def _apply(self, old: object, new: object) -> None:
        for follower in self.followers:
            follower(old, new)
        old, new = unplaced(old), unplaced(new)
        self.index.update(old, new, self._wall_clock())
        self._count_history()
        claiming = self._pods_with_claims
        if isinstance(new, Pod):
            if new.controller.kind in self._unneeded_owners:
                self.store(self._unneeded_owners.pop(new.controller.kind))
            self._pods_with_claims += new.claims_devices and new.state != "finished"
        if isinstance(old, Pod):
            self._pods_with_claims -= old.claims_devices and old.state != "finished"
        if self._pods_with_claims != claiming:
            self.stores[Kind.ResourceClaim].want(self._pods_with_claims > 0)
