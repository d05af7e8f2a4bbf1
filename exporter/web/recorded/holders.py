"""An account's showback as its page shows it: the part of each kind, and a table of who held what."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from attrs import evolve, frozen

from exporter.model.machines import LABEL_PREFIX
from exporter.reports import showback
from exporter.showback.query import DEFAULT_KEYS, Allocation, RowKind, Showback
from exporter.web.links import Links
from exporter.web.table import Column, Table, TableView


class HolderRow(NamedTuple):
    row: Allocation
    name: str
    place: str  # what the other keys say of it

    @property
    def text(self) -> str:
        return f"{self.name} {self.place} {self.row.key.kind}"


class KindTotal(NamedTuple):
    kind: RowKind
    amount: Decimal | None
    start: float  # in percent of the bar
    width: float


@frozen
class Holders:
    result: Showback
    rows: Sequence[HolderRow]
    parts: Mapping[str, Sequence[KindTotal]]  # by currency
    notes: Sequence[str]

    @classmethod
    def of(cls, result: Showback) -> "Holders":
        return cls(
            result,
            [_named(result, row) for row in result.rows],
            {
                currency: _parts(rows)
                for currency, rows in showback.by_currency(result.rows).items()
                if currency
            },
            list(showback.notes(evolve(result, exceptions=0))),  # The page lists the exceptions themselves.
        )

    @property
    def choices(self) -> dict[str, Sequence[str]]:
        """The keys that the page offers to split by, under their titles."""
        labels = {f"label {key}": [LABEL_PREFIX + key] for key in self.result.label_keys}
        return {
            "namespace": DEFAULT_KEYS,
            "cluster": ["cluster"],
            "instance type": ["instance_type"],
            **labels,
        }

    async def view(self, links: Links) -> TableView[HolderRow]:
        return await _HOLDERS.view(links, self.rows)


_HOLDERS = Table[HolderRow](
    id="showback",
    prefix="showback_",
    columns=[
        Column("name", "Held by", lambda holder: holder.text),
        Column("cpu", "CPU-hours", lambda holder: holder.row.milli_cpu_seconds, numeric=True),
        Column("memory", "GiB-hours", lambda holder: holder.row.memory_kib_seconds, numeric=True),
        Column(
            "amount",
            "Amount",
            lambda holder: holder.row.amount,
            numeric=True,
            unit=lambda holder: holder.row.currency or "",
        ),
    ],
    default_sort="-amount",
    tie=lambda holder: (-(holder.row.milli_cpu_seconds or 0), holder.text),
    text=lambda holder: holder.text,
    page_size=15,
)


def _named(result: Showback, row: Allocation) -> HolderRow:
    shown = zip(result.query.keys, row.key.values, showback.shown_values(result, row), strict=True)
    if row.key.kind != "workload":
        return HolderRow(row, row.key.item or "", ", ".join(text for _, value, text in shown if value))
    names = [text if value else f"(no {key.removeprefix(LABEL_PREFIX)})" for key, value, text in shown]
    return HolderRow(row, names[-1] if names else "Workloads", ", ".join(names[:-1]))


def _parts(rows: Sequence[Allocation]) -> list[KindTotal]:
    """A credit can make a part negative, which takes no room in the bar."""
    sums = showback.sums_by_kind(rows)
    sizes = {kind: max(float(amount or 0), 0) for kind, amount in sums.items()}
    parts, start = [], 0.0
    for kind, amount in sums.items():
        width = 100 * sizes[kind] / (sum(sizes.values()) or 1)
        parts.append(KindTotal(kind, amount, round(start, 2), round(width, 2)))
        start += width
    return parts
