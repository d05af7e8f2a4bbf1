"""Prices usage. The arithmetic is on integers and fractions, and rounds once for each line."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import groupby
from math import ceil, floor

from attrs import frozen
from msgspec.structs import replace

from exporter.ledger.rules.prices import METERS, Meter, Prices, Rate
from exporter.ledger.rules.report import Invoice, Line
from exporter.ledger.rules.usage import Metered
from exporter.model.times import format_time

_HOUR = 3600


@frozen
class Charge:
    account: str
    currency: str | None
    line: Line


def price_usage(period: str, metered: Metered, prices: Prices | None) -> list[Charge]:
    # A meter that no rate names is not part of the tariff. One that only lacks a rate here has no price.
    meters = {rate.meter for rate in prices.all_rates()} if prices else set(METERS)
    return [
        Charge(account, prices.currency if prices else None, line)
        for account, meter in metered
        if meter in meters
        for line in _lines(period, account, meter, metered, prices)
    ]


def corrections(due: Iterable[Charge], charged: Iterable[Charge], decimals: int) -> list[Charge]:
    """What a closed month comes to now, less all that was charged for it. Every line has a price."""
    signed: defaultdict[tuple[str, Meter, str], list[tuple[int, Charge]]] = defaultdict(list)
    for sign, charges in ((1, due), (-1, charged)):
        for charge in charges:
            signed[charge.account, charge.line.meter, charge.line.start].append((sign, charge))
    found = []
    for terms in signed.values():
        first = terms[0][1]
        lines = [(sign, charge.line) for sign, charge in terms]
        difference = replace(
            first.line,
            kind="correction",
            seconds=sum(sign * line.seconds for sign, line in lines),
            prepaid_seconds=sum(sign * line.prepaid_seconds for sign, line in lines),
            units=sum(sign * (line.units or 0) for sign, line in lines),
            amount=_money(sum(sign * Fraction(line.amount or 0) for sign, line in lines), decimals),
        )
        if difference.units or difference.amount:
            found.append(Charge(first.account, first.currency, difference))
    return found


def invoices(charges: Iterable[Charge]) -> list[Invoice]:
    """One for each account and currency: a correction is in the currency its month was closed in."""

    def order(charge: Charge) -> tuple[str, str, bool, str, int, str]:
        line = charge.line
        late = line.kind == "correction"
        return charge.account, charge.currency or "", late, line.period, METERS.index(line.meter), line.start

    found = []
    for key, its in groupby(sorted(charges, key=order), key=lambda each: (each.account, each.currency)):
        lines = [charge.line for charge in its]
        found.append(Invoice(*key, total([line.amount for line in lines]), lines))
    return found


def total(amounts: Sequence[Decimal | None]) -> Decimal | None:
    """None if any amount is unknown."""
    known = [amount for amount in amounts if amount is not None]
    if len(known) < len(amounts):
        return None
    decimals = max((-int(amount.as_tuple().exponent) for amount in known), default=0)
    return _money(sum(map(Fraction, known)), decimals)


def _lines(
    period: str, account: str, meter: Meter, metered: Metered, prices: Prices | None
) -> Iterator[Line]:
    def rate_of(stretch: tuple[int, int]) -> Rate | None:
        return prices.rate_at(account, meter, stretch[0]) if prices else None

    usage = metered[account, meter]
    cover = floor(prices.terms(account).prepaid_vcpu_hours * _HOUR) if prices and meter == "vcpu" else 0
    for rate, its in groupby(sorted(usage), key=rate_of):
        stretches = list(its)
        seconds = sum(usage[stretch] for stretch in stretches)
        if not seconds:
            continue
        prepaid = min(cover, seconds)
        cover -= prepaid
        start, end = format_time(stretches[0][0]), format_time(stretches[-1][1])
        line = Line("usage", period, meter, start, end, seconds, prepaid)
        if prices and rate:
            units = ceil((seconds - prepaid) / (Fraction(rate.per) * _HOUR))
            amount = _money(units * Fraction(rate.price), prices.decimals)
            line = replace(line, units=units, per=rate.per, price=rate.price, amount=amount)
        yield line


def _money(exact: Fraction | int, decimals: int) -> Decimal:
    """Round half up. Made from text, because Decimal's own arithmetic rounds to 28 digits."""
    return Decimal(f"{floor(exact * 10**decimals + Fraction(1, 2))}E-{decimals}")
