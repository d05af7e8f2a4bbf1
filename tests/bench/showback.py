"""Time and size of showback for a month of 500 clusters with 30 namespaces each.

python -m tests.bench.showback [--keep FILE] [--beside-release]
"""

import argparse
import random
import tempfile
from pathlib import Path

from exporter.ledger.database import Database
from exporter.ledger.showback_days import write_held
from exporter.model.machines import MachineClass
from exporter.model.spans import DAY
from exporter.rating.price_file import EXAMPLE
from exporter.showback.holdings.journal import CAPACITY, HeldSpan, Subject
from exporter.showback.holdings.requests import capacity_of
from tests.bench.busy_clusters import BusyCluster
from tests.bench.ledger import CLUSTERS, MONTH, measure_command, write_month
from tests.support.releases import LATEST, run_python

HOLDERS = [(f"namespace-{number}", f"team=team-{number % 8}") for number in range(30)]
CLASSES_OF_A_NAMESPACE = 3


def held_on(day, number, reading):
    """Each namespace runs on three of the cluster's eight classes, and asks for other amounts each day."""
    placing, chance = random.Random(number), random.Random(f"{number} {day}")
    capacity = capacity_of(reading.state)
    classes, pods = list(dict.fromkeys(key[0] for key in capacity)), dict(capacity)
    for holder in HOLDERS:
        for machine_class in placing.sample(classes, CLASSES_OF_A_NAMESPACE):
            for meter in ("vcpu", "memory"):
                pods[machine_class, holder, meter] = chance.randint(
                    1, capacity[machine_class, CAPACITY, meter] // 12
                )
    anywhere, control_plane = MachineClass(), ("control-plane",)
    parts = {
        "pods": pods,
        "volumes": {(MachineClass(storage_class="gp3"), each, "storage"): 50 * 1024 for each in HOLDERS[:10]},
        "services": {(anywhere, each, "load_balancer"): 1 for each in HOLDERS[:2]},
        "control_plane_pods": {(anywhere, control_plane, "vcpu"): 5000},
        "control_plane_volumes": {(anywhere, control_plane, "storage"): 24 * 1024},
    }
    for part, levels in parts.items():
        yield HeldSpan(
            day, day + DAY, Subject(reading.cluster.id, part, reading.state.setting.account), levels, {}
        )


def build(location):
    fleet = [BusyCluster(number, MONTH.start) for number in range(CLUSTERS)]
    readings = [cluster.reading() for cluster in fleet]
    with Database(location, "create") as database:
        write_month(database, fleet, MONTH.end + DAY)
    before = Path(location).stat().st_size
    with Database(location, "write") as database:
        for day in range(MONTH.start, MONTH.end, DAY):
            with database.writing("showback") as connection:
                write_held(connection, [each for pair in enumerate(readings) for each in held_on(day, *pair)])
    print(f"Showback adds {(Path(location).stat().st_size - before) / 1e6:.0f} MB to {before / 1e6:.0f} MB")


def measure(location):
    month = ("--ledger", location, "--period", MONTH, "--prices", EXAMPLE)
    for status in ("open", "closed"):
        print(f"The month is {status}")
        measure_command("showback", "showback", *month)
        measure_command("  by label, as CSV", "showback", *month, "--by", "label:team", "--format", "csv")
        measure_command("  of one account", "showback", *month, "--account", "tenant-7")
        measure_command("margin", "margin", *month)
        if status == "open":
            measure_command("close", "close", *month, "--accept-gaps", "a benchmark")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", metavar="FILE", help="only make the ledger, there")
    parser.add_argument(
        "--beside-release", action="store_true", help="then run the latest release's benchmark"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        location = options.keep or f"{folder}/ledger.db"
        build(location)
        if not options.keep:
            measure(location)
    if options.beside_release:
        print(f"By {LATEST}:", flush=True)
        run_python(LATEST, "-m", "tests.bench.showback")


if __name__ == "__main__":
    main()
