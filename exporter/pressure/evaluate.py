"""Decide, as the kubelet does, which thresholds a node has met, and which workloads fill its filesystems."""

import heapq
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from attrs import frozen

from exporter.model.nodestats import NodeStats, PodUsage, SignalLevel
from exporter.model.workloads import Ref
from exporter.pressure.thresholds import FILESYSTEMS, Threshold

TOP_CONSUMERS = 5
# The kubelet samples each filesystem at its own moment, so one disk's free space can differ a little.
_SAME_DISK_TOLERANCE = 0.01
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
    """The summary names no devices, so equal size and near-equal free space stand for identity."""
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
