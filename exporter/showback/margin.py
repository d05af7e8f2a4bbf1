"""Sets each cluster's revenue beside what its control plane, and its VMs, requested in the management cluster."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from exporter.errors import InputError
from exporter.invoicing.detail import ClusterDetail
from exporter.invoicing.months import Months
from exporter.metering.meters import MEMORY, STORAGE, VCPU, Meter
from exporter.model.period import Period
from exporter.model.spans import HOUR
from exporter.rating.money import in_minor_units, rounded, split_units, total
from exporter.rating.prices import CostList, Costs, Prices
from exporter.showback.held import held_by_day
from exporter.showback.holdings.journal import Part
from exporter.showback.revenue import Revenue, revenue_of
from exporter.usage.cloud.comparison import Export
from exporter.usage.cloud.costs import MachineCost, machine_costs

_RESOURCES: Mapping[str, tuple[Meter, Part]] = {
    "cpu": (VCPU, "control_plane_pods"),
    "memory": (MEMORY, "control_plane_pods"),
    "storage": (STORAGE, "control_plane_volumes"),
}
_PARTS = {part for _, part in _RESOURCES.values()}


class Margin(Struct, frozen=True):
    """One cluster's row, or one for an account's charges that no cluster bears. The fields are the JSON keys."""

    id: str | None
    namespace: str | None
    name: str | None
    account: str
    revenue: Decimal | None
    cost: Decimal | None
    margin: Decimal | None
    currency: str | None
    # The part of the revenue that is minimums, one-offs, credits and corrections.
    shared_revenue: Decimal | None
    # This covers only the time that is on record, and is in `cost_currency`.
    recorded_cost: Decimal | None = None
    cost_currency: str | None = None
    unrecorded_seconds: int = 0
    cpu_seconds: float | None = None
    memory_gib_seconds: float | None = None
    storage_gib_seconds: float | None = None
    # With a cloud's bill: what the cluster's instances cost, in the bill's currency. None if some are lacking.
    machine_cost: Decimal | None = None
    machine_cost_currency: str | None = None


class Margins(NamedTuple):
    clusters: Sequence[Margin]  # by currency, and then with the lowest margin first
    exceptions: int  # An open month's exceptions put its revenue in doubt.
    has_cloud_bill: bool = False
    unseen: Sequence[Margin] = ()  # whose control plane is not on record for long enough
    lacking: Sequence[Margin] = ()  # whose machines the cloud's bill lacks
    elsewhere: Sequence[Margin] = ()  # whose machines are on no platform that it covers


def margins(
    months: Months,
    period: Period,
    prices: Prices,
    costs: CostList,
    max_gap: int,
    only: str | None = None,
    export: Export | None = None,
) -> Margins:
    """A row for each cluster of each account, or of `only` one. An account's revenue adds up to its invoice."""
    if not (costs.general or costs.of_accounts):
        raise InputError("the price file has no costs; add a line like `costs: {cpu: 0.04, memory: 0.005}`")
    report = months.report(period, prices, max_gap, account=only)
    invoices, accounts = report.invoices_by_account(), report.chosen_accounts(only)
    machines = machine_costs(months.records, export, only) if export else {}
    found, unseen, lacking, elsewhere = (list[Margin]() for _ in range(4))
    for account, detail in months.each_detail(report, accounts):
        revenue = revenue_of(report, account, invoices[account], detail)
        own_costs = costs.of_accounts.get(account, costs.general)
        shares = _shared_out(revenue)
        for number, cluster in enumerate(detail.clusters):
            use = _Use(months, cluster, max_gap)
            earned = sum(revenue.of_clusters[number].values()) if revenue.of_clusters else 0
            row = _margin(account, cluster, revenue, earned, shares[number] if shares else 0, use, own_costs)
            if row.cost is None and row.cost_currency == row.currency:
                unseen.append(row)
            if export and (machine_cost := machines.get((cluster.id, account))):
                row = _with_machines(row, machine_cost, export.bill.currency, revenue.decimals)
                lacking += [] if machine_cost.is_whole else [row]
            elif export:
                elsewhere.append(row)
            found.append(row)
        found += _without_cluster(account, revenue, is_shared_out=bool(shares))
    found.sort(key=lambda row: (row.currency or "", row.margin is None, row.margin or 0))
    exceptions = 0 if report.status == "closed" else len(report.exceptions)
    return Margins(found, exceptions, export is not None, unseen, lacking, elsewhere)


def _with_machines(row: Margin, machines: MachineCost, currency: str | None, decimals: int) -> Margin:
    """The row with its machines' cost added. The cost is unknown if the bill lacks some, or is in another currency.

    `recorded_cost` gains what the bill has, so it stays a lower bound.
    """
    amount = rounded(machines.amount, decimals if currency == row.currency else max(decimals, 2))
    is_usable = machines.is_whole and (currency == row.currency or not machines.amount)
    cost = total([row.cost, rounded(machines.amount, decimals)]) if is_usable else None
    adds_to_record = currency is not None and currency == row.cost_currency and machines.amount
    return replace(
        row,
        cost=cost,
        margin=None if cost is None else total([row.revenue, cost.copy_negate()]),
        recorded_cost=total([row.recorded_cost or Decimal(0), amount])
        if adds_to_record
        else row.recorded_cost,
        machine_cost=amount if machines.is_whole else None,
        machine_cost_currency=currency,
    )


class _Use:
    """Unit-seconds in the management cluster, by resource. One that was never in view is absent."""

    def __init__(self, months: Months, cluster: ClusterDetail, max_gap: int) -> None:
        sums, seen = Counter[tuple[Part, str]](), Counter[Part]()
        for part in _PARTS:
            for held in held_by_day(months.showback_days, cluster, part, for_provider=True):
                seen[part] += held.seconds
                for block in held.blocks:
                    sums.update({(part, meter): sum(column) for meter, column in block.held.items()})
        life = sum(day.seconds for day in cluster.days)
        self.unrecorded = {name: life - seen[part] for name, (_, part) in _RESOURCES.items()}
        self.recorded = {
            name: Fraction(sums[part, meter.key], meter.request_scale)
            for name, (meter, part) in _RESOURCES.items()
            if seen[part]
        }
        # Every restart leaves a gap. Up to `max_gap` in all is taken to be like the rest of the month.
        self.whole = {
            name: amount * life / (life - self.unrecorded[name])
            for name, amount in self.recorded.items()
            if self.unrecorded[name] <= max_gap
        }


def _margin(
    account: str,
    cluster: ClusterDetail,
    revenue: Revenue,
    earned: int,
    shared: int,
    use: _Use,
    costs: Costs | None,
) -> Margin:
    priced = {name: price for name, price in costs.prices.items() if price} if costs else {}

    def cost_of(quantities: Mapping[str, Fraction]) -> Decimal | None:
        exact = (quantities.get(name, 0) * Fraction(price) / HOUR for name, price in priced.items())
        return rounded(sum(exact, Fraction()), costs.decimals) if costs else None

    # Nothing is converted, so costs in another currency give no margin.
    is_known = costs and costs.currency == revenue.currency and priced.keys() <= use.whole.keys()
    cost = cost_of(use.whole) if is_known else None
    amount = revenue.money(earned + shared)
    cpu, memory, storage = (
        round(float(use.whole[name]), 3) if name in use.whole else None for name in _RESOURCES
    )
    return Margin(
        id=cluster.id,
        namespace=cluster.namespace,
        name=cluster.name,
        account=account,
        revenue=amount,
        cost=cost,
        margin=None if cost is None else total([amount, cost.copy_negate()]),
        currency=revenue.currency,
        shared_revenue=revenue.money(shared),
        recorded_cost=cost_of(use.recorded) if priced.keys() & use.recorded.keys() else None,
        cost_currency=costs.currency if costs else None,
        unrecorded_seconds=max(use.unrecorded[name] for name in priced or _RESOURCES),
        cpu_seconds=cpu,
        memory_gib_seconds=memory,
        storage_gib_seconds=storage,
    )


def _shared_out(revenue: Revenue) -> Sequence[int]:
    """Each cluster's part of the whole account's lines: by its usage, or equal parts if none cost anything."""
    if not revenue.of_clusters:
        return ()
    lines = (line for invoice, line in revenue.other_lines if invoice.currency == revenue.currency)
    units = sum(in_minor_units(line.amount or Decimal(0), revenue.decimals) for line in lines)
    weights = [sum(by_line.values()) for by_line in revenue.of_clusters]
    return split_units(units, weights if any(weights) else [1] * len(weights))


def _without_cluster(account: str, revenue: Revenue, *, is_shared_out: bool) -> Iterator[Margin]:
    for currency in dict.fromkeys(invoice.currency for invoice, _ in revenue.other_lines):
        if not (is_shared_out and currency == revenue.currency):
            amount = total(
                [line.amount for invoice, line in revenue.other_lines if invoice.currency == currency]
            )
            nothing = None if amount is None else amount - amount
            yield Margin(None, None, None, account, amount, nothing, amount, currency, amount)
