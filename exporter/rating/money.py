"""Arithmetic on money. It is exact, and never passes through a float."""

from collections.abc import Iterable, Sequence
from decimal import MAX_PREC, Context, Decimal
from fractions import Fraction
from functools import reduce

# Decimal's own operators round to 28 digits. Use this to add and multiply, never to divide.
EXACT = Context(prec=MAX_PREC)
_ZERO = Decimal(0)


def rounded(exact: Fraction | int, decimals: int) -> Decimal:
    """Round half away from 0."""
    return _rounded(*exact.as_integer_ratio(), decimals)


def priced(quantity: Fraction | int, price: Decimal, decimals: int) -> Decimal:
    """The exact product, rounded half away from 0."""
    (units, unit_parts), (cost, price_parts) = quantity.as_integer_ratio(), price.as_integer_ratio()
    return _rounded(units * cost, unit_parts * price_parts, decimals)


def _rounded(numerator: int, denominator: int, decimals: int) -> Decimal:
    minor_units = (2 * abs(numerator) * 10**decimals + denominator) // (2 * denominator)
    return from_minor_units(minor_units if numerator >= 0 else -minor_units, decimals)


def trimmed(exact: Fraction | int, decimals: int) -> Decimal:
    """Rounded to at most so many places, with no trailing zeros."""
    text = f"{rounded(exact, decimals):f}"
    return Decimal(text.rstrip("0").rstrip(".") if decimals else text)


def places(number: Decimal) -> int:
    return len(f"{number:f}".partition(".")[2])


def exact_sum(amounts: Iterable[Decimal | None]) -> Fraction:
    """The sum of the amounts that are known."""
    return Fraction(reduce(EXACT.add, [amount for amount in amounts if amount is not None], _ZERO))


def total(amounts: Sequence[Decimal | None]) -> Decimal | None:
    """The sum, or None if any amount is unknown."""
    known = [amount for amount in amounts if amount is not None]
    return reduce(EXACT.add, known, _ZERO) if len(known) == len(amounts) else None


def in_minor_units(amount: Decimal, decimals: int) -> int:
    return int(EXACT.scaleb(amount, decimals))


def from_minor_units(units: int, decimals: int) -> Decimal:
    return EXACT.scaleb(units, -decimals)


def split(whole: Decimal, weights: Sequence[int]) -> list[Decimal]:
    """Shares that add up to `whole` in its last place."""
    if len(weights) == 1:
        return [whole]
    decimals = places(whole)
    shares = split_units(in_minor_units(whole, decimals), weights)
    return [from_minor_units(units, decimals) for units in shares]


def split_units(units: int, weights: Sequence[int]) -> list[int]:
    all_weights = sum(weights)
    return _topped_up([divmod(units * weight, all_weights) for weight in weights], units)


def round_to_total(exact: Sequence[int], binary_places: int, units: int) -> list[int]:
    """Whole numbers that add up to `units`, from fixed-point ones that come within a unit of doing so."""
    return _topped_up([divmod(share, 1 << binary_places) for share in exact], units)


def _topped_up(shares: Sequence[tuple[int, int]], units: int) -> list[int]:
    """The quotients of `shares`, with 1 added to those with the largest remainders until they add up to `units`."""
    by_remainder = sorted(range(len(shares)), key=lambda index: -shares[index][1])
    favoured = set(by_remainder[: units - sum(share for share, _ in shares)])
    return [share + (index in favoured) for index, (share, _) in enumerate(shares)]
