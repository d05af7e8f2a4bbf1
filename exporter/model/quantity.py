"""Kubernetes quantities as integer billionths, the API's own precision, so that sums are exact."""

import math
import re
from fractions import Fraction

NANO = 10**9

_QUANTITY = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]+))?")
_SCALES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate("num kMGTPE", start=-3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", start=1)},
}
# Checked before any arithmetic: 1e999999999 would take minutes and gigabytes.
_MAX_LENGTH = 64
_MAX_EXPONENT = 100
_MAX_UNITS = 2**63


def parse_quantity(value: str | int | float) -> int:
    """Return billionths, rounded up as the API server does. Nothing that we count can be negative."""
    text = str(value)
    match = _QUANTITY.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if not match:
        raise ValueError(f"{text[:_MAX_LENGTH]!r} is not a quantity")
    number, suffix, exponent = match.groups()
    if abs(int(exponent or 0)) > _MAX_EXPONENT:
        raise ValueError(f"quantity {text!r} is out of range")
    units = Fraction(number) * (_SCALES[suffix] if suffix else Fraction(10) ** int(exponent or 0))
    if units < 0:
        raise ValueError(f"quantity {text!r} is negative")
    if units > _MAX_UNITS:
        raise ValueError(f"quantity {text!r} is out of range")
    return math.ceil(units * NANO)


def whole_units(nanos: int) -> int:
    """Round up: 3500m of CPU is 4 vCPUs."""
    return -(-nanos // NANO)


def as_number(nanos: int) -> int | float:
    """Turn billionths into units. This is the only conversion out of exact arithmetic."""
    return nanos / NANO if nanos % NANO else nanos // NANO
