"""Adjustments to a whole invoice. Each takes the terms and the subtotal, and returns its line's amount and note."""

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction

from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.rating.lines import Line, LineKind
from exporter.rating.money import rounded
from exporter.rating.prices import Terms

_Adjustment = Callable[[Terms, Fraction], tuple[Fraction, str]]


def _discount(terms: Terms, subtotal: Fraction) -> tuple[Fraction, str]:
    return -subtotal * Fraction(terms.discount_percent) / 100, f"{terms.discount_percent:f}% of usage"


def _minimum(terms: Terms, subtotal: Fraction) -> tuple[Fraction, str]:
    shortfall = max(Fraction(terms.minimum) - subtotal, Fraction())
    return shortfall, f"up to the monthly minimum of {terms.minimum:,f}"


_IN_ORDER: Sequence[tuple[LineKind, _Adjustment]] = (("discount", _discount), ("minimum", _minimum))


def adjustment_lines(terms: Terms, period: Period, subtotal: Fraction, decimals: int) -> Iterator[Line]:
    for kind, adjust in _IN_ORDER:
        exact, note = adjust(terms, subtotal)
        if amount := rounded(exact, decimals):
            subtotal += Fraction(amount)
            yield month_line(kind, period, amount, note)


def credit_used(balance: Fraction, subtotal: Fraction) -> Fraction:
    """How much of a credit an invoice uses. A credit never takes a total below 0."""
    return min(balance, max(subtotal, Fraction()))


def month_line(kind: LineKind, period: Period, amount: Decimal, note: str | None = None) -> Line:
    return Line(
        kind, str(period), None, format_time(period.start), format_time(period.end), amount=amount, note=note
    )
