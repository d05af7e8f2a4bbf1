"""What an hour of a cluster costs at its present size."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from exporter.metering.meters import Meter
from exporter.metering.observations import Reading
from exporter.metering.states import ControlPlane, Item, State, UnbilledNode
from exporter.model.machines import MachineClass
from exporter.model.spans import HOUR, Span
from exporter.rating.rate import TierCounts, exact_worth
from exporter.rating.tariff import Tariff
from exporter.service.prices_in_force import PriceFailure
from exporter.usage.tally import quantities


class Hourly(NamedTuple):
    """None is unknown."""

    charge: Fraction | None
    unbilled: Fraction | None
    currency: str
    price_failure: PriceFailure | None = None  # why these are not the prices in the file


def hourly_charge(
    reading: Reading, tariff: Tariff, reached: TierCounts | None, moment: int
) -> Fraction | None:
    """None if any part is unknown. `reached` is None while it is unknown which tiers were reached."""
    state = reading.state
    if not state.known or any(_lacks(meter, state, tariff, moment) for meter in tariff.meters):
        return None
    counts = list(state.counts)
    if reading.cluster.deleting_at is None:
        counts.append(
            (ControlPlane(MachineClass(platform=state.setting.platform, region=state.setting.region)), 1)
        )
    return _an_hour_of(counts, tariff, reached, moment)


def unbilled_hourly_charge(
    reading: Reading, tariff: Tariff, reached: TierCounts | None, moment: int
) -> Fraction | None:
    """If part of the bill is unknown this is a floor, and a floor of 0 is no knowledge."""
    state = reading.state
    counts: list[tuple[Item, int]] = [(node.machine, count) for node, count in state.each(UnbilledNode)]
    if not (counts or (state.nodes_were_compared and state.known)):
        return None
    return _an_hour_of(counts, tariff, reached, moment)


def _lacks(meter: Meter, state: State, tariff: Tariff, moment: int) -> bool:
    unknown = (each for each in meter.unknown_classes(state) if not tariff.is_exempt(meter, each))
    return next(unknown, None) is not None and tariff.may_charge(meter, moment)


def _an_hour_of(
    counts: Iterable[tuple[Item, int]], tariff: Tariff, reached: TierCounts | None, moment: int
) -> Fraction | None:
    seconds, hour = [(item, count * HOUR) for item, count in counts], Span(moment, moment + HOUR)
    return exact_worth(
        tariff, {meter.key: {hour: quantities(meter, seconds)} for meter in tariff.meters}, reached
    )
