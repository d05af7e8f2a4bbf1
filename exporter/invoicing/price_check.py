"""Sets a price file beside the classes that the ledger has recorded."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from attrs import frozen

from exporter.metering.meters import METERS, Meter
from exporter.model.machines import MachineClass
from exporter.model.period import Period
from exporter.rating.matching import fits
from exporter.rating.prices import Match, Prices
from exporter.rating.review import refuse_accounts_that_differ_by_case
from exporter.usage.query import timelines
from exporter.usage.records import Records
from exporter.usage.tally import amounts, quantities

Recorded = Mapping[
    str, Mapping[MachineClass, Sequence[Meter]]
]  # by account: each class, and the meters it has


@frozen
class IdleMatch:
    """A match, or one value of it, that fits no recorded class."""

    what: str
    match: Match
    line: int | None = None


def recorded_classes(records: Records, prices: Prices, periods: Sequence[Period]) -> Recorded:
    found: defaultdict[str, dict[MachineClass, list[Meter]]] = defaultdict(dict)
    for period in periods:
        for timeline in timelines(records, records.window(period)):
            sums = amounts(timeline.spans).items()
            for meter in METERS.values():
                for machine_class in quantities(meter, sums):
                    meters = found[timeline.account].setdefault(machine_class, [])
                    meters += [meter] * (meter not in meters)
    refuse_accounts_that_differ_by_case(prices, found)
    return found


def idle_matches(prices: Prices, recorded: Recorded) -> Iterator[IdleMatch]:
    everyone = [pair for classes in recorded.values() for pair in classes.items()]
    rates = [("the general", rate, everyone) for rate in prices.rates]
    rates += [
        (f"{account}'s", rate, list(recorded.get(account, {}).items()))
        for account, contract in prices.accounts.items()
        for rate in contract.rates
    ]
    for whose, rate, classes in rates:
        with_meter = [each for each, meters in classes if METERS[rate.meter] in meters]
        for match in _idle_parts(rate.match or {}, with_meter):
            yield IdleMatch(f"{whose} {rate.meter} rate", match, rate.line)
    for exemption in prices.exempt:
        for match in _idle_parts(exemption, [each for each, _ in everyone]):
            yield IdleMatch("the exemption", match)


def _idle_parts(match: Match, classes: Sequence[MachineClass]) -> Iterator[Match]:
    fitting = [each for each in classes if fits(match, each)]
    if match and not fitting:
        yield match
        return
    for name, patterns in match.items():
        if idle := [
            pattern for pattern in patterns if not any(fits({name: [pattern]}, each) for each in fitting)
        ]:
            yield {name: idle}
