"""Adds up spans: how long each item was counted, and how sure that is."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from exporter.metering.meters import Meter
from exporter.metering.states import ControlPlane, Item, Setting, State, UnbilledNode
from exporter.model.machines import MachineClass
from exporter.model.spans import within
from exporter.usage.billed import QUALITY, Basis, BilledSpan, Quality
from exporter.usage.life import Life

_SETTINGS_REMEMBERED = 64  # Clusters are added up one at a time.


class Tally:
    def __init__(self, life: Life | None = None, spans: Sequence[BilledSpan] = ()) -> None:
        self.item_seconds: Counter[Item] = Counter()
        self.seconds: Counter[Basis] = Counter()
        self.amended_seconds = 0  # a part of the observed time
        self._seconds_in = defaultdict[State, int](int)
        if life:
            self.add(life, spans)

    def add(self, life: Life, spans: Sequence[BilledSpan]) -> None:
        for span in spans:
            seconds = span.end - span.start
            self._seconds_in[span.state] += seconds
            self.seconds[span.basis] += seconds
            if span.amended and span.quality == "observed":
                self.amended_seconds += seconds
        self.item_seconds.update(item_seconds(life, spans))

    def of_quality(self, quality: Quality) -> int:
        return sum(seconds for basis, seconds in self.seconds.items() if QUALITY[basis] == quality)

    def by_class(self, meter: Meter) -> Mapping[MachineClass, Fraction]:
        return quantities(meter, self.item_seconds.items())

    def total(self, meter: Meter) -> Fraction:
        """In seconds of the meter's unit, as far as it is known."""
        return sum(self.by_class(meter).values(), Fraction())

    def unknown_seconds(self, meter: Meter) -> int:
        return sum(seconds for state, seconds in self._seconds_in.items() if not meter.is_known_in(state))

    def unbilled_vcpu_seconds(self) -> int:
        """What has been recovered is billed, and so no longer counts here."""
        return sum(
            item.machine.size.vcpus * seconds
            for item, seconds in self.item_seconds.items()
            if isinstance(item, UnbilledNode) and item.decision != "recovered"
        )


def item_seconds(life: Life, spans: Sequence[BilledSpan]) -> Mapping[Item, int]:
    """A report spends much of its time here, so this uses plain loops."""
    sums: defaultdict[Item, int] = defaultdict(int)
    for span in spans:
        state, seconds = span.state, span.end - span.start
        if seconds % state.seconds:
            for item, amount in state.item_seconds(span.start, span.end):
                sums[item] += amount
        else:
            times = seconds // state.seconds
            for item, count in state.counts:
                sums[item] += count * times
        sums[_control_plane(state.setting)] += seconds
    for existence in life.existences:
        for span in within(spans, existence.meter_end, existence.end):
            sums[_control_plane(span.state.setting)] -= span.seconds
    return sums


@functools.lru_cache(_SETTINGS_REMEMBERED)
def _control_plane(setting: Setting) -> ControlPlane:
    return ControlPlane(MachineClass(platform=setting.platform, region=setting.region))


def quantities(meter: Meter, item_seconds: Iterable[tuple[Item, int]]) -> dict[MachineClass, Fraction]:
    """Seconds of the meter's unit for each class that has any."""
    sums: defaultdict[MachineClass, int] = defaultdict(int)
    for item, seconds in item_seconds:
        if isinstance(item, meter.measures) and (level := meter.level(item)):
            sums[item.machine_class] += level * seconds
    return {machine_class: Fraction(amount, meter.scale) for machine_class, amount in sums.items() if amount}
