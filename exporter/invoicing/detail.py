"""What lies behind an account's invoice: each cluster's usage by day. A closed month stores it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct

from exporter.invoicing.measuring import by_account
from exporter.metering.meters import VCPU, Meter
from exporter.model.machines import MachineClass
from exporter.model.spans import DAY, within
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
    builders: dict[str, _Builder] = {}
    for timeline in timelines:
        for account, spans in by_account(timeline.spans).items():
            if accounts is None or account in accounts:
                builder = builders.get(account) or _Builder(Tariff(prices, account) if prices else None)
                builders[account] = builder.add(timeline.life, spans)
    return {account: builder.detail() for account, builder in builders.items()}


def allot(lines: Iterable[Line], detail: Detail) -> Iterator[tuple[Line, list[Allotment]]]:
    """Share each line out by usage, to the cent. A line that no usage lies behind has no allotments."""
    weights: defaultdict[tuple[str | None, str], Counter[tuple[int, int]]] = defaultdict(Counter)
    for number, cluster in enumerate(detail.clusters):
        for day_number, day in enumerate(cluster.days):
            for share in day.shares:
                weights[share.meter, share.rate_id][number, day_number] += share.amount
    for line in lines:
        rate_id = (
            EXEMPT if line.kind == "exempt" else line.rate.id if line.kind == "usage" and line.rate else ""
        )
        behind = weights.get((line.meter, rate_id))
        if not behind or line.amount is None:
            yield line, []
            continue
        amounts = split(line.amount, list(behind.values()))
        yield (
            line,
            [
                Allotment(detail.clusters[number], detail.clusters[number].days[day], weight, amount)
                for ((number, day), weight), amount in zip(behind.items(), amounts, strict=True)
            ],
        )


class _Builder:
    def __init__(self, tariff: Tariff | None) -> None:
        self._tariff = tariff
        self._classes: dict[MachineClass, int] = {}
        self._clusters: list[ClusterDetail] = []
        self._rate_ids: dict[tuple[str, MachineClass, int], str] = {}

    def add(self, life: Life, spans: Sequence[BilledSpan]) -> "_Builder":
        life, start, end = life.named_for(spans), spans[0].start, spans[-1].end
        days = [
            self._day(life, day, inside)
            for day in range(start - start % DAY, end, DAY)
            if (inside := within(spans, day, day + DAY))
        ]
        # Imported samples show where the history is cut, which need not be where the cluster came or went.
        began, ended = (not life.only_imported and each for each in (start == life.start, end == life.end))
        self._clusters.append(
            ClusterDetail(life.id, life.namespace, life.name, start, end, days, began, ended)
        )
        return self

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
            shares=list(self._shares(self._tariff, life, start, spans, tally)) if self._tariff else (),
        )

    def _shares(
        self, tariff: Tariff, life: Life, day: int, spans: Sequence[BilledSpan], whole: Tally
    ) -> Iterator[Share]:
        stretches = tariff.stretches(day, day + DAY)
        # A comparison gives sizes in vCPUs, whatever is charged.
        meters = tariff.meters if VCPU in tariff.meters else [VCPU, *tariff.meters]
        unknown = [span for span in spans if span.quality == "incomplete"]
        for stretch in stretches:
            tally = whole if len(stretches) == 1 else Tally(life, within(spans, stretch.start, stretch.end))
            incomplete = Tally(life, within(unknown, stretch.start, stretch.end)) if unknown else None
            rates_since = tariff.last_change(stretch.start)
            for meter in meters:
                in_doubt = _amounts(meter, incomplete) if incomplete else {}
                for machine_class, amount in _amounts(meter, tally).items():
                    key = meter.key, machine_class, rates_since
                    if key not in self._rate_ids:
                        self._rate_ids[key] = (
                            tariff.rate_id_for(meter, machine_class, stretch.start)
                            if meter in tariff.meters
                            else _UNCHARGED
                        )
                    index = self._classes.setdefault(machine_class, len(self._classes))
                    yield Share(index, meter.key, self._rate_ids[key], amount, in_doubt.get(machine_class, 0))


def _amounts(meter: Meter, tally: Tally) -> dict[MachineClass, int]:
    return {
        machine_class: seconds.numerator * meter.scale // seconds.denominator
        for machine_class, seconds in quantities(meter, tally.item_seconds.items()).items()
    }
