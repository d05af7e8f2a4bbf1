"""Compares what two price files charge for one month."""

from collections.abc import Iterable
from itertools import groupby

from exporter.model.period import Period
from exporter.rating.matching import identity
from exporter.rating.prices import Prices, Terms
from exporter.rating.rate_list import ChosenRate, RateList
from exporter.rating.tariff import Tariff


def charged_differently(one: Prices, other: Prices, period: Period, accounts: Iterable[str]) -> set[str]:
    """The accounts whose prices for the month differ. Names, budgets and places in the file do not count."""
    ours, theirs = RateList("general", one.rates), RateList("general", other.rates)
    return {
        account
        for account in accounts
        if _essence(Tariff(one, account, ours), period) != _essence(Tariff(other, account, theirs), period)
    }


def with_a_minimum(prices: Prices, period: Period) -> set[str]:
    """The accounts that are charged even without usage."""
    general = RateList("general", prices.rates)
    terms = ((account, Tariff(prices, account, general).terms_in(period)) for account in prices.accounts)
    return {account for account, in_force in terms if in_force and in_force.minimum}


def _essence(tariff: Tariff, period: Period) -> object:
    def rates_at(moment: int) -> list[object]:
        return [_of_rate(chosen) for meter in tariff.meters for chosen in tariff.rates_at(meter, moment)]

    starts = (span.start for span in tariff.rate_spans(period.start, period.end))
    terms = tariff.terms_in(period) or Terms(0)
    return (
        (tariff.currency, tariff.contract.prepaid_vcpu_hours, terms.discount_percent, terms.minimum),
        {identity(match) for match in tariff.prices.exempt},
        [(next(moments), rates) for rates, moments in groupby(starts, rates_at)],
    )


def _of_rate(chosen: ChosenRate) -> object:
    rate = chosen.rate
    charge = rate.price, rate.per, bool(rate.per_month), rate.mode, *rate.tiers
    return chosen.scope, rate.meter, identity(rate.match), charge
