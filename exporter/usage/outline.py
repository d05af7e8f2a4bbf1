"""One cluster's month as an outline of fixed size: sums, buckets of time and the latest changes."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fractions import Fraction

from attrs import Factory, define, frozen

from exporter.counting.parts import KARPENTER
from exporter.metering.states import State, UnbilledNode
from exporter.model.machines import Machine, MachineClass
from exporter.model.period import Period
from exporter.model.spans import HOUR
from exporter.usage.billed import BilledSpan

MOST_CHANGES = 200
UNCLASSED = "(no class)"
OTHERS = "(others)"
_MOST_BUCKETS = 124  # a long month, at six hours each
_BUCKET_SECONDS = (1, 10, 60, 300, 900, 1800, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR)
# Tenants name their own Karpenter pools, so there can be any number of them.
_MOST_GROUPS = 100


def _pool_of(machine_class: MachineClass) -> str:
    if machine_class.component == KARPENTER:
        return f"Karpenter {machine_class.karpenter_pool}".strip()
    return machine_class.pool


GROUPINGS: Mapping[str, Callable[[MachineClass], str]] = {
    "pool": _pool_of,
    "instance_type": lambda machine_class: machine_class.instance_type,
    "capacity_type": lambda machine_class: machine_class.capacity_type,
    "arch": lambda machine_class: machine_class.arch,
}


@define
class Sums:
    """What a span of time adds up to."""

    start: int
    end: int
    vcpu_seconds: Counter[str] = Factory(Counter)  # by group, as far as they are known
    seconds: Counter[str] = Factory(Counter)  # by quality, with amended time as a quality of its own
    blank_seconds: int = 0  # the part of the incomplete time for which no vCPU at all is known
    amended_seconds: int = 0  # of any quality, since an amendment can also change an estimate
    unbilled_vcpu_seconds: int = 0
    compared_seconds: int = 0  # in which the Nodes were compared with the bill
    witnessed_seconds: int = 0  # compared time, plus any in which something was seen to run unbilled

    @property
    def known_seconds(self) -> int:
        return self.seconds.total() - self.blank_seconds


@frozen
class Level:
    vcpus: Mapping[str, Fraction]  # by group
    unbilled_vcpus: Fraction
    quality: str
    is_amended: bool
    is_average: bool
    account: str


@frozen
class Change:
    at: int
    before: Level | None  # None where the cluster did not exist, and at the start of the month
    after: Level | None


@frozen
class History:
    period: Period
    first_period: Period  # in which the cluster was created
    closed: Collection[Period]  # the ledger's closed months
    accounts: Sequence[str]  # that it was billed to
    total: Sums  # up to the last record
    bucket_seconds: int
    buckets: Sequence[Sums]  # in order, without those in which the cluster did not exist
    changes: Sequence[Change]  # the latest, in order
    change_count: int
    averaged_seconds: int  # shown as averages, because the cluster changed too often


class Outline:
    """Builds a `History`. Spans must be added in order, and lie between `start` and `end`."""

    def __init__(self, start: int, end: int, by: str, *, with_unbilled: bool = True) -> None:
        self._with_unbilled = with_unbilled
        self._group_of = GROUPINGS[by]
        self._accounts: set[str] = set()
        self._groups: set[str] = set()
        fitting = (length for length in _BUCKET_SECONDS if end - start <= length * _MOST_BUCKETS)
        self._bucket_seconds = next(fitting, _BUCKET_SECONDS[-1])
        self._total = Sums(start, start)
        self._buckets: dict[int, Sums] = {}
        self._changes: deque[Change] = deque(maxlen=MOST_CHANGES)
        self._change_count = 0
        self._averaged_seconds = 0
        self._level: Level | None = None

    def add(self, spans: Iterable[BilledSpan]) -> None:
        length = self._bucket_seconds
        levels: dict[tuple[State, str, bool, str], Level] = {}
        for span in spans:
            self._accounts.add(span.account)
            key = span.state, span.quality_for_people, span.amended, span.account
            level = levels.get(key) or levels.setdefault(key, self._level_of(span))
            if span.start > self._total.end:
                self._change_to(None, self._total.end)
            self._change_to(level, span.start)
            self._averaged_seconds += span.seconds if level.is_average else 0
            self._add(self._total, span, level, span.start, span.end)
            for edge in range(span.start - span.start % length, span.end, length):
                start, end = max(edge, span.start), min(edge + length, span.end)
                bucket = self._buckets.get(edge) or self._buckets.setdefault(edge, Sums(start, end))
                self._add(bucket, span, level, start, end)

    def history(self, period: Period, *, first_period: Period, closed: Collection[Period]) -> History:
        return History(
            period=period,
            first_period=first_period,
            closed=closed,
            accounts=sorted(self._accounts),
            total=self._total,
            bucket_seconds=self._bucket_seconds,
            buckets=list(self._buckets.values()),
            changes=list(self._changes),
            change_count=self._change_count,
            averaged_seconds=self._averaged_seconds,
        )

    def _add(self, sums: Sums, span: BilledSpan, level: Level, start: int, end: int) -> None:
        seconds = end - start
        sums.end = end
        sums.seconds[level.quality] += seconds
        if level.quality == "incomplete" and not level.vcpus:
            sums.blank_seconds += seconds
        if level.is_amended:
            sums.amended_seconds += seconds
        if span.state.nodes_were_compared:
            sums.compared_seconds += seconds
        if span.state.nodes_were_compared or level.unbilled_vcpus:
            sums.witnessed_seconds += seconds
        for item, amount in span.state.item_seconds(start, end):
            if isinstance(item, Machine) and item.size.vcpus and amount:
                sums.vcpu_seconds[self._group(item)] += item.size.vcpus * amount
            elif isinstance(item, UnbilledNode):
                sums.unbilled_vcpu_seconds += self._unbilled_vcpus(item) * amount

    def _level_of(self, span: BilledSpan) -> Level:
        state, counts = span.state, Counter[str]()
        for machine, count in state.each(Machine):
            if machine.size.vcpus and count:
                counts[self._group(machine)] += machine.size.vcpus * count
        unbilled = sum(self._unbilled_vcpus(node) * count for node, count in state.each(UnbilledNode))
        return Level(
            vcpus={group: Fraction(count, state.seconds) for group, count in counts.items()},
            unbilled_vcpus=Fraction(unbilled, state.seconds),
            quality=span.quality_for_people,
            is_amended=span.amended,
            is_average=state.seconds > 1,
            account=span.account,
        )

    def _group(self, machine: Machine) -> str:
        group = self._group_of(machine.machine_class) or UNCLASSED
        if len(self._groups) < _MOST_GROUPS:
            self._groups.add(group)
        return group if group in self._groups else OTHERS

    def _change_to(self, level: Level | None, at: int) -> None:
        if level != self._level:
            self._changes.append(Change(at, self._level, level))
            self._change_count += 1
            self._level = level

    def _unbilled_vcpus(self, node: UnbilledNode) -> int:
        """0 for a recovered Node, which is billed."""
        return node.machine.size.vcpus if self._with_unbilled and node.decision != "recovered" else 0
