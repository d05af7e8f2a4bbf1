"""Made-up history for the sample fleet."""

import random
from collections.abc import Iterator

from attrs import evolve

from exporter.ledger.rules.observations import Census, Observation, bill_of, holder_of
from exporter.ledger.rules.period import Period
from exporter.ledger.rules.spans import Span, uncovered
from exporter.ledger.store.database import Database
from exporter.ledger.store.writing import record
from exporter.model.metering import Coverage, Part, Reading, Snapshot
from exporter.model.shard import Shard

_HOUR = 3600
_DAY = 24 * _HOUR
_NODE_VCPUS = 4


def seed_history(location: str, snapshot: Snapshot) -> None:
    """Write a past, from the start of last month, that leads up to the snapshot's readings."""
    now = int(snapshot.at)
    observations = [each for reading in snapshot.readings for each in _past(reading, now)]
    census = Census(now, snapshot.coverage, snapshot.present_uids)
    with Database(location, "create") as database, database.writing() as connection:
        record(connection, observations, snapshot.coverage.management_id, census)


def sample_fleet(now: float) -> Snapshot:
    """The clusters of `serve --demo`, the youngest created in the middle of last month."""
    start = Period.containing(now).previous.start
    fleet: list[tuple[str, str, int, int | None, dict[str, int | None]]] = [
        ("acme", "acme-prod", start, 24, {"workers": 12}),
        ("acme", "acme-ml", start, 104, {"workers": 8}),
        ("globex", "globex-web", start, None, {"workers": 16}),
        ("globex", "globex-lab", start, 8, {"workers": None}),
        ("initech", "initech-virt", start + 9 * _DAY + 14 * _HOUR, None, {"workers": 12}),
    ]
    readings = []
    for number, (namespace, name, created_at, karpenter, pools) in enumerate(fleet, 1):
        parts = [] if karpenter is None else [Part("karpenter", "", karpenter, "sample")]
        for pool, vcpus in pools.items():
            parts.append(
                Part("nodepools", f"{name}-{pool}", vcpus, "sample" if vcpus else "unknown instance type")
            )
        key = f"00000000-0000-4000-8000-{number:012}"
        readings.append(Reading(key, name, namespace, name, namespace, created_at, None, False, tuple(parts)))
    coverage = Coverage("demo", frozenset(), Shard())
    return Snapshot(now, 0, 0, coverage, tuple(readings), frozenset(each.uid for each in readings))


def _past(reading: Reading, now: int) -> Iterator[Observation]:
    month = Period.containing(now)
    start = max(month.previous.start, reading.created_at or 0)
    present_since = max(start, month.start, now - 8 * _HOUR)
    outages = [
        Span(at, at + 40 * 60)
        for at in (each.start + 11 * _DAY + 9 * _HOUR for each in (month.previous, month))
    ]
    outages = [outage for outage in outages if outage.end < present_since]

    chance = random.Random(reading.id)
    holder = holder_of(reading)
    while start < present_since:
        until = min(present_since, start + chance.randrange(10 * _HOUR, 60 * _HOUR, 60))
        bill = bill_of(evolve(reading, parts=tuple(_resized(part, chance) for part in reading.parts)))
        yield from (Observation(holder, bill, *stretch) for stretch in uncovered(outages, start, until))
        start = until
    if present_since < now:
        yield Observation(holder, bill_of(reading), present_since, now)


def _resized(part: Part, chance: random.Random) -> Part:
    """Karpenter follows the load; a pool only now and then gains a node."""
    if part.vcpus is None:
        return evolve(part, vcpus=2 * _NODE_VCPUS, source="sample")
    if part.component == "karpenter":
        nodes = round(part.vcpus * chance.uniform(0.4, 1.3) / _NODE_VCPUS)
        return evolve(part, vcpus=nodes * _NODE_VCPUS, source="sample")
    return evolve(part, vcpus=part.vcpus + chance.choice([0, 0, _NODE_VCPUS]), source="sample")
