"""Whether a class of machine fits a `match`."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from exporter.model.machines import LABEL_PREFIX, MachineClass
from exporter.rating.prices import Match


def fits(match: Match, machine_class: MachineClass) -> bool:
    for name, patterns in match.items():
        value = machine_class.dimension(name)
        if value not in patterns and not any(value_fits(name, pattern, value) for pattern in patterns):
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
    """Only the values that these classes fit. The others may name what another customer runs."""
    return {
        name: [
            pattern
            for pattern in patterns
            if any(value_fits(name, pattern, machine_class.dimension(name)) for machine_class in classes)
        ]
        for name, patterns in match.items()
    }


def identity(match: Match | None) -> frozenset[tuple[str, frozenset[str]]]:
    """Equal for two that say the same in another order."""
    return frozenset(
        (name, frozenset(_folded(name, pattern) for pattern in patterns))
        for name, patterns in (match or {}).items()
    )


def _folded(dimension: str, text: str) -> str:
    """Case counts only in a label's value."""
    return text if dimension.startswith(LABEL_PREFIX) else text.lower()


def value_fits(dimension: str, pattern: str, value: str) -> bool:
    pattern, value = _folded(dimension, pattern), _folded(dimension, value)
    # An empty value is unknown, and * must not exempt or discount what nobody knows.
    if not value or "*" not in pattern:
        return pattern == value
    return fnmatchcase(value, pattern.replace("[", "[[]").replace("?", "[?]"))
