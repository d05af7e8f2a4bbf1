"""Time, memory and size of the ledger with 500 clusters that each change every 10 minutes.

python -m tests.bench.ledger [--postgres] [--beside-release]
"""

import argparse
import hashlib
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from itertools import count, pairwise
from pathlib import Path
from typing import NamedTuple

import psycopg
from sqlalchemy import func, insert, select, update

from exporter.ledger.database import Database
from exporter.ledger.items import ItemTable
from exporter.ledger.machine_days import write_rolls
from exporter.ledger.recorder import COMMIT_EVERY_SECONDS
from exporter.ledger.schema import intervals, objects, tracks
from exporter.ledger.tracks import TrackReader, checksum_of
from exporter.ledger.writing import Replica, record
from exporter.metering.history import Roll
from exporter.metering.observations import Observation
from exporter.metering.snapshots import Coverage, Snapshot
from exporter.metering.tracker import Tracker
from exporter.model.period import Period
from exporter.model.shard import Shard
from exporter.model.spans import DAY, HOUR, Span, uncovered
from exporter.rating.price_file import EXAMPLE
from exporter.usage.billed import DEFAULT_MAX_GAP
from exporter.usage.rolling_up import settle
from tests.bench.busy_clusters import BusyCluster
from tests.support.postgres import Postgres
from tests.support.processes import COMMAND
from tests.support.releases import LATEST, in_tree_of, run_python
from tests.support.stored_ledgers import is_postgres

CLUSTERS = 500
CHANGE_EVERY = 600
FLAPPING_SECONDS = 6 * HOUR
MONTH = Period.containing(time.time()).previous
COVERAGE = Coverage("bench", frozenset(), Shard())
RESTARTS = [Span(at, at + 45) for at in range(MONTH.start + 3 * DAY + 10 * HOUR, MONTH.end, 7 * DAY)]
# Ten clusters each have an orphan Node once, for 3 to 30 hours.
ORPHANS = {
    50 * n: Span(MONTH.start + 2 * n * DAY + HOUR, MONTH.start + 2 * n * DAY + (4 + 3 * n) * HOUR)
    for n in range(10)
}


def observations_of_day(number, cluster, day, rolls=None, until=None):
    """Each cluster changes at its own second of the ten minutes. Its machines are added to `rolls`."""
    until = until or day + DAY
    changes = range(day + number % CHANGE_EVERY, until, CHANGE_EVERY)
    orphan = ORPHANS.get(number)
    restarts = [each for each in RESTARTS if each.overlaps(day, day + DAY)]
    for start, end in pairwise(sorted({day, *changes, until})):
        if start in changes:
            cluster.change()
        reading = cluster.billed(orphan=True) if orphan and orphan.overlaps(start, end) else cluster.reading()
        if cluster.sightings:
            rolls.append(
                Roll(reading.cluster.id, reading.cluster.uid, reading.source, start, cluster.sightings)
            )
        for seen in uncovered(restarts, start, end) if restarts else [(start, end)]:
            yield Observation(reading, *seen)
    assert cluster.reading() == cluster.billed()


def write_month(database, fleet, end=MONTH.end):
    """A day to a transaction, which stores what a commit every 5 s would."""
    for day in range(MONTH.start, end, DAY):
        rolls, until = [], min(day + DAY, end)
        observations = [
            each
            for number, cluster in enumerate(fleet)
            for each in observations_of_day(number, cluster, day, rolls, until)
        ]
        with database.writing() as connection:
            record(connection, observations, COVERAGE.management_id)
            write_rolls(connection, rolls)
    settle(database, end)


def repeat_backwards(database, start, end, times):
    """Copy a span inside the database, which is quicker than recording it again. Do so before any rollup."""
    column = intervals.c
    with database.writing() as connection:
        greatest = func.max if connection.dialect.name == "sqlite" else func.greatest
        for shift in range(end - start, (times + 1) * (end - start), end - start):
            earlier = select(
                column.track_id, greatest(column.start_at, start) - shift, column.end_at - shift, column.state
            )
            earlier = earlier.where(column.end_at > start, column.end_at <= end)
            connection.execute(insert(intervals).from_select(list(column), earlier))
            connection.execute(update(objects).values(created_at=start - shift))
        reader = TrackReader(connection)
        for track in reader.tracks():
            checksum = checksum_of(reader.sealed(track.id))
            connection.execute(update(tracks).where(tracks.c.id == track.id).values(checksum=checksum))
    settle(database, int(time.time()))


def record_live(database, start, readings_each_second, fleet=()):
    """Snapshots and commits as the recorder makes them, but without the waits. Return what each took."""
    tracker, items = Tracker(), None
    observing, cpu, wall = [], [], []
    for second, readings in enumerate(readings_each_second):
        present = frozenset(each.cluster.uid for each in readings)
        sightings = {r.cluster.uid: c.sightings for r, c in zip(readings, fleet, strict=False) if c.sightings}
        snapshot = Snapshot(start + second, second, 0, COVERAGE, readings, present, sightings)
        began = time.process_time()
        tracker.observe(snapshot)
        observing.append(time.process_time() - began)
        if second and second % COMMIT_EVERY_SECONDS == 0:
            began, began_wall = time.process_time(), time.perf_counter()
            batch = tracker.batch()
            with database.writing() as connection:
                items, replica = items or ItemTable(connection), Replica(1, batch.until)
                written = record(
                    connection, batch.observations, batch.management_id, batch.census, replica, items
                )
                write_rolls(connection, batch.rolls)
            tracker.acknowledge(batch, written.until)
            cpu.append(time.process_time() - began)
            wall.append(time.perf_counter() - began_wall)
    return observing, cpu, wall


def measure_recording(database, fleet, start):
    def changing():
        readings = [cluster.reading() for cluster in fleet]
        for second in range(CHANGE_EVERY + 1):
            if second < len(fleet):
                fleet[second].change()
                readings[second] = fleet[second].reading()
            yield tuple(readings)

    taken = record_live(database, start, changing(), fleet)
    observing, cpu, wall = (1000 * statistics.mean(each) for each in taken)
    print(f"  commit {wall:5.1f} ms wall {cpu:5.1f} ms CPU; snapshot {observing:.2f} ms CPU")
    print(f"  the first commit, which reads every cluster's day, {1000 * taken[1][0]:.0f} ms CPU")


def measure_steady_fleet(database, fleet, start):
    before = count_intervals(database)
    record_live(database, start, [tuple(cluster.reading() for cluster in fleet)] * (CHANGE_EVERY + 1), fleet)
    print(f"  ten minutes without a change add {count_intervals(database) - before} intervals")


def measure_flapping(location):
    """One guest that changes each second: the month's last hours are recorded, and copied over the rest."""
    cluster, start = BusyCluster(7, MONTH.start), MONTH.end - FLAPPING_SECONDS

    def flapping():
        for _ in range(FLAPPING_SECONDS + 2 * CHANGE_EVERY):
            cluster.change()
            yield (cluster.reading(),)

    with Database(location, "create") as database:
        record_live(database, start, flapping())
        repeat_backwards(database, start, MONTH.end, (start - MONTH.start) // FLAPPING_SECONDS)
    print("One guest that changes each second: ", end="")
    describe(location)
    measure_reading(location)


class Measured(NamedTuple):
    wall: float
    cpu: float
    digest: str  # of the output


def measure_command(label, *arguments, version=None):
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        where = in_tree_of(version) if version else {}
        began = time.perf_counter()
        process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=output, stderr=errors, **where)
        status, cpu, peak = wait_for(process)
        wall = time.perf_counter() - began
        for file in (output, errors):
            file.seek(0)
        assert status == 0, errors.read()
        print(f"  {label:28} {wall:6.2f} s wall {cpu:6.2f} s CPU {peak / 1e6:4.0f} MB", flush=True)
        return Measured(wall, cpu, hashlib.file_digest(output, "sha256").hexdigest())


def wait_for(process):
    """Its exit status, CPU time and peak memory."""
    peak = 0
    # The child's own high-water mark: the one that wait4 gives includes this process's, from before exec.
    while not (finished := os.wait4(process.pid, os.WNOHANG))[0]:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM"):
                peak = int(line.split()[1])
        time.sleep(0.02)
    _, status, usage = finished
    return status, usage.ru_utime + usage.ru_stime, peak * 1024


def measure_reading(location):
    month = ("--ledger", location, "--period", MONTH)
    one_cluster = ("usage", *month, "--cluster", "cluster-7")
    measure_command("report", "report", *month, "--prices", EXAMPLE)
    measure_command("usage of one cluster", *one_cluster)
    measure_command(
        "  by hour and type, as JSON", *one_cluster, "--step=hour", "--by=instance_type", "--format=json"
    )
    measure_command("unbilled", "unbilled", *month, "--prices", EXAMPLE)
    measure_command("explain", "explain", "cluster-7", *month)
    measure_command("verify", "ledger", "verify", "--ledger", location)


def count_intervals(database):
    with database.reading() as connection:
        return connection.scalar(select(func.count()).select_from(intervals))


def describe(location):
    """Also vacuums PostgreSQL, as autovacuum would have done over a real month."""
    with Database(location, "read_unchecked", as_stored=True) as database:
        rows = count_intervals(database)
    if is_postgres(location):
        with psycopg.connect(location, autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")
            [size] = connection.execute("SELECT pg_database_size(current_database())").fetchone()
    else:
        size = Path(location).stat().st_size
    print(f"{rows:,} intervals, {size / 1e6:,.1f} MB", flush=True)


def measure_fleet(location):
    fleet = [BusyCluster(number, MONTH.start, machines=True) for number in range(CLUSTERS)]
    with Database(location, "create") as database:
        write_month(database, fleet)
        describe(location)
        measure_recording(database, fleet, MONTH.end)
        measure_steady_fleet(database, fleet, MONTH.end + CHANGE_EVERY)
        began = time.process_time()
        settle(database, MONTH.end + DEFAULT_MAX_GAP + 1)
        print(f"  rolling up a day {time.process_time() - began:5.1f} s CPU")
    measure_reading(location)
    measure_command(
        "close",
        "close",
        "--ledger",
        location,
        "--period",
        MONTH,
        "--prices",
        EXAMPLE,
        "--accept-gaps",
        "a benchmark",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument(
        "--beside-release", action="store_true", help="then run the latest release's benchmark"
    )
    options = parser.parse_args()
    with ExitStack() as stack:
        if options.postgres:
            fresh_location = stack.enter_context(Postgres()).fresh_database
        else:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            fresh_location = (f"{folder}/{number}.db" for number in count()).__next__
        measure_fleet(fresh_location())
        measure_flapping(fresh_location())
    if options.beside_release:
        print(f"By {LATEST}:", flush=True)
        run_python(LATEST, "-m", "tests.bench.ledger", *["--postgres"] * options.postgres)


if __name__ == "__main__":
    main()
