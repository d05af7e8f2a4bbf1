"""What Karpenter's machines are billed for."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from exporter.counting.parts import KARPENTER, MALFORMED_OBJECT, NO_AUTONODE_STATUS, Part
from exporter.counting.sizes import Sizes
from exporter.counting.workers import Worker
from exporter.model.clusters import HostedCluster, MachineLabels, NodeClaim
from exporter.model.machines import CountedBy, Machine, MachineClass, bare_vcpu

UNREADABLE = Part(KARPENTER, "", why_unknown=MALFORMED_OBJECT)


def by_status(cluster: HostedCluster) -> Part:
    if cluster.problem:
        return UNREADABLE
    if cluster.autonode_vcpus is not None:
        return _sum(cluster, cluster.autonode_vcpus, "status")
    if cluster.autonode_enabled:
        return Part(KARPENTER, "", why_unknown=NO_AUTONODE_STATUS)
    return _sum(cluster, 0, "absent_status")


def while_deleting(cluster: HostedCluster) -> Part:
    """Bill nothing, since status keeps its figure from when deletion began long after the machines have gone."""
    return _sum(cluster, 0, "frozen_status")


def by_claims(cluster: HostedCluster, claimed: Sequence[tuple[Worker, NodeClaim]], sizes: Sizes) -> Part:
    machines = Counter(
        Machine(
            node.machine_class,
            sizes.of_node(node, claim.vcpus, cluster.platform, claim.labels.instance_type),
            counted_by="claims",
        )
        for node, claim in claimed
    )
    return Part(KARPENTER, "", dict(machines)) if machines else _sum(cluster, 0, "claims")


def by_cloud(cluster: HostedCluster, claimed: Sequence[Worker], status: int) -> Part:
    """Bill the running instances that were last known to have a claim, plus what status counts beyond them."""
    machines = Counter(
        Machine(replace(worker.machine_class, component=KARPENTER), worker.size, counted_by="cloud")
        for worker in claimed
        if worker.size
    )
    rest = max(status - sum(machine.size.vcpus * count for machine, count in machines.items()), 0)
    if rest or not machines:
        machines.update(_sum(cluster, rest, "cloud").machines)
    return Part(KARPENTER, "", dict(machines))


def _sum(cluster: HostedCluster, vcpus: int, counted_by: CountedBy) -> Part:
    return Part(KARPENTER, "", {bare_vcpu(labelled_class(cluster, MachineLabels()), counted_by): vcpus})


def labelled_class(cluster: HostedCluster, labels: MachineLabels, component: str = KARPENTER) -> MachineClass:
    """The class by a claim's or an orphan Node's labels. `pool` stays empty, since tenants name their own."""
    return MachineClass(
        component=component,
        karpenter_pool=labels.karpenter_pool,
        instance_type=labels.instance_type,
        arch=labels.arch,
        capacity_type=labels.capacity_type,
        platform=cluster.platform,
        region=cluster.region,
        tenancy=labels.tenancy,
    )
