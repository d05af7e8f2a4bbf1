"""Turns a month's usage and the contracts into invoice lines."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from math import ceil

from exporter.metering.meters import CLUSTER, VCPU, Meter
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.rating.adjustments import adjustment_lines
from exporter.rating.lines import Charge, Line, Quantities
from exporter.rating.models import tier_reached
from exporter.rating.money import exact_sum, rounded
from exporter.rating.prices import Prices
from exporter.rating.rate_list import ChosenRate, RateList, count_key, rate_id
from exporter.rating.tariff import Tariff
from exporter.rating.usage_lines import usage_lines

Metered = Mapping[str, Mapping[str, Quantities]]  # by account and meter
# What sets the price of one more unit: the seconds that count towards tiers, by account, meter and rate.
TierCounts = Mapping[tuple[str, str | None, str], int]


def rate_month(period: Period, metered: Metered, prices: Prices | None) -> list[Charge]:
    """Return every account's lines for the month, except credits, one-off charges and corrections."""
    if prices is None:
        return [
            Charge(account, None, line) for account in metered for line in _unpriced(period, metered[account])
        ]
    general = RateList("general", prices.rates)
    accounts = {**metered, **prices.accounts}  # A minimum needs no usage.
    tariffs = (Tariff(prices, account, general) for account in accounts)
    return [
        Charge(tariff.account, tariff.currency, line)
        for tariff in tariffs
        for line in _account_lines(tariff, period, metered.get(tariff.account, {}))
    ]


def _account_lines(tariff: Tariff, period: Period, usage: Mapping[str, Quantities]) -> list[Line]:
    lines = [
        line
        for meter in tariff.meters
        if meter.key in usage
        for line in usage_lines(tariff, period, meter, usage[meter.key])
    ]
    terms = tariff.terms_in(period)
    if terms and all(line.amount is not None for line in lines):
        lines += adjustment_lines(terms, period, exact_sum(line.amount for line in lines), tariff.decimals)
    return lines


def _unpriced(period: Period, usage: Mapping[str, Quantities]) -> Iterator[Line]:
    for meter in (VCPU, CLUSTER):
        if seconds := sum(amount for by_class in usage[meter.key].values() for amount in by_class.values()):
            times = format_time(period.start), format_time(period.end)
            yield Line("usage", str(period), meter.key, *times, ceil(seconds))


def tier_counts(charges: Iterable[Charge]) -> TierCounts:
    """Count the seconds that the charges have put towards each tiered rate."""
    counted = Counter[tuple[str, str | None, str]]()
    for account, _, line in charges:
        if line.kind == "usage" and line.rate and line.rate.tier:
            counted[account, line.meter, line.rate.id] += line.seconds - line.prepaid_seconds
    return dict(counted)


def worth(tariff: Tariff, usage: Mapping[str, Quantities], reached: TierCounts) -> Decimal | None:
    """What usage is worth at the account's rates, before prepaid cover and terms. None if some has no price."""
    exact = exact_worth(tariff, usage, reached)
    return None if exact is None else rounded(exact, tariff.decimals)


def exact_worth(
    tariff: Tariff, usage: Mapping[str, Quantities], reached: TierCounts | None
) -> Fraction | None:
    """Like `worth`, but not rounded. Also None if a rate has tiers and `reached` is unknown."""
    exact = Fraction()
    for meter in tariff.meters:
        for rate_span, by_class in usage.get(meter.key, {}).items():
            for machine_class, seconds in by_class.items():
                if tariff.is_exempt(meter, machine_class):
                    continue
                if (chosen := tariff.rate_for(meter, machine_class, rate_span.start)) is None:
                    return None
                rate = chosen.rate
                if rate.tiers and reached is None:
                    return None
                count = _count(tariff, meter, chosen, reached) if rate.tiers and reached else 0
                _, price = tier_reached(chosen, count)
                exact += seconds * chosen.price_of_a_second(price)
    return exact


def _count(tariff: Tariff, meter: Meter, chosen: ChosenRate, reached: TierCounts) -> int:
    """The month's seconds at all rates that share this one's count."""
    rates = tariff.own.rates if chosen.scope == "account" else tariff.general.rates
    return sum(
        reached.get((tariff.account, meter.key, rate_id(chosen.scope, rate)), 0)
        for rate in rates
        if rate.meter == meter.key and count_key(chosen.scope, rate) == chosen.count_key
    )
