"""What a cluster is at one moment, as a count of items.

All that the ledger records is counted, so a sum over time is the same kind of thing: a count of item-seconds.
The ledger stores these classes by their tags and field names, which released formats therefore fix.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Literal, TypeVar

from msgspec import Struct

from exporter.model.machines import Machine, MachineClass, bare_vcpu
from exporter.model.spans import Span

Decision = Literal["open", "recovered", "waived"]


class _Item(Struct, frozen=True, omit_defaults=True, cache_hash=True, gc=False):
    pass


class Setting(_Item, frozen=True, tag="setting"):
    """What holds for the whole cluster."""

    account: str = ""
    platform: str = ""
    region: str = ""
    lacks_account_label: bool = False
    has_account_label: bool = False  # Both are false where no label is in use.


class ControlPlane(_Item, frozen=True, tag="control_plane"):
    """A cluster's control plane. It is never stored, since it follows from the cluster's lifetime."""

    machine_class: MachineClass


class Provisioned(_Item, frozen=True, tag="provisioned"):
    """One unit of what a guest has beside its machines: a MiB of bound volumes, or a load balancer."""

    meter: str
    machine_class: MachineClass


class Counted(_Item, frozen=True, tag="counted"):
    """All that is provisioned on this meter was counted. Without this item, the meter is unknown and not 0."""

    meter: str


class UnbilledNode(_Item, frozen=True, tag="unbilled"):
    name: str
    provider_id: str
    machine: Machine  # as much of it as is not billed
    decision: Decision = "open"


class Missing(_Item, frozen=True, tag="missing"):
    """A part of the bill is unknown. Without a component, all of it is."""

    component: str
    pool: str
    reason: str


class Refuted(_Item, frozen=True, tag="refuted"):
    """Status gave this figure for a part, and the join another. Without a component, it is the total."""

    component: str
    pool: str
    vcpus: int


class Unbacked(_Item, frozen=True, tag="unbacked"):
    """A pool is counted by a status that its spec does not bear out. Status counts Ready Nodes, so it may have
    fallen only because the guest is away.
    """

    pool: str


class Figure(_Item, frozen=True, tag="figure"):
    """A number of vCPUs that is recorded beside the bill, as this item's count. It is absent when unknown."""

    name: str


class Summand(_Item, frozen=True, tag="summand"):
    """A part of a bill in words, where its machines were not recorded. It explains, and counts for nothing."""

    component: str
    name: str
    vcpus: int | None
    source: str


Item = (
    Machine
    | ControlPlane
    | Provisioned
    | Counted
    | UnbilledNode
    | Missing
    | Refuted
    | Unbacked
    | Figure
    | Summand
)
AnyItem = TypeVar("AnyItem", bound=Item)

REPORTED = Figure("reported")  # what status alone would bill
JOIN_GAIN = Figure("join_gain")  # the bill less REPORTED; left out when it is 0
OVERBILLED = Figure("overbilled")  # present, even as 0, whenever every Node was compared with the bill
NO_KARPENTER_STATUS = Figure("no_karpenter_status")  # AutoNode is on, and status has no figure for it
ANY_FIGURE = -1  # in a Refuted, where a cluster has had too many to store each
UNRECORDED = Missing("", "", "unrecorded")
UNCLASSED_VCPU = bare_vcpu(MachineClass())


class State(Struct, frozen=True, cache_hash=True, gc=False):
    setting: Setting
    counts: tuple[tuple[Item, int], ...]
    seconds: int = 1  # above 1, the state is an average, and its counts are sums over this many seconds

    def each(self, kind: type[AnyItem]) -> list[tuple[AnyItem, int]]:
        # Items have no subclasses, and isinstance is slow on Structs.
        return [pair for pair in self.counts if type(pair[0]) is kind]  # type: ignore[misc]

    def count_of(self, wanted: Item) -> int | None:
        return next((count for item, count in self.counts if item == wanted), None)

    def with_counts(self, counts: Iterable[tuple[Item, int]]) -> "State":
        return State(self.setting, _added(counts), self.seconds)

    @property
    def known(self) -> bool:
        return not self.each(Missing)

    @property
    def nodes_were_compared(self) -> bool:
        """Whether every Node was compared with the bill, so that any unbilled one is among the items."""
        return self.count_of(OVERBILLED) is not None

    @property
    def vcpu_count(self) -> int:
        """The vCPUs of the known parts, times `seconds`."""
        return sum(machine.size.vcpus * count for machine, count in self.each(Machine))

    @property
    def vcpus(self) -> Fraction:
        return Fraction(self.vcpu_count, self.seconds)

    def vcpu_seconds(self, start: int, end: int) -> int:
        amounts = self.item_seconds(start, end)
        return sum(item.size.vcpus * seconds for item, seconds in amounts if isinstance(item, Machine))

    def item_seconds(self, start: int, end: int) -> Iterator[tuple[Item, int]]:
        """Each item's count summed over a span, in whole numbers that add up however an average's time is cut."""
        over = self.seconds
        return ((item, count * end // over - count * start // over) for item, count in self.counts)


class StateSpan(Span, frozen=True, gc=False):
    state: State


def average(spans: Iterable[StateSpan]) -> State:
    """One state that adds up to what the spans do. They must share a setting."""
    spans = list(spans)
    counts = _added(pair for span in spans for pair in span.state.item_seconds(span.start, span.end))
    return State(spans[0].state.setting, counts, sum(span.seconds for span in spans))


def _added(counts: Iterable[tuple[Item, int]]) -> tuple[tuple[Item, int], ...]:
    """Sum the counts by item. Entries of 0 stay, since they say that something was looked at."""
    sums: Counter[Item] = Counter()
    for item, count in counts:
        sums[item] += count
    return tuple(sums.items())
