"""The part of a price file that applies to one account."""

from collections.abc import Iterable
from itertools import pairwise

from exporter.metering.meters import METERS, Meter
from exporter.model.machines import Machine, MachineClass
from exporter.model.period import Period
from exporter.model.spans import Span
from exporter.rating.matching import fits
from exporter.rating.prices import Contract, Prices, Terms
from exporter.rating.rate_list import ChosenRate, RateList, latest_at

EXEMPT = "exempt"
NO_PRICE = "none"
_NO_CONTRACT = Contract()
_NO_RATES = RateList("account", ())


class Tariff:
    def __init__(self, prices: Prices, account: str, general: RateList | None = None) -> None:
        """`general` lets many accounts share one cached list of the general rates."""
        self.prices = prices
        self.account = account
        self.contract = contract = prices.accounts.get(account, _NO_CONTRACT)
        self.currency = contract.currency or prices.currency
        self.decimals = prices.decimals if contract.decimals is None else contract.decimals
        general = general or RateList("general", prices.rates)
        self.own = RateList("account", contract.rates) if contract.rates else _NO_RATES
        # Nothing is converted, so the general rates are of no use in another currency.
        self.general = general if self.currency == prices.currency else _NO_RATES
        self.meters = [
            meter for key, meter in METERS.items() if key in general.meters or key in self.own.meters
        ]

    def rate_spans(self, start: int, end: int) -> list[Span]:
        """The window, cut wherever one of the account's rates begins or ends."""
        changes = (moment for moment in self.own.changes | self.general.changes if start < moment < end)
        return [Span(*pair) for pair in pairwise(sorted({start, end, *changes}))]

    def is_exempt(self, meter: Meter, machine_class: MachineClass) -> bool:
        if meter.measures is Machine:
            for match in self.prices.exempt:
                if fits(match, machine_class):
                    return True
        return False

    def rates_at(self, meter: Meter, moment: int) -> list[ChosenRate]:
        """The rates in force, in the order in which they are tried."""
        return self.own.in_force(meter.key, moment) + self.general.in_force(meter.key, moment)

    def rate_for(self, meter: Meter, machine_class: MachineClass, moment: int) -> ChosenRate | None:
        return first_fitting(self.rates_at(meter, moment), machine_class)

    def general_rate_for(self, meter: Meter, machine_class: MachineClass, moment: int) -> ChosenRate | None:
        return first_fitting(self.general.in_force(meter.key, moment), machine_class)

    def rate_id_for(self, meter: Meter, machine_class: MachineClass, moment: int) -> str:
        """The ID of the rate that prices this usage, or EXEMPT or NO_PRICE."""
        if self.is_exempt(meter, machine_class):
            return EXEMPT
        chosen = self.rate_for(meter, machine_class, moment)
        return chosen.id if chosen else NO_PRICE

    def may_charge(self, meter: Meter, moment: int) -> bool:
        """Whether any class costs anything on this meter."""
        for chosen in self.rates_at(meter, moment):
            if chosen.rate.highest_price:
                return True
            if chosen.rate.match is None:
                break
        return False

    def terms_in(self, period: Period) -> Terms | None:
        return latest_at(self.contract.terms, period.start) if self.contract.terms else None


def first_fitting(rates: Iterable[ChosenRate], machine_class: MachineClass) -> ChosenRate | None:
    for chosen in rates:
        if chosen.rate.match is None or fits(chosen.rate.match, machine_class):
            return chosen
    return None
