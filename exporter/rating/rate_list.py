"""One list of rates, the general one or an account's own, and which of them are in force when."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Literal, TypeVar

from msgspec.structs import replace

from exporter.model.period import Period
from exporter.model.spans import FOREVER, HOUR
from exporter.rating.matching import identity
from exporter.rating.prices import Rate, Terms, changes_of

Scope = Literal["account", "general"]
Dated = TypeVar("Dated", Rate, Terms)


def rate_id(scope: Scope, rate: Rate) -> str:
    """An ID that is unique among the rates of one account, meter and price file."""
    return f"{scope}/{rate.position}/{rate.since}"


def count_key(scope: Scope, rate: Rate) -> object:
    """The key under which a meter's usage is counted in a month. Tiered rates of one scope and match share one."""
    return (scope, identity(rate.match)) if rate.tiers else rate_id(scope, rate)


class ChosenRate:
    """A rate as it is charged in one month."""

    __slots__ = ("count_key", "id", "rate", "scope", "unit_seconds")

    def __init__(self, scope: Scope, rate: Rate) -> None:
        self.scope = scope
        self.rate = rate
        self.id = rate_id(scope, rate)
        self.count_key = count_key(scope, rate)
        hours, parts = rate.per.as_integer_ratio()
        self.unit_seconds = Fraction(hours * HOUR, parts) if HOUR % parts else hours * HOUR // parts

    def price_of_a_second(self, unit_price: Decimal) -> Fraction:
        price, parts = unit_price.as_integer_ratio()
        return Fraction(price, parts * self.unit_seconds)


class RateList:
    """Finds the rates in force. It caches its answers, since thousands of accounts share the general list."""

    def __init__(self, scope: Scope, rates: Sequence[Rate]) -> None:
        self.scope = scope
        self.rates = rates
        self.changes = changes_of(rates)
        self.meters = {rate.meter for rate in rates}
        self._in_force: dict[tuple[str, int], list[ChosenRate]] = {}

    def in_force(self, meter: str, moment: int) -> list[ChosenRate]:
        """One rate for each match, in the order in which they are tried: as in the file, and no match last."""
        if meter not in self.meters:
            return []
        if (found := self._in_force.get((meter, moment))) is None:
            found = self._in_force[meter, moment] = list(self._choose(meter, moment))
        return found

    def _choose(self, meter: str, moment: int) -> Iterator[ChosenRate]:
        by_match: dict[object, list[Rate]] = {}
        for rate in sorted(self.rates, key=lambda rate: (rate.match is None, rate.position)):
            if rate.meter == meter:
                by_match.setdefault(identity(rate.match), []).append(rate)
        for alike in by_match.values():
            if current := latest_at(alike, moment):
                if len(alike) > 1:
                    current = _as_first_issued(current, alike, Period.containing(moment))
                if current.per_month:
                    period = Period.containing(moment)
                    current = replace(current, per=Decimal((period.end - period.start) // HOUR))
                yield ChosenRate(self.scope, current)


def latest(candidates: Iterable[Dated]) -> Dated | None:
    """The candidate that begins last. Of two that begin together, the one that ends first wins, as the exception."""
    return max(candidates, key=lambda dated: (dated.since, -(dated.until or FOREVER)), default=None)


def latest_at(candidates: Iterable[Dated], moment: int) -> Dated | None:
    return latest([dated for dated in candidates if in_force(dated, moment)])


def in_force(dated: Rate | Terms, moment: int) -> bool:
    return dated.since <= moment and (dated.until is None or moment < dated.until)


def _as_first_issued(rate: Rate, alike: Sequence[Rate], period: Period) -> Rate:
    """Merge a rate with its unchanged reissues in the month, so that they make one line with one rounding."""
    start, end = period.start, period.end
    moments = sorted({start, *(moment for moment in changes_of(alike) if start < moment < end)})
    in_turn = (latest_at(alike, moment) for moment in moments)
    issues = [other for other in in_turn if other and other.charges_like(rate)]
    return replace(issues[0], until=issues[-1].until)
