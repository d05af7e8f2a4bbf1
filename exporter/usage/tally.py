"""Adds up spans: how long each item was counted, and how sure that is."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from exporter.metering.meters import Meter
from exporter.metering.states import Item, UnbilledNode
from exporter.model.machines import MachineClass
from exporter.usage.billed import BilledSpan, control_plane
from exporter.usage.rollups import item_seconds


def amounts(spans: Sequence[BilledSpan]) -> dict[Item, int]:
    """The seconds of each item, including the control plane."""
    sums = item_seconds(spans)
    for span in spans:
        if not span.deleting:
            sums[control_plane(span.state.setting)] += span.end - span.start
    return sums


def pairs(spans: Sequence[BilledSpan]) -> list[tuple[Item, int]]:
    """Like `amounts`, but quicker, and an item may come several times."""
    found: list[tuple[Item, int]] = []
    for span in spans:
        state, seconds = span.state, span.end - span.start
        found += state.counts if state.seconds == seconds else state.item_seconds(span.start, span.end)
        if not span.deleting:
            found.append((control_plane(state.setting), seconds))
    return found


def seconds_by_quality(spans: Iterable[BilledSpan]) -> dict[str, int]:
    """Seconds by quality, with "amended" for observed time that an amendment changed."""
    seconds = {"observed": 0, "amended": 0, "estimated": 0, "incomplete": 0}
    for span in spans:
        seconds[span.quality_for_people] += span.end - span.start
    return seconds


def unbilled_vcpu_seconds(sums: Mapping[Item, int]) -> int:
    """The vCPU-seconds of unbilled Nodes, without the recovered ones, which are billed."""
    return sum(
        item.machine.size.vcpus * seconds
        for item, seconds in sums.items()
        if type(item) is UnbilledNode and item.decision != "recovered"
    )


def levels(meter: Meter, sums: Iterable[tuple[Item, int]]) -> dict[MachineClass, int]:
    """Seconds of the meter's unit times its scale, for each class."""
    found: defaultdict[MachineClass, int] = defaultdict(int)
    for item, seconds in sums:
        if type(item) is meter.measures and (level := meter.level(item)):
            found[item.machine_class] += level * seconds
    return found


def quantities(meter: Meter, sums: Iterable[tuple[Item, int]]) -> dict[MachineClass, Fraction]:
    """Seconds of the meter's unit for each class that has any."""
    scale = meter.scale if meter.scale > 1 else None  # which is quicker than dividing by 1
    return {key: Fraction(amount, scale) for key, amount in levels(meter, sums).items() if amount}
