"""Says which price or term changed, when, and from what to what."""

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from exporter.metering.meters import METERS
from exporter.model.display import day_and_month
from exporter.model.spans import HOUR
from exporter.rating.lines import LineKind
from exporter.rating.money import rounded
from exporter.rating.prices import AVERAGE_MONTH_HOURS, Rate, Terms
from exporter.reports import words
from exporter.reports.causes.valuation import Usage, Valuation


class PriceHistory(NamedTuple):
    """Of one class, over both months. Classes with the same history share a sentence."""

    meter: str
    subject: str
    changes: tuple[str, ...]
    tiered: tuple[Decimal, bool] | None  # the `per` and `per_month` of its last rate that has tiers

    def text(self, old: Valuation, was: Fraction, now: Fraction) -> str:
        """`was` and `now` are the average prices of a Share's amount."""
        averages = ""
        if self.tiered:
            each = Fraction(self.tiered[0]) * HOUR * METERS[self.meter].scale
            places = next((n for n in range(4, 9) if rounded(was * each, n) != rounded(now * each, n)), 4)
            before, after = (f"{rounded(price * each, places):f}" for price in (was, now))
            unit = words.unit(self.meter, *self.tiered)
            averages = f"it averaged {after} {old.tariff.currency} per {unit}, against {before}"
        if not self.changes:
            return f"{self.subject} was spread otherwise over the same tiers, so {averages}"
        return "; ".join(
            filter(None, (f"the price of {self.subject} went {', and '.join(self.changes)}", averages))
        )


def price_history(usage: Usage, old: Valuation, new: Valuation, now: int) -> PriceHistory:
    until = max(now, new.period.start) if new.report.status == "open" else new.period.end
    rates = [each for month in (old, new) for each in _rates(usage, month) if each[0] <= until]
    changes: list[str] = []
    for (_, before), (moment, after) in pairwise(rates):
        if not (before.charges_like(after) if before and after else before is after):
            was, then = (words.price_text(r, new.tariff.currency) if r else "free" for r in (before, after))
            changes.append(f"{'' if changes else f'from {was} '}to {then} on {day_and_month(moment)}")
    known = [rate for _, rate in rates if rate]
    match = next((f" ({words.match_text(rate.match)})" for rate in reversed(known) if rate.match), "")
    tiered = next(((rate.per, bool(rate.per_month)) for rate in reversed(known) if rate.tiers), None)
    return PriceHistory(usage[0], METERS[usage[0]].title + match, tuple(changes), tiered)


def _rates(usage: Usage, month: Valuation) -> Iterator[tuple[int, Rate | None]]:
    for span in month.tariff.rate_spans(month.period.start, month.period.end):
        chosen = month.tariff.rate_for(METERS[usage[0]], usage[1], span.start)
        rate = chosen.rate if chosen else None
        # A price for a month is the same price in a longer month.
        yield span.start, replace(rate, per=AVERAGE_MONTH_HOURS) if rate and rate.per_month else rate


def of_lines(kind: LineKind, old: Valuation, new: Valuation) -> str:
    """A discount's amount moves with the usage, which is no change of terms."""
    sums = [rounded(each.sum_of(kind), new.decimals) for each in (old, new)]
    before, after = (f"{each.copy_abs() if kind in ('discount', 'credit') else each:,f}" for each in sums)
    came_to = f"came to {after}, against {before} in {old.period.name}"
    if kind not in ("discount", "minimum"):
        what = {"charge": "one-off charges", "credit": "credits"}.get(kind, "corrections of earlier months")
        return f"{what} {came_to}"
    terms = [each.tariff.terms_in(each.period) or Terms(0) for each in (old, new)]
    figures = [each.discount_percent if kind == "discount" else each.minimum for each in terms]
    was, now = (f"{each:,f}{'%' * (kind == 'discount')}" for each in figures)
    if figures[0] != figures[1]:
        return f"the {kind} went from {was} to {now} on {day_and_month(new.period.start)}"
    return f"{'the charge to reach ' * (kind == 'minimum')}the {kind} of {now} {came_to}"


def of_cover(old: Valuation, new: Valuation) -> str:
    before, after = (rounded(each.prepaid_value(), new.decimals) for each in (old, new))
    return f"prepaid cover was worth {after:,f}, against {before:,f} in {old.period.name}"
