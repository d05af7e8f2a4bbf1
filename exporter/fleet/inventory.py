"""What the sources have read. This is all that they know of the fleet: they never see a bill."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from attrs import evolve

from exporter.counting.sizes import Sizes
from exporter.fleet.budget import MemoryBudget
from exporter.fleet.cloud import CloudWitness
from exporter.fleet.guest import Guest
from exporter.fleet.journals import Journals
from exporter.fleet.machines import MachineWitness
from exporter.fleet.plane import Plane, WallClock
from exporter.fleet.settings import Settings
from exporter.fleet.signal import Signal
from exporter.fleet.store import Origin, ReadCounts, Store
from exporter.model.clusters import HostedCluster, NodePool, SizeOverrides
from exporter.model.kinds import Kind
from exporter.model.machines import Size

_NAME = attrgetter("namespace", "name")
_PLACE = attrgetter("key", "id", "control_plane_namespace")
_POOL_PLACE = attrgetter("cluster_name", "platform", "instance_type")


class Roster:
    """The management cluster's HostedClusters and NodePools, arranged for look-up."""

    def __init__(self, clusters: Iterable[HostedCluster], pools: Iterable[NodePool]) -> None:
        self.clusters = sorted(clusters, key=_NAME)
        self._pools: dict[tuple[str, str], list[NodePool]] = {}
        self.aws_instance_types: set[str] = set()
        for pool in pools:
            if pool.platform == "AWS" and pool.instance_type:
                self.aws_instance_types.add(pool.instance_type)
            self._pools.setdefault((pool.namespace, pool.cluster_name), []).append(pool)
        self._holders: dict[str, list[HostedCluster]] = {}
        self.by_control_plane: dict[str, HostedCluster] = {}
        self.changes_of_account = 0
        for cluster in self.clusters:
            if cluster.id:
                self._holders.setdefault(cluster.id, []).append(cluster)
                self.by_control_plane.setdefault(cluster.control_plane_namespace, cluster)

    def update(self, old: object, new: object) -> bool:
        """Apply a change in place. Return False if it adds, removes or moves an object, which needs a new roster."""
        if isinstance(old, NodePool) and isinstance(new, NodePool) and _POOL_PLACE(old) == _POOL_PLACE(new):
            pools = self._pools[new.namespace, new.cluster_name]
            pools[pools.index(old)] = new
            return True
        if isinstance(old, HostedCluster) and isinstance(new, HostedCluster) and _PLACE(old) == _PLACE(new):
            self.clusters[bisect_left(self.clusters, _NAME(new), key=_NAME)] = new
            self.changes_of_account += old.account != new.account
            if new.id:
                holders = self._holders[new.id]
                holders[holders.index(old)] = new
            if self.by_control_plane.get(new.control_plane_namespace) is old:
                self.by_control_plane[new.control_plane_namespace] = new
            return True
        return False

    def pools_of(self, cluster: HostedCluster) -> tuple[NodePool, ...]:
        # A pool too malformed to name its cluster could be anyone's.
        return (
            *self._pools.get((cluster.namespace, cluster.name), ()),
            *self._pools.get((cluster.namespace, ""), ()),
        )

    def pools_without_cluster(self) -> list[NodePool]:
        named = {(cluster.namespace, name) for cluster in self.clusters for name in (cluster.name, "")}
        return [pool for key, pools in self._pools.items() if key not in named for pool in pools]

    def sharing_id_with(self, cluster: HostedCluster) -> tuple[str, ...]:
        holders = self._holders.get(cluster.id, ())
        return tuple(other.full_name for other in holders if other.key != cluster.key)


class _ShardRoster(NamedTuple):
    clusters: Sequence[HostedCluster]
    without_id: Sequence[HostedCluster]
    keys: frozenset[str]  # of both


class Inventory:
    """Sources fill its stores and call its methods. They wait on `progress` and `roster_changed`."""

    def __init__(self, settings: Settings, size_table: Mapping[str, Size], wall_clock: WallClock) -> None:
        self.settings = settings
        self.read_counts = ReadCounts()
        self.budget = MemoryBudget(settings.max_guest_memory, settings.max_workload_memory)
        # Sent when `listed`, `witnesses_tried` or `workloads_tried` may have changed.
        self.progress = Signal()
        self.roster_changed = Signal(self.progress)
        self.roster_version = 0  # grows when this shard's clusters change
        self._origin = origin = Origin("management", "", self.read_counts, self.progress)
        # By namespace; the empty one stands for all.
        scopes = sorted(settings.namespaces) or [""]
        self.cluster_stores = {
            scope: Store[HostedCluster](Kind.HostedCluster, origin, self._outdate) for scope in scopes
        }
        self.pool_stores = {scope: Store[NodePool](Kind.NodePool, origin, self._outdate) for scope in scopes}
        self.size_store = Store[SizeOverrides](Kind.ConfigMap, origin, self._apply_size_overrides)
        self.machines = MachineWitness(origin, settings)
        by_account = "{aws_account}" in (settings.ec2_role or "")
        self.cloud = CloudWitness(is_on=settings.ec2_inventory, by_account=by_account)
        self.dumped_at: float | None = None  # No time passes in a dump.
        self.management_planes: dict[str, Plane] = {}
        self.management_journals: dict[str, Journals] = {}
        self.guests: dict[str, Guest] = {}  # by HostedCluster.key
        self.sizes = Sizes(table=size_table)
        self._wall_clock = wall_clock
        self.management_id: str | None = None
        self._awaiting_ec2 = False
        self.ready = False  # whether the first look at everything has ended
        self._roster: Roster | None = None
        self._shard_roster: _ShardRoster | None = None

    async def next_roster(self, seen: int) -> None:
        """Wait until `roster_version` differs. A burst of changes is gathered into one."""
        await self.roster_changed.until(lambda: self.roster_version != seen, gather_for=0.05)

    def await_ec2(self, awaiting: bool) -> None:
        """Hold back all bills while EC2 is asked, so that a type which only EC2 knows does not start as -1."""
        self._awaiting_ec2 = awaiting
        self.progress.send()

    def add_ec2_size(self, instance_type: str, size: Size) -> None:
        self.sizes = evolve(self.sizes, ec2={**self.sizes.ec2, instance_type: size})

    def add_guest(self, cluster: HostedCluster) -> Guest:
        origin = Origin("guest", cluster.full_name, self.read_counts, Signal(self.progress))
        guest = self.guests[cluster.key] = Guest(origin, self.budget, self._wall_clock, self.settings)
        return guest

    def remove_guest(self, key: str) -> None:
        self.guests.pop(key).discard()
        self.progress.send()

    def add_management_plane(self, namespace: str) -> Plane:
        plane = Plane(self._origin, self._wall_clock, reads_namespaces=bool(self.settings.allocation_labels))
        self.management_planes[namespace] = plane
        if self.settings.records_showback:
            self.management_journals[namespace] = Journals(plane, of_management=True)
        return plane

    def remove_management_plane(self, namespace: str) -> None:
        self.management_journals.pop(namespace, None)
        self.management_planes.pop(namespace).account.close()
        self.progress.send()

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
        """The clusters of this shard. A cluster with no ID yet is no shard's."""
        return self._own_roster().clusters

    def without_id(self) -> Sequence[HostedCluster]:
        return self._own_roster().without_id

    def scoped_roster_stores(self) -> list[tuple[str, Store[Any]]]:
        return [*self.cluster_stores.items(), *self.pool_stores.items()]

    def roster_stores(self) -> list[Store[Any]]:
        return [store for _, store in self.scoped_roster_stores()]

    def management_stores(self) -> Iterator[Store[Any]]:
        yield from self.roster_stores()
        yield self.size_store
        yield from self.machines.stores.values()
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

    @property
    def confirmed_at(self) -> float | None:
        """When HostedClusters and NodePools were both last known in full."""
        moments = [store.confirmed_at for store in self.roster_stores() if store.confirmed_at is not None]
        return min(moments) if len(moments) == len(self.roster_stores()) else None

    @property
    def listed(self) -> bool:
        return self.confirmed_at is not None and self.size_store.tried and not self._awaiting_ec2

    @property
    def witnesses_tried(self) -> bool:
        return self.listed and all(map(self._witnesses_tried, self.own_clusters()))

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

    def _own_roster(self) -> _ShardRoster:
        if self._shard_roster is None:
            selected, owns = self.selected_clusters(), self.settings.shard.owns
            own = [cluster for cluster in selected if cluster.id and owns(cluster.id)]
            without_id = [cluster for cluster in selected if not cluster.id]
            self._shard_roster = _ShardRoster(
                own, without_id, frozenset(cluster.key for cluster in own + without_id)
            )
        return self._shard_roster

    def _witnesses_tried(self, cluster: HostedCluster) -> bool:
        guest = self.guests.get(cluster.key)
        is_tried = guest.tried if guest else not self.settings.read_guests
        return is_tried and self.machines.tried(cluster)

    def _outdate(self, old: object, new: object) -> None:
        if not (self._roster and self._roster.update(old, new)):
            self._roster = None
        elif not (isinstance(new, HostedCluster) and (not new.id or self.settings.shard.owns(new.id))):
            return  # This shard has the same clusters as before.
        self._shard_roster = None
        self.roster_version += 1
        self.roster_changed.send()

    def _apply_size_overrides(self, _old: object, new: object) -> None:
        overrides = SizeOverrides({}) if new is None else new
        self.sizes = evolve(
            self.sizes, configmap=overrides.vcpus if isinstance(overrides, SizeOverrides) else None
        )
