"""The part of a price file that applies to one account."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from exporter.metering.meters import METERS, Meter
from exporter.model.machines import Machine, MachineClass
from exporter.model.period import Period
from exporter.model.spans import FOREVER, HOUR, Span
from exporter.rating.matching import fits, identity
from exporter.rating.prices import Contract, Prices, Rate, Terms, changes_of

Scope = Literal["account", "general"]
Dated = TypeVar("Dated", Rate, Terms)

EXEMPT = "exempt"
NO_PRICE = "none"


class ChosenRate(NamedTuple):
    scope: Scope
    rate: Rate

    @property
    def id(self) -> str:
        """Tells the rates of one account, meter and price file apart."""
        return f"{self.scope}/{self.rate.position}/{self.rate.since}"

    @property
    def count_key(self) -> object:
        """Equal for the rates of one meter that share the month's count: tiered ones of one scope and match."""
        return (self.scope, identity(self.rate.match)) if self.rate.tiers else self.id


class Tariff:
    def __init__(self, prices: Prices, account: str) -> None:
        self.prices = prices
        self.account = account
        self.contract = contract = prices.accounts.get(account, Contract())
        self.currency = contract.currency or prices.currency
        self.decimals = prices.decimals if contract.decimals is None else contract.decimals
        # Nothing is converted, so the general rates are of no use in another currency.
        self.general_rates = prices.rates if self.currency == prices.currency else ()
        self._changes = changes_of([*contract.rates, *self.general_rates])
        named = {rate.meter for rate in (*prices.rates, *contract.rates)}
        self.meters = [meter for meter in METERS.values() if meter.key in named]
        self._in_months: dict[tuple[str, str, Period], ChosenRate] = {}

    def rate_spans(self, start: int, end: int) -> list[Span]:
        """The window, cut wherever one of the account's rates begins or ends."""
        return [
            Span(*pair)
            for pair in pairwise(sorted({start, end, *(at for at in self._changes if start < at < end)}))
        ]

    def is_exempt(self, meter: Meter, machine_class: MachineClass) -> bool:
        return meter.measures is Machine and any(fits(match, machine_class) for match in self.prices.exempt)

    def rate_for(self, meter: Meter, machine_class: MachineClass, moment: int) -> ChosenRate | None:
        if rate := choose(self.contract.rates, meter.key, machine_class, moment):
            return self._in_month(ChosenRate("account", rate), moment)
        return self.general_rate_for(meter, machine_class, moment)

    def general_rate_for(self, meter: Meter, machine_class: MachineClass, moment: int) -> ChosenRate | None:
        rate = choose(self.general_rates, meter.key, machine_class, moment)
        return self._in_month(ChosenRate("general", rate), moment) if rate else None

    def _in_month(self, chosen: ChosenRate, moment: int) -> ChosenRate:
        """The rate as it is charged in the month of that moment."""
        period = Period.containing(moment)
        key = chosen.rate.meter, chosen.id, period
        if key not in self._in_months:
            rate = self._as_first_issued(chosen, period)
            if rate.per_month:
                rate = replace(rate, per=Decimal((period.end - period.start) // HOUR))
            self._in_months[key] = ChosenRate(chosen.scope, rate)
        return self._in_months[key]

    def _as_first_issued(self, chosen: ChosenRate, period: Period) -> Rate:
        """A rate that is issued again unchanged within a month stays one rate, with one line and one rounding."""
        rate = chosen.rate
        rates = self.contract.rates if chosen.scope == "account" else self.general_rates
        of_meter = [other for other in rates if other.meter == rate.meter]
        if sum(map(rate.charges_like, of_meter)) == 1:
            return rate
        alike = [other for other in of_meter if identity(other.match) == identity(rate.match)]
        in_turn = (
            _latest(other for other in alike if other.in_force(rate_span.start))
            for rate_span in self.rate_spans(period.start, period.end)
        )
        issues = [other for other in in_turn if other and other.charges_like(rate)]
        return replace(issues[0], until=issues[-1].until)

    def rate_id_for(self, meter: Meter, machine_class: MachineClass, moment: int) -> str:
        """Which line this usage goes into."""
        if self.is_exempt(meter, machine_class):
            return EXEMPT
        chosen = self.rate_for(meter, machine_class, moment)
        return chosen.id if chosen else NO_PRICE

    def rates_by_id(self, meter: Meter) -> dict[str, ChosenRate]:
        own = (ChosenRate("account", rate) for rate in self.contract.rates)
        general = (ChosenRate("general", rate) for rate in self.general_rates)
        return {each.id: each for each in (*own, *general) if each.rate.meter == meter.key}

    def may_charge(self, meter: Meter, moment: int) -> bool:
        """Whether any class costs anything on this meter."""
        own = [rate for rate in self.contract.rates if rate.meter == meter.key and rate.in_force(moment)]
        general = [rate for rate in self.general_rates if rate.meter == meter.key and rate.in_force(moment)]
        rates = own if any(rate.match is None for rate in own) else own + general
        plain = _latest(rate for rate in rates if rate.match is None)
        return any(rate.highest_price for rate in rates if rate.match is not None or rate is plain)

    def terms_in(self, period: Period) -> Terms | None:
        return _latest(
            each for each in self.contract.terms if each.since <= period.start < (each.until or FOREVER)
        )


def choose(rates: Sequence[Rate], meter: str, machine_class: MachineClass, moment: int) -> Rate | None:
    """The first match in the file that fits, else no match; and of the rates with that, the latest in force."""
    fitting = [rate for rate in rates if rate.meter == meter and fits(rate.match or {}, machine_class)]
    if len(fitting) < 2:
        return fitting[0] if fitting and fitting[0].in_force(moment) else None
    by_match: dict[object, list[Rate]] = {}
    for rate in sorted(fitting, key=lambda each: (each.match is None, each.position)):
        by_match.setdefault(identity(rate.match), []).append(rate)
    in_force = (_latest(rate for rate in alike if rate.in_force(moment)) for alike in by_match.values())
    return next(filter(None, in_force), None)


def _latest(candidates: Iterable[Dated]) -> Dated | None:
    """Of two that begin together, the one that ends first is the exception to the other."""
    return max(candidates, key=lambda each: (each.since, -(each.until or FOREVER)), default=None)
