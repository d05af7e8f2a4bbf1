"""A ledger whose one cluster changes its size all the time."""

import time
from itertools import islice, pairwise

from exporter.ledger.database import Database
from exporter.ledger.writing import record
from exporter.metering.observations import DUMP_MANAGEMENT_ID, ClusterObject, Observation, Reading
from exporter.metering.states import UNCLASSED_VCPU, Setting, State
from exporter.usage.rolling_up import settle


def write_busy_month(location, month, count):
    """The cluster acme/c1 has this many intervals of 8 to 32 vCPUs, which fill the month. Returns their sum."""
    cluster = ClusterObject("c1", "uid-c1", "acme", "c1", month.start)
    states = [State(Setting("acme"), ((UNCLASSED_VCPU, 8 + 4 * step),)) for step in range(7)]
    edges = (month.start + (month.end - month.start) * number // count for number in range(count + 1))
    seen = (
        Observation(Reading(cluster, states[n % 7], "measured", True), *pair)
        for n, pair in enumerate(pairwise(edges))
    )
    vcpu_seconds = 0
    with Database(location, "create") as database:
        while batch := list(islice(seen, 5000)):
            with database.writing() as connection:
                record(connection, batch, DUMP_MANAGEMENT_ID)
            vcpu_seconds += sum((one.end - one.start) * one.reading.state.vcpu_count for one in batch)
        settle(database, int(time.time()), until=month.end)
    return vcpu_seconds
