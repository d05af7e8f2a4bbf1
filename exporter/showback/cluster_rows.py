"""Turns one cluster's weights and its part of the invoice into rows that add up to it."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from exporter.metering.meters import CLUSTER, MEMORY, METERS, VCPU
from exporter.model.machines import LABEL_PREFIX, MachineClass
from exporter.rating.money import round_to_total
from exporter.showback.holdings.keys import FOLDED, OTHER, UNKNOWN, Holder, labels_of
from exporter.showback.query import RowKey, RowKind, ShowbackQuery
from exporter.showback.weights import PLACES, ClusterWeights


class _Cell(NamedTuple):
    """A row before rounding. Idle stays apart by class, so that the most idle classes add up to the idle rows."""

    key: RowKey
    idle_class: MachineClass | None = None


class ClusterRows:
    """Amounts are in the currency's minor unit."""

    def __init__(
        self,
        cluster_id: str,
        query: ShowbackQuery,
        weights: ClusterWeights,
        charged: Mapping[tuple[str, str], int],
    ) -> None:
        self.label_keys: set[str] = set()
        self.quantities = {VCPU.key: Counter[RowKey](), MEMORY.key: Counter[RowKey]()}
        self.amounts = Counter[RowKey]()
        self.idle_amounts = Counter[MachineClass]()
        self.idle_percent: dict[MachineClass, int] = {}
        self._id = cluster_id
        self._query = query
        self._by_class = any(
            key not in ("cluster", "namespace") and not key.startswith(LABEL_PREFIX) for key in query.keys
        )
        self._cells: dict[tuple[Holder, MachineClass | None], _Cell] = {}

        exact = self._exact_amounts(weights, charged)
        for cell, amount in zip(
            exact, round_to_total(list(exact.values()), PLACES, sum(charged.values())), strict=True
        ):
            self.amounts[cell.key] += amount
            if cell.idle_class is not None:
                self.idle_amounts[cell.idle_class] += amount
        self._add_quantities(weights)

    def _exact_amounts(
        self, weights: ClusterWeights, charged: Mapping[tuple[str, str], int]
    ) -> dict[_Cell, int]:
        lines: defaultdict[tuple[str, str], defaultdict[_Cell, int]] = defaultdict(lambda: defaultdict(int))
        of_class: defaultdict[tuple[str, str], Counter[MachineClass]] = defaultdict(Counter)
        for (meter, rate_id, machine_class), each in weights.of_lines.items():
            cells, total = lines[meter, rate_id], each.idle + each.unallocated
            for holder, weight in each.held:
                if weight:
                    cells[self._workload(holder, machine_class)] += weight
                    total += weight
            if each.idle:
                cells[_Cell(self._key("idle", machine_class), machine_class)] += each.idle
            if each.unallocated:
                cells[_Cell(self._key("unallocated", machine_class))] += each.unallocated
            of_class[meter, rate_id][machine_class] = total

        by_meter: defaultdict[str, defaultdict[_Cell, int]] = defaultdict(lambda: defaultdict(int))
        cost = Counter[MachineClass]()
        for line in {**lines, **charged}:
            cells = lines[line] or defaultdict(int, {self._unheld(line[0]): 1})
            amount, all_weights, exact = (
                charged.get(line, 0) << PLACES,
                sum(cells.values()),
                by_meter[line[0]],
            )
            for cell, weight in cells.items():
                exact[cell] += amount * weight // all_weights
            for machine_class, weight in of_class[line].items():
                cost[machine_class] += amount * weight // all_weights

        together = Counter[_Cell]()
        for exact in by_meter.values():
            together.update(_with_idle_shared(exact) if self._query.idle == "share" else exact)
        self._note_idle_percent(together, cost)
        # Nobody may have requested a meter at all, such as idle GPUs. Then all the cluster's workloads bear it.
        return _with_idle_shared(together) if self._query.idle == "share" else together

    def _note_idle_percent(self, exact: Mapping[_Cell, int], cost: Mapping[MachineClass, int]) -> None:
        for cell, amount in exact.items():
            if cell.idle_class is not None and cost[cell.idle_class]:
                self.idle_percent[cell.idle_class] = round(100 * amount / cost[cell.idle_class])

    def _add_quantities(self, weights: ClusterWeights) -> None:
        for (meter, machine_class), columns in weights.requested.items():
            sums = self.quantities[meter]
            for holder, amount in columns:
                sums[self._workload(holder, machine_class).key] += amount
        billed_classes = {machine_class for _, _, machine_class in weights.of_lines}
        kinds: tuple[tuple[RowKind, Counter[tuple[str, MachineClass]]], ...]
        kinds = ("idle", weights.idle), ("unallocated", weights.unallocated)
        for kind, amounts in kinds:
            for (meter, machine_class), amount in amounts.items():
                if (
                    machine_class in billed_classes
                    and (key := self._key(kind, machine_class)) in self.amounts
                ):
                    self.quantities[meter][key] += amount

    def _unheld(self, meter: str) -> _Cell:
        if meter == CLUSTER.key:
            return _Cell(self._key("shared", item=METERS[meter].title))
        return _Cell(self._key("unallocated"))

    def _workload(self, holder: Holder, machine_class: MachineClass) -> _Cell:
        which = holder, machine_class if self._by_class else None
        if (cell := self._cells.get(which)) is None:
            cell = self._cells[which] = _Cell(self._key("workload", machine_class, holder))
        return cell

    def _key(
        self,
        kind: RowKind,
        machine_class: MachineClass | None = None,
        holder: Holder = (),
        item: str | None = None,
    ) -> RowKey:
        labels = labels_of(holder)
        self.label_keys.update(labels)

        def value(key: str) -> str | None:
            if key == "cluster":
                return self._id
            if key != "namespace" and not key.startswith(LABEL_PREFIX):
                return None if machine_class is None else machine_class.dimension(key)
            if not holder or holder == FOLDED:
                return OTHER if holder else None
            return holder[0] if key == "namespace" else labels.get(key.removeprefix(LABEL_PREFIX), UNKNOWN)

        return RowKey(kind, item, tuple(map(value, self._query.keys)))


def _with_idle_shared(exact: Mapping[_Cell, int]) -> dict[_Cell, int]:
    """In proportion to what each workload costs already. If they cost nothing, idle stays as it is."""
    held, idle = (
        sum(amount for cell, amount in exact.items() if cell.key.kind == kind)
        for kind in ("workload", "idle")
    )
    if not held:
        return dict(exact)
    return {
        cell: amount + idle * amount // held if cell.key.kind == "workload" else amount
        for cell, amount in exact.items()
        if cell.key.kind != "idle"
    }
