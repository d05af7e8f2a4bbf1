"""What a NodePool is billed for."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from attrs import evolve, frozen
from msgspec.structs import replace

from exporter.counting.parts import MALFORMED_OBJECT, NO_COUNT, NO_POOL_STATUS, NODEPOOLS, Part
from exporter.counting.sizes import Sizes
from exporter.counting.workers import Worker
from exporter.model.clusters import HostedCluster, NodePool
from exporter.model.machines import CountedBy, Machine, MachineClass, Size, SizedBy

_LAUNCH_FIELDS = (
    "instance_type",
    "cores",
    "memory_mib",
    "milli_gpus",
    "arch",
    "capacity_type",
    "tenancy",
    "image_type",
)


class PoolBill(NamedTuple):
    part: Part
    covered: Mapping[str, int]  # the vCPUs that are billed for each machine, by its key
    vcpus_by_spec: int | None = None  # None unless Nodes overrule a size in the spec


@frozen
class PoolSpec:
    """What a pool's spec says of its machines, and how far that holds."""

    pool: NodePool
    machine_class: MachineClass
    declared: tuple[Size, SizedBy] | None
    is_applied: bool = True  # False while its controller has not acted on it

    @classmethod
    def of(
        cls, cluster: HostedCluster, pool: NodePool, sizes: Sizes, meter_labels: Collection[str]
    ) -> "PoolSpec":
        machine_class = MachineClass(
            component=NODEPOOLS,
            pool=pool.name,
            instance_type=pool.instance_type or "",
            arch=pool.arch,
            capacity_type=pool.capacity_type,
            platform=cluster.platform,
            region=cluster.region,
            labels=tuple(label for label in pool.labels if label[0] in meter_labels),
            image_type=pool.image_type,
            tenancy=pool.tenancy,
        )
        return cls(pool, machine_class, sizes.declared(pool))

    @property
    def may_differ(self) -> bool:
        return self.pool.spec_may_differ or not self.is_applied

    @property
    def declared_vcpus(self) -> int:
        return self.declared[0].vcpus if self.declared else 0

    @property
    def least_vcpus(self) -> int:
        """The vCPUs that each machine is sure to have. A size from the ConfigMap is not sure."""
        is_sure = self.declared and self.declared[1] != "configmap" and not self.may_differ
        return self.declared_vcpus if is_sure else 0

    def class_of(self, worker: Worker) -> MachineClass:
        """The machine's class. A tenant's labels count only where neither a firmer witness nor the spec can tell."""
        base = self.machine_class
        if worker.instance and any(worker.instance.labels):
            labels = worker.instance.labels
        elif self.is_applied:
            return base
        else:
            labels = worker.labels._replace(capacity_type="", tenancy="")
            if worker.vcpus != self.declared_vcpus:
                base = replace(base, instance_type="")
        told = {name: value for name, value in labels._asdict().items() if value and name != "karpenter_pool"}
        return replace(base, **told)


def as_launched(pool: NodePool, applied: NodePool | None) -> NodePool:
    """The pool as its machines were launched: by `applied`, the last spec that its controller acted on, if known."""
    if applied:
        return evolve(pool, **{name: getattr(applied, name) for name in _LAUNCH_FIELDS})
    # No Node shows that it is spot or reserved, and a discount must not rest on a spec that launched nothing.
    return pool if pool.capacity_type == "on-demand" else evolve(pool, capacity_type="")


def by_status(spec: PoolSpec, sizes: Sizes) -> PoolBill:
    return _bill(spec, spec.pool.replicas, "status", (), sizes)


def by_join(spec: PoolSpec, nodes: Sequence[Worker], nodeless: Sequence[Worker], sizes: Sizes) -> PoolBill:
    pool = spec.pool
    # The controller stops updating the status of a pool that is being deleted.
    floor = min(pool.replicas, len(nodes)) if pool.deleting else pool.replicas
    # A tenant can edit its Nodes, so they may raise the count but never lower it.
    count = max(floor, sum(node.in_service for node in nodes))
    return _bill(spec, count, "status" if count == pool.replicas else "nodes", [*nodes, *nodeless], sizes)


def by_machines(spec: PoolSpec, machines: Sequence[Worker], sizes: Sizes) -> PoolBill | None:
    """Bill a pool by its Machines, or return None if they look incomplete.

    A restore brings the objects back one by one, and without their status.
    """
    pool = spec.pool
    counted = [
        machine
        for machine in machines
        if machine.joined and not machine.stopped and machine.deleting_at is None
    ]
    is_whole = (
        all(machine.instance and machine.instance.running is not None for machine in machines)
        and (machines or pool.deleting or pool.most_replicas == 0)
        and (pool.has_status or len(counted) == pool.most_replicas)
    )
    if not (is_whole and pool.labels_its_nodes):
        return None
    found = _bill(spec, len(counted), "machines", counted, sizes)
    are_few = len(machines) < pool.least_replicas and not pool.deleting
    return found._replace(part=evolve(found.part, is_unbacked=are_few))


def by_fallback(spec: PoolSpec, sizes: Sizes) -> PoolBill:
    """Bill a pool by its status, where nothing better is known. Status cannot count a pool without Machines."""
    pool, part = spec.pool, by_status(spec, sizes).part
    if not (pool.deleting or part.why_unknown):
        if not (pool.labels_its_nodes or pool.replicas):
            part = Part(NODEPOOLS, pool.name, why_unknown=NO_COUNT)
        elif not pool.has_status:
            part = Part(NODEPOOLS, pool.name, why_unknown=NO_POOL_STATUS)
        elif pool.most_replicas is None or pool.replicas < pool.most_replicas:
            part = evolve(part, is_unbacked=True)
    return PoolBill(part, {})


def _bill(
    spec: PoolSpec, count: int, counted_by: CountedBy, workers: Sequence[Worker], sizes: Sizes
) -> PoolBill:
    pool, declared = spec.pool, spec.declared
    if pool.problem:
        return PoolBill(Part(NODEPOOLS, pool.name, why_unknown=MALFORMED_OBJECT), {})
    if count == 0:
        none = Machine(spec.machine_class, Size(0), 1, "machines" if counted_by == "machines" else "")
        return PoolBill(Part(NODEPOOLS, pool.name, {none: 0}), {})

    workers = sorted(workers, key=in_order_of_billing)
    sized = [worker for worker in workers if worker.vcpus and (worker.ready or worker.size)]
    if not sized and (pool.deleting or spec.may_differ or counted_by == "machines"):
        # Machines that restart or shut down keep their size, whatever the spec says by now.
        sized = [worker for worker in workers if worker.vcpus]
    by_nodes = bool(sized) and (declared is None or spec.may_differ)
    if not (by_nodes or declared):
        return PoolBill(Part(NODEPOOLS, pool.name, why_unknown=sizes.why_undeclared(pool)), {})

    def machine_of(worker: Worker) -> Machine:
        instance_type = worker.labels.instance_type
        size = sizes.of_node(worker, worker.vcpus or 0, pool.platform, instance_type)
        sized_by: SizedBy = "nodes"
        if worker.size:
            size, sized_by = worker.size.completed_by(size), "machines"
            if declared and declared[0].vcpus == size.vcpus and instance_type == (pool.instance_type or ""):
                sized_by = declared[1]
        elif declared and not by_nodes:
            size, sized_by = declared[0].completed_by(size), declared[1]
        elif (of_type := sizes.of_type(pool.platform, instance_type)) and of_type.vcpus > size.vcpus:
            size = size._replace(vcpus=of_type.vcpus)
        elif declared and declared[0].vcpus == size.vcpus and not instance_type:
            size = declared[0].completed_by(size)
        return Machine(worker.machine_class, size, 1, counted_by, sized_by)

    own = {worker.key: machine_of(worker) for worker in (sized if by_nodes else workers) if worker.vcpus}
    if declared and not own:
        fallback = Machine(spec.machine_class, declared[0], 1, counted_by, declared[1])
    else:
        fallback = min(own.values(), key=_smallness)
    covered = {worker.key: own.get(worker.key, fallback) for worker in workers[:count]}
    machines = Counter(covered.values()) + Counter({fallback: count - len(covered)})
    rests_on_nodes = any(machine.sized_by == "nodes" for machine in machines)
    return PoolBill(
        Part(NODEPOOLS, pool.name, dict(machines)),
        {key: machine.size.vcpus for key, machine in covered.items()},
        count * declared[0].vcpus if declared and rests_on_nodes else None,
    )


def in_order_of_billing(worker: Worker) -> tuple[object, ...]:
    """A count is filled with machines in service first and then by age, so a surplus falls on the newest."""
    is_up = worker.in_service, worker.ready, worker.joined
    return (
        not worker.has_node,
        worker.stopped,
        *(not fact for fact in is_up),
        worker.created_at or 0,
        worker.name,
    )


def _smallness(machine: Machine) -> tuple[int, int, int]:
    return machine.size.vcpus, machine.size.memory_mib or 0, machine.size.milli_gpus or 0
