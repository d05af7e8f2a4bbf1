"""A month's showback: each account's rows add up to its invoice."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import get_args

from msgspec import Struct

from exporter.errors import OptionError
from exporter.invoicing.detail import Detail
from exporter.invoicing.months import Months
from exporter.invoicing.report import Report
from exporter.metering.meters import CLUSTER, VCPU
from exporter.model.machines import DIMENSIONS, LABEL_PREFIX, MachineClass
from exporter.model.period import Period
from exporter.rating.money import round_to_total, total
from exporter.rating.prices import Prices
from exporter.showback.held import held_by_day
from exporter.showback.holdings.days import holders_in
from exporter.showback.holdings.journal import (
    FOLDED,
    OTHER,
    UNKNOWN,
    Holder,
    labels_of,
    within_cluster,
)
from exporter.showback.query import Allocation, IdleClass, RowKey, RowKind, Showback, ShowbackQuery
from exporter.showback.revenue import Revenue, revenue_of
from exporter.showback.weights import PLACES, ClusterWeights
from exporter.usage.lookup import find_cluster

_Line = tuple[str, str]  # a meter and a rate


class _Cell(Struct, frozen=True, cache_hash=True, gc=False):
    """A row before rounding. Idle stays apart by class, so that the most idle classes add up to the idle rows."""

    key: RowKey
    idle_class: MachineClass | None = None


def showback(
    months: Months, period: Period, prices: Prices | None, max_gap: int, query: ShowbackQuery
) -> Showback:
    account = query.account
    if account is None and query.cluster is not None:
        records = months.records
        payers = records.accounts_of([find_cluster(records, query.cluster, period.start, period.end)])
        account = payers.pop() if len(payers) == 1 else None
    report = months.report(period, prices, max_gap, account=account)
    return showback_of(months, report, query)


def showback_of(
    months: Months, report: Report, query: ShowbackQuery, details: Mapping[str, Detail] | None = None
) -> Showback:
    """The showback of a report that is at hand. Giving `details` spares reading them again."""
    period = Period.parse(report.period)
    only = None
    if query.cluster is not None:
        only = find_cluster(months.records, query.cluster, period.start, period.end, query.account)
    accounts = _chosen_accounts(report, query, only)
    splitter, invoices = _Splitter(months, query, only), report.invoices_by_account()
    rows = []
    for account, detail in months.each_detail(report, accounts, details):
        rows += splitter.rows_of(account, detail, revenue_of(report, account, invoices[account], detail))
    return Showback(
        report.period,
        report.status,
        query,
        rows,
        sorted(splitter.idle_classes, key=lambda idle: (-(idle.amount or 0), -idle.milli_cpu_seconds)),
        splitter.names,
        sorted({label.partition("=")[0] for label in splitter.labels}),
        len(report.exceptions),
        months.records.viewer.is_staff,
    )


def _chosen_accounts(report: Report, query: ShowbackQuery, cluster_id: str | None) -> Collection[str]:
    accounts = report.chosen_accounts(query.account)
    if cluster_id is not None and not (accounts := accounts & report.accounts_by_cluster()[cluster_id]):
        whose = "" if query.account is None else f" by the account {query.account!r}"
        raise OptionError(f"{report.period} has no usage of the cluster {query.cluster!r}{whose}", "cluster")
    return accounts


class _Splitter:
    def __init__(self, months: Months, query: ShowbackQuery, only: str | None) -> None:
        self.idle_classes: list[IdleClass] = []
        self.names: dict[tuple[str, str], str] = {}
        self.labels: set[str] = set()
        self._stored = months.showback_days
        self._query = query
        self._only = only

    def rows_of(self, account: str, detail: Detail, revenue: Revenue) -> list[Allocation]:
        amounts, cpu, memory = (defaultdict[RowKey, int](int) for _ in range(3))
        classes = list(map(within_cluster, detail.classes))
        for number, cluster in enumerate(detail.clusters):
            if self._only in (None, cluster.id):
                weights = ClusterWeights(classes)
                weights.add(cluster.days, partial(held_by_day, self._stored, cluster))
                split = _ClusterSplit(cluster.id, self._query, weights, self.labels)
                idle = split.add_to(
                    amounts, cpu, memory, revenue.of_clusters[number] if revenue.of_clusters else {}
                )
                self.names[account, cluster.id] = cluster.name
                for machine_class, percent, units in idle:
                    figures = weights.idle_cpu[machine_class], percent, revenue.money(units), revenue.currency
                    self.idle_classes.append(IdleClass(account, cluster.id, machine_class, *figures))
        rows = {}
        for key in {**amounts, **cpu, **memory}:
            amount, lacking = revenue.money(amounts[key]), 0 if key.kind == "workload" else None
            if key.kind == "workload" or amount != 0 or cpu.get(key):
                quantities = cpu.get(key, lacking), memory.get(key, lacking)
                rows[key, revenue.currency] = Allocation(account, key, *quantities, amount, revenue.currency)
        for row in self._of_no_cluster(account, revenue) if self._only is None else ():
            same = rows.get((row.key, row.currency))
            rows[row.key, row.currency] = (
                same._replace(amount=total([same.amount, row.amount])) if same else row
            )
        return sorted(rows.values(), key=_order)

    def _of_no_cluster(self, account: str, revenue: Revenue) -> Iterator[Allocation]:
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


class _ClusterSplit:
    """Turns one cluster's weights and its part of the invoice into rows that add up to that part."""

    def __init__(
        self, cluster_id: str, query: ShowbackQuery, weights: ClusterWeights, labels: set[str]
    ) -> None:
        """The labels of the holders are added to `labels`."""
        self._id = cluster_id
        self._query = query
        self._weights = weights
        self._labels = labels
        self._by_class = any(key in DIMENSIONS for key in query.keys)
        self._of_holder: dict[tuple[Holder, MachineClass | None], _Cell] = {}
        self._of_block: dict[tuple[bytes, MachineClass], list[_Cell]] = {}

    def add_to(
        self,
        amounts: dict[RowKey, int],
        cpu: dict[RowKey, int],
        memory: dict[RowKey, int],
        charged: Mapping[_Line, int],
    ) -> list[tuple[MachineClass, int, int]]:
        """Add the cluster's figures to the three sums. Amounts are in the minor unit.

        Return each class that has idle cost, with that cost as a percent of the class's, and as an amount.
        """
        weights, idle = self._weights, []
        exact, cost = self._exact_amounts(charged)
        for (cell, fine), units in zip(
            exact.items(), round_to_total(list(exact.values()), PLACES, sum(charged.values())), strict=True
        ):
            amounts[cell.key] += units
            if (idle_class := cell.idle_class) is not None:
                idle.append(
                    (idle_class, round(100 * fine / cost[idle_class]) if cost[idle_class] else 0, units)
                )
        for machine_class, meter, (names, column) in weights.requested():
            sums = cpu if meter == VCPU.key else memory
            for cell, amount in zip(self._workloads(names, machine_class), column, strict=True):
                sums[cell.key] += amount
        keys = {cell.key for cell in exact}
        others: Sequence[tuple[RowKind, dict[RowKey, int], Mapping[MachineClass, int]]] = (
            ("idle", cpu, weights.idle_cpu),
            ("idle", memory, weights.idle_memory),
            ("unallocated", cpu, weights.unallocated_cpu),
        )
        for kind, sums, by_class in others:
            for machine_class, amount in by_class.items():
                if machine_class in cost and (key := self._key(kind, machine_class)) in keys:
                    sums[key] += amount
        return idle

    def _exact_amounts(
        self, charged: Mapping[_Line, int]
    ) -> tuple[Mapping[_Cell, int], Mapping[MachineClass, int]]:
        """The cost of each cell, and of each billed class, in minor units shifted left by `PLACES`."""
        lines = defaultdict[_Line, defaultdict[_Cell, int]](lambda: defaultdict(int))
        of_class = defaultdict[_Line, dict[MachineClass, int]](dict)
        for (meter, rate_id, machine_class), weights in self._weights.of_lines.items():
            cells, whole = lines[meter, rate_id], weights.idle + weights.unallocated
            for names, column in weights.of_holders():
                whole += sum(column)
                for cell, weight in zip(self._workloads(names, machine_class), column, strict=True):
                    if weight:
                        cells[cell] += weight
            if weights.idle:
                cells[_Cell(self._key("idle", machine_class), machine_class)] += weights.idle
            if weights.unallocated:
                cells[_Cell(self._key("unallocated", machine_class))] += weights.unallocated
            of_class[meter, rate_id][machine_class] = whole

        by_meter = defaultdict[str, defaultdict[_Cell, int]](lambda: defaultdict(int))
        cost = defaultdict[MachineClass, int](int)
        for line in {**lines, **charged}:
            if not (cells := lines[line]):
                is_shared = line[0] == CLUSTER.key
                key = self._key("shared", item=CLUSTER.title) if is_shared else self._key("unallocated")
                cells[_Cell(key)] = 1
            amount, whole, exact = charged.get(line, 0) << PLACES, sum(cells.values()), by_meter[line[0]]
            for cell, weight in cells.items():
                exact[cell] += amount * weight // whole
            for machine_class, weight in of_class[line].items():
                cost[machine_class] += amount * weight // whole

        together = defaultdict[_Cell, int](int)
        for exact in by_meter.values():
            for cell, amount in self._with_idle_shared(exact).items():
                together[cell] += amount
        # Nobody may have requested a meter at all, such as idle GPUs. Then all the cluster's workloads bear it.
        return self._with_idle_shared(together), cost

    def _with_idle_shared(self, exact: Mapping[_Cell, int]) -> Mapping[_Cell, int]:
        """The amounts with idle cost spread over the workloads by their cost, if the query asks and they have any."""

        def cost_of(kind: RowKind) -> int:
            return sum(amount for cell, amount in exact.items() if cell.key.kind == kind)

        if self._query.idle != "share" or not (held := cost_of("workload")):
            return exact
        idle = cost_of("idle")
        return {
            cell: amount + idle * amount // held if cell.key.kind == "workload" else amount
            for cell, amount in exact.items()
            if cell.key.kind != "idle"
        }

    def _workloads(self, names: bytes, machine_class: MachineClass) -> list[_Cell]:
        """The cell of each of a block's holders."""
        if (cells := self._of_block.get((names, machine_class))) is None:
            cells = self._of_block[names, machine_class] = []
            for holder in holders_in(names):
                which = holder, machine_class if self._by_class else None
                if (cell := self._of_holder.get(which)) is None:
                    cell = self._of_holder[which] = _Cell(self._key("workload", machine_class, holder))
                    self._labels.update(holder[1:])
                cells.append(cell)
        return cells

    def _key(
        self,
        kind: RowKind,
        machine_class: MachineClass | None = None,
        holder: Holder = (),
        item: str | None = None,
    ) -> RowKey:
        values: list[str | None] = []
        for key in self._query.keys:
            if key == "cluster":
                values.append(self._id)
            elif key in DIMENSIONS:
                values.append(None if machine_class is None else machine_class.dimension(key))
            elif not holder or holder == FOLDED:
                values.append(OTHER if holder else None)
            elif key == "namespace":
                values.append(holder[0])
            else:
                values.append(labels_of(holder).get(key.removeprefix(LABEL_PREFIX), UNKNOWN))
        return RowKey(kind, item, tuple(values))


_RANKS = {kind: rank for rank, kind in enumerate(get_args(RowKind))}


def _order(row: Allocation) -> tuple[object, ...]:
    size = -(row.amount or 0), -(row.milli_cpu_seconds or 0)
    return row.currency or "", _RANKS[row.key.kind], *size, [value or "" for value in row.key.values]
