"""Price models. Each says how a month's units of one rate are priced."""

from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

from exporter.rating.prices import Mode, Rate


class Step(NamedTuple):
    """Some units at one price."""

    units: int
    price: Decimal
    tier: int | None = None  # counted from 1


def _flat(rate: Rate, units: int) -> Iterator[Step]:
    assert rate.price is not None
    yield Step(units, rate.price)


def _graduated(rate: Rate, units: int) -> Iterator[Step]:
    """Each unit costs what its own tier does."""
    below = 0
    for number, tier in enumerate(rate.tiers, 1):
        reached = units if tier.up_to is None else min(units, tier.up_to)
        yield Step(reached - below, tier.price, number)
        if reached == units:
            return
        below = reached


def _volume(rate: Rate, units: int) -> Iterator[Step]:
    """All units cost what the last one does."""
    *_, last = _graduated(rate, units)
    yield last._replace(units=units)


_MODELS: Mapping[Mode, Callable[[Rate, int], Iterator[Step]]] = {
    "flat": _flat,
    "graduated": _graduated,
    "volume": _volume,
}


def price_units(rate: Rate, units: int) -> list[Step]:
    """At least one step, also for no units."""
    return list(_MODELS[rate.mode](rate, units))
