"""The management cluster's HostedClusters and NodePools, arranged for look-up."""

from bisect import bisect_left
from collections.abc import Iterable
from operator import attrgetter

from exporter.model.clusters import HostedCluster, NodePool

_NAME = attrgetter("namespace", "name")
_PLACE = attrgetter("key", "id", "control_plane_namespace")
_POOL_PLACE = attrgetter("cluster_name", "platform", "instance_type")


class Roster:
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
        for cluster in self.clusters:
            if cluster.id:
                self._holders.setdefault(cluster.id, []).append(cluster)
                self.by_control_plane.setdefault(cluster.control_plane_namespace, cluster)

    def update(self, old: object, new: object) -> bool:
        """Take a change that moves nothing, as most do. Return False for any other, which needs a new roster."""
        if isinstance(old, NodePool) and isinstance(new, NodePool) and _POOL_PLACE(old) == _POOL_PLACE(new):
            pools = self._pools[new.namespace, new.cluster_name]
            pools[pools.index(old)] = new
            return True
        if isinstance(old, HostedCluster) and isinstance(new, HostedCluster) and _PLACE(old) == _PLACE(new):
            self.clusters[bisect_left(self.clusters, _NAME(new), key=_NAME)] = new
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
        return tuple(f"{other.namespace}/{other.name}" for other in holders if other.key != cluster.key)
