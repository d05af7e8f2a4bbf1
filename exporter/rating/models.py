"""Price models: how the usage that shares one count in a month becomes units at prices."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from attrs import define

from exporter.rating.prices import Rate, Tier
from exporter.rating.tariff import ChosenRate


class Run(NamedTuple):
    """Usage at one rate, between two changes of rate."""

    chosen: ChosenRate
    seconds: Fraction | int


@define
class Step:
    """Some units at one price. It becomes an invoice line."""

    chosen: ChosenRate
    tier: int | None  # counted from 1
    price: Decimal
    units: Fraction | int = 0  # whole, unless the price is for a month
    seconds: Fraction | int = 0


def price_runs(runs: Sequence[Run]) -> list[Step]:
    """Price runs that share a count, given in time order. Each of their rates gets at least one step.

    The count is kept in seconds, so that it goes on when `per` changes. A unit costs the price in force when it
    begins, and the next run's usage fills it up, so only the month's last unit is rounded up.
    """
    total = sum(run.seconds for run in runs)
    steps: dict[tuple[str, int | None], Step] = {}
    used: Fraction | int = 0
    charged: Fraction | int = 0  # the seconds in all units so far
    last: Step | None = None

    def step_of(chosen: ChosenRate, number: int | None, tier: Tier) -> Step:
        return steps.setdefault((chosen.id, number), Step(chosen, number, tier.price))

    for chosen, seconds in runs:
        rate, end = chosen.rate, used + seconds
        if last:
            last.seconds += min(charged, end) - used
        for number, tier in _tiers_in_turn(rate, total):
            reach = end if tier.up_to is None else min(end, tier.up_to * rate.unit_seconds)
            exact = (reach - charged) / rate.unit_seconds
            if (units := exact if rate.per_month else ceil(exact)) > 0:
                last = step_of(chosen, number, tier)
                last.units += units
                last.seconds += min(units * rate.unit_seconds, end - charged)
                charged += units * rate.unit_seconds
        used = end

    priced = {rate_id for rate_id, _ in steps}
    used = 0
    for chosen, seconds in runs:  # All of a rate's usage may be prepaid.
        used += seconds
        if chosen.id not in priced:
            priced.add(chosen.id)
            step_of(chosen, *tier_reached(chosen.rate, total if chosen.rate.mode == "volume" else used))
    return list(steps.values())


def tier_reached(rate: Rate, seconds: Fraction | int) -> tuple[int | None, Tier]:
    """The tier that a count of so many seconds ends in, with its number. A flat rate is one tier with no number."""
    for number, tier in enumerate(rate.tiers, 1):
        if tier.up_to is None or seconds <= tier.up_to * rate.unit_seconds:
            return number, tier
    return None, Tier(None, rate.first_price)


def _tiers_in_turn(rate: Rate, total: Fraction | int) -> Iterator[tuple[int | None, Tier]]:
    if rate.mode == "graduated":
        yield from enumerate(rate.tiers, 1)
    else:
        number, tier = tier_reached(rate, total)
        yield number, Tier(None, tier.price)
