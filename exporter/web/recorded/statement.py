"""`/accounts/NAME`: one account's statement, with its days, its showback and its downloads."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, get_args

from aiohttp import web
from attrs import evolve, frozen

from exporter.errors import CorruptError
from exporter.invoicing.collection import Collection, collection_of
from exporter.invoicing.detail import ClusterDetail, Day, Detail, allot
from exporter.invoicing.months import Months
from exporter.invoicing.report import ClusterUsage, Report
from exporter.invoicing.statement import for_customer, invoice_number
from exporter.metering.meters import METERS
from exporter.model.machines import LABEL_PREFIX
from exporter.model.period import Period
from exporter.model.spans import DAY, HOUR
from exporter.rating.money import places, rounded
from exporter.reports import compare, showback, words
from exporter.reports.compare import Comparison
from exporter.reports.options import one_of
from exporter.reports.question import Pricing
from exporter.reports.report import Documents, ReportQuestion
from exporter.reports.report_formats import by_currency
from exporter.reports.statement import cluster_charges, marks_of
from exporter.showback.query import (
    DEFAULT_KEYS,
    Allocation,
    Idle,
    RowKind,
    Showback,
    ShowbackQuery,
    parse_keys,
)
from exporter.web import wording
from exporter.web.calendar import chosen_period
from exporter.web.errors import parameter
from exporter.web.links import Links
from exporter.web.pages import render
from exporter.web.plot import Bar, Plot, draw, largest_groups, regrouped
from exporter.web.recorded.asking import Asker
from exporter.web.recorded.summary import Budget, vcpu_hours
from exporter.web.table import Column, Table

_MOST_STATEMENTS = 12
_EXCEPTIONS = Table.in_order("problems")
_FOR_TEMPLATE = {
    "METERS": METERS,
    "Period": Period,
    "by_currency": by_currency,
    "compare": compare,
    "invoice_number": invoice_number,
    "showback": showback,
    "vcpu_hours": vcpu_hours,
    "words": words,
}


class HolderRow(NamedTuple):
    row: Allocation
    name: str
    place: str  # the values of the keys that are not in `name`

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
    """An account's showback: the total of each kind, and a table of who held what."""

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
    """Each kind's total and its place in the bar. A total that a credit made negative takes no room."""
    sums = showback.sums_by_kind(rows)
    sizes = {kind: max(float(amount or 0), 0) for kind, amount in sums.items()}
    parts, start = [], 0.0
    for kind, amount in sums.items():
        width = 100 * sizes[kind] / (sum(sizes.values()) or 1)
        parts.append(KindTotal(kind, amount, round(start, 2), round(width, 2)))
        start += width
    return parts


class ClusterRow(NamedTuple):
    usage: ClusterUsage
    charge: Decimal | None


@frozen
class StatementView:
    report: Report  # of this account alone
    forecast: Report | None
    budget: Budget | None
    comparisons: Sequence[Comparison]  # of the forecast, if there is one
    clusters: Sequence[ClusterRow]
    plot: Plot | None
    holders: Holders | None
    showback_failure: str
    collection: Collection | None  # only for staff


_CLUSTERS = Table[ClusterRow](
    id="clusters",
    prefix="clusters_",
    columns=[
        Column("name", "Cluster", lambda row: row.usage.subject),
        Column("hours", "vCPU-hours", lambda row: row.usage.vcpu_seconds, numeric=True),
        Column("charge", "Usage charge", lambda row: row.charge, numeric=True),
        Column("record", "Record"),
    ],
    default_sort="-charge",
    tie=lambda row: (-row.usage.vcpu_seconds, row.usage.subject, row.usage.id),
    page_size=15,
)


async def statement_page(asker: Asker, request: web.Request) -> web.Response:
    links, account = Links(request), request.match_info["account"]
    keys: Sequence[str] = parameter(links.query, "by", parse_keys, DEFAULT_KEYS)
    idle = parameter(links.query, "idle", one_of(get_args(Idle)), "separate")
    found = await asker.ask(_read, chosen_period(links.query, time.time()), account, keys, idle)
    statement, issued = found.value
    shared = {"found": found, "price_failure": asker.price_failure, "account": account, **_FOR_TEMPLATE}
    shared |= {"statement": statement, "issued": issued}
    if not statement:
        is_own = account in (asker.viewer.accounts or ())
        return await render(request, "recorded/no_statement.html", status=200 if is_own else 404, **shared)
    held = statement.holders
    return await render(
        request,
        "recorded/statement.html",
        status=200,
        clusters=await _CLUSTERS.view(links, statement.clusters),
        holders=await _HOLDERS.view(links, held.rows) if held else None,
        problems=await _EXCEPTIONS.view(links, enumerate(statement.report.exceptions)),
        **shared,
    )


def _read(
    months: Months, pricing: Pricing | None, period: Period, account: str, keys: Sequence[str], idle: Idle
) -> tuple[StatementView | None, list[Report]]:
    """The account's statement for the month, and its statements of the latest closed months."""
    is_visible = months.records.viewer.sees(account)
    closed = list(months.closed)[-_MOST_STATEMENTS:] if is_visible else []
    issued = filter(None, (months.closed.statement(month, account) for month in reversed(closed)))
    return _statement(months, pricing, period, account, keys, idle), list(map(for_customer, issued))


def _statement(
    months: Months, pricing: Pricing | None, period: Period, account: str, keys: Sequence[str], idle: Idle
) -> StatementView | None:
    question, is_staff = ReportQuestion(period=period, account=account), months.records.viewer.is_staff
    found = question.result(months, pricing)
    if account not in found.chosen_accounts():
        return None
    documents = whole_month = Documents(question, months, found)
    report, prices = documents.report_of(account), found.prices
    if prices and report.status == "open" and period == Period.containing(months.records.now):
        whole_month = evolve(question, forecast=True).documents(months, pricing)
    expected, detail = whole_month.report_of(account), documents.detail_of(account)
    budgets = (Budget.of(prices, account, invoice.currency, invoice.total) for invoice in expected.accounts)
    charges = cluster_charges(report, detail)
    try:
        held, failure = Holders.of(documents.showback(ShowbackQuery(keys, account, None, idle))), ""
    except CorruptError as error:  # Damaged showback data must not block a statement.
        held, failure = None, str(error) if is_staff else "this part cannot be shown at the moment"
    return StatementView(
        report=report,
        forecast=None if whole_month is documents else expected,
        budget=next(filter(None, budgets), None),
        comparisons=whole_month.changes_of(account) if prices else (),
        clusters=[ClusterRow(row, charges.get(row.id)) for row in report.clusters],
        plot=daily_plot(report, detail),
        holders=held,
        showback_failure=failure,
        collection=collection_of(months.records.connection, period, account) if is_staff else None,
    )


def daily_plot(report: Report, detail: Detail) -> Plot | None:
    """Stack the days by cluster: their usage charges, or without prices their vCPU-hours."""
    lines = [(invoice.currency, line) for invoice, line in report.lines() if line.kind == "usage"]
    amounts = [line.amount for _, line in lines if line.amount is not None]
    currency = lines[0][0] if lines and len(amounts) == len(lines) else None
    decimals = max(map(places, amounts)) if currency else 1
    if currency:
        allotments = (
            allotment for _, of_line in allot((line for _, line in lines), detail) for allotment in of_line
        )
        parts = ((allotment.cluster, allotment.day, Fraction(allotment.amount)) for allotment in allotments)
    else:
        parts = ((cluster, day, Fraction(day.vcpu_seconds, HOUR)) for cluster, day in _days(detail))

    uses = Counter(cluster.name for cluster in detail.clusters)
    totals = defaultdict[str, Fraction](Fraction)
    by_day = defaultdict[int, defaultdict[str, Fraction]](lambda: defaultdict(Fraction))
    for cluster, day, amount in parts:
        name = cluster.name if uses[cluster.name] == 1 else f"{cluster.name} ({cluster.id})"
        totals[name] += amount
        by_day[day.start][name] += amount
    marks = defaultdict[int, set[str]](set)
    for _, day in _days(detail):
        marks[day.start].update(marks_of(day))
    if not marks:
        return None

    def text(amount: Fraction) -> str:
        return wording.money(rounded(amount, decimals))

    def tip(start: int, heights: Mapping[str, Fraction]) -> Iterator[str]:
        yield ", ".join([wording.day(start), *(f"partly {mark}" for mark in sorted(marks[start]))])
        yield f"{currency or 'vCPU-hours'}: {text(sum(heights.values(), Fraction()))}"
        yield from (f"{name}: {text(amount)}" for name, amount in reversed(list(heights.items())))

    names, bars = largest_groups(totals), []
    for start in sorted(marks):
        heights = regrouped(by_day[start], names)
        bars.append(Bar(start, start + DAY, heights, marks[start], tip(start, heights)))
    return draw(bars, regrouped(totals, names), unit=currency or "vCPU-hours", text=text, gap=0.2)


def _days(detail: Detail) -> Iterator[tuple[ClusterDetail, Day]]:
    return ((cluster, day) for cluster in detail.clusters for day in cluster.days)
