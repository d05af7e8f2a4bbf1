"""Quantities for people to read."""

import re
from datetime import UTC, datetime
from fractions import Fraction

from exporter.model.period import Period
from exporter.model.quantity import NANO

_BINARY_UNITS = ("Ki", "Mi", "Gi", "Ti", "Pi")


def short_name(resource: str) -> str:
    """`gp3.storageclass.storage.k8s.io/requests.storage` reads `storage(gp3)`."""
    match = re.fullmatch(
        r"(.+)\.(?:storageclass\.storage\.k8s|ipaddresspool\.metallb)\.io/requests\.(.+)", resource
    )
    return f"{match[2]}({match[1]})" if match else resource


def format_amount(resource: str, nanos: int) -> str:
    """Bytes in binary units to two decimals, and anything else as a plain number."""
    value, unit = nanos / NANO, ""
    in_bytes = resource == "memory" or resource.endswith("storage") or resource.startswith("hugepages-")
    for larger in _BINARY_UNITS if in_bytes else ():
        if value >= 1024:
            value, unit = value / 1024, larger
    return f"{value:.{2 if in_bytes else 9}f}".rstrip("0").rstrip(".") + unit


def format_age(seconds: int) -> str:
    """In its two largest units, as kubectl shows an age: 3d4h, 2h5m, 40s."""
    days, hours, minutes = seconds // 86400, seconds // 3600 % 24, seconds // 60 % 60
    if days:
        return f"{days}d{hours}h"
    return f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else f"{seconds}s"


def hours(seconds: int | Fraction) -> str:
    """To two places, but never 0.00 for something."""
    hundredths, rest = divmod(seconds, 36)
    hundredths += rest > 18 or (rest == 18 and hundredths % 2)  # as `round` does, which is slow on fractions
    if seconds and not hundredths:
        return "<0.01" if seconds > 0 else ">-0.01"
    return f"{'-' * (hundredths < 0)}{abs(hundredths) // 100:,}.{abs(hundredths) % 100:02}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def day_and_month(moment: int) -> str:
    """In UTC and in English, whatever the locale: 10 November."""
    return f"{datetime.fromtimestamp(moment, UTC).day} {Period.containing(moment).name}"
