"""Adds up spans: how long each item was counted, and how sure that is."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from exporter.metering.meters import Meter
from exporter.metering.states import ControlPlane, Item, State, UnbilledNode
from exporter.model.machines import MachineClass
from exporter.model.spans import Span, within
from exporter.usage.billed import QUALITY, Basis, BilledSpan, Quality
from exporter.usage.life import Life


class Tally:
    def __init__(self, life: Life | None = None, spans: Sequence[BilledSpan] = ()) -> None:
        self.item_seconds: Counter[Item] = Counter()
        self.seconds: Counter[Basis] = Counter()
        self.amended_seconds = 0  # a part of the observed time
        self._seconds_in: Counter[State] = Counter()
        if life:
            self.add(life, spans)

    def add(self, life: Life, spans: Sequence[BilledSpan]) -> None:
        # Spans repeat a few states, so each state's items are looked at once.
        seconds_in: Counter[State] = Counter()
        by_basis, items = self.seconds, self.item_seconds
        for span in spans:
            state, seconds = span.state, span.end - span.start
            seconds_in[state] += seconds
            by_basis[span.basis] += seconds
            if span.amended and span.quality == "observed":
                self.amended_seconds += seconds
            if state.seconds > 1:
                for item, amount in state.item_seconds(span.start, span.end):
                    items[item] += amount
        for state, seconds in seconds_in.items():
            for item, count in state.counts if state.seconds == 1 else ():
                items[item] += count * seconds
        self._seconds_in.update(seconds_in)
        self._add_control_planes(
            seconds_in, spans, [Span(each.meter_end, each.end) for each in life.existences]
        )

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

    def _add_control_planes(
        self, seconds_in: Mapping[State, int], spans: Sequence[BilledSpan], deleting: Iterable[Span]
    ) -> None:
        by_setting = Counter[tuple[str, str]]()
        for state, seconds in seconds_in.items():
            by_setting[state.setting.platform, state.setting.region] += seconds
        for span in (span for each in deleting for span in within(spans, each.start, each.end)):
            by_setting[span.state.setting.platform, span.state.setting.region] -= span.seconds
        for (platform, region), seconds in by_setting.items():
            self.item_seconds[ControlPlane(MachineClass(platform=platform, region=region))] += seconds


def quantities(meter: Meter, item_seconds: Iterable[tuple[Item, int]]) -> dict[MachineClass, Fraction]:
    """Seconds of the meter's unit for each class that has any."""
    sums: Counter[MachineClass] = Counter()
    for item, seconds in item_seconds:
        if isinstance(item, meter.measures) and (level := meter.level(item)):
            sums[item.machine_class] += level * seconds
    return {machine_class: Fraction(amount, meter.scale) for machine_class, amount in sums.items() if amount}
