"""Estimates short spans of which too little is known, from what lies on both sides."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import groupby

from msgspec.structs import replace

from exporter.counting.parts import KARPENTER
from exporter.metering.meters import Meter, traits_of
from exporter.metering.states import (
    JOIN_GAIN,
    OVERBILLED,
    REPORTED,
    Counted,
    Item,
    Missing,
    Provisioned,
    State,
    UnbilledNode,
)
from exporter.model.machines import WITNESSED, Machine, Size
from exporter.model.witnesses import machine_key
from exporter.usage.billed import BilledSpan


def bridge_unknown(spans: list[BilledSpan], max_gap: int, *, until_gone: bool) -> None:
    """Bill each short unknown span like the lower of its neighbours. Outside its lifetime a cluster has 0."""
    for first, last in _short_stretches(spans, max_gap, lambda span: span.basis == "unknown"):
        is_last = last == len(spans) - 1
        # Hours that were made free inside a long gap say nothing of the rest of it.
        is_beside_free = any(
            span.basis == "amended" and not span.state.vcpu_count
            for span in spans[max(first - 1, 0) : last + 2]
        )
        if is_beside_free or (is_last and not until_gone):
            continue
        sides = () if first == 0 or is_last else (spans[first - 1].state, spans[last + 1].state)
        for index in range(first, last + 1):
            own = spans[index].state
            # On a tie, `min` takes the earlier.
            model = min((like(side, own) for side in sides), key=lambda state: state.vcpus, default=None)
            if model is None or model.vcpus < own.vcpus:
                model = own.with_counts(pair for pair in own.counts if not isinstance(pair[0], Missing))
            spans[index] = replace(spans[index], state=model, basis="bridged")


def part_of(machine: Machine) -> tuple[str, str]:
    return machine.machine_class.component, machine.machine_class.pool


def like(neighbour: State, own: State) -> State:
    """Estimate a state: the neighbour's machines and status figures, with the other items of `own`.

    A part of `own` that a witness counted, or whose unbilled machines are named, stays as it was recorded.
    """
    missing = {(item.component, item.pool) for item, _ in own.each(Missing)}
    firm = {part_of(machine) for machine, _ in own.each(Machine) if machine.counted_by in WITNESSED}
    firm |= {part_of(node.machine) for node, _ in own.each(UnbilledNode) if node.machine.machine_class.pool}
    firm -= missing
    counts: list[tuple[Item, int]] = [
        (item, count)
        for item, count in neighbour.counts
        if (isinstance(item, Machine) and part_of(item) not in firm) or item in (REPORTED, JOIN_GAIN)
    ]
    counts += [
        (item, count * neighbour.seconds // own.seconds)
        for item, count in own.counts
        if isinstance(item, UnbilledNode | Provisioned | Counted)
        or item == OVERBILLED
        or (isinstance(item, Machine) and part_of(item) in firm)
    ]
    if (KARPENTER, "") in missing:
        counts = list(_less_seed(counts, neighbour))
    return State(own.setting, tuple(counts), neighbour.seconds)


def _less_seed(counts: Iterable[tuple[Item, int]], neighbour: State) -> Iterator[tuple[Item, int]]:
    """Drop the unbilled Karpenter Nodes that the neighbour's seed covers, since the estimate now bills them."""
    left = sum(
        machine.size.vcpus * count
        for machine, count in neighbour.each(Machine)
        if part_of(machine) == (KARPENTER, "")
    )
    unbilled_there = _unbilled_by_machine(neighbour)
    for item, count in counts:
        if (
            not (left and isinstance(item, UnbilledNode) and not item.machine.machine_class.pool)
            or _key(item) in unbilled_there
        ):
            yield item, count
            continue
        vcpus = item.machine.size.vcpus * count
        covered = min(vcpus, left)
        left -= covered
        if covered < vcpus:
            rest = replace(item.machine, size=Size(1, 0, 0), nodes=0)
            yield replace(item, machine=rest), vcpus - covered


def bridge_provisioned(
    spans: list[BilledSpan], meter: Meter, max_gap: int, *, from_creation: bool, until_gone: bool
) -> None:
    """Estimate short gaps in volumes or load balancers, which a starting exporter reads later than the Nodes."""

    def level(state: State) -> Fraction:
        return Fraction(
            sum(count for item, count in state.each(Provisioned) if meter.level(item)), state.seconds
        )

    def is_unknown(span: BilledSpan) -> bool:
        return span.basis != "absent" and not meter.is_known_in(span.state)

    for first, last in list(_short_stretches(spans, max_gap, is_unknown)):
        sides = [spans[index].state for index in (first - 1, last + 1) if 0 <= index < len(spans)]
        is_cut_off = (first == 0 and not from_creation) or (last == len(spans) - 1 and not until_gone)
        if is_cut_off or not any(map(meter.is_known_in, sides)):
            continue
        lower = min(sides, key=level) if len(sides) == 2 else State(sides[0].setting, ())
        for index in range(first, last + 1):
            span, own = spans[index], spans[index].state
            model = own if level(own) > level(lower) else lower
            others = [pair for pair in own.counts if getattr(pair[0], "meter", None) != meter.key]
            state = own.with_counts([*others, *provisioned_like(model, meter, own.seconds)])
            spans[index] = replace(span, state=state, estimated_meters=(*span.estimated_meters, meter.key))


def provisioned_like(state: State, meter: Meter, seconds: int) -> list[tuple[Item, int]]:
    """The counts that give a state of that many seconds the same level of the meter."""
    own = [(item, count) for item, count in state.each(Provisioned) if meter.level(item)]
    return [*((item, count * seconds // state.seconds) for item, count in own), (Counted(meter.key), seconds)]


def mark_estimated(spans: list[BilledSpan], meter: Meter, max_gap: int, *, until_gone: bool) -> None:
    """Mark a meter of machines as estimated across a short time without the guest, where status gives only vCPUs.

    The known level must be at least the lower of the levels on both sides. A cluster with no GPUs is the usual case.
    """

    def level(span: BilledSpan) -> Fraction:
        counts = span.state.each(Machine)
        return Fraction(
            sum((meter.level(machine) or 0) * count for machine, count in counts), span.state.seconds
        )

    def lacks(span: BilledSpan) -> bool:
        return span.basis in ("unverified", "bridged") and not meter.is_known_in(span.state)

    for first, last in _short_stretches(spans, max_gap, lacks):
        # A cluster has nothing before it is created and after it has gone, and its guest is away at both ends.
        before = level(spans[first - 1]) if first else 0
        after = level(spans[last + 1]) if last + 1 < len(spans) else 0 if until_gone else before
        is_all_spans = last - first + 1 == len(spans)
        if not is_all_spans and all(level(span) >= min(before, after) for span in spans[first : last + 1]):
            for index, span in enumerate(spans[first : last + 1], first):
                if meter.key not in span.estimated_meters:  # The rest of an amended gap is marked already.
                    spans[index] = replace(span, estimated_meters=(*span.estimated_meters, meter.key))


def bridge_unbilled(spans: list[BilledSpan], max_gap: int) -> None:
    """Count a machine as unbilled through a short span with no view of Nodes, if it is unbilled on both sides."""
    if not any(traits_of(span.state).decisions for span in spans):
        return
    # Where no guest is read at all, only the time with no record is short.
    for lacks_view in (_lacks_view_of_nodes, _is_unrecorded):
        for first, last in _short_stretches(spans, max_gap, lacks_view):
            if first == 0 or last == len(spans) - 1:
                continue
            before, after = (_unbilled_by_machine(spans[index].state) for index in (first - 1, last + 1))
            both = [
                (key, min(before[key], after[key], key=lambda node: node.machine.size.vcpus))
                for key in sorted(before.keys() & after.keys())
            ]
            sides = spans[first - 1].state, spans[last + 1].state
            for index, span in enumerate(spans[first : last + 1], first):
                state, known = span.state, _unbilled_by_machine(span.state)
                # A witness that counted a pool has billed its machines, or found them unbilled, by itself.
                counted = {
                    machine.machine_class.pool
                    for machine, _ in state.each(Machine)
                    if machine.counted_by in WITNESSED
                }
                if added := [
                    (node, state.seconds)
                    for key, node in both
                    if key not in known
                    and (node.machine.machine_class.pool not in counted or lacks_view is _is_unrecorded)
                ]:
                    span = spans[index] = replace(span, state=state.with_counts([*state.counts, *added]))
                if _is_unrecorded(span):
                    spans[index] = replace(span, state=_with_half_billed(span.state, sides))


def _with_half_billed(state: State, sides: Sequence[State]) -> State:
    """Add machines that are unbilled on only one side of an outage, as far as their pool ran as much on both."""

    def running(of: State) -> Counter[tuple[str, str]]:
        found = Counter[tuple[str, str]]()
        unbilled = [(node.machine, count) for node, count in of.each(UnbilledNode)]
        for machine, count in (*of.each(Machine), *unbilled):
            found[part_of(machine)] += machine.size.vcpus * count // of.seconds
        return found

    known = _unbilled_by_machine(state)
    one_sided = [
        node for side in sides for key, node in _unbilled_by_machine(side).items() if key not in known
    ]
    if not one_sided:
        return state
    room, added = (running(sides[0]) & running(sides[1])) - running(state), []
    for node in one_sided:
        if node.machine.machine_class.component and node.machine.size.vcpus <= room[part_of(node.machine)]:
            room[part_of(node.machine)] -= node.machine.size.vcpus
            added.append((node, state.seconds))
    return state.with_counts([*state.counts, *added]) if added else state


def _lacks_view_of_nodes(span: BilledSpan) -> bool:
    return span.basis not in ("absent", "amended") and not span.has_view_of_nodes


def _is_unrecorded(span: BilledSpan) -> bool:
    return span.basis == "bridged" and span.source is None


def _unbilled_by_machine(state: State) -> dict[str, UnbilledNode]:
    return {_key(node): node for node, _ in state.each(UnbilledNode) if node.name and node.decision == "open"}


def _key(node: UnbilledNode) -> str:
    return machine_key(node.provider_id) or node.name


def _short_stretches(
    spans: Sequence[BilledSpan], max_gap: int, belongs: Callable[[BilledSpan], bool]
) -> Iterator[tuple[int, int]]:
    """The first and last index of each run of spans that `belongs` accepts and that lasts up to `max_gap`."""
    indexes = [index for index, span in enumerate(spans) if belongs(span)]
    for _, neighbours in groupby(enumerate(indexes), key=lambda pair: pair[1] - pair[0]):
        first, *rest = (index for _, index in neighbours)
        last = rest[-1] if rest else first
        if spans[last].end - spans[first].start <= max_gap:
            yield first, last
