"""The management cluster's HostedClusters and NodePools, arranged for look-up."""

from collections.abc import Iterable

from exporter.model.clusters import HostedCluster, NodePool


class Roster:
    def __init__(self, clusters: Iterable[HostedCluster], pools: Iterable[NodePool]) -> None:
        self.clusters = sorted(clusters, key=lambda cluster: (cluster.namespace, cluster.name))
        self.keys = frozenset(cluster.key for cluster in self.clusters)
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
        return tuple(f"{other.namespace}/{other.name}" for other in holders if other is not cluster)
