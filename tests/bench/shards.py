"""Ten shards of 5,000 clusters on one PostgreSQL, against 500 clusters alone: `python -m tests.bench.shards`."""

import argparse
import contextlib
import itertools
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg

from tests.bench.fleet import SCRAPE_INTERVAL, add_cluster, populate_guest
from tests.bench.measure import cpu_seconds, megabytes, show, timed_scrape, values
from tests.support import objects
from tests.support.exporter import Exporter
from tests.support.postgres import Postgres
from tests.support.world import World

SHARDS, EACH, CHANGE_EVERY = 10, 500, 600


def add_clusters(world, numbers):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: add_cluster(world, number), numbers))


@contextlib.contextmanager
def serving(world, ledger, *arguments):
    with Exporter(world.folder, "--kubeconfig", world.kubeconfig, "--ledger", ledger, *arguments) as exporter:
        yield exporter.wait_ready(timeout=600)


@contextlib.contextmanager
def changing(world, clusters):
    """Each cluster's pool changes its size every ten minutes."""
    stop, began = threading.Event(), time.monotonic()

    def resize():
        for step in itertools.count():
            if stop.wait(began + step * CHANGE_EVERY / clusters - time.monotonic()):
                return
            pool = objects.node_pool(
                cluster="main", namespace=f"tenant-{step % clusters}", replicas=11 + step
            )
            world.management.apply(pool)

    thread = threading.Thread(target=resize)
    thread.start()
    yield
    stop.set()
    thread.join()


def shares_of_a_core(exporters, seconds):
    before, began = list(map(cpu_seconds, exporters)), time.monotonic()
    for _ in range(seconds // SCRAPE_INTERVAL):
        for each in exporters:
            timed_scrape(each)
        time.sleep(SCRAPE_INTERVAL)
    elapsed = time.monotonic() - began
    return [(cpu_seconds(each) - cpu) / elapsed for each, cpu in zip(exporters, before, strict=True)]


def at_rest(label, exporter, seconds):
    time.sleep(45)  # The first watches are shorter than the rest.
    [share] = shares_of_a_core([exporter], seconds)
    show(label, f"{share:.1%}, {megabytes(exporter):.0f} MB")


@contextlib.contextmanager
def watching_lag(ledger):
    """Each second, how far the cluster that lags most is behind the clock."""
    stop, lags = threading.Event(), []
    oldest = "SELECT min(until) FROM (SELECT max(end_at) AS until FROM state_tracks GROUP BY object_id) AS t"

    def watch():
        with psycopg.connect(ledger, autocommit=True) as connection:
            while not stop.wait(1):
                [(recorded_until,)] = connection.execute(oldest)
                lags.append(time.time() - recorded_until)

    thread = threading.Thread(target=watch)
    thread.start()
    yield
    stop.set()
    thread.join()
    show("most seconds that any cluster's record lagged", f"{max(lags):.1f}")


def all_shards(world, ledger, seconds):
    """Without guests, since one API server here cannot stand in for 5,000."""
    with contextlib.ExitStack() as stack:
        shards = [
            stack.enter_context(serving(world, ledger, "--no-guests", "--shard", f"{index}/{SHARDS}"))
            for index in range(SHARDS)
        ]
        time.sleep(15)
        for label, load in (
            ("at rest", contextlib.nullcontext()),
            ("changing", changing(world, SHARDS * EACH)),
        ):
            with load, watching_lag(ledger):
                first, *others = shares_of_a_core(shards, seconds)
                show(
                    f"ten shards {label}: the first, and the others' mean",
                    f"{first:.1%}, {sum(others) / 9:.1%}",
                )
        texts = [timed_scrape(each)[1] for each in shards]
        for name in ("writes_total", "write_errors_total", "dropped_intervals_total"):
            show(
                name, f"{sum(sum(values(text, f'hypershift_exporter_ledger_{name}')) for text in texts):.0f}"
            )
        assert sum(len(values(text, "hypershift_cluster_vcpus")) for text in texts) == SHARDS * EACH


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="of each measurement")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as name, World(Path(name)) as world, Postgres() as postgres:
        populate_guest(world.guest)
        add_clusters(world, range(EACH))
        for label, arguments in (("without guests", ["--no-guests"]), ("with guests", [])):
            with serving(world, postgres.fresh_database(), *arguments) as exporter:
                at_rest(f"500 alone, {label}", exporter, seconds)
        add_clusters(world, range(EACH, SHARDS * EACH))
        ledger = postgres.fresh_database()
        all_shards(world, ledger, seconds)
        with serving(world, ledger, "--shard", f"1/{SHARDS}") as exporter:
            at_rest("a tenth of 5,000, with guests", exporter, seconds)


if __name__ == "__main__":
    main()
