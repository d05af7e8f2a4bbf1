"""Merge what the witnesses say of each machine. The firmest witness gives its size and class."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

from attrs import evolve, fields, frozen

from exporter.counting.sizes import Sizes
from exporter.model.clusters import MachineLabels, Node, NodeClaim
from exporter.model.machines import MachineClass, Size
from exporter.model.witnesses import Instance, Witness, machine_key

_UNCLASSED = MachineClass()
_NODE_FIELDS = attrgetter(*(field.name for field in fields(Node)))


@frozen
class Witnesses:
    """What is known of a cluster outside its guest. None is unknown, which is not the same as empty."""

    machines: Sequence[Instance] | None = None  # each completed by its infrastructure object
    cloud: Sequence[Instance] | None = None
    cloud_listed_at: float = 0  # when that list was begun


@frozen
class Worker(Node):
    """A machine. If it has no known Node, a witness outside the guest fills the Node's fields."""

    key: str = ""
    witness: Witness = "guest"  # the firmest that knows it
    machine_class: MachineClass = _UNCLASSED
    size: Size | None = None  # if a witness outside the guest tells it
    instance: Instance | None = None
    has_node: bool = True
    is_duplicate: bool = False  # a further Node with another's provider ID
    contradictions: tuple[str, ...] = ()

    @property
    def stopped(self) -> bool:
        return self.instance is not None and self.instance.running is False

    @property
    def joined(self) -> bool:
        return self.has_node or bool(self.instance and self.instance.node_name)

    @property
    def deleting_at(self) -> int | None:
        return self.instance.deleting_at if self.instance else None


def witnessed(witnesses: Witnesses, sizes: Sizes, platform: str) -> dict[str, Worker]:
    """The machines that are known outside the guest, by key."""
    found: dict[str, tuple[Witness, Instance]] = {}
    for machine in witnesses.machines or ():
        if key := machine_key(machine.provider_id):
            found[key] = "machines", machine
    for instance in witnesses.cloud or ():
        key = machine_key(instance.provider_id)
        found[key] = "cloud", found[key][1].corrected_by(instance) if key in found else instance
    workers = {}
    for key, (witness, instance) in found.items():
        size = sizes.of_instance(instance, platform)
        workers[key] = Worker(
            name=instance.node_name or instance.name,
            vcpus=size.vcpus if size else None,
            pool=instance.pool.partition("/")[2],
            provider_id=instance.provider_id,
            ready=bool(instance.running and instance.node_name and instance.healthy),
            cordoned=instance.deleting_at is not None,
            created_at=instance.started_at,
            labels=instance.labels,
            milli_gpus=None,
            key=key,
            witness=witness,
            size=size,
            instance=instance,
            has_node=False,
        )
    return workers


def with_nodes(nodes: Sequence[Node], outside: Mapping[str, Worker]) -> Iterator[Worker]:
    """Each Node with what is known of its machine. A new Node lacks its provider ID, and is known by its name."""
    by_name = {worker.name: worker for worker in outside.values()}
    for node in nodes:
        key = machine_key(node.provider_id)
        if firm := outside.get(key) if key else by_name.get(node.name):
            yield Worker(
                *_NODE_FIELDS(node),
                key=firm.key,
                witness=firm.witness,
                size=firm.size,
                instance=firm.instance,
            )  # type: ignore[misc]
        else:
            yield Worker(*_NODE_FIELDS(node), key=key or node.name)  # type: ignore[misc]


def checked(
    worker: Worker, claim: NodeClaim | None, least: int, sizes: Sizes, platform: str, *, in_pool: bool
) -> tuple[Worker, NodeClaim | None, list[str]]:
    """Return the worker and claim, corrected by each other and the firmer witnesses, and the contradictions.

    `least` is the vCPUs of its pool's type, where the pool's spec can be relied on.
    """
    said = {"its Node": worker.labels, **({"its NodeClaim": claim.labels} if claim else {})}
    firm = worker.instance.labels if worker.instance else MachineLabels()
    source = "EC2" if worker.witness == "cloud" else "its Machine"
    doubts, agreed = [], []
    for dimension, truth, *values in zip(MachineLabels._fields, firm, *said.values(), strict=True):
        stated = {who: value for who, value in zip(said, values, strict=True) if value}
        distinct = set(stated.values())
        if truth and dimension != "karpenter_pool":  # Tenants can edit the tag too.
            stated[source], distinct = truth, {truth}
        if len({value.lower() for value in stated.values()}) > 1:
            versions = ", ".join(f"{value} by {who}" for who, value in stated.items())
            doubts.append(f"its {dimension.replace('_', ' ')} is {versions}")
        agreed.append(distinct.pop() if len(distinct) == 1 else "")

    if worker.size:
        least, of = worker.size.vcpus, f"by {source}"
    elif least:
        of = "by its pool's spec"
    else:
        types = [labels.instance_type for labels in said.values()]
        least, name = max(
            ((size.vcpus if (size := sizes.of_type(platform, type_name)) else 0), type_name)
            for type_name in types
        )
        of = f"by its type, {name}"
    is_exact = worker.witness == "cloud" and worker.size is not None

    wrong: dict[int, list[str]] = {}  # who says each wrong figure

    def corrected(who: str, vcpus: int | None) -> int | None:
        if vcpus is None or vcpus == least or (vcpus > least and not is_exact):
            return vcpus
        wrong.setdefault(vcpus, []).append(who)
        return least

    # With hyper-threading off, an honest Node has half of what its type has. The type is billed all the same.
    is_paid_in_full = claim.vcpus >= least if claim else in_pool
    is_halved = is_paid_in_full and worker.vcpus is not None and worker.vcpus * 2 == least
    vcpus = worker.vcpus if is_halved else corrected("its Node", worker.vcpus)
    labels = MachineLabels(*agreed)
    if claim:
        claim = evolve(claim, vcpus=corrected("its NodeClaim", claim.vcpus) or 0, labels=labels)
    if wrong:
        versions = ", ".join(f"{figure} by {' and '.join(who)}" for figure, who in wrong.items())
        doubts.append(f"its vCPUs are {versions}, but {least} {of}")
    if vcpus is None and worker.size:
        vcpus = least
    if (vcpus, labels) != (worker.vcpus, worker.labels):
        worker = evolve(worker, vcpus=vcpus, labels=labels)
    return worker, claim, doubts
