"""Time and memory of the ledger with 500 clusters that each change size every 10 minutes.

python -m tests.bench.ledger [--postgres] [--months 12]
"""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psycopg
from attrs import evolve
from sqlalchemy import func, insert, select, text, update

from exporter.ledger.price_file import EXAMPLE
from exporter.ledger.recorder import COMMIT_EVERY_SECONDS
from exporter.ledger.rules.observations import Observation, bill_of, holder_of
from exporter.ledger.rules.period import Period
from exporter.ledger.rules.tracker import Tracker
from exporter.ledger.store.database import Database
from exporter.ledger.store.schema import intervals, objects
from exporter.ledger.store.writing import Replica, record
from exporter.model.metering import Coverage, Part, Reading, Snapshot
from exporter.model.shard import Shard
from tests.support.postgres import Postgres
from tests.support.processes import COMMAND

CLUSTERS = 500
CHANGE_EVERY = 600
DAY = 86400
MONTH = Period.containing(time.time()).previous
COVERAGE = Coverage("bench", frozenset(), Shard())
chance = random.Random(1)


def reading(number, step):
    """Consecutive steps always differ in size."""
    name = f"cluster-{number}"
    parts = (
        Part("karpenter", "", 8 * chance.randrange(10) + 4 * (step % 2), "live NodeClaims"),
        Part("nodepools", f"{name}-workers", 12, "3 x m5.xlarge"),
    )
    account = f"tenant-{number % 50}"
    return Reading(f"id-{number}", f"uid-{number}", account, name, account, MONTH.start, None, False, parts)


def write_month(database):
    holders = [holder_of(reading(number, 0)) for number in range(CLUSTERS)]
    for day in range(MONTH.start, MONTH.end, DAY):
        observations = [
            Observation(holder, bill_of(reading(number, step)), start, start + CHANGE_EVERY)
            for step, start in enumerate(range(day, day + DAY, CHANGE_EVERY))
            for number, holder in enumerate(holders)
        ]
        with database.writing() as connection:
            record(connection, observations, COVERAGE.management_id)


def add_earlier_months(database, count):
    """Copy the month backwards inside the database, which is quicker than recording it again."""
    column = intervals.c
    for number in range(1, count + 1):
        shift = number * (MONTH.end - MONTH.start)
        shifted = select(
            column.track_id,
            column.start_at - shift,
            column.end_at - shift,
            *column["vcpus", "account", "parts_id"],
        ).where(column.end_at > MONTH.start, column.end_at <= MONTH.end)
        with database.writing() as connection:
            connection.execute(insert(intervals).from_select(list(column), shifted))
            connection.execute(update(objects).values(created_at=MONTH.start - shift))


def measure_recording(database, start):
    """Ten minutes of snapshots and commits, as the recorder makes them but without the waits."""
    tracker = Tracker()
    fleet = [reading(number, 0) for number in range(CLUSTERS)]
    snapshot = Snapshot(start, 0, 1, COVERAGE, (), frozenset(each.uid for each in fleet))
    observing, cpu, wall = [], [], []
    for second in range(CHANGE_EVERY):
        if second < CLUSTERS:
            fleet[second] = reading(second, 1)
        snapshot = evolve(snapshot, at=start + second, monotonic=second, readings=tuple(fleet))
        began = time.process_time()
        tracker.observe(snapshot)
        observing.append(time.process_time() - began)
        if second and second % COMMIT_EVERY_SECONDS == 0:
            began, began_wall = time.process_time(), time.perf_counter()
            batch = tracker.batch()
            with database.writing() as connection:
                written = record(
                    connection, batch.observations, batch.management_id, batch.census, Replica(1, batch.until)
                )
            tracker.acknowledge(batch, written.until)
            cpu.append(time.process_time() - began)
            wall.append(time.perf_counter() - began_wall)
    observing, cpu, wall = (1000 * statistics.mean(each) for each in (observing, cpu, wall))
    print(f"  snapshot   {observing:5.2f} ms CPU")
    print(f"  commit     {wall:5.1f} ms wall  {cpu:5.1f} ms CPU")


def measure_command(label, *arguments):
    began = time.perf_counter()
    process = subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    peak = 0
    # The child's own high-water mark: the one that wait4 gives includes this process's, from before exec.
    while not (finished := os.wait4(process.pid, os.WNOHANG))[0]:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM"):
                peak = int(line.split()[1])
        time.sleep(0.02)
    wall, (_, status, usage) = time.perf_counter() - began, finished
    assert status == 0, process.stderr.read()
    print(
        f"  {label:10} {wall:5.1f} s wall   {usage.ru_utime + usage.ru_stime:5.1f} s CPU  {peak / 1024:4.0f} MB"
    )


def describe(database, location, postgres):
    """Also vacuums PostgreSQL, as autovacuum would have done over a real month."""
    with database.reading() as connection:
        count = connection.scalar(select(func.count()).select_from(intervals))
        size = connection.scalar(text("SELECT pg_database_size(current_database())")) if postgres else None
    if postgres:
        with psycopg.connect(location, autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")
    print(f"{count:,} intervals, {(size or Path(location).stat().st_size) / 2**20:,.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--months", type=int, default=1, help="measure again with this much history")
    options = parser.parse_args()
    with ExitStack() as stack:
        if options.postgres:
            location = stack.enter_context(Postgres()).fresh_database()
        else:
            location = f"{stack.enter_context(tempfile.TemporaryDirectory())}/ledger.db"
        database = stack.enter_context(Database(location, "create"))
        month = ("--ledger", location, "--period", MONTH)

        write_month(database)
        describe(database, location, options.postgres)
        measure_recording(database, MONTH.end)
        measure_command("report", "report", *month, "--prices", EXAMPLE)
        measure_command("explain", "explain", "cluster-7", *month)
        measure_command("verify", "ledger", "verify", "--ledger", location)
        if options.months > 1:
            add_earlier_months(database, options.months - 1)
            describe(database, location, options.postgres)
            measure_recording(database, MONTH.end + CHANGE_EVERY)
            measure_command("report", "report", *month, "--prices", EXAMPLE)
        measure_command("close", "close", *month, "--prices", EXAMPLE)


if __name__ == "__main__":
    main()
