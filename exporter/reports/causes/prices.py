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
    """The price changes of one class over both months. Classes with the same history share a sentence."""

    meter: str
    subject: str
    changes: tuple[str, ...]
    tiered: tuple[Decimal, bool] | None  # the `per` and `per_month` of its last rate that has tiers

    def text(self, old: Valuation, was: Fraction, now: Fraction) -> str:
        """`was` and `now` are each month's average price for one unit of `Share.amount`."""
        averages = ""
        if self.tiered:
            unit_size = Fraction(self.tiered[0]) * HOUR * METERS[self.meter].scale
            was, now = was * unit_size, now * unit_size
            places = next(
                (digits for digits in range(4, 9) if rounded(was, digits) != rounded(now, digits)), 4
            )
            before, after = (f"{rounded(price, places):f}" for price in (was, now))
            unit = words.unit(self.meter, *self.tiered)
            averages = f"it averaged {after} {old.tariff.currency} per {unit}, against {before}"
        if not self.changes:
            return f"{self.subject} was spread otherwise over the same tiers, so {averages}"
        return "; ".join(
            filter(None, (f"the price of {self.subject} went {', and '.join(self.changes)}", averages))
        )


def price_history(usage: Usage, old: Valuation, new: Valuation, now: int) -> PriceHistory:
    until = max(now, new.period.start) if new.report.status == "open" else new.period.end
    rates = [(at, rate) for month in (old, new) for at, rate in _rates(usage, month) if at <= until]
    changes: list[str] = []
    for (_, before), (moment, after) in pairwise(rates):
        if not (before.charges_like(after) if before and after else before is after):
            was, then = (
                words.price_text(rate, new.tariff.currency) if rate else "free" for rate in (before, after)
            )
            changes.append(f"{'' if changes else f'from {was} '}to {then} on {day_and_month(moment)}")
    known = [rate for _, rate in rates if rate]
    match = next((f" ({words.match_text(rate.match)})" for rate in reversed(known) if rate.match), "")
    tiered = next(((rate.per, bool(rate.per_month)) for rate in reversed(known) if rate.tiers), None)
    return PriceHistory(usage[0], METERS[usage[0]].title + match, tuple(changes), tiered)


def _rates(usage: Usage, month: Valuation) -> Iterator[tuple[int, Rate | None]]:
    for span in month.tariff.rate_spans(month.period.start, month.period.end):
        chosen = month.tariff.rate_for(METERS[usage[0]], usage[1], span.start)
        rate = chosen.rate if chosen else None
        # With a common length, a monthly rate compares equal in months of different lengths.
        yield span.start, replace(rate, per=AVERAGE_MONTH_HOURS) if rate and rate.per_month else rate


def of_lines(kind: LineKind, old: Valuation, new: Valuation) -> str:
    """The sentence for one kind of line. A discount's amount moving with the usage is no change of terms."""
    sums = [rounded(month.sum_of(kind), new.decimals) for month in (old, new)]
    before, after = (
        f"{amount.copy_abs() if kind in ('discount', 'credit') else amount:,f}" for amount in sums
    )
    came_to = f"came to {after}, against {before} in {old.period.name}"
    if kind not in ("discount", "minimum"):
        what = {"charge": "one-off charges", "credit": "credits"}.get(kind, "corrections of earlier months")
        return f"{what} {came_to}"
    both = [month.tariff.terms_in(month.period) or Terms(0) for month in (old, new)]
    figures = [terms.discount_percent if kind == "discount" else terms.minimum for terms in both]
    was, now = (f"{figure:,f}{'%' * (kind == 'discount')}" for figure in figures)
    if figures[0] != figures[1]:
        return f"the {kind} went from {was} to {now} on {day_and_month(new.period.start)}"
    return f"{'the charge to reach ' * (kind == 'minimum')}the {kind} of {now} {came_to}"


def of_cover(old: Valuation, new: Valuation) -> str:
    before, after = (rounded(month.prepaid_value(), new.decimals) for month in (old, new))
    return f"prepaid cover was worth {after:,f}, against {before:,f} in {old.period.name}"
