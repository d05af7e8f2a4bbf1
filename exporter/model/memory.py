"""How much memory a value takes, and a cache that is bounded by it."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import astuple

Result = TypeVar("Result")

# What one more entry costs a dict or a set, which keeps up to two thirds of its room spare.
ENTRY_BYTES = 64
_CACHE_BYTES = 4 * 2**20
_ROUNDING_BYTES = 8  # The allocator rounds each object up to 16 bytes.


def size_of(value: object, *, without: object = None) -> int:
    """The bytes of a record and of everything in it, except for the part `without`."""
    size, seen, items = 0, {id(None), id(without)}, [value]
    for item in items:  # It grows meanwhile.
        if (identity := id(item)) in seen:
            continue
        seen.add(identity)
        size += sys.getsizeof(item) + _ROUNDING_BYTES
        if isinstance(item, (str, int, bytes)):
            continue
        if isinstance(item, (tuple, list)):
            items += item
        elif isinstance(item, dict):
            items += (*item, *item.values())
        elif isinstance(item, Struct):
            items += astuple(item)
        else:
            items += [getattr(item, field.name) for field in getattr(item, "__attrs_attrs__", ())]
    return size


def small_cache(function: Callable[..., Result]) -> Callable[..., Result]:
    """A cache that starts afresh when it holds a few megabytes.

    Tenants choose how large an entry is, so a limit on the number of entries would bound nothing.
    """
    held = 0

    @functools.cache
    def cached(*arguments: Any) -> Result:
        nonlocal held
        result = function(*arguments)
        size = size_of((arguments, result)) + ENTRY_BYTES
        if held + size > _CACHE_BYTES:
            cached.cache_clear()
            held = 0
        held += size
        return result

    return cached
