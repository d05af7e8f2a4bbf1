"""What lies behind an account's invoice: each cluster's usage by day. A closed month stores it."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct, field

from exporter.metering.meters import VCPU
from exporter.metering.states import Item, UnbilledNode
from exporter.model.accounts import Accounts
from exporter.model.machines import Machine, MachineClass
from exporter.model.spans import DAY, Span, midnight, within
from exporter.rating.lines import Line
from exporter.rating.money import split
from exporter.rating.prices import Prices
from exporter.rating.rate_list import RateList
from exporter.rating.tariff import EXEMPT, Tariff
from exporter.usage import tally
from exporter.usage.billed import BilledSpan, Window
from exporter.usage.lifetime import Lifetime
from exporter.usage.query import AccountSpan, Extent, timelines
from exporter.usage.records import Records

_UNCHARGED = "uncharged"  # the rate ID of no line


class Share(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    class_index: int
    meter: str
    rate_id: str
    amount: int  # seconds of the meter's unit, times the meter's scale
    while_incomplete: int = 0  # the part of the amount that fell in incomplete time
    while_amended: int = 0  # and in amended time
    recovered: int = 0  # the part of that which pays for Nodes that ran unbilled


class Day(Struct, frozen=True, array_like=True, gc=False):
    start: int
    vcpu_seconds: int
    seconds: int
    estimated_seconds: int
    incomplete_seconds: int
    amended_seconds: int
    # There are shares for each meter that the account is charged on, and always for vCPUs.
    shares: Sequence[Share]


class ClusterDetail(Struct, frozen=True):
    id: str
    namespace: str
    name: str
    start: int
    end: int
    days: Sequence[Day]
    # Whether its lifetime did so at `start` and `end`. They also mark a change of account, or the record's edge.
    began: bool = False
    ended: bool = False
    ownerships: Sequence[AccountSpan] = field(default=(), name="tenures")


class Detail(Struct, frozen=True):
    classes: Sequence[MachineClass] = ()
    clusters: Sequence[ClusterDetail] = ()
    is_rebuilt: bool = False  # after its month was closed, so it may hold facts that the invoice does not


class Allotment(NamedTuple):
    """One cluster's and day's part in an invoice line."""

    cluster: ClusterDetail
    day: Day
    weight: int
    amount: Decimal


def details_of(
    records: Records, window: Window, prices: Prices | None, scope: Accounts, *, forecast: bool = False
) -> dict[str, Detail]:
    """The detail of each account in `scope` that has usage in the window."""
    builders: dict[str, _Builder] = {}
    extent: Extent = "forecast" if forecast else "last record"
    cuts = prices.rate_changes if prices else None
    general = RateList("general", prices.rates if prices else ())
    for timeline in timelines(records, window, scope, grain="day", extent=extent, cuts=cuts):
        if timeline.account not in builders:
            builders[timeline.account] = _Builder(
                Tariff(prices, timeline.account, general) if prices else None
            )
        builders[timeline.account].add(timeline.lifetime, timeline.spans, timeline.ownerships)
    return {account: builder.detail() for account, builder in builders.items()}


def rate_id_of(line: Line) -> str:
    """The rate ID that the line's shares carry, or "" for a line that is not for usage."""
    return EXEMPT if line.kind == "exempt" else line.rate.id if line.kind == "usage" and line.rate else ""


def shares_by_cluster(lines: Iterable[Line], detail: Detail) -> Iterator[tuple[Line, dict[int, Decimal]]]:
    """Yield each line with its amount split by usage, to the cent, by the cluster's index in the detail."""
    weights: defaultdict[tuple[str | None, str], defaultdict[int, int]] = defaultdict(
        lambda: defaultdict(int)
    )
    for number, cluster in enumerate(detail.clusters):
        for day in cluster.days:
            for share in day.shares:
                weights[share.meter, share.rate_id][number] += share.amount
    for line in lines:
        behind = weights.get((line.meter, rate_id_of(line)))
        if not behind or line.amount is None:
            yield line, {}
        else:
            yield line, dict(zip(behind, split(line.amount, list(behind.values())), strict=True))


def allot(lines: Iterable[Line], detail: Detail) -> Iterator[tuple[Line, list[Allotment]]]:
    """Share each cluster's part of each line out among its days."""
    for line, shares in shares_by_cluster(lines, detail):
        allotments, key = list[Allotment](), (line.meter, rate_id_of(line))
        for number, amount in shares.items():
            cluster = detail.clusters[number]
            days = [(day, weight) for day in cluster.days if (weight := _amount_of(day, *key))]
            amounts = split(amount, [weight for _, weight in days])
            allotments += (Allotment(cluster, *pair, part) for pair, part in zip(days, amounts, strict=True))
        yield line, allotments


def _amount_of(day: Day, meter: str | None, rate_id: str) -> int:
    return sum(share.amount for share in day.shares if share.meter == meter and share.rate_id == rate_id)


_ShareKey = tuple[int, str, str]  # a class's index, a meter and a rate


class _Builder:
    def __init__(self, tariff: Tariff | None) -> None:
        self._tariff = tariff
        self._charged = tariff.meters if tariff else []
        # Comparisons and showback give sizes in vCPUs, whatever is charged.
        self._meters = self._charged if VCPU in self._charged else [VCPU, *self._charged]
        self._classes: dict[MachineClass, int] = {}
        self._clusters: list[ClusterDetail] = []

    def add(self, lifetime: Lifetime, spans: Sequence[BilledSpan], ownerships: Sequence[AccountSpan]) -> None:
        start, end = spans[0].start, spans[-1].end
        shares = defaultdict[int, list[Share]](list)
        for rate_span in self._tariff.rate_spans(start, end) if self._tariff else [Span(start, end)]:
            levels = functools.cache(functools.partial(self._levels, moment=rate_span.start))
            for day, inside in _by_day(within(spans, rate_span.start, rate_span.end)).items():
                shares[day] += _shares(inside, levels)
        days = [_day(day, inside, shares[day]) for day, inside in _by_day(spans).items()]
        # Imported samples show where the history is cut, which need not be where the cluster came or went.
        began = not lifetime.only_imported and start == lifetime.start
        ended = not lifetime.only_imported and end == lifetime.end
        self._clusters.append(
            ClusterDetail(
                lifetime.id, lifetime.namespace, lifetime.name, start, end, days, began, ended, ownerships
            )
        )

    def detail(self) -> Detail:
        return Detail(list(self._classes), sorted(self._clusters, key=attrgetter("namespace", "name", "id")))

    def _levels(self, item: Item, moment: int) -> list[tuple[_ShareKey, int]]:
        """The shares that the item counts towards, each with what one item adds in a second."""
        found = []
        for meter in self._meters:
            if isinstance(item, meter.measures) and (level := meter.level(item)):
                machine_class, rate_id = item.machine_class, _UNCHARGED
                if self._tariff and meter in self._charged:
                    rate_id = self._tariff.rate_id_for(meter, machine_class, moment)
                index = self._classes.setdefault(machine_class, len(self._classes))
                found.append(((index, meter.key, rate_id), level))
        return found


def _by_day(spans: Sequence[BilledSpan]) -> dict[int, list[BilledSpan]]:
    days = defaultdict[int, list[BilledSpan]](list)
    for span in spans:
        first = midnight(span.start)
        if span.end <= first + DAY:
            days[first].append(span)
        else:
            for day in range(first, span.end, DAY):
                days[day] += within([span], day, day + DAY)
    return days


def _shares(
    spans: Sequence[BilledSpan], levels: Callable[[Item], Sequence[tuple[_ShareKey, int]]]
) -> list[Share]:
    def amounts(item_seconds: Iterable[tuple[Item, int]]) -> dict[_ShareKey, int]:
        sums: dict[_ShareKey, int] = {}
        for item, seconds in item_seconds:
            for key, level in levels(item):
                sums[key] = sums.get(key, 0) + level * seconds
        return sums

    whole = amounts(tally.pairs(spans))
    if not any(span.amended or span.basis == "unknown" for span in spans):
        return [Share(index, meter, rate, amount) for (index, meter, rate), amount in whole.items() if amount]
    in_doubt = amounts(tally.pairs([span for span in spans if span.basis == "unknown"]))
    amended = tally.amounts([span for span in spans if span.amended])
    stated, recovered = amounts(amended.items()), amounts(_recovered(amended))
    return [
        Share(*key, amount, in_doubt.get(key, 0), stated.get(key, 0), recovered.get(key, 0))
        for key, amount in whole.items()
        if amount
    ]


def _recovered(sums: Mapping[Item, int]) -> Iterator[tuple[Item, int]]:
    """Yield the machine that each recovered Node is billed as, and its seconds. A bill raised by hand has no class."""
    for item, seconds in sums.items():
        if type(item) is UnbilledNode and item.decision == "recovered":
            has_class = item.machine.nodes or item.machine in sums
            yield item.machine if has_class else Machine(MachineClass(), item.machine.size, 0), seconds


def _day(start: int, spans: Sequence[BilledSpan], shares: Sequence[Share]) -> Day:
    seconds = tally.seconds_by_quality(spans)
    vcpus = sum([share.amount for share in shares if share.meter == VCPU.key])
    doubts = seconds["estimated"], seconds["incomplete"], seconds["amended"]
    return Day(start, vcpus, sum(seconds.values()), *doubts, shares)
