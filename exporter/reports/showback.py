"""`showback`: who held what was billed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, get_args

import msgspec
from attrs import frozen

from exporter.invoicing.months import Months
from exporter.metering.meters import MEMORY, VCPU
from exporter.model.display import counted, hours
from exporter.model.machines import LABEL_PREFIX
from exporter.model.period import Period
from exporter.rating.money import total
from exporter.reports import words
from exporter.reports.options import (
    ACCOUNT,
    CLUSTER,
    FORMAT,
    MAX_GAP,
    PERIOD,
    ROW_LIMIT,
    Option,
    choice,
    keys,
)
from exporter.reports.question import Answer, Pricing, Question, safe_name
from exporter.reports.text import csv_text, json_text, lines, money, number, table
from exporter.showback.holdings.journal import UNKNOWN
from exporter.showback.query import (
    DEFAULT_KEYS,
    KEYS,
    Allocation,
    Idle,
    RowKind,
    Showback,
    ShowbackQuery,
    parse_keys,
)
from exporter.showback.split import showback


@frozen(kw_only=True, slots=False)
class ShowbackQuestion(Question):
    """Each invoice, split among the namespaces or teams that held the capacity."""

    name = "showback"
    is_for_customers = True

    period: Period | None = PERIOD.field()
    by: tuple[str, ...] = Option(
        keys(parse_keys, "label:team"), f"Split by {', '.join(KEYS)} or label:KEY.", ",".join(DEFAULT_KEYS)
    ).field()
    account: str | None = ACCOUNT.field()
    cluster: str | None = CLUSTER.field()
    idle: Idle = Option(
        choice(["separate", "share"]),
        "Give what nobody requested a row of its own, or share it among each cluster's workloads.",
        "separate",
    ).field()
    top: int = Option(ROW_LIMIT, "Rows in each part of the table. JSON and CSV have every row.", "20").field()
    format: str = FORMAT.field()
    max_gap: int = MAX_GAP.field()

    def result(self, months: Months, pricing: Pricing | None) -> Showback:
        query = ShowbackQuery(self.by, self.account, self.cluster, self.idle)
        return showback(months, self.month, self.prices(months, pricing), self.max_gap, query)

    def answer(self, months: Months, pricing: Pricing | None, width: int | None = None) -> Answer:
        result = self.result(months, pricing)
        name = self.file_name(safe_name(self.account))
        return Answer(render(result, self.format, self.top, width), name, tuple(notes(result)))


_WHY_UNKNOWN = "; it takes `serve --allocation-label`, and the right to list the guest's Namespaces"
KINDS: Sequence[RowKind] = get_args(RowKind)
KIND_TITLES = dict(zip(KINDS, ("Workloads", "Idle", "Unallocated", "Shared"), strict=True))


class HeldTotals(NamedTuple):
    """The sums of some rows in one currency, with the hours as text."""

    cpu_hours: str | None
    memory_hours: str | None
    amount: Decimal | None


def render(result: Showback, output_format: str, top: int, width: int | None) -> str:
    if output_format == "table":
        return _tables(result, top, width) if result.rows else lines("No usage in that month.")
    keys = result.query.keys
    figures = ("cpu_seconds", "memory_gib_seconds", "amount", "currency")
    columns = ["account", "kind", *keys, *figures, "item", *(["cluster_name"] if "cluster" in keys else [])]

    def cells(row: Allocation) -> Iterator[object]:
        yield from (row.account, row.key.kind, *row.key.values)
        yield number(row.milli_cpu_seconds, VCPU.request_scale)
        yield number(row.memory_kib_seconds, MEMORY.request_scale)
        yield from (row.amount, row.currency, row.key.item)
        if "cluster" in keys:
            yield result.cluster_names.get((row.account, row.key.values[keys.index("cluster")] or ""))

    if output_format == "csv":
        return csv_text(columns, map(cells, result.rows))
    rows = msgspec.to_builtins([dict(zip(columns, cells(row), strict=True)) for row in result.rows])
    return json_text(
        {"period": result.period, "status": result.status, "rows": rows, "notes": list(notes(result))}
    )


def notes(result: Showback) -> Iterator[str]:
    for fact, advice in _notes_with_advice(result):
        yield fact + advice if result.for_staff else fact


def _notes_with_advice(result: Showback) -> Iterator[tuple[str, str]]:
    if result.exceptions and result.status != "closed":
        yield f"{result.period} has {counted(result.exceptions, 'exception')}", "; see `close --dry-run`"
    if any(row.key.kind == "workload" for row in result.rows):
        for at, key in enumerate(result.query.keys):
            name = key.removeprefix(LABEL_PREFIX)
            if key.startswith(LABEL_PREFIX) and name not in result.label_keys:
                known = f"it has {', '.join(result.label_keys)}" if result.label_keys else "it has none"
                yield f"the label {name!r} is not on record for this month ({known})", _WHY_UNKNOWN
            elif key.startswith(LABEL_PREFIX) and any(row.key.values[at] == UNKNOWN for row in result.rows):
                yield f"the label {name!r} is {UNKNOWN} for part of this month", _WHY_UNKNOWN
    elif not any(row.key.kind == "idle" for row in result.rows) and result.cluster_names:
        yield (
            "no pods are on record for this month",
            ": `serve` did not read them, or their detail was pruned",
        )


def sum_of(rows: Sequence[Allocation]) -> HeldTotals:
    def in_hours(amounts: Iterable[int | None], scale: int) -> str | None:
        known = [amount for amount in amounts if amount is not None]
        return hours(Fraction(sum(known), scale)) if known else None

    return HeldTotals(
        in_hours((row.milli_cpu_seconds for row in rows), VCPU.request_scale),
        in_hours((row.memory_kib_seconds for row in rows), MEMORY.request_scale),
        total([row.amount for row in rows]),
    )


def sums_by_kind(rows: Sequence[Allocation]) -> dict[RowKind, Decimal | None]:
    """The total amount of each kind that occurs among the rows."""
    amounts = defaultdict[RowKind, list[Decimal | None]](list)
    for row in rows:
        amounts[row.key.kind].append(row.amount)
    return {kind: total(amounts[kind]) for kind in KINDS if kind in amounts}


def shown_values(result: Showback, row: Allocation) -> list[str]:
    return [
        result.cluster_names[row.account, value] if key == "cluster" and value else value or "-"
        for key, value in zip(result.query.keys, row.key.values, strict=True)
    ]


def largest_holders(rows: Iterable[Allocation]) -> list[Allocation]:
    holders = (row for row in rows if row.key.kind == "workload")
    return sorted(holders, key=lambda row: (-(row.amount or 0), -(row.milli_cpu_seconds or 0)))


def by_currency(rows: Iterable[Allocation]) -> dict[str | None, list[Allocation]]:
    found: defaultdict[str | None, list[Allocation]] = defaultdict(list)
    for row in rows:
        found[row.currency].append(row)
    return dict(sorted(found.items(), key=lambda pair: -len(pair[1])))


def _tables(result: Showback, top: int, width: int | None) -> str:
    sections = []
    for currency, rows in by_currency(result.rows).items():
        unit = f", in {currency}" if currency else ""
        tables = {
            "Largest holders": _holders(result, rows, top, width),
            "Most idle": _most_idle(result, currency, top, width),
            "Totals": _totals(rows, top, width) if currency else "",
        }
        sections += [
            lines(f"{title} of {result.period}{unit}", "") + text for title, text in tables.items() if text
        ]
    return "\n".join(sections) or lines("No pods are on record for that month.")


def _table(
    names: Sequence[str], figures: Sequence[str], rows: Sequence[Sequence[object]], width: int | None
) -> str:
    """Cells beyond the last header are left out, which is how a month without prices loses its amounts."""
    headers = (*names, *figures)
    return table(headers, (row[: len(headers)] for row in rows), figures, width) if rows else ""


def _holders(result: Showback, rows: Sequence[Allocation], top: int, width: int | None) -> str:
    def cells(names: Sequence[str], group: Sequence[Allocation]) -> Sequence[object]:
        summed = sum_of(group)
        return *names, summed.cpu_hours, summed.memory_hours, money(summed.amount)

    holders, keys = largest_holders(rows), result.query.keys
    found = [cells([row.account, *shown_values(result, row)], [row]) for row in holders[:top]]
    if rest := holders[top:]:
        found.append(cells([f"{len(rest):,} more", *[""] * len(keys)], rest))
    figures = ("CPU-hours", "GiB-hours", "Amount")[: 3 if rows[0].currency else 2]
    return _table(("Account", *keys), figures, found, width)


def _most_idle(result: Showback, currency: str | None, top: int, width: int | None) -> str:
    classes = [idle for idle in result.idle_classes if idle.currency == currency and idle.amount != 0]
    found = [
        (
            idle.account,
            result.cluster_names[idle.account, idle.cluster_id],
            words.class_name(idle.machine_class),
            hours(Fraction(idle.milli_cpu_seconds, VCPU.request_scale)),
            None if idle.amount is None else f"{idle.percent}%",
            money(idle.amount),
        )
        for idle in classes[:top]
    ]
    if rest := classes[top:]:
        cpu = hours(Fraction(sum(idle.milli_cpu_seconds for idle in rest), VCPU.request_scale))
        found.append((f"{len(rest):,} more", "", "", cpu, "", money(total([idle.amount for idle in rest]))))
    figures = ("CPU-hours", "Of its cost", "Amount")[: 3 if currency else 1]
    return _table(("Account", "cluster", "class"), figures, found, width)


def _totals(rows: Sequence[Allocation], top: int, width: int | None) -> str:
    def cells(name: str, group: Sequence[Allocation]) -> Sequence[object]:
        sums = sums_by_kind(group)
        parts = (money(sums[kind]) if kind in sums else "-" for kind in KINDS)
        return name, *parts, money(total(list(sums.values())))

    accounts: defaultdict[str, list[Allocation]] = defaultdict(list)
    for row in rows:
        accounts[row.account].append(row)
    largest = sorted(accounts, key=lambda name: -sum(row.amount or 0 for row in accounts[name]))
    found = [cells(name, accounts[name]) for name in largest[:top]]
    if rest := largest[top:]:
        found.append(cells(f"{len(rest):,} more", [row for name in rest for row in accounts[name]]))
    if len(accounts) > 1:
        found.append(cells("All", rows))
    return _table(["Account"], (*KIND_TITLES.values(), "Total"), found, width)
