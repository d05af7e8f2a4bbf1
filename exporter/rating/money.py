"""Arithmetic on money. It is done in fractions, and never passes through a float."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from math import floor


def rounded(exact: Fraction | int, decimals: int) -> Decimal:
    """Round half away from 0. Made from text, because Decimal's own arithmetic rounds to 28 digits."""
    minor_units = floor(abs(exact) * 10**decimals + Fraction(1, 2))
    return Decimal(f"{minor_units if exact >= 0 else -minor_units}E-{decimals}")


def places(number: Decimal) -> int:
    return max(-int(number.as_tuple().exponent), 0)


def exact_sum(amounts: Iterable[Decimal | None]) -> Fraction:
    """Of the amounts that are known."""
    return sum((Fraction(amount) for amount in amounts if amount is not None), Fraction())


def total(amounts: Sequence[Decimal | None]) -> Decimal | None:
    """None if any amount is unknown."""
    known = [amount for amount in amounts if amount is not None]
    if len(known) < len(amounts):
        return None
    return rounded(exact_sum(known), max(map(places, known), default=0))


def split(whole: Decimal, weights: Sequence[int]) -> list[Decimal]:
    """Shares that add up to `whole` in its last place. What is left over goes to the largest remainders."""
    decimals, all_weights = places(whole), sum(weights)
    units = int(Fraction(whole) * 10**decimals)
    shares = [divmod(units * weight, all_weights) for weight in weights]
    by_remainder = sorted(range(len(shares)), key=lambda index: -shares[index][1])
    favoured = set(by_remainder[: units - sum(share for share, _ in shares)])
    return [Decimal(f"{share + (index in favoured)}E-{decimals}") for index, (share, _) in enumerate(shares)]
