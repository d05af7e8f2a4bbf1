"""How much of each meter a pod, a claim or a Service holds, where it is billed, and how much the machines have."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from exporter.counting.bill import Bill
from exporter.counting.parts import KARPENTER
from exporter.counting.sizes import Sizes
from exporter.metering.meters import GPU, LOAD_BALANCER, MEMORY, STORAGE, VCPU, Meter
from exporter.metering.states import State, UnbilledNode
from exporter.model import workloads
from exporter.model.clusters import NOT_SHARED, GpuSharing, HostedCluster
from exporter.model.machines import Machine, MachineClass
from exporter.model.memory import small_cache
from exporter.model.quantity import NANO
from exporter.model.workloads import Holding, PodResources
from exporter.showback.holdings.journal import (
    CAPACITY,
    Key,
    Part,
    part_of,
    transitional,
    unbilled,
    within_cluster,
)
from exporter.workloads import mig
from exporter.workloads.gpu_shares import WHOLE_GPUS, share_of_card, share_of_device
from exporter.workloads.requests import pod_footprint

_OF_MACHINES = (VCPU, MEMORY, GPU)
_GIB = 2**30
# Far above any real request. Tenants write these figures, and sums must fit the ledger's integers.
_MAX_LEVEL = 2**36


class Request(NamedTuple):
    meter: str
    level: int  # in the meter's `request_scale`
    storage_class: str = ""
    # A GPU's level is as if each were a card. Only its Node tells what part of one it is.
    profile: str = ""  # of a MIG instance
    is_claimed: bool = False  # through DRA, to which a device plugin's replicas do not apply


Level = tuple[Part, MachineClass, str, int]  # The text is the meter's name.
# For each meter: its key, its name outside the bill, and the fraction that is outside.
_Outside = tuple[tuple[str, str, Fraction], ...]


class Place(NamedTuple):
    """Where the requests on one Node are recorded."""

    machine_class: MachineClass
    gpu_sharing: GpuSharing = NOT_SHARED
    milli_cards: int | None = None
    outside_bill: _Outside = ()

    def levels(self, request: Request) -> Iterator[Level]:
        meter, level, storage_class, _, _ = request
        held_in = part_of(meter)
        if meter == GPU.key:
            level = round(level * self._share_of_card(request))
        for key, name, part in self.outside_bill:
            if key == meter:
                yield held_in, self.machine_class, name, (outside := round(level * part))
                level -= outside
        if level:
            machine_class = MachineClass(storage_class=storage_class) if storage_class else self.machine_class
            yield held_in, machine_class, meter, level

    def _share_of_card(self, request: Request) -> Fraction:
        gpu = request.profile, self.gpu_sharing, self.machine_class.instance_type
        return share_of_device(*gpu) if request.is_claimed else share_of_card(*gpu, self.milli_cards)


NOWHERE = Place(MachineClass())


def places_of(cluster: HostedCluster, bill: Bill, sizes: Sizes) -> dict[str, Place]:
    """The place of each Node, by its name."""
    places: dict[str, Place] = {}
    shared: dict[MachineClass, Place] = {}
    outside = dict(_outside_bill(bill))
    for node in bill.sets.workers() if bill.sets else ():
        machine_class = node.machine_class
        place = shared.get(machine_class) or shared.setdefault(
            machine_class, Place(within_cluster(machine_class))
        )
        if node.gpu_sharing != NOT_SHARED:
            cards = sizes.of_node(node, 0, cluster.platform, machine_class.instance_type).milli_gpus
            place = place._replace(gpu_sharing=node.gpu_sharing, milli_cards=cards)
        if node.name in outside:
            place = place._replace(outside_bill=outside[node.name])
        for alias in (node, *(bill.sets.duplicates.get(node.name, ()) if bill.sets else ())):
            places[alias.name] = place
    return places


def _outside_bill(bill: Bill) -> Iterator[tuple[str, _Outside]]:
    """Yield each Node's name and what of it is outside the bill: only some vCPUs, if it is billed as smaller."""
    for balance in bill.balances:
        by_claim = balance.component == KARPENTER and bill.seed_source == "nodeclaims"
        for name_of, nodes in (
            (transitional, balance.transitional_nodes),
            (unbilled, balance.unbilled_nodes),
        ):
            for node, vcpus in nodes:
                part = Fraction(vcpus, node.vcpus)
                meters = (VCPU,) if by_claim or part < 1 else _OF_MACHINES
                yield node.name, tuple((meter.key, name_of(meter.key), part) for meter in meters)


def capacity_of(state: State) -> Counter[Key]:
    """The levels of the machines. Unbilled Nodes stand apart, since they are no measure of the bill."""
    machines = [(machine, count, True) for machine, count in state.each(Machine)]
    machines += [(node.machine, count, False) for node, count in state.each(UnbilledNode)]
    capacity = Counter[Key]()
    for machine, count, is_billed in machines:
        machine_class = within_cluster(machine.machine_class)
        for meter in _OF_MACHINES:
            level = (meter.level(machine) or 0) * meter.request_scale // meter.scale
            capacity[machine_class, CAPACITY, meter.key if is_billed else unbilled(meter.key)] += (
                level * count
            )
    return +capacity


@small_cache
def pod_levels(resources: PodResources, place: Place) -> tuple[Level, ...]:
    requests = pod_footprint(resources).requests
    whole = sum(amount for name, amount in requests.items() if name in WHOLE_GPUS)
    found = (
        Request(VCPU.key, _level(VCPU, requests.get("cpu", 0))),
        Request(MEMORY.key, _level(MEMORY, requests.get("memory", 0), _GIB)),
        Request(GPU.key, _level(GPU, whole)),
        *(
            Request(GPU.key, _level(GPU, amount), profile=profile.removesuffix(".shared"))
            for profile, amount in mig.profiles(tuple(requests.items()))
        ),
    )
    return tuple(level for request in found if request.level for level in place.levels(request))


def holding_levels(holding: Holding, place: Place) -> tuple[Level, ...]:
    return tuple(level for request in holding_requests(holding) for level in place.levels(request))


def holding_requests(holding: Holding) -> Iterator[Request]:
    for name, amount in holding.amounts:
        if name == workloads.STORAGE or name.endswith(workloads.OF_STORAGE_CLASS):
            storage_class = "" if name == workloads.STORAGE else name.removesuffix(workloads.OF_STORAGE_CLASS)
            yield Request(STORAGE.key, _level(STORAGE, amount, _GIB), storage_class)
        elif name == workloads.LOAD_BALANCERS:
            yield Request(LOAD_BALANCER.key, _level(LOAD_BALANCER, amount))
    for profile, count in Counter(holding.gpus).items():
        yield Request(GPU.key, count * GPU.request_scale, profile=profile, is_claimed=True)


def _level(meter: Meter, nanos: int, in_one_unit: int = 1) -> int:
    """Convert billionths to the meter's `request_scale`, rounding up as Kubernetes does."""
    return min(-(-nanos * meter.request_scale // (NANO * in_one_unit)), _MAX_LEVEL)
