"""What is known of one hosted cluster's own API server."""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any, TypeVar

import structlog

from exporter.counting.bill import GuestView
from exporter.faults import log_fault
from exporter.fleet.budget import GuestAllowance, MemoryBudget
from exporter.fleet.journals import Journals
from exporter.fleet.plane import Plane, WallClock
from exporter.fleet.settings import Settings
from exporter.fleet.store import Failure, Origin, Store
from exporter.metering.meters import LOAD_BALANCER, STORAGE
from exporter.metering.readings import Provisions
from exporter.model.clusters import Node, NodeClaim
from exporter.model.kinds import Kind
from exporter.model.memory import ENTRY_BYTES, size_of
from exporter.model.workloads import Holding
from exporter.pressure import NodePressure
from exporter.showback.holdings.requests import holding_requests

log = structlog.get_logger()

_KIND_OF_METER = {STORAGE.key: Kind.PersistentVolumeClaim, LOAD_BALANCER.key: Kind.Service}
Record = TypeVar("Record")


class ProvisionCount:
    """The running count of a guest's bound volumes and load balancers."""

    def __init__(self, plane: Plane) -> None:
        self.stores = {meter: plane.stores[kind] for meter, kind in _KIND_OF_METER.items()}
        self._levels = {meter: Counter[str]() for meter in _KIND_OF_METER}
        plane.followers.append(self._apply)

    def revision(self, now: float) -> Hashable:
        """Changes whenever `known` would."""
        return tuple([store.is_current(now) and (store, store.version) for store in self.stores.values()])

    def known(self, now: float) -> Provisions:
        return {
            meter: self._levels[meter]
            for meter, store in self.stores.items()
            if store.is_current(now) and not store.first_malformed()
        }

    def _apply(self, old: object, new: object) -> None:
        if isinstance(old, Holding):
            self._add(old, -1)
        if isinstance(new, Holding):
            self._add(new, 1)

    def _add(self, holding: Holding, sign: int) -> None:
        for request in holding_requests(holding):
            if (levels := self._levels.get(request.meter)) is not None:
                levels[request.storage_class] += sign * request.level
                if not levels[request.storage_class]:
                    del levels[request.storage_class]


class Guest:
    def __init__(
        self, origin: Origin, budget: MemoryBudget, wall_clock: WallClock, settings: Settings
    ) -> None:
        self.origin = origin
        self._budget = budget
        self.node_shares: dict[Kind, GuestAllowance] = {}
        self.nodes: Store[Node] = Store(Kind.Node, origin, account=self._allow(Kind.Node, 0))
        self.claims: Store[NodeClaim] = Store(Kind.NodeClaim, origin, account=self._allow(Kind.NodeClaim, 0))
        self.discarded = False
        self.credentials_failure: Failure | None = None
        self._waited_enough = False
        self.dumped_at: int | None = None  # on the wall clock; its Nodes grow no older than they were then
        self.dropped: Failure | None = None  # why its workloads were dropped, until they are back
        self._provisions_apart: ProvisionCount | None = None
        self._wall_clock = wall_clock
        self._settings = settings
        self._start_workloads(earlier_need=0)

    @property
    def tried(self) -> bool:
        return self._waited_enough or (self.nodes.tried and self.claims.tried)

    @property
    def lacks_room_for_nodes(self) -> bool:
        return any(
            store.failure and store.failure.reason == "fleet_memory" for store in (self.nodes, self.claims)
        )

    def note_credentials(self, failure: Failure | None) -> None:
        self.credentials_failure = failure
        if failure and not failure.ask_again:
            self._waited_enough = True
        if failure:
            self.origin.progress.send()

    def stop_waiting(self) -> None:
        """Have the cluster billed by whatever is known, even if its Nodes have not been listed."""
        self._waited_enough = True
        self.origin.progress.send()

    def stores(self) -> Iterator[Store[Any]]:
        yield self.nodes
        yield self.claims
        if self.plane:
            yield from self.plane.stores.values()

    def set_pressure(self, node: str, pressure: NodePressure | None) -> None:
        self.pressure.pop(node, None)
        self.share.add(-self._pressure_sizes.pop(node, 0))
        if pressure:
            self.pressure[node] = pressure
            size = self._pressure_sizes[node] = size_of((node, pressure)) + 2 * ENTRY_BYTES
            self.share.add(size)
            self.share.enforce()

    def drop_workloads(self, reason: str, message: str) -> None:
        """Free the workloads and node stats, which are then unknown.

        The plane is replaced, so that a reader which has not yet stopped cannot make part of it look whole.
        """
        if self.discarded:
            return
        if not (self.dropped and self.dropped.reason == reason):
            self._log_drop("workloads", reason, message)
        self.dropped = Failure(reason, message)
        self.origin.read_counts.workload_drops[reason,] += 1
        self.share.close()
        self._start_workloads(self.share.need)
        for store in self.plane.stores.values() if self.plane else ():
            store.failure = self.dropped

    def drop_workloads_after(self, fault: Exception) -> None:
        """Log a bug and drop the workloads, which it may have left half changed."""
        self.drop_workloads("internal", log_fault(fault, cluster=self.origin.cluster))

    def count_provisions_apart(self, earlier_need: int) -> tuple[GuestAllowance, list[Store[Any]]]:
        """Count volumes and load balancers in a share of their own. Return the share and the stores to fill."""

        def drop(reason: str, message: str) -> None:
            self._log_drop("volume claims and Services", reason, message)
            share.close()

        def forget() -> None:
            self._provisions_apart = None

        share = GuestAllowance(self._budget.workloads, drop, earlier_need)
        share.on_close.add(forget)
        self._provisions_apart = ProvisionCount(Plane(self.origin, self._wall_clock, share))
        return share, list(self._provisions_apart.stores.values())

    def reopen(self, store: Store[Any]) -> None:
        """Let Nodes or NodeClaims that were dropped be listed again."""
        if not self.discarded:
            store.reopen(self._allow(store.kind, self.node_shares[store.kind].need))

    def discard(self) -> None:
        self.discarded = True
        for account in (self.nodes.account, self.claims.account, self.share):
            account.close()

    def revision(self, now: float) -> Hashable:
        """Changes whenever `view` or `provisions` would."""
        nodes, claims = self.nodes, self.claims
        return (
            nodes.version,
            nodes.is_current(now),
            claims.version,
            claims.is_current(now),
            claims.crd_absent,
            *(count.revision(now) for count in self._provision_counts()),
        )

    def provisions(self, now: float) -> Provisions:
        return {
            meter: levels for count in self._provision_counts() for meter, levels in count.known(now).items()
        }

    def view(self, now: float) -> GuestView:
        malformed = any(
            store.is_current(now) and store.first_malformed() for store in (self.nodes, self.claims)
        )
        return GuestView(
            _complete(self.nodes, now), _complete(self.claims, now), self.claims.crd_absent, malformed
        )

    def trouble(self) -> str | None:
        """Why Nodes or claims may be unknown."""
        for failure in (self.credentials_failure, self.nodes.failure, self.claims.failure):
            if failure:
                return failure.message
        return self.nodes.first_malformed() or self.claims.first_malformed()

    def _provision_counts(self) -> Iterator[ProvisionCount]:
        return filter(None, (self._provisions_apart, self._provisions))

    def _allow(self, kind: Kind, earlier_need: int) -> GuestAllowance:
        share = GuestAllowance(self._budget.nodes, partial(self._drop_kind, kind), earlier_need)
        self.node_shares[kind] = share
        return share

    def _drop_kind(self, kind: Kind, reason: str, message: str) -> None:
        """Free the Nodes or the NodeClaims. They are then unknown, so status stands in for them."""
        store = self.nodes if kind is Kind.Node else self.claims
        if not (store.failure and store.failure.reason == reason):
            self._log_drop(f"{kind.name}s", reason, message)
        self.origin.read_counts.watch_errors["guest", kind.name, reason] += 1
        store.account.close()
        store.failure = Failure(reason, message)

    def _log_drop(self, what: str, reason: str, message: str) -> None:
        log.warning(f"dropping a guest's {what}", cluster=self.origin.cluster, reason=reason, message=message)

    def _start_workloads(self, earlier_need: int) -> None:
        self.share: GuestAllowance = GuestAllowance(self._budget.workloads, self.drop_workloads, earlier_need)
        self.plane: Plane | None = None
        self.journals: Journals | None = None
        self._provisions: ProvisionCount | None = None
        if self._settings.guest_workloads:
            labels = self._settings.allocation_labels
            plane = self.plane = Plane(
                self.origin, self._wall_clock, self.share, reads_namespaces=bool(labels)
            )
            self._provisions = ProvisionCount(plane)
            if self._settings.records_showback:
                self.journals = Journals(plane, labels)
        self.pressure: dict[str, NodePressure] = {}  # by node
        self._pressure_sizes: dict[str, int] = {}


def _complete(store: Store[Record], now: float) -> list[Record] | None:
    """All of the store's records, or None if any is unknown, since a part would give a quietly smaller bill."""
    records = list(store.readable())
    return records if store.is_current(now) and len(records) == len(store.records) else None
