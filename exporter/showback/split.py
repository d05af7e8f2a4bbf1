"""A month's showback: each account's rows add up to its invoice."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import get_args

from exporter.errors import InputError
from exporter.invoicing.detail import Detail
from exporter.invoicing.months import Months
from exporter.invoicing.report import Report
from exporter.metering.meters import CLUSTER, MEMORY, VCPU
from exporter.model.period import Period
from exporter.progress import tracked
from exporter.rating.money import from_minor_units, total
from exporter.rating.prices import Prices
from exporter.showback.cluster_rows import ClusterRows
from exporter.showback.held import held_by_day
from exporter.showback.holdings.keys import GUEST_PARTS, within_cluster
from exporter.showback.query import Allocation, IdleClass, RowKey, RowKind, Showback, ShowbackQuery
from exporter.showback.revenue import Revenue, revenue_of
from exporter.showback.weights import ClusterWeights


def showback(
    months: Months, period: Period, prices: Prices | None, max_gap: int, query: ShowbackQuery
) -> Showback:
    account = query.account
    if account is None and query.cluster is not None:
        records = months.records
        payers = records.accounts_of([records.find(query.cluster, period.start, period.end)])
        account = payers.pop() if len(payers) == 1 else None
    report = months.report(period, prices, max_gap, account=account)
    return showback_of(months, report, query)


def showback_of(
    months: Months, report: Report, query: ShowbackQuery, details: Mapping[str, Detail] | None = None
) -> Showback:
    """`details` spares reading them again."""
    period = Period.parse(report.period)
    only = None
    if query.cluster is not None:
        only = months.records.find(query.cluster, period.start, period.end, query.account)
    accounts = _chosen_accounts(report, query, only)
    details = months.details(report, accounts) if details is None else details
    splitter, invoices = _Splitter(months, query, only), report.invoices_by_account()
    rows = []
    for account in tracked(sorted(accounts), "Splitting invoices"):
        detail = details.get(account, Detail())
        rows += splitter.rows_of(account, detail, revenue_of(report, account, invoices[account], detail))
    return Showback(
        report.period,
        report.status,
        query,
        rows,
        sorted(splitter.idle_classes, key=lambda each: (-(each.amount or 0), -each.milli_cpu_seconds)),
        splitter.names,
        sorted(splitter.label_keys),
        len(report.exceptions),
    )


def _chosen_accounts(report: Report, query: ShowbackQuery, cluster_id: str | None) -> Collection[str]:
    accounts = report.chosen_accounts(query.account)
    if cluster_id is not None and not (accounts := accounts & report.accounts_by_cluster()[cluster_id]):
        whose = "" if query.account is None else f" by the account {query.account!r}"
        raise InputError(f"{report.period} has no usage of the cluster {query.cluster!r}{whose}")
    return accounts


class _Splitter:
    def __init__(self, months: Months, query: ShowbackQuery, only: str | None) -> None:
        self.idle_classes: list[IdleClass] = []
        self.names: dict[tuple[str, str], str] = {}
        self.label_keys: set[str] = set()
        self._stored = months.showback_days
        self._query = query
        self._only = only

    def rows_of(self, account: str, detail: Detail, revenue: Revenue) -> list[Allocation]:
        amounts, cpu, memory = Counter[RowKey](), Counter[RowKey](), Counter[RowKey]()
        for each in self._clusters(account, detail, revenue):
            amounts.update(each.amounts)
            cpu.update(each.quantities[VCPU.key])
            memory.update(each.quantities[MEMORY.key])
        rows = []
        for key in {**amounts, **cpu, **memory}:
            amount = _money(amounts[key], revenue)
            if key.kind == "workload":
                rows.append(Allocation(account, key, cpu[key], memory[key], amount, revenue.currency))
            elif amount != 0 or cpu[key]:
                rows.append(Allocation(account, key, cpu.get(key), memory.get(key), amount, revenue.currency))
        if self._only is None:
            rows = _joined([*rows, *self._of_account(account, revenue)])
        return sorted(rows, key=_order)

    def _clusters(self, account: str, detail: Detail, revenue: Revenue) -> Iterator[ClusterRows]:
        classes = list(map(within_cluster, detail.classes))
        for number, cluster in enumerate(detail.clusters):
            if self._only not in (None, cluster.id):
                continue
            weights = ClusterWeights(classes)
            for day, held in held_by_day(self._stored, cluster, GUEST_PARTS):
                weights.add(day, held)
            rows = ClusterRows(
                cluster.id, self._query, weights, revenue.of_clusters[number] if revenue.of_clusters else {}
            )
            self.names[account, cluster.id] = cluster.name
            self.label_keys |= rows.label_keys
            for machine_class, amount in rows.idle_amounts.items():
                cpu, percent = weights.idle[VCPU.key, machine_class], rows.idle_percent.get(machine_class, 0)
                money = _money(amount, revenue)
                self.idle_classes.append(
                    IdleClass(account, cluster.id, machine_class, cpu, percent, money, revenue.currency)
                )
            yield rows

    def _of_account(self, account: str, revenue: Revenue) -> Iterator[Allocation]:
        nowhere = (None,) * len(self._query.keys)
        for invoice, line in revenue.other_lines:
            # Where the detail was rebuilt, a late fact can leave a usage line with no cluster.
            if line.kind not in ("usage", "exempt"):
                key = RowKey("shared", line.kind, nowhere)
            elif line.meter == CLUSTER.key:
                key = RowKey("shared", CLUSTER.title, nowhere)
            else:
                key = RowKey("unallocated", None, nowhere)
            yield Allocation(account, key, None, None, line.amount, invoice.currency)


def _money(units: int, revenue: Revenue) -> Decimal | None:
    return None if revenue.of_clusters is None else from_minor_units(units, revenue.decimals)


def _joined(rows: Sequence[Allocation]) -> list[Allocation]:
    """Only the rows of lines can repeat a key, and they have no quantities."""
    alike: defaultdict[tuple[RowKey, str | None], list[Allocation]] = defaultdict(list)
    for row in rows:
        alike[row.key, row.currency].append(row)
    return [
        each[0]._replace(amount=total([row.amount for row in each])) if len(each) > 1 else each[0]
        for each in alike.values()
    ]


_RANKS = {kind: rank for rank, kind in enumerate(get_args(RowKind))}


def _order(row: Allocation) -> tuple[object, ...]:
    size = -(row.amount or 0), -(row.milli_cpu_seconds or 0)
    return row.currency or "", _RANKS[row.key.kind], *size, [each or "" for each in row.key.values]
