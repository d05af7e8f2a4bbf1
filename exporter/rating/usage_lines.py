"""Prices one account's use of one meter. Units are rounded up once for each count, and amounts for each line."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import groupby
from math import ceil, floor

from attrs import Factory, define
from msgspec import UNSET
from msgspec.structs import replace

from exporter.metering.meters import METERS, VCPU, Meter
from exporter.model.machines import MachineClass
from exporter.model.period import Period
from exporter.model.spans import HOUR, START, Span
from exporter.model.times import format_time
from exporter.rating.cover import spend_cover
from exporter.rating.lines import Line, LineRate, Quantities
from exporter.rating.matching import narrowed
from exporter.rating.models import Run, Step, price_runs
from exporter.rating.money import rounded, trimmed
from exporter.rating.prices import Rate
from exporter.rating.tariff import EXEMPT, ChosenRate, Tariff

LIST_PRICE_DECIMALS = 10
_MONTHS_DECIMALS = 6
_Seconds = Mapping[tuple[Span, MachineClass], Fraction]


@define
class _Use:
    """All that goes into the lines of one rate."""

    # With or without usage, so that a line's times follow from the rates.
    applies_in: list[Span] = Factory(list)
    seconds: dict[tuple[Span, MachineClass], Fraction] = Factory(dict)
    prepaid_seconds: int = 0


def usage_lines(
    tariff: Tariff, period: Period, meter: Meter, quantities: Quantities, *, cover_free_usage: bool = False
) -> Iterator[Line]:
    """`quantities` has every rate span of the month, also those with no usage."""
    classes = {machine_class for by_class in quantities.values() for machine_class in by_class}
    rate_ids = {
        rate_span: {
            machine_class: tariff.rate_id_for(meter, machine_class, rate_span.start)
            for machine_class in classes
        }
        for rate_span in sorted(quantities, key=START)
    }
    uses: defaultdict[str, _Use] = defaultdict(_Use)
    rates: dict[str, ChosenRate] = {}
    for rate_span, of_class in rate_ids.items():
        for machine_class, rate_id in of_class.items():
            use = uses[rate_id]
            use.applies_in.append(rate_span)
            if seconds := quantities[rate_span].get(machine_class):
                is_new = not use.seconds and rate_id != EXEMPT
                if is_new and (chosen := tariff.rate_for(meter, machine_class, rate_span.start)):
                    rates[rate_id] = chosen
                use.seconds[rate_span, machine_class] = seconds

    def blank_line(use: _Use) -> Line:
        times = format_time(use.applies_in[0].start), format_time(use.applies_in[-1].end)
        return Line("usage", str(period), meter.key, *times)

    for rate_id, use in uses.items():
        if use.seconds and rate_id not in rates:
            line = replace(blank_line(use), seconds=ceil(sum(use.seconds.values())))
            yield (
                replace(line, kind="exempt", amount=rounded(0, tariff.decimals))
                if rate_id == EXEMPT
                else line
            )

    cover = floor(Fraction(tariff.contract.prepaid_vcpu_hours) * HOUR) if meter is VCPU else 0
    in_order = list(_between_changes(rate_ids, quantities))
    whole_seconds = ({rate_id: floor(amount) for rate_id, amount in part.items()} for part in in_order)
    covers = spend_cover(cover, whole_seconds, rates, on_free_usage=cover_free_usage)
    runs = []
    for part, covered in zip(in_order, covers, strict=True):
        for rate_id in filter(rates.__contains__, part):
            uses[rate_id].prepaid_seconds += covered.get(rate_id, 0)
            runs.append(Run(rates[rate_id], part[rate_id] - covered.get(rate_id, 0)))

    at_own_rates = {
        key: seconds
        for rate_id, chosen in rates.items()
        if chosen.scope == "account"
        for key, seconds in uses[rate_id].seconds.items()
    }
    listed = _list_prices(tariff, meter, at_own_rates)
    for count in _by_count(runs):
        steps = price_runs(list(_in_whole_seconds(count)))
        rate_ids_in_count = dict.fromkeys(step.chosen.id for step in steps)
        note = "tiers count the whole month" if len(rate_ids_in_count) > 1 else None
        for rate_id in rate_ids_in_count:
            use, own_steps = uses[rate_id], [step for step in steps if step.chosen.id == rate_id]
            yield from _priced(replace(blank_line(use), note=note), own_steps, use, listed, tariff.decimals)


def _between_changes(
    rate_ids: Mapping[Span, Mapping[MachineClass, str]], quantities: Quantities
) -> Iterator[Mapping[str, Fraction]]:
    """A rate that begins or ends without touching any of the account's classes is no change for it."""
    for of_class, rate_spans in groupby(rate_ids, key=rate_ids.__getitem__):
        seconds = defaultdict[str, Fraction](Fraction)
        for rate_span in rate_spans:
            for machine_class, amount in quantities[rate_span].items():
                if amount:
                    seconds[of_class[machine_class]] += amount
        yield seconds


def _by_count(runs: Iterable[Run]) -> Iterable[Sequence[Run]]:
    counts = defaultdict[object, list[Run]](list)
    for run in runs:
        counts[run.chosen.count_key].append(run)
    return counts.values()


def _in_whole_seconds(runs: Iterable[Run]) -> Iterator[Run]:
    """A part of a second is charged as a whole one, once in all."""
    before: Fraction | int = 0
    for chosen, seconds in runs:
        yield Run(chosen, ceil(before + seconds) - ceil(before))
        before += seconds


def line_rate(chosen: ChosenRate, classes: Sequence[MachineClass] = ()) -> LineRate:
    rate = chosen.rate
    until = None if rate.until is None else format_time(rate.until)
    match = rate.match and narrowed(rate.match, classes)
    return LineRate(chosen.id, chosen.scope, format_time(rate.since), until, match, rate.mode)


def _priced(blank: Line, steps: Sequence[Step], use: _Use, listed: _Seconds, decimals: int) -> Iterator[Line]:
    """A line for each step of one rate. The first has the cover."""
    chosen = steps[0].chosen
    rate = chosen.rate
    made_by = line_rate(chosen, [machine_class for _, machine_class in use.seconds])
    list_price = _average(listed, use.seconds, rate) if chosen.scope == "account" else None
    prepaid = use.prepaid_seconds
    before: Fraction | int = 0
    for step in steps:
        yield replace(
            blank,
            seconds=prepaid + ceil(before + step.seconds) - ceil(before),
            prepaid_seconds=prepaid,
            units=None if rate.per_month else int(step.units),
            months=trimmed(step.units, _MONTHS_DECIMALS) if rate.per_month else UNSET,
            per=rate.per,
            price=step.price,
            amount=rounded(step.units * Fraction(step.price), decimals),
            rate=replace(
                made_by, tier=step.tier, up_to=rate.tiers[step.tier - 1].up_to if step.tier else None
            ),
            list_price=step.price if list_price is None else list_price,
        )
        before, prepaid = before + step.seconds, 0


def average_list_price(tariff: Tariff, own: Rate, seconds: _Seconds) -> Decimal | None:
    """What a unit of the account's own rate costs at the general rates. None if they do not cover it."""
    return _average(_list_prices(tariff, METERS[own.meter], seconds), seconds, own)


def _average(listed: _Seconds, seconds: _Seconds, own: Rate) -> Decimal | None:
    if not seconds.keys() <= listed.keys():
        return None
    value = sum(listed[key] * amount for key, amount in seconds.items())
    return trimmed(value * own.unit_seconds / sum(seconds.values()), LIST_PRICE_DECIMALS)


def _list_prices(tariff: Tariff, meter: Meter, seconds: _Seconds) -> _Seconds:
    """What a second of each part costs if all are charged at the general rates, averaged over a rate's tiers."""
    rates = {
        (rate_span, machine_class): chosen
        for rate_span, machine_class in sorted(seconds, key=lambda key: key[0].start)
        if (chosen := tariff.general_rate_for(meter, machine_class, rate_span.start))
    }
    by_rate = defaultdict[str, list[Step]](list)
    for count in _by_count(Run(chosen, seconds[key]) for key, chosen in rates.items()):
        for step in price_runs(count):
            by_rate[step.chosen.id].append(step)
    prices = {rate_id: _price_of_a_second(steps) for rate_id, steps in by_rate.items()}
    return {key: prices[chosen.id] for key, chosen in rates.items()}


def _price_of_a_second(steps: Sequence[Step]) -> Fraction:
    units = sum(step.units for step in steps)
    value = sum((step.units * Fraction(step.price) for step in steps), Fraction())
    return (value / units if units else Fraction(steps[0].price)) / steps[0].chosen.rate.unit_seconds
