"""Prices one account's use of one meter. Units are rounded up, and amounts rounded, once for each line."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import groupby
from math import ceil, floor

from attrs import Factory, define
from msgspec.structs import replace

from exporter.metering.meters import VCPU, Meter
from exporter.model.machines import MachineClass
from exporter.model.period import Period
from exporter.model.spans import HOUR, START, Span
from exporter.model.times import format_time
from exporter.rating.cover import spend_cover
from exporter.rating.lines import Line, LineRate, Quantities
from exporter.rating.matching import narrowed
from exporter.rating.models import price_units
from exporter.rating.money import rounded
from exporter.rating.prices import Rate
from exporter.rating.tariff import EXEMPT, ChosenRate, Tariff, choose

_LIST_PRICE_DECIMALS = 10


@define
class _Use:
    """All that goes into the lines of one rate."""

    applies_in: list[Span] = Factory(
        list
    )  # with or without usage, so that a line's times follow from the rates
    seconds: dict[tuple[Span, MachineClass], Fraction] = Factory(dict)


def usage_lines(
    tariff: Tariff, period: Period, meter: Meter, quantities: Quantities, *, cover_free_usage: bool = False
) -> Iterator[Line]:
    """`quantities` has every rate span of the month, also those with no usage."""
    classes = {each for by_class in quantities.values() for each in by_class}
    rate_ids = {
        rate_span: {each: tariff.rate_id_for(meter, each, rate_span.start) for each in classes}
        for rate_span in sorted(quantities, key=START)
    }
    uses: defaultdict[str, _Use] = defaultdict(_Use)
    for rate_span, of_class in rate_ids.items():
        for machine_class, rate_id in of_class.items():
            uses[rate_id].applies_in.append(rate_span)
            if seconds := quantities[rate_span].get(machine_class):
                uses[rate_id].seconds[rate_span, machine_class] = seconds

    rates = tariff.rates_by_id(meter)
    cover = floor(Fraction(tariff.contract.prepaid_vcpu_hours) * HOUR) if meter is VCPU else 0
    covered = spend_cover(
        cover, _between_changes(rate_ids, quantities), rates, on_free_usage=cover_free_usage
    )
    for rate_id, use in uses.items():
        if not use.seconds:
            continue
        times = format_time(use.applies_in[0].start), format_time(use.applies_in[-1].end)
        line = Line(
            "usage", str(period), meter.key, *times, ceil(sum(use.seconds.values())), covered[rate_id]
        )
        if rate_id == EXEMPT:
            yield replace(line, kind="exempt", amount=rounded(0, tariff.decimals))
        elif rate_id in rates:
            yield from _priced(line, rates[rate_id], use, tariff)
        else:
            yield line


def _between_changes(
    rate_ids: Mapping[Span, Mapping[MachineClass, str]], quantities: Quantities
) -> Iterator[Mapping[str, int]]:
    """A rate that begins or ends without touching any of the account's classes is no change for it."""
    for of_class, rate_spans in groupby(rate_ids, key=rate_ids.__getitem__):
        seconds: Counter[str] = Counter()
        for rate_span in rate_spans:
            for machine_class, amount in quantities[rate_span].items():
                seconds[of_class[machine_class]] += floor(amount)
        yield seconds


def line_rate(chosen: ChosenRate, classes: Sequence[MachineClass] = ()) -> LineRate:
    rate = chosen.rate
    until = None if rate.until is None else format_time(rate.until)
    match = rate.match and narrowed(rate.match, classes)
    return LineRate(chosen.id, chosen.scope, format_time(rate.since), until, match, rate.mode)


def _priced(whole: Line, chosen: ChosenRate, use: _Use, tariff: Tariff) -> Iterator[Line]:
    """One line, or one for each tier that is reached."""
    rate = chosen.rate
    unit = Fraction(rate.per) * HOUR
    made_by = line_rate(chosen, [machine_class for _, machine_class in use.seconds])
    list_price = average_list_price(tariff, rate, use.seconds) if chosen.scope == "account" else None
    left, prepaid = whole.seconds - whole.prepaid_seconds, whole.prepaid_seconds
    for step in price_units(rate, ceil(left / unit)):
        seconds = min(left, ceil(step.units * unit))
        yield replace(
            whole,
            seconds=prepaid + seconds,
            prepaid_seconds=prepaid,
            units=step.units,
            per=rate.per,
            price=step.price,
            amount=rounded(step.units * Fraction(step.price), tariff.decimals),
            rate=replace(
                made_by, tier=step.tier, up_to=rate.tiers[step.tier - 1].up_to if step.tier else None
            ),
            list_price=step.price if list_price is None else list_price,
        )
        left, prepaid = left - seconds, 0


def average_list_price(
    tariff: Tariff, own: Rate, seconds: Mapping[tuple[Span, MachineClass], Fraction]
) -> Decimal | None:
    """What a unit of the account's own rate costs at the general rates. None if they do not cover it."""
    by_rate: dict[tuple[int, int], tuple[Rate, Fraction]] = {}
    for (rate_span, machine_class), amount in seconds.items():
        if (rate := choose(tariff.general_rates, own.meter, machine_class, rate_span.start)) is None:
            return None
        key = rate.position, rate.since
        by_rate[key] = rate, by_rate.get(key, (rate, Fraction()))[1] + amount
    value = Fraction()
    for rate, amount in by_rate.values():
        units = amount / (Fraction(rate.per) * HOUR)
        steps = price_units(rate, ceil(units))
        value += units / ceil(units) * sum(step.units * Fraction(step.price) for step in steps)
    each = value / sum(seconds.values()) * Fraction(own.per) * HOUR
    return Decimal(f"{rounded(each, _LIST_PRICE_DECIMALS):f}".rstrip("0").rstrip("."))
