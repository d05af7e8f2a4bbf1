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
from exporter.reports.causes.parts import Part
from exporter.reports.causes.prices import PriceHistory, of_cover, of_lines, price_history
from exporter.reports.causes.sizes import Daily, SizeHistory, daily_sizes, known_seconds, size_seconds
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


class Exact(NamedTuple):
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


def exact_causes(old: Valuation, new: Valuation, now: int) -> Iterator[Exact]:
    days, moved, prices = Fraction(), Fraction(), defaultdict[PriceHistory, _Repriced](_Repriced)
    history_of = functools.cache(lambda usage: price_history(usage, old, new, now))
    for key in sorted(old.clusters.keys() | new.clusters.keys()):
        earlier, later = old.clusters.get(key), new.clusters.get(key)
        difference = new.value_of(key) - old.value_of(key)
        if not (earlier and later):
            event = parts.of_start(later) if later else parts.of_end(old.clusters[key])
            yield Exact(*event, difference, key)
        elif not (old.is_charged_here and new.is_charged_here):
            moved += difference
        else:
            pair = _Pair(earlier, later, old, new, now, lambda usage: prices[history_of(usage)])
            yield from pair.causes
            days += pair.days

    currencies = f"{old.tariff.currency} to {new.tariff.currency}"
    yield Exact("currency", f"the account's currency changed from {currencies}", moved)
    yield Exact("days", _days(old, new, now), days)
    for history, each in prices.items():
        text = history.text(old, each.was / each.amount, each.now / each.amount)
        yield Exact("prices", text, each.now - each.was)
    yield Exact("terms", of_cover(old, new), old.prepaid_value() - new.prepaid_value())
    for line_kind, kind in _OF_LINES.items():
        yield Exact(kind, of_lines(line_kind, old, new), new.sum_of(line_kind) - old.sum_of(line_kind))


class _Pair:
    """A cluster that is in both months. Time that either lacks is valued at the earlier month's average."""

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
        self.causes: list[Exact] = []
        self.days = Fraction()  # This and the prices are told once for the whole account.
        self._amended = [Fraction(), Fraction()]  # in each month
        self._add_time(self._add_parts(self._reprice(repriced)), now)
        self._add_amendments()

    def _add(self, kind: CauseKind, text: str, amount: Fraction, pool: str = "") -> None:
        self.causes.append(Exact(kind, text, amount, self._later.id, pool or None))

    def _reprice(self, repriced: Callable[[Usage], _Repriced]) -> dict[Part, Fraction]:
        """Account for prices and exemptions, and return each part's later usage at the earlier prices."""
        values = defaultdict[Part, Fraction](Fraction)
        exemptions = defaultdict[tuple[Part, bool], Fraction](Fraction)
        for usage, each in self._new.usage[self._later.id].items():
            price = self._old.price_of(self._later.id, usage)
            value = each.value if price is None else each.amount * price
            values[self._part_of(usage)] += value
            if (is_exempt := self._new.is_exempt(usage)) == self._old.is_exempt(usage):
                by_length = value * self._change_by_length(usage) if price else Fraction()
                self.days += by_length
                alike = repriced(usage)
                alike.amount += each.amount
                alike.was += value + by_length
                alike.now += each.value
            else:
                exemptions[self._part_of(usage), is_exempt] += each.value - value
        for (part, is_exempt), amount in exemptions.items():
            self._add("prices", parts.of_exemption(part, self._later.name, is_exempt), amount, part.pool)
        return values

    def _change_by_length(self, usage: Usage) -> Fraction:
        """At a price for a month, a second costs less in a longer month, though the price is the same."""
        old, new = self._old.period, self._new.period
        chosen = self._old.tariff.rate_for(METERS[usage[0]], usage[1], old.end - 1)
        if not (chosen and chosen.rate.per_month):
            return Fraction()
        return Fraction(old.end - old.start, new.end - new.start) - 1

    def _add_parts(self, values: Mapping[Part, Fraction]) -> Fraction:
        """Compare each part in the time in which it is known, and return what a second of all of them cost."""
        earlier, later, old, new = self._earlier, self._later, self._old, self._new
        was = defaultdict[Part, Fraction](Fraction)
        for usage, each in old.usage[earlier.id].items():
            was[self._part_of(usage)] += each.value
        a_second = lacked_before = lacks_now = Fraction()
        for part in dict.fromkeys([*was, *values]):
            value = values.get(part, Fraction())
            before = list(daily_sizes(part, self._part_of, earlier, old))
            after = list(daily_sizes(part, self._part_of, later, new))
            if not before:
                lacked_before += value - was[part]
                continue
            known_before, known_now = known_seconds(before), known_seconds(after)
            rate = was[part] / known_before
            a_second += rate
            lacked_before += rate * (_seconds(earlier) - known_before)
            lacks_now += rate * (_seconds(later) - known_now)
            if after:
                self._add_sizes(part, before, after, was[part], value)
        self._add(*parts.of_incomplete(earlier, old), lacked_before)
        self._add(*parts.of_incomplete(later, new), -lacks_now)
        return a_second

    def _add_sizes(
        self, part: Part, before: list[Daily], after: list[Daily], was: Fraction, value: Fraction
    ) -> None:
        had, has, known_now = size_seconds(before), size_seconds(after), known_seconds(after)
        resized = was * has / had if had and part != parts.CONTROL_PLANE else value
        rest = resized - was * known_now / known_seconds(before)
        if not rest and value == resized:
            return
        history = SizeHistory(part, self._later.name, before, after)
        self._add("usage", history.of_kind(), value - resized, part.pool)
        # What one more of the mean size costs in the later month. The control plane has no size.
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

    def _add_time(self, a_second: Fraction, now: int) -> None:
        earlier, later, old, new = self._earlier, self._later, self._old, self._new
        end = new.period.end
        if new.report.status == "open" and now < end:
            # The record of a living cluster always lags a little.
            is_current = not later.ended and later.end >= now - new.report.max_gap_seconds
            end = later.end if is_current else now
        late, early = earlier.start - old.period.start, end - later.end
        days = (end - new.period.start) - (old.period.end - old.period.start)
        if late and early:
            # Apart, these would be large amounts that cancel, for time that neither month had.
            longer = late - early + days
            self._add(*parts.of_stay(earlier, later, longer > 0), a_second * longer)
        else:
            self._add(*parts.of_start(earlier), a_second * late)
            self._add(*parts.of_end(later), -a_second * early)
            self.days += a_second * days
        absent = old.period.end - earlier.start - _seconds(earlier)
        self._add(*parts.of_absence(earlier, absent, old), a_second * absent)
        absent = later.end - new.period.start - _seconds(later)
        self._add(*parts.of_absence(later, absent, new), -a_second * absent)


def _seconds(cluster: ClusterDetail) -> int:
    return sum(day.seconds for day in cluster.days)


def _days(old: Valuation, new: Valuation, now: int) -> str:
    had, has = ((each.period.end - each.period.start) // DAY for each in (old, new))
    if new.report.status == "open" and now < new.period.end:
        passed = max(now - new.period.start, 0) / DAY
        return f"{passed:.1f} days of {new.period.name} have passed, and {old.period.name} had {had}"
    return f"{new.period.name} has {has} days, and {old.period.name} had {had}"
