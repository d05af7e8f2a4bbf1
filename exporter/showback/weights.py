"""Adds a cluster's days up to the weights by which its part of each invoice line is shared out."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress, groupby
from operator import add, attrgetter, mul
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
_ShareKey = tuple[int, str, str]  # a class's index, a meter and a rate
_DailyBlocks = defaultdict[MachineClass, list[Block]]  # a block for each day
_NO_BLOCK = Block(MachineClass(), {}, b"", {})
_QUANTITIES = {
    name(meter.key): meter.key for meter in (VCPU, MEMORY) for name in (str, unbilled, transitional)
}


@define
class Weights:
    """How one class's part of one invoice line divides among holders, idle and unallocated."""

    # Each day's requests, by a Block's names and by what one unit of them weighs. Most days weigh the same.
    requests: defaultdict[bytes, defaultdict[int, list[Sequence[int]]]] = Factory(
        lambda: defaultdict(lambda: defaultdict(list))
    )
    idle: int = 0
    unallocated: int = 0

    def of_holders(self) -> Iterator[Column]:
        """The weight of each holder, over all days."""
        for names, by_factor in self.requests.items():
            columns = map(_added_up, by_factor.values())
            yield names, [sum(map(mul, row, by_factor)) for row in zip(*columns, strict=True)]


def _added_up(columns: Sequence[Sequence[int]]) -> Sequence[int]:
    return columns[0] if len(columns) == 1 else list(map(sum, zip(*columns, strict=True)))


def _by_class(days: Sequence[Held]) -> _DailyBlocks:
    """Each class's block on each day. It is empty where the class has none, or the day is not ordinary."""
    blocks = _DailyBlocks(lambda: [_NO_BLOCK] * len(days))
    for number, held in enumerate(days):
        for block in held.blocks if held.is_ordinary else ():
            blocks[block.machine_class][number] = block
    return blocks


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
        self._requests = defaultdict[MachineClass, list[Block]](list)

    def requested(self) -> Iterator[tuple[MachineClass, str, Column]]:
        """The sums of all requests for CPU and memory, on Nodes that are billed or not, with the meter's key."""
        for machine_class, blocks in self._requests.items():
            for names, same_holders in groupby(blocks, attrgetter("names")):
                held = [block.held for block in same_holders]
                for key in set().union(*held) & _QUANTITIES.keys():
                    columns = [columns[key] for columns in held if key in columns]
                    yield machine_class, _QUANTITIES[key], (names, _added_up(columns))

    def add(self, days: Sequence[Day], read: Callable[[Part], Sequence[Held]]) -> None:
        """Weigh the days. `read` gives what a part held on each of them."""
        amounts = defaultdict[_ShareKey, list[int]](lambda: [0] * len(days))
        for number, day in enumerate(days):
            for share in day.shares:
                amounts[share.class_index, share.meter, share.rate_id][number] += share.amount
        held_by = functools.cache(read)
        blocks_of = functools.cache(lambda part: _by_class(held_by(part)))
        for meter in dict.fromkeys(SPLIT_BY[key] for _, key, _ in amounts if key in SPLIT_BY):
            its_amounts = {key: daily for key, daily in amounts.items() if SPLIT_BY.get(key[1]) is meter}
            held = held_by(part := part_of(meter.key))
            for number in self._add_ordinary(meter, its_amounts, blocks_of(part), held):
                shares = [share for share in days[number].shares if SPLIT_BY.get(share.meter) is meter]
                for same_nodes in self._recovered_apart(meter, shares, held[number]) if shares else ():
                    self._add_divided(meter, *same_nodes)
        for machine_class, blocks in blocks_of("pods").items():
            self._requests[machine_class] += blocks
            self._add_idle_memory(machine_class, blocks, is_amended=False)
        for day, pods in zip(days, held_by("pods"), strict=True):
            if not pods.is_ordinary:
                for block in pods.with_time_without_bill:
                    self._requests[block.machine_class].append(block)
                is_amended = any(share.while_amended for share in day.shares)
                for block in pods.blocks:
                    self._add_idle_memory(block.machine_class, [block], is_amended=is_amended)

    def _add_idle_memory(
        self, machine_class: MachineClass, blocks: Iterable[Block], *, is_amended: bool
    ) -> None:
        """Memory is often not billed, so what was idle of it is told by the machines that ran."""
        memory, idle = MEMORY.key, []
        for block in blocks:
            capacity, requested = block.capacity.get(memory, 0), sum(block.held.get(memory, ()))
            if is_amended:
                capacity += block.capacity.get(unbilled(memory), 0)
                requested += sum(block.held.get(unbilled(memory), ()))
            if capacity:
                idle.append(capacity - requested if capacity > requested else 0)
        if idle:
            self.idle_memory[machine_class] += sum(idle)

    def _billed(self, meter: Meter, shares: Sequence[Share]) -> ByClass:
        billed: dict[MachineClass, int] = {}
        for share in shares:
            machine_class = self._classes[share.class_index]
            amount = share.amount * meter.request_scale // meter.scale if share.meter == meter.key else 0
            billed[machine_class] = billed.get(machine_class, 0) + amount
        return billed

    def _add_ordinary(
        self,
        meter: Meter,
        amounts: Mapping[_ShareKey, Sequence[int]],
        blocks: _DailyBlocks,
        held: Sequence[Held],
    ) -> list[int]:
        """Weigh the days on which all was in view and each class pays for itself. Return the numbers of the others.

        `_add_divided` gives the same for such days, in several times as long. Each list has an entry for each day.
        """
        key, scale, request_scale, numbers = meter.key, meter.scale, meter.request_scale, range(len(held))
        billed = defaultdict[MachineClass, Sequence[int]](lambda: [0] * len(held))
        for (index, share_meter, _), daily in amounts.items():
            machine_class, factor = self._classes[index], request_scale * (share_meter == key)
            in_requests = [amount * factor // scale for amount in daily]
            billed[machine_class] = list(map(add, billed[machine_class], in_requests))
        requested = {
            machine_class: [sum(block.held.get(key, ())) for block in blocks[machine_class]]
            for machine_class in {**billed, **blocks}
        }

        others = {number for number in numbers if not held[number].is_ordinary}
        for (index, _, _), daily in amounts.items():
            if not all(wholes := billed[self._classes[index]]):
                others.update(number for number in compress(numbers, daily) if not wholes[number])
        for machine_class, asked in requested.items():
            if meter is GPU:
                others.update(n for n in numbers if in_doubt(key) in blocks[machine_class][n].capacity)
            for general in _stand_ins(billed, machine_class):
                own = billed.get(machine_class)
                others.update(
                    n for n in compress(numbers, billed[general]) if asked[n] > (own[n] if own else 0)
                )

        for (index, share_meter, rate_id), daily in amounts.items():
            machine_class = self._classes[index]
            weights = self.of_lines[share_meter, rate_id, machine_class]
            columns = numbers, daily, billed[machine_class], requested[machine_class], blocks[machine_class]
            for number, amount, whole, taken, block in zip(*columns, strict=True):
                if not amount or number in others:
                    continue
                scaled = amount << PLACES
                if taken:
                    factor = scaled // (whole if whole > taken else taken)
                    weights.requests[block.names][factor].append(block.held[key])
                if meter.measures is not Machine:
                    weights.unallocated += 0 if taken else scaled
                elif whole > taken:
                    weights.idle += scaled * (whole - taken) // whole
        for machine_class, wholes in billed.items() if meter is VCPU else ():
            asked = requested[machine_class]
            unused = [wholes[n] - asked[n] for n in numbers if wholes[n] > asked[n] and n not in others]
            self.idle_cpu[machine_class] += sum(unused)
            self.unallocated_cpu[machine_class] += 0
        return sorted(others)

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
                    weights.requests[block.names][factor].append(block.held[key])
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


def _stand_ins(classes: Iterable[MachineClass], exact: MachineClass) -> list[MachineClass]:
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
