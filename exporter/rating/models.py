"""Price models: how the usage that shares one count in a month becomes units at prices."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

from attrs import define

from exporter.rating.rate_list import ChosenRate

Run = tuple[ChosenRate, int]  # seconds at one rate, between two changes of rate


@define
class PricedUnits:
    """Some units at one price. It becomes an invoice line."""

    chosen: ChosenRate
    tier: int | None  # counted from 1
    price: Decimal
    units: Fraction | int = 0  # whole, unless the price is for a month
    seconds: Fraction | int = 0


def price_runs(runs: Sequence[Run]) -> list[PricedUnits]:
    """Price runs that share a count, given in time order. Each of their rates gets at least one step.

    The count is kept in seconds, so that it goes on when `per` changes. A unit costs the price in force when it
    begins, and the next run's usage fills it up, so only the month's last unit is rounded up.
    """
    total = sum([seconds for _, seconds in runs])
    steps: dict[tuple[str, int | None], PricedUnits] = {}
    used = 0
    charged: Fraction | int = 0  # the seconds in all units so far
    last: PricedUnits | None = None
    uncharged: list[tuple[ChosenRate, int]] = []
    for chosen, seconds in runs:
        unit, end = chosen.unit_seconds, used + seconds
        if last:
            last.seconds += min(charged, end) - used
        if end <= charged:
            uncharged.append((chosen, total if chosen.rate.mode == "volume" else end))
        for number, up_to, price in _tiers_in_turn(chosen, total):
            reach = end if up_to is None else min(end, up_to * unit)
            if (due := reach - charged) > 0:
                units = Fraction(due, unit) if chosen.rate.per_month else rounded_up(due, unit)
                last = steps.setdefault((chosen.id, number), PricedUnits(chosen, number, price))
                last.units += units
                last.seconds += min(units * unit, end - charged)
                charged += units * unit
        used = end
    for chosen, count in uncharged:  # All of a rate's usage may be prepaid.
        if not any(rate_id == chosen.id for rate_id, _ in steps):
            number, price = tier_reached(chosen, count)
            steps[chosen.id, number] = PricedUnits(chosen, number, price)
    return list(steps.values())


def rounded_up(amount: Fraction | int, unit: Fraction | int) -> int:
    """How many units it takes to hold the amount."""
    return -(-amount // unit)


def tier_reached(chosen: ChosenRate, seconds: int) -> tuple[int | None, Decimal]:
    """The number and price of the tier that a count of so many seconds ends in. A flat rate has no number."""
    for number, tier in enumerate(chosen.rate.tiers, 1):
        if tier.up_to is None or seconds <= tier.up_to * chosen.unit_seconds:
            return number, tier.price
    return None, chosen.rate.first_price


def _tiers_in_turn(chosen: ChosenRate, total: int) -> list[tuple[int | None, int | None, Decimal]]:
    """Each tier's number, last unit and price. Unless they are graduated, one takes all units."""
    if chosen.rate.mode == "graduated":
        return [(number, tier.up_to, tier.price) for number, tier in enumerate(chosen.rate.tiers, 1)]
    number, price = tier_reached(chosen, total)
    return [(number, None, price)]
