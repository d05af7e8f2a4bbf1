"""Bounds on what one cluster can make the ledger store. Tenants choose labels, sizes and when to change them.

Each bound gives up detail and keeps every sum.
"""

from collections.abc import Iterator, Sequence

from attrs import Factory, define
from msgspec.structs import replace

from exporter.metering.observations import SOURCES, Reading
from exporter.metering.states import Item, State, StateSpan, UnbilledNode, average
from exporter.model.machines import Machine, MachineClass, Size

MAX_ITEMS = 200  # kinds of Karpenter machine in one state, and likewise unbilled Nodes
# After this many changes in a slot of time, the rest of the slot is stored as one average.
SLOT_SECONDS = 600
EXACT_CHANGES = 10


def within_limit(state: State) -> State:
    """Past the limit, the smallest kinds of machine lose their class, and the smallest Nodes their names."""
    if len(state.counts) <= MAX_ITEMS:
        return state
    # Pools are the provider's, and so need no limit.
    machines = [pair for pair in state.each(Machine) if not pair[0].machine_class.pool]
    machines.sort(key=lambda pair: -pair[0].size.vcpus * pair[1])
    unbilled = sorted(state.each(UnbilledNode), key=lambda pair: -pair[0].machine.size.vcpus * pair[1])
    surplus = {item for item, _ in (*machines[MAX_ITEMS:], *unbilled[MAX_ITEMS:])}

    def counts() -> Iterator[tuple[Item, int]]:
        for item, count in state.counts:
            if item not in surplus:
                yield item, count
            elif isinstance(item, Machine):
                yield from ((unit, count * times) for unit, times in _in_units(item))
            elif isinstance(item, UnbilledNode):
                units = _in_units(item.machine)
                yield from ((UnbilledNode("", "", unit), count * times) for unit, times in units)

    return state.with_counts(counts())


def _in_units(machine: Machine) -> Iterator[tuple[Machine, int]]:
    """The same quantities as a few machines of one vCPU, one MiB and so on, which all sizes share."""
    old, (vcpus, memory, gpus) = machine.machine_class, machine.size
    unclassed = MachineClass(old.component, old.pool, platform=old.platform, region=old.region)
    for size, nodes, times in (
        (Size(1, 0, 0), 0, vcpus),
        (Size(0, 1, 0), 0, memory or 0),
        (Size(0, 0, 1), 0, gpus or 0),
        (Size(0, None if memory is None else 0, None if gpus is None else 0), machine.nodes, 1),
    ):
        yield replace(machine, machine_class=unclassed, size=size, nodes=nodes), times


def averaged(spans: Sequence[StateSpan]) -> Iterator[StateSpan]:
    """Join the spans that touch, lie in one slot and share a setting."""
    group: list[StateSpan] = []
    for span in spans:
        last = group[-1] if group else None
        if last and not (
            last.end == span.start and span.start % SLOT_SECONDS and last.state.setting == span.state.setting
        ):
            yield _joined(group)
            group = []
        group.append(span)
    if group:
        yield _joined(group)


def _joined(group: Sequence[StateSpan]) -> StateSpan:
    state = group[0].state if len(group) == 1 else within_limit(average(group))
    return StateSpan(group[0].start, group[-1].end, state)


@define
class Churn:
    """How one cluster has changed in the present slot."""

    changes: int = 0
    _changes_of_source: int = 0
    _seen: dict[Reading, Reading] = Factory(dict)

    def note(self, before: Reading, after: Reading) -> Reading:
        """Count a change, and return the reading to record."""
        self.changes += 1
        self._changes_of_source += (before.source, before.known) != (after.source, after.known)
        if self._changes_of_source > EXACT_CHANGES:
            # Only time of one source can be averaged, so all that follows takes the least trusted so far.
            source = max(before.source, after.source, key=SOURCES.index)
            after = replace(after, source=source, known=before.known and after.known)
        return self._seen.setdefault(after, after)  # A cluster that flaps repeats itself.
