"""Adds a cluster's days up to the weights by which its part of each invoice line is shared out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import add

from attrs import Factory, define

from exporter.invoicing.detail import Day, Share
from exporter.invoicing.showback.division import Division, divide
from exporter.invoicing.showback.held import Held
from exporter.metering.holdings.days import Block, holders_in
from exporter.metering.holdings.keys import Holder, Part, in_doubt, part_of
from exporter.metering.meters import MEMORY, METERS, VCPU, Meter
from exporter.model.machines import Machine, MachineClass

# Weights are whole numbers with this many binary places, since fractions are too slow for a million holders.
PLACES = 48


class Columns:
    """Sums by holder. Most days have the same holders as the day before, so whole columns can be added."""

    def __init__(self) -> None:
        self._sums: dict[bytes, Sequence[int]] = {}

    def add(self, block: Block, meter: str, factor: int = 1) -> None:
        if column := block.held.get(meter):
            column = column if factor == 1 else [amount * factor for amount in column]
            earlier = self._sums.get(block.names)
            self._sums[block.names] = list(map(add, earlier, column)) if earlier else column

    def __iter__(self) -> Iterator[tuple[Holder, int]]:
        """A holder may come more than once."""
        for names, column in self._sums.items():
            yield from zip(holders_in(names), column, strict=True)


@define
class Weights:
    """Of one class in one line."""

    held: Columns = Factory(Columns)
    idle: int = 0
    unallocated: int = 0


class ClusterWeights:
    """Quantities are in seconds of their meter's `request_scale`."""

    def __init__(self, classes: Sequence[MachineClass]) -> None:
        self._classes = classes
        self.of_lines: defaultdict[tuple[str, str, MachineClass], Weights] = defaultdict(
            Weights
        )  # meter, rate
        self.requested: defaultdict[tuple[str, MachineClass], Columns] = defaultdict(Columns)
        self.idle = Counter[tuple[str, MachineClass]]()
        self.unallocated = Counter[tuple[str, MachineClass]]()

    def add(self, day: Day, held: Mapping[Part, Held]) -> None:
        shares: defaultdict[str, list[Share]] = defaultdict(list)
        for share in day.shares:
            shares[METERS[share.meter].split_like or share.meter].append(share)
        for key, its_shares in shares.items():
            if (meter := METERS[key]).request_scale:
                self._add_meter(meter, its_shares, held[part_of(key)], day)
        for block in held["pods"].blocks:
            machine_class = block.machine_class
            self.requested[VCPU.key, machine_class].add(block, VCPU.key)
            self.requested[MEMORY.key, machine_class].add(block, MEMORY.key)
            # Memory is often not billed, so what was idle of it is told by the machines that ran.
            if capacity := block.capacity.get(MEMORY.key):
                self.idle[MEMORY.key, machine_class] += max(capacity - sum(block.held.get(MEMORY.key, ())), 0)

    def _add_meter(self, meter: Meter, shares: Sequence[Share], held: Held, day: Day) -> None:
        key = meter.key
        billed: dict[MachineClass, int] = defaultdict(int)
        for share in shares:
            billed[self._classes[share.class_index]] += (
                (share.meter == key) * share.amount * meter.request_scale // meter.scale
            )
        requested: dict[MachineClass, int] = {}
        capacity: dict[MachineClass, int] = {}
        doubtful = Counter[MachineClass]()
        for block in held.blocks:
            each = block.machine_class
            requested[each] = requested.get(each, 0) + sum(block.held.get(key, ()))
            capacity[each] = capacity.get(each, 0) + block.capacity.get(key, 0)
            doubtful[each] += block.capacity.get(in_doubt(key), 0)
        saw_all = held.seconds >= day.seconds
        # A volume or a load balancer is billed only while something holds it, so it is never idle.
        seen = requested if meter.measures is not Machine else None if saw_all else capacity
        divisions = divide(billed, seen, requested)

        for share in shares:
            machine_class = self._classes[share.class_index]
            division, whole = divisions[machine_class], billed[machine_class]
            if not whole:  # Nodes whose vCPUs an amendment took out of their class.
                division, whole = _by_capacity(machine_class, capacity, requested, saw_all)
            weights, scaled = self.of_lines[share.meter, share.rate_id, machine_class], share.amount << PLACES
            unsure = min(division.idle, doubtful[machine_class])
            weights.idle += scaled * (division.idle - unsure) // whole
            weights.unallocated += scaled * unsure // whole
            # The bill samples each second, and showback follows each event, so the two can differ by a second.
            if not (saw_all and any(division.requested.values())):
                weights.unallocated += scaled * division.unallocated // whole
            for block in held.blocks:
                if amount := division.requested.get(block.machine_class):
                    weights.held.add(block, key, scaled * amount // (whole * requested[block.machine_class]))
        if meter is VCPU:
            for machine_class, division in divisions.items():
                self.idle[key, machine_class] += division.idle
                self.unallocated[key, machine_class] += division.unallocated


def _by_capacity(
    machine_class: MachineClass,
    capacity: Mapping[MachineClass, int],
    requested: Mapping[MachineClass, int],
    saw_all: bool,
) -> tuple[Division, int]:
    whole = capacity.get(machine_class, 0)
    if not (whole and saw_all):
        return Division({}, 0, 1), 1
    return divide({machine_class: whole}, None, {machine_class: requested[machine_class]})[
        machine_class
    ], whole
