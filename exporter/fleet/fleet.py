"""Everything that is known, and the bills that follow from it. Sources write here; all else reads."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import structlog
from attrs import evolve

from exporter.billing.bill import Bill, GuestView, compute_bill
from exporter.billing.sizes import Sizes
from exporter.breathing import Breather
from exporter.faults import log_fault
from exporter.fleet.billed import BilledCluster
from exporter.fleet.budget import Budget
from exporter.fleet.guest import Guest
from exporter.fleet.journals import Journals
from exporter.fleet.plane import Plane, WallClock
from exporter.fleet.roster import Roster
from exporter.fleet.settings import Settings
from exporter.fleet.store import Origin, Store
from exporter.fleet.tally import Tally
from exporter.metering.observations import Reading
from exporter.metering.readings import Provisions, reading_of
from exporter.metering.snapshots import Coverage, Snapshot
from exporter.model.clusters import OWN_FAULT, HostedCluster, NodePool, SizeOverrides
from exporter.model.kinds import Kind
from exporter.model.machines import Size

log = structlog.get_logger()


class _Share(NamedTuple):
    """One shard's part of the roster."""

    clusters: Sequence[HostedCluster]
    without_id: Sequence[HostedCluster]
    keys: frozenset[str]  # of both


class Fleet:
    """`now` is on the monotonic clock throughout."""

    def __init__(self, settings: Settings, size_table: Mapping[str, Size], wall_clock: WallClock) -> None:
        self.settings = settings
        self.tally = Tally()
        self.budget = Budget(settings.max_guest_memory, settings.max_workload_memory)
        self.management_id: str | None = None
        self.awaiting_ec2 = False
        self.ready = False  # set once, when the first look at everything has ended
        self.on_roster_change: Callable[[], object] | None = None
        self._origin = origin = Origin("management", "", self.tally)
        # By namespace; the empty one stands for all.
        scopes = sorted(settings.namespaces) or [""]
        self.cluster_stores = {
            s: Store[HostedCluster](Kind.HostedCluster, origin, self._outdate) for s in scopes
        }
        self.pool_stores = {s: Store[NodePool](Kind.NodePool, origin, self._outdate) for s in scopes}
        self.size_store = Store[SizeOverrides](Kind.ConfigMap, origin, self._apply_size_overrides)
        self.management_planes: dict[str, Plane] = {}
        self.management_journals: dict[str, Journals] = {}
        self.guests: dict[str, Guest] = {}  # by HostedCluster.key
        self.sizes = Sizes(table=size_table)
        self._wall_clock = wall_clock
        self._roster: Roster | None = None
        self._share: _Share | None = None
        self._billed: dict[str, tuple[Hashable, BilledCluster]] = {}

    @property
    def roster(self) -> Roster:
        if self._roster is None:
            self._roster = Roster(
                (cluster for store in self.cluster_stores.values() for cluster in store.readable()),
                (pool for store in self.pool_stores.values() for pool in store.readable()),
            )
        return self._roster

    def selected_clusters(self) -> list[HostedCluster]:
        wanted, clusters = self.settings.clusters, self.roster.clusters
        return [cluster for cluster in clusters if cluster.aliases & wanted] if wanted else clusters

    def own_clusters(self) -> Sequence[HostedCluster]:
        """This shard's. A cluster with no ID yet is no shard's."""
        return self._own_share().clusters

    def without_id(self) -> Sequence[HostedCluster]:
        return self._own_share().without_id

    def scoped_roster_stores(self) -> list[tuple[str, Store[Any]]]:
        return [*self.cluster_stores.items(), *self.pool_stores.items()]

    def roster_stores(self) -> list[Store[Any]]:
        return [store for _, store in self.scoped_roster_stores()]

    def management_stores(self) -> Iterator[Store[Any]]:
        yield from self.roster_stores()
        yield self.size_store
        for plane in self.management_planes.values():
            yield from plane.stores.values()

    def planes(self) -> list[Plane]:
        return [
            *self.management_planes.values(),
            *(guest.plane for guest in self.guests.values() if guest.plane),
        ]

    def workload_namespaces(self) -> set[str]:
        """The management namespaces whose workloads this process reads. The empty one stands for all."""
        if not self.settings.reads_management_workloads:
            return set()
        if not self.settings.namespaces:
            return {""}
        return {*self.settings.namespaces, *self.roster.by_control_plane}

    def add_management_plane(self, namespace: str) -> Plane:
        plane = self.management_planes[namespace] = Plane(self._origin, self._wall_clock)
        if self.settings.records_showback:
            journals = self.management_journals[namespace] = Journals(plane, of_management=True)
            plane.on_change = journals.apply
        return plane

    def remove_management_plane(self, namespace: str) -> None:
        self.management_journals.pop(namespace, None)
        self.management_planes.pop(namespace).account.close()

    def remove_guest(self, key: str) -> None:
        self.guests.pop(key).discard()

    def add_guest(self, cluster: HostedCluster) -> Guest:
        origin = Origin("guest", f"{cluster.namespace}/{cluster.name}", self.tally)
        guest = Guest(origin, self.budget, self._wall_clock, self.settings)
        self.guests[cluster.key] = guest
        return guest

    @property
    def confirmed_at(self) -> float | None:
        """When HostedClusters and NodePools were both last known in full."""
        moments = [store.confirmed_at for store in self.roster_stores() if store.confirmed_at is not None]
        return min(moments) if len(moments) == len(self.roster_stores()) else None

    @property
    def listed(self) -> bool:
        return self.confirmed_at is not None and self.size_store.tried and not self.awaiting_ec2

    @property
    def guests_tried(self) -> bool:
        return self.listed and all(map(self._guest_tried, self.own_clusters()))

    @property
    def workloads_tried(self) -> bool:
        reachable = (
            guest.plane for guest in self.guests.values() if guest.plane and not guest.credentials_failure
        )
        return self.workload_namespaces() <= self.management_planes.keys() and all(
            store.tried
            for plane in (*self.management_planes.values(), *reachable)
            for store in plane.stores.values()
        )

    def management_up(self, now: float) -> bool:
        return all(store.is_current(now) for store in self.roster_stores())

    def billed(self, now: float) -> Iterator[BilledCluster]:
        """The clusters whose bill is complete, since a partial sum would be a wrong one. A caller may pause."""
        if not self.listed:
            return
        roster = self.roster
        for key in self._billed.keys() - self._own_share().keys:
            del self._billed[key]
        for cluster in self.own_clusters():
            if self._guest_tried(cluster):
                yield self._cached_bill(cluster, roster, now)

    def last_billed(self) -> list[BilledCluster]:
        """As `billed` last gave them, without looking for changes again."""
        return [billed for key, (_, billed) in self._billed.items() if billed.guest is self.guests.get(key)]

    async def snapshot(self) -> Snapshot | None:
        """What the ledger needs, once there is a complete view."""
        confirmed_at, present = self.confirmed_at, self._own_share().keys
        if not self.listed or confirmed_at is None or self.management_id is None:
            return None
        now, wall = time.monotonic(), time.time()
        return Snapshot(
            at=wall,
            monotonic=now,
            unconfirmed_for=max(now - confirmed_at, 0),
            coverage=Coverage(self.management_id, self.settings.namespaces, self.settings.shard),
            readings=tuple([billed.reading async for billed in Breather().over(self.billed(now))]),
            present_uids=present,
        )

    def _own_share(self) -> _Share:
        if self._share is None:
            selected, owns = self.selected_clusters(), self.settings.shard.owns
            own = [cluster for cluster in selected if cluster.id and owns(cluster.id)]
            without_id = [cluster for cluster in selected if not cluster.id]
            self._share = _Share(own, without_id, frozenset(cluster.key for cluster in own + without_id))
        return self._share

    def _guest_tried(self, cluster: HostedCluster) -> bool:
        guest = self.guests.get(cluster.key)
        return guest.tried if guest else not self.settings.read_guests

    def _cached_bill(self, cluster: HostedCluster, roster: Roster, now: float) -> BilledCluster:
        guest = self.guests.get(cluster.key)
        pools, twins = roster.pools_of(cluster), roster.sharing_id_with(cluster)
        paused = cluster.paused_until > (self._wall_clock() or 0)
        inputs = (cluster, pools, twins, paused, self.sizes, guest, guest and guest.revision(now))
        earlier_inputs, earlier = self._billed.get(cluster.key, (None, None))
        if earlier and earlier_inputs == inputs:
            return earlier

        if twins and not (earlier and earlier.shares_id_with):
            log.warning("HostedClusters share an ID", id=cluster.id, cluster=cluster.key, others=twins)
        try:
            view, provisions = (guest.view(now), guest.provisions(now)) if guest else (GuestView(), {})
            bill, reading = self._bill(cluster, pools, view, provisions, paused)
        except Exception as error:
            # A fault of ours that one cluster provokes must not stop the others' bills.
            log_fault(error, cluster=f"{cluster.namespace}/{cluster.name}")
            cluster = evolve(cluster, problem=f"{OWN_FAULT} ({type(error).__name__})")
            bill, reading = self._bill(cluster, (), GuestView(), {}, paused)
        if earlier and earlier.reading == reading:
            reading = earlier.reading
        billed = BilledCluster(cluster, pools, bill, reading, guest, twins)
        self._billed[cluster.key] = inputs, billed
        return billed

    def _bill(
        self,
        cluster: HostedCluster,
        pools: Sequence[NodePool],
        view: GuestView,
        provisions: Provisions,
        paused: bool,
    ) -> tuple[Bill, Reading]:
        settings = self.settings
        count_status = settings.count_status or not settings.read_guests
        bill = compute_bill(
            cluster, pools, view, self.sizes, count_status=count_status, meter_labels=settings.meter_labels
        )
        return bill, reading_of(
            cluster,
            bill,
            self.sizes,
            provisions,
            paused=paused,
            count_status=count_status,
            has_account_label=bool(settings.account_label),
        )

    def _outdate(self, old: object, new: object) -> None:
        if not (self._roster and self._roster.update(old, new)):
            self._roster = None
        elif not (isinstance(new, HostedCluster) and (not new.id or self.settings.shard.owns(new.id))):
            return  # This shard has the same clusters as before.
        self._share = None
        if self.on_roster_change:
            self.on_roster_change()

    def _apply_size_overrides(self, _old: object, new: object) -> None:
        overrides = SizeOverrides({}) if new is None else new
        self.sizes = evolve(
            self.sizes, configmap=overrides.vcpus if isinstance(overrides, SizeOverrides) else None
        )
