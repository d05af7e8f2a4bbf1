"""Made-up history of what the sample fleet's pods held: today's requests, scaled with the machines."""

import random
from collections.abc import Iterator, Mapping, Sequence

from exporter.fleet.billed import BilledCluster
from exporter.fleet.fleet import Fleet
from exporter.metering.meters import VCPU
from exporter.metering.observations import Observation
from exporter.model.kinds import Kind
from exporter.showback.holdings.journal import CAPACITY, HeldSpan, Key, Part, Subject
from exporter.showback.holdings.requests import capacity_of, places_of


def held_spans(fleet: Fleet, observations: Sequence[Observation]) -> list[HeldSpan]:
    spans: list[HeldSpan] = []
    for billed in fleet.billed(0):
        present = dict(_present_levels(fleet, billed))
        for observation in observations:
            if observation.reading.cluster.id == billed.cluster.id:
                spans += _spans_of(observation, billed, present)
    return spans


def _present_levels(fleet: Fleet, billed: BilledCluster) -> Iterator[tuple[Part, Mapping[Key, int]]]:
    for (namespace, part), journal in fleet.management_journals[""].by_scope.items():
        if namespace == billed.cluster.control_plane_namespace:
            yield part, journal.levels
    journals = billed.guest and billed.guest.journals
    if journals and journals.plane.stores[Kind.Pod].is_current(0):
        list(journals.follow(places_of(billed.cluster, billed.bill, fleet.sizes)))
        yield from ((part, journal.levels) for (_, part), journal in journals.by_scope.items())


def _spans_of(
    observation: Observation, billed: BilledCluster, present: Mapping[Part, Mapping[Key, int]]
) -> Iterator[HeldSpan]:
    reading = observation.reading
    levels: dict[Part, Mapping[Key, int]] = {"control_plane_volumes": {}, **present}
    if reading.source != "measured":  # The guest was unreachable.
        levels = {part: held for part, held in levels.items() if part.startswith("control_plane")}
    if "pods" in levels:
        then, now = capacity_of(reading.state), capacity_of(billed.reading.state)
        chance, scaled = random.Random(f"{reading.cluster.id} {observation.start}"), dict(then)
        for (machine_class, holder, meter), level in sorted(levels["pods"].items(), key=repr):
            size = machine_class, CAPACITY, VCPU.key
            scaled[machine_class, holder, meter] = (
                level * then[size] * chance.randint(85, 115) // (100 * now[size])
            )
        levels["pods"] = scaled
    for part, held in levels.items():
        subject = Subject(reading.cluster.id, part, reading.state.setting.account)
        yield HeldSpan(observation.start, observation.end, subject, held, {})
