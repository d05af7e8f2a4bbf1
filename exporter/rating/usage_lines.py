"""Prices one account's use of one meter. Units are rounded up once for each count, and amounts for each line."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from math import lcm

from attrs import Factory, define
from msgspec import UNSET

from exporter.metering.meters import METERS, VCPU, Meter
from exporter.model.machines import MachineClass
from exporter.model.period import Period
from exporter.model.spans import HOUR, START
from exporter.model.times import format_time
from exporter.rating.lines import Line, LineRate, Quantities
from exporter.rating.matching import narrowed
from exporter.rating.models import PricedUnits, Run, price_runs, rounded_up
from exporter.rating.money import priced, rounded, trimmed
from exporter.rating.rate_list import ChosenRate
from exporter.rating.tariff import EXEMPT, NO_PRICE, Tariff, first_fitting

LIST_PRICE_DECIMALS = 10
_MONTHS_DECIMALS = 6


@define(eq=False)
class _Use:
    """One rate's usage in ticks. A tick is the largest fraction of a second that keeps every amount whole."""

    chosen: ChosenRate | None
    # When the rate applies to any class, with or without usage, so that a line's times follow from the rates.
    start: int
    end: int
    ticks: dict[tuple[int, MachineClass], int] = Factory(dict)  # by the start of the rate span, and class
    prepaid_seconds: int = 0


def usage_lines(tariff: Tariff, period: Period, meter: Meter, quantities: Quantities) -> list[Line]:
    """Price one meter. `quantities` must have every rate span of the month, even one with no usage."""
    ticks_in_second = _ticks_in_second(quantities)
    uses, in_order = _sorted_by_rate(tariff, meter, quantities, ticks_in_second)
    month, lines = str(period), []

    for rate_id, use in uses.items():
        if use.ticks and not use.chosen:
            is_exempt = rate_id == EXEMPT
            lines.append(
                Line(
                    "exempt" if is_exempt else "usage",
                    month,
                    meter.key,
                    format_time(use.start),
                    format_time(use.end),
                    rounded_up(sum(use.ticks.values()), ticks_in_second),
                    amount=rounded(0, tariff.decimals) if is_exempt else None,
                )
            )

    at_own_rates = [
        use for use in uses.values() if use.ticks and use.chosen and use.chosen.scope == "account"
    ]
    list_prices = _list_prices(tariff, meter, at_own_rates, ticks_in_second) if at_own_rates else {}
    for by_rate in _priced_counts(in_order, ticks_in_second):
        note = "tiers count the whole month" if len(by_rate) > 1 else None
        for rate_id, steps in by_rate.items():
            use = uses[rate_id]
            lines += _priced(month, use, steps, list_prices.get(use), note, tariff.decimals)
    return lines


def _sorted_by_rate(
    tariff: Tariff, meter: Meter, quantities: Quantities, ticks_in_second: int
) -> tuple[dict[str, _Use], list[dict[ChosenRate, int]]]:
    """Return the uses by rate ID, and the ticks left to pay at each rate for each time between two changes.

    A rate that begins or ends without touching any of the account's classes is no change for it.
    """
    classes = {machine_class for by_class in quantities.values() for machine_class in by_class}
    exempt = {machine_class for machine_class in classes if tariff.is_exempt(meter, machine_class)}
    uses: dict[str, _Use] = {}
    in_order: list[dict[ChosenRate, int]] = []
    uses_before = None
    for rate_span in sorted(quantities, key=START):
        start, end, amounts = rate_span.start, rate_span.end, quantities[rate_span]
        rates, uses_now = tariff.rates_at(meter, start), []
        for machine_class in classes:
            is_exempt = machine_class in exempt
            chosen = None if is_exempt else first_fitting(rates, machine_class)
            rate_id = chosen.id if chosen else EXEMPT if is_exempt else NO_PRICE
            if (use := uses.get(rate_id)) is None:
                use = uses[rate_id] = _Use(chosen, start, end)
            use.end = end
            uses_now.append(use)
        if uses_now != uses_before:
            in_order.append({})
        uses_before, by_rate = uses_now, in_order[-1]
        for machine_class, use in zip(classes, uses_now, strict=True):
            seconds, parts = amounts.get(machine_class, 0).as_integer_ratio()
            if seconds:
                ticks = use.ticks[start, machine_class] = seconds * ticks_in_second // parts
                if use.chosen:
                    by_rate[use.chosen] = by_rate.get(use.chosen, 0) + ticks
    if meter is VCPU and (hours := tariff.contract.prepaid_vcpu_hours):
        _spend_cover(int(hours * HOUR), uses, in_order, ticks_in_second)
    return uses, in_order


def _spend_cover(
    cover: int, uses: Mapping[str, _Use], in_order: Iterable[dict[ChosenRate, int]], ticks_in_second: int
) -> None:
    """Move `cover` seconds from the ticks to the uses' prepaid seconds.

    The earliest usage is covered first, and within each time between two changes of rate the dearest.
    """
    for ticks in in_order:
        for chosen in sorted(ticks, key=_dearest_first) if len(ticks) > 1 else ticks:
            if chosen.rate.highest_price:
                seconds = min(cover, ticks[chosen] // ticks_in_second)
                ticks[chosen] -= seconds * ticks_in_second
                cover -= seconds
                uses[chosen.id].prepaid_seconds += seconds
        if not cover:
            return


def _dearest_first(chosen: ChosenRate) -> tuple[object, ...]:
    return -chosen.price_of_a_second(chosen.rate.highest_price), chosen.id


def _priced_counts(
    in_order: Iterable[Mapping[ChosenRate, int]], ticks_in_second: int
) -> Iterator[dict[str, list[PricedUnits]]]:
    """Price the usage that shares each count, and yield its steps by rate ID."""
    counts = defaultdict[object, list[tuple[ChosenRate, int]]](list)
    for ticks in in_order:
        for run in ticks.items():
            counts[run[0].count_key].append(run)
    for runs in counts.values():
        by_rate: dict[str, list[PricedUnits]] = {}
        for step in price_runs(_in_whole_seconds(runs, ticks_in_second)):
            by_rate.setdefault(step.chosen.id, []).append(step)
        yield by_rate


def _in_whole_seconds(runs: Iterable[tuple[ChosenRate, int]], ticks_in_second: int) -> list[Run]:
    """Turn ticks into seconds. The running total is rounded up, so the runs gain less than a second in all."""
    found, all_ticks, seconds_before = [], 0, 0
    for chosen, ticks in runs:
        all_ticks += ticks
        seconds = rounded_up(all_ticks, ticks_in_second)
        found.append((chosen, seconds - seconds_before))
        seconds_before = seconds
    return found


def line_rate(chosen: ChosenRate, classes: Sequence[MachineClass] = (), tier: int | None = None) -> LineRate:
    rate = chosen.rate
    until = None if rate.until is None else format_time(rate.until)
    match = rate.match and narrowed(rate.match, classes)
    up_to = rate.tiers[tier - 1].up_to if tier else None
    return LineRate(chosen.id, chosen.scope, format_time(rate.since), until, match, rate.mode, tier, up_to)


def _priced(
    month: str,
    use: _Use,
    steps: Sequence[PricedUnits],
    list_price: Decimal | None,
    note: str | None,
    decimals: int,
) -> Iterator[Line]:
    """Yield a line for each step of one rate. The first line gets the prepaid seconds."""
    rate, prepaid = steps[0].chosen.rate, use.prepaid_seconds
    classes = [machine_class for _, machine_class in use.ticks] if rate.match else ()
    before: Fraction | int = 0
    for step in steps:
        yield Line(
            "usage",
            month,
            rate.meter,
            format_time(use.start),
            format_time(use.end),
            seconds=prepaid + rounded_up(before + step.seconds, 1) - rounded_up(before, 1),
            prepaid_seconds=prepaid,
            units=None if rate.per_month else int(step.units),
            months=trimmed(step.units, _MONTHS_DECIMALS) if rate.per_month else UNSET,
            per=rate.per,
            price=step.price,
            amount=priced(step.units, step.price, decimals),
            rate=line_rate(step.chosen, classes, step.tier),
            list_price=step.price if list_price is None else list_price,
            note=note,
        )
        before, prepaid = before + step.seconds, 0


def average_list_price(
    tariff: Tariff, own: ChosenRate, seconds: Mapping[tuple[int, MachineClass], int]
) -> Decimal | None:
    """What a unit of the account's own rate costs at the general rates. None if they do not cover it."""
    use = _Use(own, 0, 0, dict(seconds))
    return _list_prices(tariff, METERS[own.rate.meter], [use], 1).get(use)


def _list_prices(
    tariff: Tariff, meter: Meter, uses: Sequence[_Use], ticks_in_second: int
) -> dict[_Use, Decimal]:
    """Each use's average unit price if all were at the general rates. A use that those do not cover is left out."""
    in_order = defaultdict[int, dict[ChosenRate, int]](dict)
    of_uses = {use: defaultdict[str, int](int) for use in uses}  # ticks by general rate
    for use, by_rate in of_uses.items():
        for (start, machine_class), ticks in use.ticks.items():
            chosen = tariff.general_rate_for(meter, machine_class, start)
            by_rate[chosen.id if chosen else NO_PRICE] += ticks
            if chosen:
                in_order[start][chosen] = in_order[start].get(chosen, 0) + ticks
    counts = _priced_counts((in_order[start] for start in sorted(in_order)), ticks_in_second)
    of_a_second = {rate_id: _price_of_a_second(steps) for count in counts for rate_id, steps in count.items()}
    return {
        use: trimmed(
            sum(of_a_second[rate_id] * ticks for rate_id, ticks in by_rate.items())
            * Fraction(use.chosen.unit_seconds, sum(by_rate.values())),
            LIST_PRICE_DECIMALS,
        )
        for use, by_rate in of_uses.items()
        if use.chosen and NO_PRICE not in by_rate
    }


def _price_of_a_second(steps: Sequence[PricedUnits]) -> Fraction:
    """The price of a second, averaged over a rate's tiers."""
    first = steps[0]
    if len(steps) == 1:
        return first.chosen.price_of_a_second(first.price)
    value = sum(step.units * first.chosen.price_of_a_second(step.price) for step in steps)
    return Fraction(value, sum(step.units for step in steps))


def charged_seconds(
    tariff: Tariff, meter: Meter, quantities: Quantities
) -> Iterator[tuple[ChosenRate, MachineClass, Fraction]]:
    """Yield the seconds left to pay for after exemptions, free rates and prepaid cover. Unpriced usage is left out."""
    ticks_in_second = _ticks_in_second(quantities)
    uses, _ = _sorted_by_rate(tariff, meter, quantities, ticks_in_second)
    for use in uses.values():
        if use.chosen and use.chosen.rate.highest_price:
            cover = use.prepaid_seconds * ticks_in_second
            for (_, machine_class), ticks in (
                sorted(use.ticks.items(), key=lambda pair: (pair[0][0], repr(pair[0][1])))
                if cover
                else use.ticks.items()
            ):
                if ticks > cover:
                    yield use.chosen, machine_class, Fraction(ticks - cover, ticks_in_second)
                cover = max(cover - ticks, 0)


def _ticks_in_second(quantities: Quantities) -> int:
    return lcm(*[amount.denominator for by_class in quantities.values() for amount in by_class.values()])
