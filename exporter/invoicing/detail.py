"""What lies behind an account's invoice: each cluster's usage by day. A closed month stores it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct

from exporter.invoicing.measuring import by_account
from exporter.invoicing.tenures import Tenure, tenures_of
from exporter.metering.meters import VCPU, Meter
from exporter.model.machines import MachineClass
from exporter.model.spans import DAY, Span, within
from exporter.rating.lines import Line
from exporter.rating.money import split
from exporter.rating.prices import Prices
from exporter.rating.tariff import EXEMPT, Tariff
from exporter.usage.billed import BilledSpan
from exporter.usage.life import Life
from exporter.usage.tally import Tally, quantities
from exporter.usage.timeline import Timeline

_UNCHARGED = "uncharged"  # the rate ID of no line


class Share(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    class_index: int
    meter: str
    rate_id: str
    amount: int  # seconds of the meter's unit, times the meter's scale
    while_incomplete: int = 0  # the part of the amount that fell in incomplete time
    while_amended: int = 0  # and in amended time


class Day(Struct, frozen=True, array_like=True, gc=False):
    start: int
    vcpu_seconds: int
    seconds: int
    estimated_seconds: int
    incomplete_seconds: int
    amended_seconds: int
    shares: Sequence[Share]  # of each meter that the account is charged on, and always of vCPUs


class ClusterDetail(Struct, frozen=True):
    id: str
    namespace: str
    name: str
    start: int
    end: int
    days: Sequence[Day]
    # Whether its life did so at `start` and `end`. They also mark a change of account, or the record's edge.
    began: bool = False
    ended: bool = False
    tenures: Sequence[Tenure] = ()


class Detail(Struct, frozen=True):
    classes: Sequence[MachineClass] = ()
    clusters: Sequence[ClusterDetail] = ()


class Allotment(NamedTuple):
    """One cluster's and day's part in an invoice line."""

    cluster: ClusterDetail
    day: Day
    weight: int
    amount: Decimal


def details_of(
    timelines: Iterable[Timeline], prices: Prices | None, accounts: Collection[str] | None = None
) -> dict[str, Detail]:
    """By account; None asks for all of them."""
    details = Details(prices, accounts)
    for timeline in timelines:
        details.add(timeline)
    return details.by_account()


class Details:
    """Gathers them one cluster at a time."""

    def __init__(self, prices: Prices | None, accounts: Collection[str] | None = None) -> None:
        self._prices = prices
        self._accounts = accounts
        self._builders: dict[str, _Builder] = {}

    def add(self, timeline: Timeline) -> None:
        for account, spans in by_account(timeline.spans).items():
            if self._accounts is None or account in self._accounts:
                if account not in self._builders:
                    self._builders[account] = _Builder(
                        Tariff(self._prices, account) if self._prices else None
                    )
                self._builders[account].add(timeline.life, spans, tenures_of(timeline.spans, account))

    def by_account(self) -> dict[str, Detail]:
        return {account: builder.detail() for account, builder in self._builders.items()}


def rate_id_of(line: Line) -> str:
    """As the shares behind the line have it. It is empty for a line that no usage lies behind."""
    return EXEMPT if line.kind == "exempt" else line.rate.id if line.kind == "usage" and line.rate else ""


def shares_by_cluster(lines: Iterable[Line], detail: Detail) -> Iterator[tuple[Line, dict[int, Decimal]]]:
    """Share each line out by usage, to the cent. Clusters are told by their place in the detail."""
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
            days = [
                (day, weight)
                for day in cluster.days
                if (weight := sum(each.amount for each in day.shares if (each.meter, each.rate_id) == key))
            ]
            amounts = split(amount, [weight for _, weight in days])
            allotments += (Allotment(cluster, *pair, part) for pair, part in zip(days, amounts, strict=True))
        yield line, allotments


class _Builder:
    def __init__(self, tariff: Tariff | None) -> None:
        self._tariff = tariff
        self._classes: dict[MachineClass, int] = {}
        self._clusters: list[ClusterDetail] = []
        self._rate_ids: dict[tuple[str, MachineClass, int], str] = {}

    def add(self, life: Life, spans: Sequence[BilledSpan], tenures: Sequence[Tenure]) -> None:
        life, start, end = life.named_for(spans), spans[0].start, spans[-1].end
        days = [
            self._day(life, day, inside)
            for day in range(start - start % DAY, end, DAY)
            if (inside := within(spans, day, day + DAY))
        ]
        # Imported samples show where the history is cut, which need not be where the cluster came or went.
        began, ended = (not life.only_imported and each for each in (start == life.start, end == life.end))
        self._clusters.append(
            ClusterDetail(life.id, life.namespace, life.name, start, end, days, began, ended, tenures)
        )

    def detail(self) -> Detail:
        return Detail(list(self._classes), sorted(self._clusters, key=lambda c: (c.namespace, c.name, c.id)))

    def _day(self, life: Life, start: int, spans: Sequence[BilledSpan]) -> Day:
        tally = Tally(life, spans)
        return Day(
            start=start,
            vcpu_seconds=int(tally.total(VCPU)),
            seconds=tally.seconds.total(),
            estimated_seconds=tally.of_quality("estimated"),
            incomplete_seconds=tally.of_quality("incomplete"),
            amended_seconds=tally.amended_seconds,
            shares=list(self._shares(life, start, spans, tally)),
        )

    def _shares(self, life: Life, day: int, spans: Sequence[BilledSpan], whole: Tally) -> Iterator[Share]:
        tariff = self._tariff
        stretches = tariff.stretches(day, day + DAY) if tariff else [Span(day, day + DAY)]
        charged = tariff.meters if tariff else []
        # Comparisons and showback give sizes in vCPUs, whatever is charged.
        meters = charged if VCPU in charged else [VCPU, *charged]
        unknown = [span for span in spans if span.quality == "incomplete"]
        amended = [span for span in spans if span.amended]
        for stretch in stretches:
            tally = whole if len(stretches) == 1 else Tally(life, within(spans, stretch.start, stretch.end))
            incomplete = Tally(life, within(unknown, stretch.start, stretch.end)) if unknown else None
            changed = Tally(life, within(amended, stretch.start, stretch.end)) if amended else None
            rates_since = tariff.last_change(stretch.start) if tariff else 0
            for meter in meters:
                in_doubt = _amounts(meter, incomplete) if incomplete else {}
                stated = _amounts(meter, changed) if changed else {}
                for machine_class, amount in _amounts(meter, tally).items():
                    key = meter.key, machine_class, rates_since
                    if key not in self._rate_ids:
                        self._rate_ids[key] = (
                            tariff.rate_id_for(meter, machine_class, stretch.start)
                            if tariff and meter in charged
                            else _UNCHARGED
                        )
                    index = self._classes.setdefault(machine_class, len(self._classes))
                    parts = in_doubt.get(machine_class, 0), stated.get(machine_class, 0)
                    yield Share(index, meter.key, self._rate_ids[key], amount, *parts)


def _amounts(meter: Meter, tally: Tally) -> dict[MachineClass, int]:
    return {
        machine_class: seconds.numerator * meter.scale // seconds.denominator
        for machine_class, seconds in quantities(meter, tally.item_seconds.items()).items()
    }
