"""The class of each Node, and how much the machines of each class can hold."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from exporter.counting.bill import Bill
from exporter.counting.sizes import Sizes
from exporter.metering.meters import METERS
from exporter.metering.readings import classes_of_nodes
from exporter.metering.states import State, UnbilledNode
from exporter.model.clusters import HostedCluster
from exporter.model.machines import Machine, MachineClass
from exporter.showback.holdings.keys import CAPACITY, Key, unbilled, within_cluster


class Place(NamedTuple):
    machine_class: MachineClass
    cards_per_gpu: Fraction | int = 1  # below 1 where a card is time-sliced


NOWHERE = Place(MachineClass())


def places_of(cluster: HostedCluster, bill: Bill, sizes: Sizes) -> dict[str, Place]:
    """By the Node's name."""
    places: dict[str, Place] = {}
    shared: dict[MachineClass, Place] = {}
    for node, machine_class in classes_of_nodes(cluster, bill):
        place = shared.get(machine_class) or shared.setdefault(
            machine_class, Place(within_cluster(machine_class))
        )
        if node.milli_gpus:
            cards = sizes.of_node(node, 0, cluster.platform, machine_class.instance_type).milli_gpus
            if cards and cards < node.milli_gpus:
                place = Place(place.machine_class, Fraction(cards, node.milli_gpus))
        for each in (node, *(bill.sets.duplicates.get(node.name, ()) if bill.sets else ())):
            places[each.name] = place
    return places


def capacity_of(state: State) -> Counter[Key]:
    """Unbilled Nodes stand apart, since they may be recovered later but are no measure of the bill."""

    def machines() -> Iterator[tuple[Machine, int, bool]]:
        yield from ((machine, count, True) for machine, count in state.each(Machine))
        yield from ((node.machine, count, False) for node, count in state.each(UnbilledNode))

    capacity = Counter[Key]()
    for machine, count, is_billed in machines():
        machine_class = within_cluster(machine.machine_class)
        for meter in METERS.values():
            if meter.measures is Machine and meter.request_scale:
                level = (meter.level(machine) or 0) * meter.request_scale // meter.scale
                capacity[machine_class, CAPACITY, meter.key if is_billed else unbilled(meter.key)] += (
                    level * count
                )
    return +capacity
