"""What a NodePool is billed for."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from exporter.counting.parts import MALFORMED_OBJECT, NO_COUNT, NODEPOOLS, Part
from exporter.counting.sizes import Sizes
from exporter.model.clusters import HostedCluster, Node, NodePool
from exporter.model.machines import CountedBy, Machine, MachineClass, Size, SizedBy


class PoolBill(NamedTuple):
    part: Part
    covered: Mapping[str, int]  # the vCPUs that are billed for each Node, by its name
    vcpus_by_spec: int | None = None  # None if the spec has no size


def pool_class(cluster: HostedCluster, pool: NodePool, meter_labels: Collection[str]) -> MachineClass:
    """The class of a pool's machines, from its spec alone, which no tenant can change."""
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


def bill_pool(
    pool: NodePool, machine_class: MachineClass, nodes: Sequence[Node] | None, sizes: Sizes
) -> PoolBill:
    """`nodes` is None where the join is not in use."""
    if pool.problem:
        return PoolBill(Part(NODEPOOLS, pool.name, why_unknown=MALFORMED_OBJECT), {})
    count = _count(pool, nodes)
    counted_by: CountedBy = "status" if count == pool.replicas else "nodes"
    if count == 0:
        return PoolBill(Part(NODEPOOLS, pool.name, {Machine(machine_class, Size(0)): 0}), {})

    declared = sizes.declared(pool)
    # The count is filled with Nodes in service first and then by age, so a surplus falls on the newest.
    nodes = sorted(nodes or (), key=lambda n: (not n.in_service, not n.ready, n.created_at or 0, n.name))
    sized = [node for node in nodes if node.vcpus and node.ready]
    if not sized and (pool.deleting or pool.spec_may_differ):
        # Machines that restart or shut down keep their size, whatever the spec says by now.
        sized = [node for node in nodes if node.vcpus]

    def size_of(node: Node) -> Size:
        size = sizes.of_node(node, node.vcpus or 0, pool.platform, node.labels.instance_type)
        if declared and declared[0].vcpus == size.vcpus and not node.labels.instance_type:
            return declared[0].completed_by(size)
        return size

    sized_by: SizedBy
    if sized and (declared is None or pool.spec_may_differ):
        own = {node.name: size_of(node) for node in sized}
        fallback, sized_by = min(own.values(), key=_smallness), "nodes"
    elif declared:
        size, sized_by = declared
        own = {node.name: size.completed_by(size_of(node)) for node in nodes if node.vcpus}
        fallback = min(own.values(), key=_smallness, default=size)
    else:
        return PoolBill(Part(NODEPOOLS, pool.name, why_unknown=sizes.why_undeclared(pool)), {})

    covered = {node.name: own.get(node.name, fallback) for node in nodes[:count]}
    billed = Counter(covered.values())
    billed += Counter({fallback: count - len(covered)})
    machines = {Machine(machine_class, size, 1, counted_by, sized_by): n for size, n in billed.items()}
    return PoolBill(
        Part(NODEPOOLS, pool.name, machines),
        {name: size.vcpus for name, size in covered.items()},
        count * declared[0].vcpus if declared else None,
    )


def without_nodes(pool: NodePool, by_status: PoolBill) -> PoolBill:
    """A pool's bill while its Nodes are unknown. Status cannot count a pool that has no Machines."""
    if pool.labels_its_nodes or pool.replicas or pool.deleting:
        return by_status
    return PoolBill(Part(NODEPOOLS, pool.name, why_unknown=NO_COUNT), {})


def _count(pool: NodePool, nodes: Sequence[Node] | None) -> int:
    if nodes is None:
        return pool.replicas
    # The controller stops updating the status of a pool that is being deleted.
    floor = min(pool.replicas, len(nodes)) if pool.deleting else pool.replicas
    # A tenant can edit its Nodes, so they may raise the count but never lower it.
    return max(floor, sum(node.in_service for node in nodes))


def _smallness(size: Size) -> tuple[int, int, int]:
    return size.vcpus, size.memory_mib or 0, size.milli_gpus or 0
