"""What each cause is worth.

Changes in usage are valued at the earlier month's prices, and changes of price on the later month's usage.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import Literal, NamedTuple

from attrs import Factory, define

from exporter.invoicing.detail import ClusterDetail
from exporter.metering.meters import METERS
from exporter.model.spans import DAY
from exporter.rating.lines import LineKind
from exporter.reports.causes import parts
from exporter.reports.causes.parts import ClusterPart
from exporter.reports.causes.prices import PriceHistory, of_cover, of_lines, price_history
from exporter.reports.causes.sizes import DailySize, SizeHistory, daily_sizes, known_seconds, size_seconds
from exporter.reports.causes.valuation import Usage, Valuation

CauseKind = Literal[
    "came",
    "went",
    "usage",
    "days",
    "prices",
    "currency",
    "terms",
    "charges",
    "credits",
    "corrections",
    "rounding",
]

_OF_LINES: Mapping[LineKind, CauseKind] = {
    "discount": "terms",
    "minimum": "terms",
    "charge": "charges",
    "credit": "credits",
    "correction": "corrections",
}


class ExactCause(NamedTuple):
    kind: CauseKind
    text: str
    amount: Fraction
    id: str | None = None
    pool: str | None = None


@define
class _Repriced:
    """The later month's usage, and its worth at each month's prices."""

    amount: int = 0
    was: Fraction = Factory(Fraction)
    now: Fraction = Factory(Fraction)


def exact_causes(old: Valuation, new: Valuation, now: int) -> Iterator[ExactCause]:
    days, moved, prices = Fraction(), Fraction(), defaultdict[PriceHistory, _Repriced](_Repriced)
    history_of = functools.cache(lambda usage: price_history(usage, old, new, now))
    for key in sorted(old.clusters.keys() | new.clusters.keys()):
        earlier, later = old.clusters.get(key), new.clusters.get(key)
        difference = new.value_of(key) - old.value_of(key)
        if not (earlier and later):
            event = parts.of_start(later) if later else parts.of_end(old.clusters[key])
            yield ExactCause(*event, difference, key)
        elif not (old.is_charged_here and new.is_charged_here):
            moved += difference
        else:
            pair = _ClusterChange(earlier, later, old, new, now, lambda usage: prices[history_of(usage)])
            yield from pair.causes
            days += pair.days

    currencies = f"{old.tariff.currency} to {new.tariff.currency}"
    yield ExactCause("currency", f"the account's currency changed from {currencies}", moved)
    yield ExactCause("days", _days(old, new, now), days)
    for history, repriced in prices.items():
        text = history.text(old, repriced.was / repriced.amount, repriced.now / repriced.amount)
        yield ExactCause("prices", text, repriced.now - repriced.was)
    yield ExactCause("terms", of_cover(old, new), old.prepaid_value() - new.prepaid_value())
    for line_kind, kind in _OF_LINES.items():
        yield ExactCause(kind, of_lines(line_kind, old, new), new.sum_of(line_kind) - old.sum_of(line_kind))


class _ClusterChange:
    """The causes for a cluster that is in both months.

    Time that either month lacks is valued at the earlier month's average.
    """

    def __init__(
        self,
        earlier: ClusterDetail,
        later: ClusterDetail,
        old: Valuation,
        new: Valuation,
        now: int,
        repriced: Callable[[Usage], _Repriced],
    ) -> None:
        self._earlier, self._later, self._old, self._new = earlier, later, old, new
        self._part_of = parts.parts_for(old.usage[earlier.id], new.usage[later.id])
        self.causes: list[ExactCause] = []
        self.days = Fraction()  # the effect of the months' lengths, reported once for the whole account
        self._amended = [Fraction(), Fraction()]  # in each month
        self._add_time(self._add_parts(self._reprice(repriced)), now)
        self._add_amendments()

    def _add(self, kind: CauseKind, text: str, amount: Fraction, pool: str = "") -> None:
        self.causes.append(ExactCause(kind, text, amount, self._later.id, pool or None))

    def _reprice(self, repriced: Callable[[Usage], _Repriced]) -> dict[ClusterPart, Fraction]:
        """Add the causes for prices and exemptions. Return each part's later usage at the earlier prices."""
        values = defaultdict[ClusterPart, Fraction](Fraction)
        exemptions = defaultdict[tuple[ClusterPart, bool], Fraction](Fraction)
        for usage, valued in self._new.usage[self._later.id].items():
            price = self._old.price_of(self._later.id, usage)
            value = valued.value if price is None else valued.amount * price
            values[self._part_of(usage)] += value
            if (is_exempt := self._new.is_exempt(usage)) == self._old.is_exempt(usage):
                by_length = value * self._change_by_length(usage) if price else Fraction()
                self.days += by_length
                alike = repriced(usage)
                alike.amount += valued.amount
                alike.was += value + by_length
                alike.now += valued.value
            else:
                exemptions[self._part_of(usage), is_exempt] += valued.value - value
        for (part, is_exempt), amount in exemptions.items():
            self._add("prices", parts.of_exemption(part, self._later.name, is_exempt), amount, part.pool)
        return values

    def _change_by_length(self, usage: Usage) -> Fraction:
        """The relative change in a second's price under a monthly rate, since months differ in length."""
        old, new = self._old.period, self._new.period
        chosen = self._old.tariff.rate_for(METERS[usage[0]], usage[1], old.end - 1)
        if not (chosen and chosen.rate.per_month):
            return Fraction()
        return Fraction(old.end - old.start, new.end - new.start) - 1

    def _add_parts(self, values: Mapping[ClusterPart, Fraction]) -> Fraction:
        """Compare each part over its known time. Return the earlier month's cost of a second of all parts."""
        earlier, later, old, new = self._earlier, self._later, self._old, self._new
        was = defaultdict[ClusterPart, Fraction](Fraction)
        for usage, valued in old.usage[earlier.id].items():
            was[self._part_of(usage)] += valued.value
        cost_per_second = lacked_before = lacks_now = Fraction()
        for part in dict.fromkeys([*was, *values]):
            value = values.get(part, Fraction())
            before = list(daily_sizes(part, self._part_of, earlier, old))
            after = list(daily_sizes(part, self._part_of, later, new))
            if not before:
                lacked_before += value - was[part]
                continue
            known_before, known_now = known_seconds(before), known_seconds(after)
            rate = was[part] / known_before
            cost_per_second += rate
            lacked_before += rate * (_seconds(earlier) - known_before)
            lacks_now += rate * (_seconds(later) - known_now)
            if after:
                self._add_sizes(part, before, after, was[part], value)
        self._add(*parts.of_incomplete(earlier, old), lacked_before)
        self._add(*parts.of_incomplete(later, new), -lacks_now)
        return cost_per_second

    def _add_sizes(
        self,
        part: ClusterPart,
        before: list[DailySize],
        after: list[DailySize],
        was: Fraction,
        value: Fraction,
    ) -> None:
        had, has, known_now = size_seconds(before), size_seconds(after), known_seconds(after)
        resized = was * has / had if had and part != parts.CONTROL_PLANE else value
        rest = resized - was * known_now / known_seconds(before)
        if not rest and value == resized:
            return
        history = SizeHistory(part, self._later.name, before, after)
        self._add("usage", history.of_kind(), value - resized, part.pool)
        # The cost of one more unit of mean size in the later month. The control plane has no size.
        price = known_now * (was / had if had else value / has if has else 0) * (part != parts.CONTROL_PLANE)
        for month, effect in enumerate(history.amendments()):
            self._amended[month] += price * effect
            rest -= price * effect
        dated = [(text, price * effect) for text, effect in history.dated_causes() if effect]
        for text, amount in dated:
            self._add("usage", text, amount, part.pool)
            rest -= amount
        self._add("usage", history.of_rest(self._old.period.name, not dated), rest, part.pool)

    def _add_amendments(self) -> None:
        months = (self._earlier, self._old, -1), (self._later, self._new, 1)
        for (cluster, month, sign), amount in zip(months, self._amended, strict=True):
            self._add(*parts.of_amendment(cluster), amount)
            days = month.recovered[cluster.id]
            self._add(*parts.of_recovery(cluster, list(days), month), sign * sum(days.values(), Fraction()))

    def _add_time(self, cost_per_second: Fraction, now: int) -> None:
        earlier, later, old, new = self._earlier, self._later, self._old, self._new
        end = new.period.end
        if new.report.status == "open" and now < end:
            # The record of a living cluster always lags a little.
            is_current = not later.ended and later.end >= now - new.report.max_gap_seconds
            end = later.end if is_current else now
        late, early = earlier.start - old.period.start, end - later.end
        days = (end - new.period.start) - (old.period.end - old.period.start)
        if late and early:
            # As separate causes, the late start and the early end would be large amounts that cancel.
            longer = late - early + days
            self._add(*parts.of_stay(earlier, later, longer > 0), cost_per_second * longer)
        else:
            self._add(*parts.of_start(earlier), cost_per_second * late)
            self._add(*parts.of_end(later), -cost_per_second * early)
            self.days += cost_per_second * days
        absent = old.period.end - earlier.start - _seconds(earlier)
        self._add(*parts.of_absence(earlier, absent, old), cost_per_second * absent)
        absent = later.end - new.period.start - _seconds(later)
        self._add(*parts.of_absence(later, absent, new), -cost_per_second * absent)


def _seconds(cluster: ClusterDetail) -> int:
    return sum(day.seconds for day in cluster.days)


def _days(old: Valuation, new: Valuation, now: int) -> str:
    had, has = ((month.period.end - month.period.start) // DAY for month in (old, new))
    if new.report.status == "open" and now < new.period.end:
        passed = max(now - new.period.start, 0) / DAY
        return f"{passed:.1f} days of {new.period.name} have passed, and {old.period.name} had {had}"
    return f"{new.period.name} has {has} days, and {old.period.name} had {had}"
