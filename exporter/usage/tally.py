"""Adds up spans: how long each item was counted, and how sure that is."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from exporter.metering.meters import Meter
from exporter.metering.states import Item, UnbilledNode
from exporter.model.machines import MachineClass
from exporter.usage.billed import BilledSpan, control_plane
from exporter.usage.rollups import item_seconds


def amounts(spans: Sequence[BilledSpan]) -> dict[Item, int]:
    """The seconds of each item, the control plane too."""
    sums = item_seconds(spans)
    for span in spans:
        if not span.deleting:
            sums[control_plane(span.state.setting)] += span.end - span.start
    return sums


def seconds_by_quality(spans: Iterable[BilledSpan]) -> Counter[str]:
    """Amended time that counts as observed is a quality of its own here."""
    seconds: Counter[str] = Counter()
    for span in spans:
        seconds[span.quality_for_people] += span.end - span.start
    return seconds


def unbilled_vcpu_seconds(sums: Mapping[Item, int]) -> int:
    """What has been recovered is billed, and so no longer counts here."""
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
    return {key: Fraction(amount, meter.scale) for key, amount in levels(meter, sums).items() if amount}
