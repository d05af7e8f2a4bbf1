"""Adds a cluster's days up to the weights by which its part of each invoice line is shared out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import add

from attrs import Factory, define

from exporter.invoicing.detail import Day, Share
from exporter.metering.meters import MEMORY, METERS, VCPU, Meter
from exporter.model.machines import Machine, MachineClass
from exporter.showback.division import ByClass, Division, covered, divide
from exporter.showback.held import Held, View
from exporter.showback.holdings.days import Block, holders_in
from exporter.showback.holdings.keys import Holder, Part, in_doubt, part_of, unbilled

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
                self._add_meter(meter, its_shares, held[part_of(key)])
        is_amended = any(share.while_amended for share in day.shares)
        for block in held["pods"].with_time_without_bill:
            self.requested[VCPU.key, block.machine_class].add(block, VCPU.key)
            self.requested[MEMORY.key, block.machine_class].add(block, MEMORY.key)
        for block in held["pods"].blocks:
            machine_class = block.machine_class
            # Memory is often not billed, so what was idle of it is told by the machines that ran.
            if capacity := _capacity(block, MEMORY.key, with_unbilled=is_amended):
                self.idle[MEMORY.key, machine_class] += max(capacity - sum(block.held.get(MEMORY.key, ())), 0)

    def _add_meter(self, meter: Meter, shares: Sequence[Share], held: Held) -> None:
        key = meter.key
        billed: dict[MachineClass, int] = defaultdict(int)
        amended: dict[MachineClass, int] = defaultdict(int)
        for share in shares:
            each, scale = self._classes[share.class_index], (share.meter == key) * meter.request_scale
            billed[each] += share.amount * scale // meter.scale
            amended[each] += share.while_amended * scale // meter.scale
        requested: dict[MachineClass, int] = {}
        capacity: dict[MachineClass, int] = {}
        doubtful = Counter[MachineClass]()
        for block in held.blocks:
            each = block.machine_class
            requested[each] = requested.get(each, 0) + sum(block.held.get(key, ()))
            capacity[each] = capacity.get(each, 0) + block.capacity.get(key, 0)
            doubtful[each] += block.capacity.get(in_doubt(key), 0)
        saw_all = held.view.is_whole
        # A volume or a load balancer is billed only while something holds it, so it is never idle.
        if meter.measures is not Machine:
            in_view: ByClass = covered(billed, requested)
            own: ByClass = requested
        else:
            in_view = billed if saw_all else _in_view(billed, amended, capacity, held.view)
            own = _in_own_class(requested, in_view, amended, capacity, held.view)
        divisions = divide(billed, in_view, requested, own)

        for share in shares:
            machine_class = self._classes[share.class_index]
            division, whole = divisions[machine_class], billed[machine_class]
            # An amendment may take vCPUs out of their class, while the Nodes are still billed in it.
            lacks_some = not amended[machine_class] or capacity.get(machine_class, 0) > whole
            if not whole or (share.meter != key and share.while_amended and lacks_some):
                division, whole = _by_capacity(share, machine_class, capacity, requested, held.view)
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


def _capacity(block: Block, meter: str, *, with_unbilled: bool) -> int:
    return block.capacity.get(meter, 0) + with_unbilled * block.capacity.get(unbilled(meter), 0)


def _in_view(billed: ByClass, amended: ByClass, capacity: ByClass, view: View) -> ByClass:
    """The machines that were seen tell how much of a recorded bill was in view. Of an amended one, only time does."""
    recorded = {each: amount - amended[each] for each, amount in billed.items()}
    if view.of_recorded < 1:
        # A class may have run only outside the amended time, so it has at least its part by time.
        seen = {
            each: min(amount, max(amount * view.recorded_part, recorded.get(each, 0) * view.of_recorded) // 1)
            for each, amount in capacity.items()
        }
        recorded = covered(recorded, seen)
    return {each: amount + amended[each] * view.of_amended // 1 for each, amount in recorded.items()}


def _in_own_class(
    requested: ByClass, in_view: ByClass, amended: ByClass, capacity: ByClass, view: View
) -> ByClass:
    """The requests of the time in which their class was billed. An amendment that states the vCPUs bills no class.

    That part is told by the machines or by time, whichever gives more, since an amendment may deny the machines.
    """
    if view.recorded_part == 1:
        return requested
    own = dict(requested)
    for each, amount in requested.items():
        if not amended.get(each) and capacity[each] > (kept := in_view.get(each, 0)):
            own[each] = max(amount * kept // capacity[each], amount * view.recorded_part // 1)
    return own


def _by_capacity(
    share: Share, machine_class: MachineClass, capacity: ByClass, requested: ByClass, view: View
) -> tuple[Division, int]:
    """A division of what the machines of one class could hold, and the whole of that."""
    seen = capacity.get(machine_class, 0)
    in_view = (share.amount - share.while_amended) * view.of_recorded + share.while_amended * view.of_amended
    if not (seen and in_view):
        return Division({}, 0, 1), 1
    whole, taken = seen * share.amount // in_view, min(requested[machine_class], seen)
    return Division({machine_class: taken}, seen - taken, whole - seen), whole
