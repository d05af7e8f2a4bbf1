"""Maps of quantities. A fleet repeats a few hundred of them endlessly, so each is parsed once and shared."""

from collections.abc import Mapping

from exporter.model.memory import small_cache
from exporter.model.quantity import parse_quantity
from exporter.model.workloads import Amounts

cached_quantity = small_cache(parse_quantity)


def amounts(quantities: Mapping[str, str | int | float]) -> Amounts:
    return _parse(tuple(quantities.items())) if quantities else ()


@small_cache
def _parse(quantities: tuple[tuple[str, str | int | float], ...]) -> Amounts:
    return tuple((name, cached_quantity(quantity)) for name, quantity in quantities)
