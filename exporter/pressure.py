"""Eviction signals: thresholds in the kubelet's syntax, which of them a node has met, and who fills its disks."""

import heapq
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple, TypeVar

from attrs import frozen

from exporter.model.quantity import parse_quantity, whole_units
from exporter.model.times import parse_duration
from exporter.model.workloads import Ref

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
TOP_CONSUMERS = 5
# The kubelet samples each filesystem at its own moment, so one disk's free space can differ a little.
_SAME_DISK_TOLERANCE = 0.01


class SignalLevel(NamedTuple):
    """One eviction signal. Either figure can be unknown."""

    available: int | None
    capacity: int | None


class DiskUsage(NamedTuple):
    bytes: int | None
    inodes: int | None


@frozen
class PodUsage:
    namespace: str
    name: str
    rootfs: tuple[DiskUsage, ...]
    logs: tuple[DiskUsage, ...]
    volumes: Mapping[str, DiskUsage]


@frozen
class NodeStats:
    """What a kubelet reports about its node."""

    levels: Mapping[str, SignalLevel]  # by signal
    pods: tuple[PodUsage, ...]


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


# A pod's workload and the names of its local volumes, or None if the pod is unknown.
Identify = Callable[[PodUsage], tuple[Ref, Collection[str]] | None]


def top_consumers(stats: NodeStats, identify: Identify) -> dict[str, list[tuple[Ref, int]]]:
    """By signal, the largest workloads and their bytes or inodes."""
    present = [name for name in FILESYSTEMS if any(signal.startswith(name) for signal in stats.levels)]
    # Writable layers are on containerfs; a kubelet that reports none keeps them with the images.
    layers = next((name for name in ("containerfs", "imagefs") if name in present), "nodefs")
    pods = [(pod, *found) for pod in stats.pods if (found := identify(pod))]

    ranking = {}
    for filesystem in present:
        holds_layers = _same_disk(stats.levels, filesystem, layers)
        holds_logs_and_volumes = _same_disk(stats.levels, filesystem, "nodefs")
        for measure, unit in (("available", "bytes"), ("inodesFree", "inodes")):
            used: dict[Ref, int] = {}
            for pod, workload, local_volumes in pods:
                usages = [*pod.rootfs] if holds_layers else []
                if holds_logs_and_volumes:
                    usages += [
                        *pod.logs,
                        *(pod.volumes[name] for name in local_volumes if name in pod.volumes),
                    ]
                for usage in usages:
                    if (amount := getattr(usage, unit)) is not None:
                        used[workload] = used.get(workload, 0) + amount
            ranking[f"{filesystem}.{measure}"] = heapq.nsmallest(
                TOP_CONSUMERS, used.items(), key=lambda item: (-item[1], item[0])
            )
    return ranking


def _same_disk(levels: Mapping[str, SignalLevel], first: str, second: str) -> bool:
    """Whether two filesystems are one disk. The summary names no devices, so size and free space must tell."""
    for measure in ("available", "inodesFree"):
        one, other = levels.get(f"{first}.{measure}"), levels.get(f"{second}.{measure}")
        if one and other and one.capacity and other.capacity:
            if one.capacity != other.capacity:
                return False
            if abs((one.available or 0) - (other.available or 0)) > one.capacity * _SAME_DISK_TOLERANCE:
                return False
    return True


@frozen
class ThresholdState:
    threshold: Threshold
    value: int  # in the signal's unit
    met: bool | None  # None without an observation
    below_since: float | None


@frozen(eq=False)
class NodePressure:
    levels: Mapping[str, SignalLevel]
    thresholds: Sequence[ThresholdState]
    consumers: Mapping[str, Sequence[tuple[Ref, int]]]


def evaluate(
    stats: NodeStats,
    thresholds: Iterable[Threshold],
    previous: NodePressure | None,
    identify: Identify,
    now: float,
) -> NodePressure:
    """Decide, as the kubelet does, which thresholds are met."""
    earlier = {state.threshold: state for state in previous.thresholds} if previous else {}
    states = [
        _advance(
            threshold,
            stats.levels.get(threshold.signal, SignalLevel(None, None)),
            earlier.get(threshold),
            now,
        )
        for threshold in thresholds
    ]
    return NodePressure(stats.levels, [state for state in states if state], top_consumers(stats, identify))


def _advance(
    threshold: Threshold, level: SignalLevel, earlier: ThresholdState | None, now: float
) -> ThresholdState | None:
    value = threshold.amount.of(level.capacity)
    if value is None:
        return None
    if level.available is None:
        return ThresholdState(threshold, value, None, None)
    reclaim = (threshold.minimum_reclaim.of(level.capacity) or 0) if earlier and earlier.met else 0
    if level.available >= value + reclaim:
        return ThresholdState(threshold, value, False, None)
    since = earlier.below_since if earlier and earlier.below_since is not None else now
    return ThresholdState(threshold, value, now - since >= threshold.grace_period, since)
