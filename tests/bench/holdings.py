"""What 30 namespaces hold in each of the provider benchmark's clusters, for a month."""

import random
from contextlib import ExitStack

from msgspec.structs import replace

from exporter.ledger.database import Database
from exporter.ledger.showback_days import _save
from exporter.model.machines import MachineClass
from exporter.model.spans import DAY
from exporter.showback.holdings.days import with_span
from exporter.showback.holdings.journal import CAPACITY, HeldSpan, Subject
from exporter.showback.holdings.requests import capacity_of
from tests.bench.busy_clusters import BusyCluster
from tests.bench.ledger import CLUSTERS, MONTH

HOLDERS = [(f"namespace-{number}", f"team=team-{number % 8}") for number in range(30)]
CLASSES_OF_A_NAMESPACE = 3


def held_on(day, number, capacity):
    """Each namespace runs on three of the cluster's eight classes, and asks for other amounts each day."""
    placing, chance = random.Random(number), random.Random(f"{number} {day}")
    classes, pods = list(dict.fromkeys(key[0] for key in capacity)), dict(capacity)
    for holder in HOLDERS:
        for machine_class in placing.sample(classes, CLASSES_OF_A_NAMESPACE):
            for meter in ("vcpu", "memory"):
                pods[machine_class, holder, meter] = chance.randint(
                    1, capacity[machine_class, CAPACITY, meter] // 12
                )
    anywhere, control_plane, gp3 = MachineClass(), ("control-plane",), MachineClass(storage_class="gp3")
    return {
        "pods": pods,
        "volumes": {(gp3, holder, "storage"): 50 * 1024 for holder in HOLDERS[:10]},
        "services": {(anywhere, holder, "load_balancer"): 1 for holder in HOLDERS[:2]},
        "control_plane_pods": {(anywhere, control_plane, "vcpu"): 5000},
        "control_plane_volumes": {(anywhere, control_plane, "storage"): 24 * 1024},
    }


def rows_of(number, copies):
    """The rows of one cluster and of its copies, which differ only in their IDs and accounts."""
    capacity, rows = capacity_of(BusyCluster(number, MONTH.start).reading().state), {}
    for day in range(MONTH.start, MONTH.end, DAY):
        for part, levels in held_on(day, number, capacity).items():
            [section] = with_span((), day, HeldSpan(day, day + DAY, Subject("", part, ""), levels, {}))
            for copy in range(number, copies * CLUSTERS, CLUSTERS):
                rows[f"id-{copy}", day, part] = [replace(section, account=f"tenant-{copy}")]
    return rows


def add_holdings(locations, copies):
    """Formats 2 and 3 store them alike, so a location may be the release's ledger."""
    with ExitStack() as stack:
        databases = [stack.enter_context(Database(at, "write", as_stored=True)) for at in locations]
        for number in range(CLUSTERS):
            rows = rows_of(number, copies)
            for database in databases:
                with database.writing("showback") as connection:
                    _save(connection, {}, rows)
