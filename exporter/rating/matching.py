"""Whether a class of machine fits a `match`."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from exporter.model.machines import MachineClass
from exporter.rating.prices import Match


def fits(match: Match, machine_class: MachineClass) -> bool:
    for name, patterns in match.items():
        value = machine_class.dimension(name)
        if value not in patterns and not any(_value_fits(pattern, value) for pattern in patterns):
            return False
    return True


def narrowed(match: Match, classes: Collection[MachineClass]) -> Match:
    """Only the values that these classes fit. The others may name what another customer runs."""
    return {
        name: [p for p in patterns if any(_value_fits(p, each.dimension(name)) for each in classes)]
        for name, patterns in match.items()
    }


def identity(match: Match | None) -> frozenset[tuple[str, frozenset[str]]]:
    """Equal for two that say the same in another order."""
    return frozenset((name, frozenset(patterns)) for name, patterns in (match or {}).items())


def _value_fits(pattern: str, value: str) -> bool:
    # An empty value is unknown, and * must not exempt or discount what nobody knows.
    if not value or "*" not in pattern:
        return pattern == value
    return fnmatchcase(value, pattern.replace("[", "[[]").replace("?", "[?]"))
