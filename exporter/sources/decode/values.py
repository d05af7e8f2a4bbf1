"""Quantities, times and labels' values.

Those that describe a machine but do not count its vCPUs are read leniently: a bad one is unknown, and spoils no bill.
"""

import sys
from collections.abc import Mapping

from exporter.model.machines import MILLI
from exporter.model.memory import small_cache
from exporter.model.quantity import NANO, parse_quantity
from exporter.model.times import parse_time
from exporter.model.workloads import Amounts

# A fleet repeats a few hundred quantities endlessly, so each is parsed once and shared.
cached_quantity = small_cache(parse_quantity)
_MAX_LABEL_LENGTH = 63  # Kubernetes' own limit
# Far above any machine. Tenants write these figures, and sums must fit the ledger's integers.
_MAX_MEBIBYTES = 2**30
_MAX_MILLI_GPUS = 10_000 * MILLI


def amounts(quantities: Mapping[str, str | int | float]) -> Amounts:
    return _parse(tuple(quantities.items())) if quantities else ()


@small_cache
def _parse(quantities: tuple[tuple[str, str | int | float], ...]) -> Amounts:
    return tuple((name, cached_quantity(quantity)) for name, quantity in quantities)


def label_text(value: object) -> str:
    return sys.intern(str(value)[:_MAX_LABEL_LENGTH]) if isinstance(value, str | int | float) else ""


def time_if_valid(value: object) -> int | None:
    try:
        return parse_time(value) if isinstance(value, str) else None
    except ValueError:
        return None


def mebibytes(quantity: object) -> int | None:
    return _in_units(quantity, 2**20 * NANO, _MAX_MEBIBYTES)


def milli_gpus(quantity: object) -> int | None:
    return _in_units(quantity, NANO // MILLI, _MAX_MILLI_GPUS)


def _in_units(quantity: object, nanos_each: int, most: int) -> int | None:
    try:
        units = cached_quantity(quantity) // nanos_each if isinstance(quantity, str | int | float) else None
    except ValueError:
        return None
    return units if units is not None and units <= most else None
