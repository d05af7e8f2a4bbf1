"""Why an account's total differs from the month before, in causes that add up to the difference."""

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from msgspec import Struct, to_builtins

from exporter.invoicing.detail import Detail
from exporter.invoicing.report import Report
from exporter.rating.lines import Invoice
from exporter.rating.money import EXACT, exact_sum, places, rounded
from exporter.rating.price_file import decimals_of
from exporter.reports.causes.amounts import CauseKind, exact_causes
from exporter.reports.causes.valuation import Valuation
from exporter.reports.text import csv_text, json_text, lines, money, table

_CAUSES_SHOWN = 10
_CSV_COLUMNS = (
    *("period", "status", "account", "currency", "previous_total", "total", "difference"),
    *("kind", "id", "pool", "text", "amount"),
)


class Cause(Struct, frozen=True):
    kind: CauseKind
    text: str
    amount: Decimal
    id: str | None = None  # of the cluster
    pool: str | None = None


class Comparison(Struct, frozen=True):
    """An account's total beside the month before. If either is unknown, there is no difference and no cause."""

    account: str
    currency: str
    previous_period: str
    previous_status: str
    previous_total: Decimal | None
    total: Decimal | None
    difference: Decimal | None
    causes: Sequence[Cause]


class ReportWithDetails(NamedTuple):
    report: Report
    details: Mapping[str, Detail]


def compare(
    before: ReportWithDetails, after: ReportWithDetails, now: int, accounts: Collection[str] | None = None
) -> list[Comparison]:
    """A comparison for each account and currency of either month. Both months must have prices."""
    invoices = [
        {(invoice.account, invoice.currency or ""): invoice for invoice in month.report.accounts}
        for month in (before, after)
    ]
    found = []
    for account, currency in sorted(invoices[0].keys() | invoices[1].keys()):
        if accounts is None or account in accounts:
            nothing = Invoice(account, currency, rounded(0, decimals_of(currency)), ())
            old, new = (by_key.get((account, currency), nothing) for by_key in invoices)
            found.append(_compare(old, new, before, after, now))
    return found


def _compare(
    old: Invoice, new: Invoice, before: ReportWithDetails, after: ReportWithDetails, now: int
) -> Comparison:
    currency = new.currency or ""
    decimals, difference, causes = decimals_of(currency), None, []
    if old.total is not None and new.total is not None:
        difference = rounded(Fraction(new.total) - Fraction(old.total), decimals)
        earlier, later = (month.details.get(new.account, Detail()) for month in (before, after))
        exact = exact_causes(Valuation(before.report, old, earlier), Valuation(after.report, new, later), now)
        causes = [
            Cause(cause.kind, cause.text, rounded(cause.amount, decimals), cause.id, cause.pool)
            for cause in exact
        ]
        causes = sorted((cause for cause in causes if cause.amount), key=lambda cause: -abs(cause.amount))
        if rest := Fraction(difference) - exact_sum(cause.amount for cause in causes):
            is_rebuilt = earlier.is_rebuilt or later.is_rebuilt
            text = "rounding" + (
                ", and any facts that came after the month was closed" if is_rebuilt else " to whole units"
            )
            causes.append(Cause("rounding", text, rounded(rest, decimals)))
    return Comparison(
        new.account,
        currency,
        before.report.period,
        before.report.status,
        old.total,
        new.total,
        difference,
        causes,
    )


def signed(amount: Decimal) -> str:
    return f"{amount:+,f}" if amount else f"{amount:f}"


def percent(before: Decimal | None, difference: Decimal | None) -> str:
    """The change in percent. It is empty from tenfold up, where the earlier total is too small to measure by."""
    if not before or before < 0 or difference is None or abs(difference) >= 10 * before:
        return ""
    return f"{rounded(100 * Fraction(difference) / Fraction(before), 1):+f}%"


def main_causes(comparison: Comparison) -> list[tuple[str, Decimal]]:
    """The largest causes, and then the sum of the rest, so that they still add up to the difference."""
    causes = comparison.causes
    shown = causes if len(causes) <= _CAUSES_SHOWN + 1 else causes[:_CAUSES_SHOWN]
    found = [(cause.text, cause.amount) for cause in shown]
    if rest := causes[len(shown) :]:
        amount = rounded(exact_sum(cause.amount for cause in rest), places(rest[0].amount))
        found.append((f"{len(rest)} smaller changes", amount))
    return found


def render(report: Report, comparisons: Sequence[Comparison], output_format: str) -> str:
    if output_format == "json":
        return json_text(to_builtins(report) | {"comparisons": to_builtins(comparisons)})
    return (_as_csv if output_format == "csv" else _as_text)(report, comparisons)


def _as_text(report: Report, comparisons: Sequence[Comparison]) -> str:
    def paragraph(comparison: Comparison) -> str:
        before = f"{money(comparison.previous_total) or '?'} in {comparison.previous_period}"
        status = {"open": " (open)", "forecast": " (forecast)", "closed": ""}[report.status]
        after = f"{money(comparison.total) or '?'} {comparison.currency} in {report.period}{status}"
        if comparison.difference is None:
            return lines(
                f"{comparison.account}: {before}, {after}. Some usage has no price, so they cannot be compared."
            )
        share = percent(comparison.previous_total, comparison.difference)
        change = signed(comparison.difference) + (f", {share}" if share else "")
        causes = (f"  {text}: {signed(amount)}" for text, amount in main_causes(comparison))
        return lines(f"{comparison.account}: {before}, {after} ({change})", *causes)

    return "\n".join(map(paragraph, comparisons)) or lines("Neither month has an invoice.")


def _as_csv(report: Report, comparisons: Sequence[Comparison]) -> str:
    """A row for each cause, and one with no cause for an account that did not change."""
    rows = []
    for comparison in comparisons:
        month = report.period, report.status, comparison.account, comparison.currency
        causes: list[tuple[object, ...]] = [
            (cause.kind, cause.id, cause.pool, cause.text, cause.amount) for cause in comparison.causes
        ]
        rows += [
            (*month, comparison.previous_total, comparison.total, comparison.difference, *cause)
            for cause in causes or [(None,) * 5]
        ]
    return csv_text(_CSV_COLUMNS, rows)


def beside_last_month(report: Report, previous: Report, width: int | None) -> str:
    """A table of each account's totals. The largest changes come first, as the likeliest mistakes."""
    before, after = (
        {(invoice.account, invoice.currency or ""): invoice.total for invoice in month.accounts}
        for month in (previous, report)
    )
    rows = []
    for key in before.keys() | after.keys():
        old, new = before.get(key, Decimal(0)), after.get(key, Decimal(0))
        change, share = None, Fraction(2)
        if old is not None and new is not None:
            change = EXACT.subtract(new, old)
            share = abs(Fraction(change)) / (max(abs(Fraction(old)), abs(Fraction(new))) or 1)
        cells = [money(totals[key]) if key in totals else "-" for totals in (before, after)]
        note = "new" if key not in before else "gone" if key not in after else percent(old, change)
        rows.append(((-share, key), [*key, *cells, None if change is None else signed(change), note]))
    last = previous.period + ("" if previous.status == "closed" else " (open)")
    figures = (last, report.period, "Change", "")
    ordered = (cells for _, cells in sorted(rows, key=lambda row: row[0]))
    return table(("Account", "Currency", *figures), ordered, figures, width) if rows else ""
