"""One account's month, with each cluster's usage valued exactly at what its invoice charged for a unit."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from fractions import Fraction

from attrs import Factory, define
from msgspec.structs import replace

from exporter.invoicing.detail import ClusterDetail, Day, Detail
from exporter.invoicing.report import Report
from exporter.metering.meters import METERS
from exporter.model.machines import MachineClass
from exporter.model.period import Period
from exporter.model.spans import HOUR
from exporter.rating.lines import Invoice, Line, LineKind
from exporter.rating.money import exact_sum
from exporter.rating.price_file import decimals_of
from exporter.rating.tariff import Tariff

Usage = tuple[str, MachineClass]  # a meter and a class


@define
class Valued:
    amount: int = 0  # as in a Share
    value: Fraction = Factory(Fraction)


class Valuation:
    def __init__(self, report: Report, invoice: Invoice, detail: Detail) -> None:
        assert report.prices
        self.report = report
        self.period = Period.parse(report.period)
        self.tariff = Tariff(report.prices, invoice.account)
        # An invoice in another currency holds at most corrections and credits, and none of this month's usage.
        self.is_charged_here = self.tariff.currency == invoice.currency
        self.classes = detail.classes
        self.decimals = decimals_of(invoice.currency or "")
        # Recovered Nodes are a cause of their own, so they are kept out of the pools' sizes.
        self.clusters = {
            cluster.id: replace(cluster, days=list(map(_unrecovered, cluster.days)))
            for cluster in detail.clusters
        }
        self._lines = invoice.lines
        self._prices = _unit_prices(line for line in invoice.lines if line.kind == "usage")
        self.usage = {key: self._valued(cluster) for key, cluster in self.clusters.items()}
        self.recovered = {cluster.id: self._recovered(cluster) for cluster in detail.clusters}

    def sum_of(self, kind: LineKind) -> Fraction:
        return exact_sum(line.amount for line in self._lines if line.kind == kind)

    def prepaid_value(self) -> Fraction:
        usage = (line for line in self._lines if line.kind == "usage")
        return sum(
            (line.prepaid_seconds * self._prices[line.meter, line.rate.id] for line in usage if line.rate),
            Fraction(),
        )

    def value_of(self, cluster_id: str) -> Fraction:
        recovered = sum(self.recovered.get(cluster_id, {}).values(), Fraction())
        return sum((valued.value for valued in self.usage.get(cluster_id, {}).values()), recovered)

    def is_exempt(self, usage: Usage) -> bool:
        return self.tariff.is_exempt(METERS[usage[0]], usage[1])

    def price_of(self, cluster_id: str, usage: Usage) -> Fraction | None:
        """The unit price that this month charged for the usage, or else its rate at the end. None without a rate."""
        if own := self.usage.get(cluster_id, {}).get(usage):
            return own.value / own.amount
        meter, machine_class = METERS[usage[0]], usage[1]
        if meter not in self.tariff.meters or self.is_exempt(usage):
            return Fraction()
        if (chosen := self.tariff.rate_for(meter, machine_class, self.period.end - 1)) is None:
            return None
        listed = Fraction(chosen.rate.first_price) / (Fraction(chosen.rate.per) * HOUR * meter.scale)
        return self._prices.get((meter.key, chosen.id), listed)

    def _valued(self, cluster: ClusterDetail) -> dict[Usage, Valued]:
        amounts = Counter[tuple[str, int, str]]()
        for share in (share for day in cluster.days for share in day.shares):
            amounts[share.meter, share.class_index, share.rate_id] += share.amount
        found: defaultdict[Usage, Valued] = defaultdict(Valued)
        for (meter, index, rate_id), amount in amounts.items():
            valued = found[meter, self.classes[index]]
            valued.amount += amount
            valued.value += amount * self._prices.get((meter, rate_id), 0)
        return dict(found)

    def _recovered(self, cluster: ClusterDetail) -> dict[int, Fraction]:
        """The value of the cluster's recovered usage, by day."""
        values = defaultdict[int, Fraction](Fraction)
        for day in cluster.days:
            for share in day.shares:
                if share.recovered:
                    values[day.start] += share.recovered * self._prices.get((share.meter, share.rate_id), 0)
        return dict(values)


def _unrecovered(day: Day) -> Day:
    if not (day.amended_seconds and any(share.recovered for share in day.shares)):
        return day
    shares = [
        replace(share, amount=rest, while_incomplete=min(share.while_incomplete, rest))
        for share in day.shares
        if (rest := share.amount - share.recovered) > 0
    ]
    return replace(day, amended_seconds=0, shares=shares)


def _unit_prices(lines: Iterable[Line]) -> dict[tuple[str | None, str], Fraction]:
    """The price for one unit of `Share.amount`, by meter and rate. With tiers it is the month's average."""
    by_rate: defaultdict[tuple[str, str], list[Line]] = defaultdict(list)
    for line in lines:
        if line.rate and line.meter:
            by_rate[line.meter, line.rate.id].append(line)
    prices: dict[tuple[str | None, str], Fraction] = {}
    for (meter, rate_id), tiers in by_rate.items():
        units = exact_sum(line.quantity for line in tiers)
        value = sum(Fraction(line.quantity or 0) * Fraction(line.price or 0) for line in tiers)
        average = Fraction(value, units) if units else Fraction(tiers[0].price or 0)
        prices[meter, rate_id] = average / (Fraction(tiers[0].per or 1) * HOUR * METERS[meter].scale)
    return prices
