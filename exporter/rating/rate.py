"""A month's usage and the contracts in, and its lines out."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from math import ceil

from exporter.metering.meters import CLUSTER, VCPU
from exporter.model.period import Period
from exporter.model.spans import HOUR
from exporter.model.times import format_time
from exporter.rating.adjustments import adjustment_lines
from exporter.rating.lines import Charge, Line, Quantities
from exporter.rating.money import exact_sum, rounded
from exporter.rating.prices import Prices
from exporter.rating.tariff import Tariff
from exporter.rating.usage_lines import usage_lines

Metered = Mapping[str, Mapping[str, Quantities]]  # by account and meter
TierPrices = Mapping[tuple[str, str | None, str], Decimal]  # by account, meter and rate


def rate_month(period: Period, metered: Metered, prices: Prices | None, *, rules: int = 2) -> list[Charge]:
    """All but credits, which depend on other months. Rules 1 spent prepaid cover on free usage too."""
    if prices is None:
        return [
            Charge(account, None, line) for account in metered for line in _unpriced(period, metered[account])
        ]
    tariffs = (
        Tariff(prices, account) for account in {**metered, **prices.accounts}
    )  # a minimum needs no usage
    return [
        Charge(tariff.account, tariff.currency, line)
        for tariff in tariffs
        for line in _account_lines(tariff, period, metered.get(tariff.account, {}), rules)
    ]


def _account_lines(tariff: Tariff, period: Period, usage: Mapping[str, Quantities], rules: int) -> list[Line]:
    lines = [
        line
        for meter in tariff.meters
        for line in usage_lines(tariff, period, meter, usage.get(meter.key, {}), cover_free_usage=rules == 1)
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


def tier_prices(charges: Iterable[Charge]) -> TierPrices:
    """What one more unit costs at each rate that has tiers, which is the price of the last tier reached."""
    return {
        (account, line.meter, line.rate.id): line.price
        for account, _, line in charges
        if line.kind == "usage" and line.rate and line.rate.tier and line.price is not None
    }


def worth(tariff: Tariff, usage: Mapping[str, Quantities], reached: TierPrices) -> Decimal | None:
    """Exact units at the account's rates, before cover and terms. None if some of it has no price."""
    exact = exact_worth(tariff, usage, reached)
    return None if exact is None else rounded(exact, tariff.decimals)


def exact_worth(
    tariff: Tariff, usage: Mapping[str, Quantities], reached: TierPrices | None
) -> Fraction | None:
    """Where it is unknown which tiers were `reached`, so is the worth of usage at a rate that has tiers."""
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
                price = (reached or {}).get((tariff.account, meter.key, chosen.id), rate.first_price)
                exact += seconds / (Fraction(rate.per) * HOUR) * Fraction(price)
    return exact
