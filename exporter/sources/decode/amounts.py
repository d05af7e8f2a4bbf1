"""Maps of quantities. A fleet repeats a few hundred of them endlessly, so each is parsed once and shared."""

import functools
from collections.abc import Mapping

from exporter.model.quantity import parse_quantity
from exporter.model.workloads import Amounts

CACHE_SIZE = 2048

cached_quantity = functools.lru_cache(CACHE_SIZE)(parse_quantity)


def amounts(quantities: Mapping[str, str | int | float]) -> Amounts:
    return _parse(tuple(quantities.items())) if quantities else ()


@functools.lru_cache(CACHE_SIZE)
def _parse(quantities: tuple[tuple[str, str | int | float], ...]) -> Amounts:
    return tuple((name, cached_quantity(quantity)) for name, quantity in quantities)
