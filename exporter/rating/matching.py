"""Whether a class of machine fits a `match`."""

import fnmatch
import functools
import re
from collections.abc import Callable, Collection

from exporter.model.machines import LABEL_PREFIX, MachineClass
from exporter.rating.prices import Match


def fits(match: Match, machine_class: MachineClass) -> bool:
    for name, patterns in match.items():
        value = machine_class.dimension(name)
        for pattern in patterns:
            if value_fits(name, pattern, value):
                break
        else:
            return False
    return True


def covers(wide: Match, narrow: Match) -> bool:
    """Whether all that fits `narrow` is sure to fit `wide`."""
    return all(
        name in narrow
        and all(any(value_fits(name, pattern, value) for pattern in patterns) for value in narrow[name])
        for name, patterns in wide.items()
    )


def narrowed(match: Match, classes: Collection[MachineClass]) -> Match:
    """The match with only the values that these classes fit. Its other values may name what another customer runs."""
    return {
        name: [
            pattern
            for pattern in patterns
            if any(value_fits(name, pattern, machine_class.dimension(name)) for machine_class in classes)
        ]
        for name, patterns in match.items()
    }


def identity(match: Match | None) -> frozenset[tuple[str, frozenset[str]]]:
    """A key that is equal for matches that differ only in order, or in case where case does not count."""
    return frozenset(
        (name, frozenset(_folded(name, pattern) for pattern in patterns))
        for name, patterns in (match or {}).items()
    )


def _folded(dimension: str, text: str) -> str:
    """Fold case, except in a label's value."""
    return text if dimension.startswith(LABEL_PREFIX) else text.lower()


def value_fits(dimension: str, pattern: str, value: str) -> bool:
    # An empty value is unknown, and * must not exempt or discount what nobody knows.
    return _matcher(dimension, pattern)(value) is not None if value else not pattern


@functools.lru_cache(4096)
def _matcher(dimension: str, pattern: str) -> Callable[[str], object]:
    only_stars = pattern.replace("[", "[[]").replace("?", "[?]")
    return re.compile(
        fnmatch.translate(only_stars), 0 if dimension.startswith(LABEL_PREFIX) else re.IGNORECASE
    ).match
