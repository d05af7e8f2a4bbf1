"""What the history of machines adds to the ledger: `python -m tests.bench.machines [--postgres]`.

It is the fleet of `tests.bench.ledger`, with fewer clusters for the month and with all of them for the commits.
"""

import argparse
import tempfile
from contextlib import ExitStack
from itertools import count

from exporter.ledger.database import Database
from exporter.model.spans import DAY
from tests.bench.busy_clusters import BusyCluster
from tests.bench.ledger import CLUSTERS, MONTH, describe, measure_command, measure_recording, write_month
from tests.support.postgres import Postgres

FEW = 20


def measure(fresh_location, machines):
    print("With machines:" if machines else "Without machines:")
    with Database(location := fresh_location(), "create") as database:
        write_month(database, [BusyCluster(n, MONTH.start, machines=machines) for n in range(FEW)])
    describe(location)
    month = ("machines", "--ledger", location, "--period", MONTH, "--format", "csv")
    measure_command("machines", *month)
    measure_command("  of one cluster", *month, "--cluster", "cluster-7")
    # Late in a day, when the rows that a commit rewrites are largest.
    fleet, late = (
        [BusyCluster(n, MONTH.start, machines=machines) for n in range(CLUSTERS)],
        MONTH.start + DAY - 1200,
    )
    with Database(fresh_location(), "create") as database:
        write_month(database, fleet, late)
        measure_recording(database, fleet, late)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    with ExitStack() as stack:
        if parser.parse_args().postgres:
            fresh_location = stack.enter_context(Postgres()).fresh_database
        else:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            fresh_location = (f"{folder}/{number}.db" for number in count()).__next__
        for machines in (False, True):
            measure(fresh_location, machines)


if __name__ == "__main__":
    main()
