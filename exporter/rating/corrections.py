"""A correction is a closed month's invoice worked out again, less all that was charged for it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from fractions import Fraction

from msgspec import UNSET
from msgspec.structs import replace

from exporter.rating.lines import Charge, Line
from exporter.rating.money import exact_sum, places, rounded


def corrections(due: Iterable[Charge], charged: Iterable[Charge]) -> list[Charge]:
    """Both are of one month, and every line has an amount."""
    signed: defaultdict[tuple[str, str | None], defaultdict[object, list[tuple[int, Line]]]]
    signed = defaultdict(lambda: defaultdict(list))
    for sign, charges in ((1, due), (-1, charged)):
        for account, currency, line in charges:
            signed[account, currency][_identity(line)].append((sign, line))
    found = []
    for (account, currency), by_line in signed.items():
        lines = [line for line in map(_difference, by_line.values()) if line.quantity or line.amount]
        # Late usage that stays below the minimum only moves an amount from one line to another.
        if exact_sum(line.amount for line in lines) or not any(line.about == "minimum" for line in lines):
            found += [Charge(account, currency, line) for line in lines]
    return found


def _identity(line: Line) -> object:
    return line.about, line.meter, line.rate and (line.rate.id, line.rate.tier)


def _difference(lines: Sequence[tuple[int, Line]]) -> Line:
    first = lines[0][1]
    assert first.amount is not None
    return replace(
        first,
        kind="correction",
        corrects=first.about,
        seconds=sum(sign * line.seconds for sign, line in lines),
        prepaid_seconds=sum(sign * line.prepaid_seconds for sign, line in lines),
        units=None if first.units is None else sum(sign * (line.units or 0) for sign, line in lines),
        months=sum((sign * (line.months or 0) for sign, line in lines), Decimal())
        if first.per_month
        else UNSET,
        amount=rounded(sum(sign * Fraction(line.amount or 0) for sign, line in lines), places(first.amount)),
    )
