"""A correction is a closed month's invoice worked out again, less all that was charged for it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from fractions import Fraction

from msgspec import UNSET
from msgspec.structs import replace

from exporter.rating.lines import Charge, Line, LineTotals
from exporter.rating.matching import identity
from exporter.rating.money import exact_sum, places, rounded


def corrections(due: Iterable[Charge], charged: Iterable[Charge]) -> list[Charge]:
    """The lines that turn one month's `charged` into its `due`. Every line given must have an amount."""
    signed: defaultdict[tuple[str, str | None], defaultdict[object, list[tuple[int, Line]]]]
    signed = defaultdict(lambda: defaultdict(list))
    for sign, charges in ((1, due), (-1, charged)):
        for account, currency, line in charges:
            signed[account, currency][_identity(line)].append((sign, line))
    found = []
    for (account, currency), by_line in signed.items():
        lines = _uncancelled(
            line for line in map(_difference, by_line.values()) if line.quantity or line.amount
        )
        # Late usage that stays below the minimum only moves an amount from one line to another.
        if exact_sum(line.amount for line in lines) or not any(line.about == "minimum" for line in lines):
            found += [Charge(account, currency, line) for line in lines]
    return found


def _identity(line: Line) -> object:
    """The key that pairs a due line with a charged one. It holds the price, so a new price refunds and recharges."""
    term = line.note if line.about in ("discount", "minimum", "charge") else None
    return (
        line.about,
        line.meter,
        line.rate and (line.rate.id, line.rate.tier),
        line.price,
        line.per,
        line.per_month,
        term,
    )


def _uncancelled(lines: Iterable[Line]) -> list[Line]:
    """Drop the pairs of lines that cancel, as those of a rate that has only moved in the price file do."""

    def key(line: Line, sign: int) -> object:
        figures = line.seconds, line.quantity, line.amount
        rate = line.rate and (line.rate.scope, line.rate.since, identity(line.rate.match), line.rate.tier)
        return (
            line.about,
            line.meter,
            rate,
            line.price,
            line.per,
            *(sign * Fraction(figure or 0) for figure in figures),
        )

    kept = defaultdict[object, list[Line]](list)
    for line in lines:
        if opposite := kept.get(key(line, -1)):
            opposite.pop()
        else:
            kept[key(line, 1)].append(line)
    return [line for alike in kept.values() for line in alike]


def _tally(lines: Sequence[Line], decimals: int) -> LineTotals:
    return LineTotals(
        sum(line.seconds - line.prepaid_seconds for line in lines),
        sum((line.quantity or Decimal() for line in lines), Decimal()),
        rounded(exact_sum(line.amount for line in lines), decimals),
    )


def _difference(lines: Sequence[tuple[int, Line]]) -> Line:
    first = lines[0][1]
    assert first.amount is not None
    before, after = (
        _tally([line for sign, line in lines if sign == side], places(first.amount)) for side in (-1, 1)
    )
    return replace(
        first,
        before=before if first.about == "usage" else UNSET,
        after=after if first.about == "usage" else UNSET,
        clusters=UNSET,
        kind="correction",
        corrects=first.about,
        seconds=sum(sign * line.seconds for sign, line in lines),
        prepaid_seconds=sum(sign * line.prepaid_seconds for sign, line in lines),
        units=None if first.units is None else sum(sign * (line.units or 0) for sign, line in lines),
        months=sum((sign * (line.months or 0) for sign, line in lines), Decimal())
        if first.per_month
        else UNSET,
        amount=rounded(Fraction(after.amount) - Fraction(before.amount), places(first.amount)),
    )
