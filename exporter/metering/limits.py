"""Bounds on what one cluster can make the ledger store. Tenants choose labels, sizes and when to change them.

Each bound gives up detail and keeps every sum.
"""

from collections.abc import Container, Iterator, Sequence

from attrs import Factory, define
from msgspec.structs import replace

from exporter.metering.observations import SOURCES, Reading
from exporter.metering.states import (
    ANY_FIGURE,
    Item,
    Provisioned,
    Refuted,
    State,
    StateSpan,
    UnbilledNode,
    average,
)
from exporter.model.machines import Machine, MachineClass, Size

MAX_ITEMS = 200  # kinds of Karpenter machine in one state, and likewise unbilled Nodes
# After this many changes in a slot of time, the rest of the slot is stored as one average.
SLOT_SECONDS = 600
EXACT_CHANGES = 10
# In one day: how many Nodes, and how many other things that a tenant chooses, are stored under their names...
NAMED_IN_A_DAY = 1000
# ...and after how many items in all its states each further change goes into its slot's average.
ITEMS_IN_A_DAY = 20_000
# In one day of the history of machines: the marks of one machine, and those of all that only the guest knows.
MARKS_OF_A_MACHINE = 50
GUEST_MARKS_IN_A_DAY = 5000
CHARACTERS_OF_A_MARK = 200  # Longer names count as several marks.
# What waits of one cluster's history while the ledger is away. This is three days of 20 machines that change
# every 10 minutes.
WAITING_SIGHTINGS = 20_000
ROLLS_ALWAYS_KEPT = 16


def slot_of(moment: int) -> int:
    return moment - moment % SLOT_SECONDS


def within_limit(state: State) -> State:
    """Past the limit, the smallest kinds of machine lose their class, and the smallest Nodes their names."""
    if len(state.counts) <= MAX_ITEMS:
        return state
    # Pools are the provider's, and so need no limit.
    machines = [pair for pair in state.each(Machine) if not pair[0].machine_class.pool]
    machines.sort(key=lambda pair: -pair[0].size.vcpus * pair[1])
    unbilled = sorted(state.each(UnbilledNode), key=lambda pair: -pair[0].machine.size.vcpus * pair[1])
    return _without_detail(
        state, {item for item, _ in machines[MAX_ITEMS:]} | {item for item, _ in unbilled[MAX_ITEMS:]}
    )


@define
class DailyAllowance:
    """What one cluster has added to the ledger today."""

    items: int = 0
    _nodes: set[Item] = Factory(set)
    _others: set[Item] = Factory(set)

    def admit(self, state: State) -> State:
        """Count a state and return it, without the detail that exceeds the allowance.

        Nodes have an allowance of their own, so that a busy cluster's billed machines keep their classes.
        """
        self.items += len(state.counts)
        surplus = set()
        for item, _ in state.counts:
            named = self._nodes if type(item) is UnbilledNode else self._others
            if len(named) < NAMED_IN_A_DAY:
                named.add(item)
            elif item not in named:
                surplus.add(item)
        return _without_detail(state, surplus) if surplus else state


def _without_detail(state: State, surplus: Container[Item]) -> State:
    def counts() -> Iterator[tuple[Item, int]]:
        for item, count in state.counts:
            if item not in surplus:
                yield item, count
            elif isinstance(item, Machine):
                yield from ((unit, count * times) for unit, times in _in_units(item))
            elif isinstance(item, UnbilledNode):
                yield from (
                    (UnbilledNode("", "", unit), count * times) for unit, times in _in_units(item.machine)
                )
            elif isinstance(item, Provisioned):
                yield replace(item, machine_class=replace(item.machine_class, storage_class="")), count
            else:
                yield replace(item, vcpus=ANY_FIGURE) if isinstance(item, Refuted) else item, count

    return state.with_counts(counts())


def _in_units(machine: Machine) -> Iterator[tuple[Machine, int]]:
    """The same quantities as a few machines of one vCPU, one MiB and so on, which all sizes share."""
    old, (vcpus, memory, gpus) = machine.machine_class, machine.size
    # A pool's class is the provider's.
    unclassed = old if old.pool else MachineClass(old.component, platform=old.platform, region=old.region)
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
