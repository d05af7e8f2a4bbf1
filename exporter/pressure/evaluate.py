"""Decide, as the kubelet does, which thresholds a node has met."""

from collections.abc import Iterable, Mapping, Sequence

from attrs import frozen

from exporter.model.nodestats import NodeStats, SignalLevel
from exporter.model.workloads import Ref
from exporter.pressure.consumers import Identify, top_consumers
from exporter.pressure.thresholds import Threshold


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
