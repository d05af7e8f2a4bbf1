"""Adds a cluster's days up to the weights by which its part of each invoice line is shared out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import mul
from typing import NamedTuple

from attrs import Factory, define
from msgspec.structs import astuple, replace

from exporter.invoicing.detail import Day, Share
from exporter.metering.meters import GPU, MEMORY, METERS, VCPU, Meter
from exporter.model.machines import Machine, MachineClass
from exporter.showback.held import ALL_IN_VIEW, Held, View
from exporter.showback.holdings.days import Block
from exporter.showback.holdings.journal import Part, in_doubt, part_of, transitional, unbilled

# Weights are whole numbers with this many binary places, since fractions are too slow for a million holders.
PLACES = 48
# For each meter that workloads can ask for, the one whose requests share it out.
SPLIT_BY = {key: by for key, meter in METERS.items() if (by := METERS[meter.split_like or key]).request_scale}

ByClass = Mapping[MachineClass, int]
Column = tuple[bytes, Sequence[int]]  # a Block's names, and a figure for each


@define
class Weights:
    """Of one class in one line."""

    # By a Block's names: each day's requests, and what one unit of them weighs.
    requests: defaultdict[bytes, list[tuple[Sequence[int], int]]] = Factory(lambda: defaultdict(list))
    idle: int = 0
    unallocated: int = 0

    def of_holders(self) -> Iterator[Column]:
        for names, days in self.requests.items():
            columns, factors = zip(*days, strict=True)
            yield names, [sum(map(mul, row, factors)) for row in zip(*columns, strict=True)]


class _Division(NamedTuple):
    """What was billed in one class, divided into requested, idle and unallocated."""

    requested: ByClass  # by the class on which the pods ran
    idle: int
    unallocated: int


class ClusterWeights:
    """One cluster's weights and quantities for a month. Quantities are in seconds of a `request_scale`."""

    def __init__(self, classes: Sequence[MachineClass]) -> None:
        # By meter, rate and class.
        self.of_lines = defaultdict[tuple[str, str, MachineClass], Weights](Weights)
        self.idle_cpu = defaultdict[MachineClass, int](int)
        self.idle_memory = defaultdict[MachineClass, int](int)
        self.unallocated_cpu = defaultdict[MachineClass, int](int)
        self._classes = classes
        self._requests = defaultdict[tuple[MachineClass, bytes], list[Mapping[str, Sequence[int]]]](list)

    def requested(self, meter: Meter) -> Iterator[tuple[MachineClass, Column]]:
        """The sums of all requests, on Nodes that are billed or not."""
        for (machine_class, names), days in self._requests.items():
            for key in (meter.key, unbilled(meter.key), transitional(meter.key)):
                if columns := [held[key] for held in days if key in held]:
                    yield machine_class, (names, list(map(sum, zip(*columns, strict=True))))

    def add(self, day: Day, held: Mapping[Part, Held]) -> None:
        by_meter = defaultdict[Meter | None, list[Share]](list)
        for share in day.shares:
            by_meter[SPLIT_BY.get(share.meter)].append(share)
        for meter, shares in by_meter.items():
            if meter and not self._add_ordinary(meter, shares, its := held[part_of(meter.key)]):
                for same_nodes in self._recovered_apart(meter, shares, its):
                    self._add_divided(meter, *same_nodes)
        pods, memory = held["pods"], MEMORY.key
        for block in pods.with_time_without_bill:
            self._requests[block.machine_class, block.names].append(block.held)
        is_amended = not pods.is_ordinary and any(share.while_amended for share in day.shares)
        # Memory is often not billed, so what was idle of it is told by the machines that ran.
        for block in pods.blocks:
            capacity, requested = block.capacity.get(memory, 0), sum(block.held.get(memory, ()))
            if is_amended:
                capacity += block.capacity.get(unbilled(memory), 0)
                requested += sum(block.held.get(unbilled(memory), ()))
            if capacity:
                self.idle_memory[block.machine_class] += capacity - requested if capacity > requested else 0

    def _billed(self, meter: Meter, shares: Sequence[Share]) -> ByClass:
        billed: dict[MachineClass, int] = {}
        for share in shares:
            machine_class = self._classes[share.class_index]
            amount = share.amount * meter.request_scale // meter.scale if share.meter == meter.key else 0
            billed[machine_class] = billed.get(machine_class, 0) + amount
        return billed

    def _add_ordinary(self, meter: Meter, shares: Sequence[Share], held: Held) -> bool:
        """Most days: all was in view, and each class pays for itself. Return False for any other, adding nothing.

        `_add_divided` gives the same for such a day, in several times as long.
        """
        key, billed = meter.key, self._billed(meter, shares)
        if not (held.is_ordinary and all(billed.values())):
            return False
        found: dict[MachineClass, tuple[bytes, Sequence[int], int]] = {}
        for block in held.blocks:
            machine_class, column = block.machine_class, block.held.get(key, ())
            found[machine_class] = block.names, column, (requested := sum(column))
            if meter is GPU and in_doubt(key) in block.capacity:
                return False
            if requested > billed.get(machine_class, 0) and _stand_ins(billed, machine_class):
                return False
        for share in shares:
            machine_class, scaled = self._classes[share.class_index], share.amount << PLACES
            weights, whole = self.of_lines[share.meter, share.rate_id, machine_class], billed[machine_class]
            names, column, requested = found.get(machine_class, (b"", (), 0))
            idle = whole - requested if whole > requested else 0
            if requested:
                weights.requests[names].append((column, scaled // (requested + idle)))
            if meter.measures is Machine:
                weights.idle += scaled * idle // whole
            elif not requested:
                weights.unallocated += scaled
        if meter is VCPU:
            for machine_class, whole in billed.items():
                idle = whole - found.get(machine_class, (b"", (), 0))[2]
                self.idle_cpu[machine_class] += idle if idle > 0 else 0
                self.unallocated_cpu[machine_class] += 0
        return True

    def _recovered_apart(
        self, meter: Meter, shares: Sequence[Share], held: Held
    ) -> Iterator[tuple[Sequence[Share], Held]]:
        """Yield the shares and requests of billed Nodes, and then any of unbilled Nodes that were recovered."""
        if not any(unbilled(key) in block.held for block in held.blocks for key in SPLIT_BY):
            yield shares, held
            return
        rest, recovered = [], []
        for share in shares:
            if part := min(share.recovered, share.while_amended):
                recovered.append(Share(share.class_index, share.meter, share.rate_id, part))
            if share.amount > part:
                rest.append(
                    replace(share, amount=share.amount - part, while_amended=share.while_amended - part)
                )
        yield rest, held

        key, doubt = meter.key, in_doubt(meter.key)
        ran, paid = Counter[MachineClass](), Counter[MachineClass]()
        for block in held.blocks if held.view.of_amended else ():
            ran[block.machine_class] += block.capacity.get(unbilled(key), 0)
        for taken in _fill(self._billed(meter, recovered), ran, ran).values():
            paid.update(taken)

        def on_recovered_nodes(block: Block) -> Block:
            capacity = {key: block.capacity.get(unbilled(key), 0), doubt: block.capacity.get(doubt, 0)}
            found = replace(block, capacity=capacity, held={key: block.held.get(unbilled(key), ())})
            return found.scaled(paid[block.machine_class], ran[block.machine_class])

        blocks = [on_recovered_nodes(block) for block in held.blocks if paid[block.machine_class]]
        # As for a recorded bill, the machines that were seen tell how much of it was in view.
        yield recovered, held._replace(blocks=blocks, view=ALL_IN_VIEW if held.view.is_whole else View(0))

    def _add_divided(self, meter: Meter, shares: Sequence[Share], held: Held) -> None:
        key, view, billed = meter.key, held.view, self._billed(meter, shares)
        amended = self._billed(meter, [replace(share, amount=share.while_amended) for share in shares])
        requested, capacity, doubtful = (defaultdict[MachineClass, int](int) for _ in range(3))
        for block in held.blocks:
            requested[block.machine_class] += sum(block.held.get(key, ()))
            capacity[block.machine_class] += block.capacity.get(key, 0)
            doubtful[block.machine_class] += block.capacity.get(in_doubt(key), 0)
        # A volume or a load balancer is billed only while something holds it, so it is never idle.
        if meter.measures is not Machine:
            in_view: ByClass = _covered(billed, requested)
            own: ByClass = requested
        else:
            in_view = billed if view.is_whole else _in_view(billed, amended, capacity, view)
            own = _in_own_class(requested, in_view, amended, capacity, view)
        divisions = {
            machine_class: _Division(
                taken,
                in_view[machine_class] - sum(taken.values()),
                billed[machine_class] - in_view[machine_class],
            )
            for machine_class, taken in _fill(in_view, requested, own).items()
        }
        for share in shares:
            machine_class = self._classes[share.class_index]
            division, whole = divisions[machine_class], billed[machine_class]
            # An amendment may take vCPUs out of their class, while the Nodes are still billed in it.
            lacks_some = not amended[machine_class] or capacity[machine_class] > whole
            if not whole or (share.meter != key and share.while_amended and lacks_some):
                division, whole = _by_capacity(share, machine_class, capacity, requested, view)
            weights, scaled = self.of_lines[share.meter, share.rate_id, machine_class], share.amount << PLACES
            unsure = min(division.idle, doubtful[machine_class])
            weights.idle += scaled * (division.idle - unsure) // whole
            weights.unallocated += scaled * unsure // whole
            # The bill samples each second, and showback follows each event, so the two can differ by a second.
            if not (view.is_whole and any(division.requested.values())):
                weights.unallocated += scaled * division.unallocated // whole
            for block in held.blocks:
                if (amount := division.requested.get(block.machine_class)) and block.held.get(key):
                    factor = scaled * amount // (whole * requested[block.machine_class])
                    weights.requests[block.names].append((block.held[key], factor))
        if meter is VCPU:
            for machine_class, division in divisions.items():
                self.idle_cpu[machine_class] += division.idle
                self.unallocated_cpu[machine_class] += division.unallocated


def _in_view(billed: ByClass, amended: ByClass, capacity: ByClass, view: View) -> ByClass:
    """The part of each class's bill that falls in time when the pods were known.

    An amended bill is prorated by time. A recorded one is measured by the machines that were seen.
    """
    recorded = {machine_class: amount - amended[machine_class] for machine_class, amount in billed.items()}
    if view.of_recorded < 1:
        # A class may have run only outside the amended time, so it has at least its part by time.
        seen = {
            machine_class: min(
                amount,
                max(amount * view.recorded_part, recorded.get(machine_class, 0) * view.of_recorded) // 1,
            )
            for machine_class, amount in capacity.items()
        }
        recorded = _covered(recorded, seen)
    return {
        machine_class: amount + amended[machine_class] * view.of_amended // 1
        for machine_class, amount in recorded.items()
    }


def _in_own_class(
    requested: ByClass, in_view: ByClass, amended: ByClass, capacity: ByClass, view: View
) -> ByClass:
    """Each class's requests, less those made while an amendment billed its vCPUs without a class.

    They are prorated by machines or by time, whichever keeps more, since an amendment may deny the machines.
    """
    own = dict(requested)
    for machine_class, amount in requested.items() if view.recorded_part < 1 else ():
        if not amended.get(machine_class) and capacity[machine_class] > (
            kept := in_view.get(machine_class, 0)
        ):
            own[machine_class] = max(
                amount * kept // capacity[machine_class], amount * view.recorded_part // 1
            )
    return own


def _by_capacity(
    share: Share, machine_class: MachineClass, capacity: ByClass, requested: ByClass, view: View
) -> tuple[_Division, int]:
    """Divide the capacity of a class's machines in place of its bill. Return the division and its total."""
    seen = capacity[machine_class]
    in_view = (share.amount - share.while_amended) * view.of_recorded + share.while_amended * view.of_amended
    if not (seen and in_view):
        return _Division({}, 0, 1), 1
    whole, taken = seen * share.amount // in_view, min(requested[machine_class], seen)
    return _Division({machine_class: taken}, seen - taken, whole - seen), whole


def _covered(billed: ByClass, seen: ByClass) -> dict[MachineClass, int]:
    """The part of the bill that is accounted for by what was seen to run."""
    return {machine_class: sum(taken.values()) for machine_class, taken in _fill(billed, seen, seen).items()}


def _fill(room: ByClass, supply: ByClass, own: ByClass) -> dict[MachineClass, dict[MachineClass, int]]:
    """For each class of `room`, how much it takes from each class of `supply`. It first takes its `own` amount.

    Status, an import or an amendment bills a class that lacks dimensions. It takes what is left over of the classes
    that it could stand for.
    """
    kept = {
        machine_class: min(amount, own[machine_class])
        for machine_class, amount in room.items()
        if machine_class in own
    }
    taken = {
        machine_class: {machine_class: kept[machine_class]} if machine_class in kept else {}
        for machine_class in room
    }
    left = {exact: rest for exact, amount in supply.items() if (rest := amount - kept.get(exact, 0)) > 0}
    fitting = defaultdict[MachineClass, list[MachineClass]](list)
    for exact in left:
        for general in _stand_ins(room, exact):
            fitting[general].append(exact)
    for general in sorted(filter(fitting.get, room), key=lambda general: -sum(map(bool, astuple(general)))):
        free, offered = room[general] - kept.get(general, 0), sum(left[exact] for exact in fitting[general])
        for exact in fitting[general] if offered else ():
            if moved := left[exact] * min(free, offered) // offered:
                taken[general][exact] = moved
                left[exact] -= moved
    return taken


def _stand_ins(classes: ByClass, exact: MachineClass) -> list[MachineClass]:
    """The other classes that agree with `exact` in every dimension that they have."""
    types = "", exact.instance_type  # This rules most of them out quickly.
    return [
        general
        for general in classes
        if general.instance_type in types
        and general != exact
        and all(
            not value or value == other for value, other in zip(astuple(general), astuple(exact), strict=True)
        )
    ]
