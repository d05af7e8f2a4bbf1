"""Which class a machine is billed in."""

from collections.abc import Collection

from exporter.counting.parts import KARPENTER, NODEPOOLS
from exporter.model.clusters import HostedCluster, MachineLabels, NodePool
from exporter.model.machines import MachineClass


def pool_class(cluster: HostedCluster, pool: NodePool, meter_labels: Collection[str]) -> MachineClass:
    """From the spec alone, which no tenant can change."""
    return MachineClass(
        component=NODEPOOLS,
        pool=pool.name,
        instance_type=pool.instance_type or "",
        arch=pool.arch,
        capacity_type=pool.capacity_type,
        platform=cluster.platform,
        region=cluster.region,
        labels=tuple(label for label in pool.labels if label[0] in meter_labels),
    )


def labelled_class(cluster: HostedCluster, labels: MachineLabels, component: str = KARPENTER) -> MachineClass:
    """From a claim's labels, or an orphan Node's. `pool` stays empty, since tenants name their own pools."""
    return MachineClass(
        component=component,
        karpenter_pool=labels.karpenter_pool,
        instance_type=labels.instance_type,
        arch=labels.arch,
        capacity_type=labels.capacity_type,
        platform=cluster.platform,
        region=cluster.region,
    )
