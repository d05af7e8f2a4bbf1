"""Eviction thresholds in the kubelet's syntax."""

import math
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Literal, TypeVar

from attrs import frozen

from exporter.model.quantity import parse_quantity, whole_units
from exporter.model.times import parse_duration

FILESYSTEMS = ("nodefs", "imagefs", "containerfs")
SIGNALS = (
    "memory.available",
    "pid.available",
    *(f"{filesystem}.{measure}" for filesystem in FILESYSTEMS for measure in ("available", "inodesFree")),
)
# Valid for a kubelet, but not a signal that we observe.
_IGNORED_SIGNALS = ("allocatableMemory.available",)
_PERCENTAGE = re.compile(r"([0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})%")

Severity = Literal["hard", "soft"]
Value = TypeVar("Value")


@frozen
class Amount:
    """Either a fixed amount or a share of the capacity."""

    fixed: int = 0
    share: Fraction | None = None

    def of(self, capacity: int | None) -> int | None:
        if self.share is None:
            return self.fixed
        return None if capacity is None else math.floor(capacity * self.share)


@frozen
class Threshold:
    signal: str
    severity: Severity
    amount: Amount
    grace_period: float
    minimum_reclaim: Amount


def split_flag(text: str, separator: Literal["<", "="]) -> dict[str, str]:
    """Split `nodefs.inodesFree<5%,imagefs.inodesFree<150Mi` into the form that `configz` has."""
    settings = {}
    for entry in filter(None, map(str.strip, text.split(","))):
        signal, found, value = map(str.strip, entry.partition(separator))
        if not found:
            raise ValueError(f"{entry!r} should read SIGNAL{separator}VALUE")
        if signal in settings:
            raise ValueError(f"signal {signal!r} is given twice")
        settings[signal] = value
    return settings


def parse_thresholds(
    hard: Mapping[str, str],
    soft: Mapping[str, str],
    grace_periods: Mapping[str, str],
    minimum_reclaims: Mapping[str, str],
) -> tuple[Threshold, ...]:
    graces = _parse_each("grace period", grace_periods, parse_duration)
    reclaims = _parse_each("minimum reclaim", minimum_reclaims, _parse_amount)
    thresholds = []
    settings: dict[Severity, Mapping[str, str]] = {"hard": hard, "soft": soft}
    for severity, values in settings.items():
        for signal, amount in _parse_each(f"{severity} threshold", values, _parse_amount).items():
            if amount.share in (0, 1):
                continue  # This is the kubelet's way to turn a threshold off.
            if severity == "soft" and signal not in graces:
                raise ValueError(f"soft threshold for {signal} has no grace period")
            grace = graces[signal] if severity == "soft" else 0
            thresholds.append(Threshold(signal, severity, amount, grace, reclaims.get(signal, Amount())))
    return tuple(thresholds)


def _parse_each(what: str, values: Mapping[str, str], parse: Callable[[str], Value]) -> dict[str, Value]:
    parsed = {}
    for signal, text in values.items():
        if signal in _IGNORED_SIGNALS:
            continue
        if signal not in SIGNALS:
            raise ValueError(f"{what} names the unknown signal {signal[:80]!r}; known: {', '.join(SIGNALS)}")
        try:
            parsed[signal] = parse(text)
        except ValueError as error:
            raise ValueError(f"{what} for {signal}: {error}") from None
    return parsed


def _parse_amount(text: str) -> Amount:
    if not text.endswith("%"):
        return Amount(fixed=whole_units(parse_quantity(text)))
    match = _PERCENTAGE.fullmatch(text)
    if not match or Fraction(match[1]) > 100:
        raise ValueError(f"{text[:80]!r} is not a percentage from 0% to 100%")
    return Amount(share=Fraction(match[1]) / 100)
