"""Sightings by hand, and a ledger that records them with a bill to match."""

from msgspec.structs import replace

from exporter.ledger.machine_days import read_pages, write_rolls
from exporter.metering.history import Roll
from exporter.metering.observations import ClusterObject, Reading
from exporter.metering.states import OVERBILLED, Setting, State, UnbilledNode
from exporter.model.machines import Machine, MachineClass, Size
from exporter.model.spans import FOREVER, midnight
from exporter.model.witnesses import Sighting
from tests.unit.ledger.helpers import DAY, T0

TYPES = {2: "m5.large", 4: "m5.xlarge", 8: "m5.2xlarge", 16: "m5.4xlarge", 96: "m5.24xlarge"}


def machine(name, vcpus=4, standing="billed", witness="machines", **fields):
    """Its instance ID is `i-NAME`."""
    provider_id = f"aws:///us-east-1a/i-{name}"
    return replace(
        Sighting(provider_id, name, TYPES[vcpus], vcpus, standing, "nodepools", "w", witness), **fields
    )


def reading_with(
    sightings, *, id="c1", uid=None, account="acme", source="measured", unnamed=0, platform="AWS"
):
    """It bills the billed ones, and `unnamed` more vCPUs."""
    counts = [(OVERBILLED, 0)] if source == "measured" else []
    for each in sightings:
        of_class = MachineClass(each.component, each.pool, instance_type=each.instance_type)
        item = Machine(of_class, Size(each.vcpus, 0, 0))
        if each.standing in ("billed", "unbilled"):
            counts.append(
                (item if each.standing == "billed" else UnbilledNode(each.node, each.provider_id, item), 1)
            )
    counts += [(Machine(MachineClass(), Size(1, 0, 0), 0), unnamed)] * bool(unnamed)
    state = State(Setting(account, platform, "us-east-1"), ()).with_counts(counts)
    return Reading(ClusterObject(id, uid or f"uid-{id}", account, id, T0), state, source, True)


def run(ledger, start, end, *sightings, departed=False, **options):
    """Record these machines between two seconds, counted from the start of April."""
    reading, start, end = reading_with(sightings, **options), T0 + start, T0 + end
    ledger.write(reading, start, end, departed=departed)
    moments = [start, *range(midnight(start) + DAY, end, DAY)]
    cluster = reading.cluster
    with ledger.database.writing() as connection:
        write_rolls(
            connection, [Roll(cluster.id, cluster.uid, reading.source, at, sightings) for at in moments]
        )


def see(writer, first, last, *sightings, **options):
    reading = reading_with(sightings, **options)
    return writer.see(first, last, reading, sightings={reading.cluster.uid: sightings})


def pages(ledger, id="c1"):
    with ledger.database.reading() as connection:
        return dict(read_pages(connection, id, [f"uid-{id}"], 0, FOREVER))


def stays(ledger, source="measured"):
    """(name, start, end, standing), in seconds from the start of April."""
    return sorted(
        (stay.sighting.node, stay.start - T0, stay.end - T0, stay.sighting.standing)
        for key, page in pages(ledger).items()
        if key.source == source
        for stay in page.stays()
    )
