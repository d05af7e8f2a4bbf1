"""The change from the month before, in each format."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

from exporter.invoicing.report import Report
from exporter.rating.money import exact_sum, places, rounded
from exporter.reports.compare import Cause, Comparison
from exporter.reports.text import csv_text, lines, money, table

_CAUSES_SHOWN = 10
_CSV_COLUMNS = (
    *("period", "status", "account", "currency", "previous_total", "total", "difference"),
    *("kind", "id", "pool", "text", "amount"),
)


def signed(amount: Decimal) -> str:
    return f"{amount:+,f}" if amount else f"{amount:f}"


def percent(before: Decimal | None, difference: Decimal | None) -> str:
    if not before or before < 0 or difference is None:
        return ""
    return f"{rounded(100 * Fraction(difference) / Fraction(before), 1):+f}%"


def main_causes(comparison: Comparison) -> list[tuple[str, Decimal]]:
    """The largest, and the rest as one, so that they still add up."""
    causes: Sequence[Cause] = comparison.causes
    shown = causes if len(causes) <= _CAUSES_SHOWN + 1 else causes[:_CAUSES_SHOWN]
    found = [(each.text, each.amount) for each in shown]
    if rest := causes[len(shown) :]:
        amount = rounded(exact_sum(each.amount for each in rest), places(rest[0].amount))
        found.append((f"{len(rest)} smaller changes", amount))
    return found


def as_text(report: Report, comparisons: Sequence[Comparison]) -> str:
    def paragraph(each: Comparison) -> str:
        before = f"{money(each.previous_total) or '?'} in {each.previous_period}"
        status = {"open": " (open)", "forecast": " (forecast)", "closed": ""}[report.status]
        after = f"{money(each.total) or '?'} {each.currency} in {report.period}{status}"
        if each.difference is None:
            return lines(
                f"{each.account}: {before}, {after}. Some usage has no price, so they cannot be compared."
            )
        change = ", ".join(
            filter(None, (signed(each.difference), percent(each.previous_total, each.difference)))
        )
        causes = (f"  {text}: {signed(amount)}" for text, amount in main_causes(each))
        return lines(f"{each.account}: {before}, {after} ({change})", *causes)

    return "\n".join(map(paragraph, comparisons)) or lines("Neither month has an invoice.")


def as_csv(report: Report, comparisons: Sequence[Comparison]) -> str:
    """A row for each cause, and one with no cause for an account that did not change."""
    rows = []
    for each in comparisons:
        month = report.period, report.status, each.account, each.currency
        causes: list[tuple[object, ...]] = [(c.kind, c.id, c.pool, c.text, c.amount) for c in each.causes]
        rows += [
            (*month, each.previous_total, each.total, each.difference, *c) for c in causes or [(None,) * 5]
        ]
    return csv_text(_CSV_COLUMNS, rows)


def beside_last_month(report: Report, previous: Report, width: int | None) -> str:
    """Each account's total. The largest changes come first, since a mistake is most likely among them."""
    before, after = (
        {(i.account, i.currency or ""): i.total for i in each.accounts} for each in (previous, report)
    )
    rows = []
    for key in before.keys() | after.keys():
        old, new = before.get(key, Decimal(0)), after.get(key, Decimal(0))
        change, share = None, Fraction(2)
        if old is not None and new is not None:
            change = rounded(Fraction(new) - Fraction(old), max(places(old), places(new)))
            share = abs(Fraction(change)) / (max(abs(Fraction(old)), abs(Fraction(new))) or 1)
        cells = [money(totals[key]) if key in totals else "-" for totals in (before, after)]
        note = "new" if key not in before else "gone" if key not in after else percent(old, change)
        rows.append(((-share, key), [*key, *cells, None if change is None else signed(change), note]))
    last = previous.period + ("" if previous.status == "closed" else " (open)")
    figures = (last, report.period, "Change", "")
    ordered = (cells for _, cells in sorted(rows, key=lambda row: row[0]))
    return table(("Account", "Currency", *figures), ordered, figures, width) if rows else ""
