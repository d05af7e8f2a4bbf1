"""What heavy reads of the ledger do to the scrapes and the event loop of a `serve` with 500 clusters.

python -m tests.bench.api [--large-fleet]
"""

import contextlib
import json
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests

from exporter.ledger.database import Database
from exporter.ledger.writing import record
from exporter.metering.observations import Observation
from exporter.model.period import Period
from exporter.rating.price_file import EXAMPLE
from tests.bench.busy_clusters import BusyCluster
from tests.bench.measure import megabytes, timed_scrape
from tests.support.busy_ledger import write_busy_month
from tests.support.exporter import Console, Exporter, Series
from tests.support.objects import hosted_cluster

CLUSTERS = 500
INTERVALS = 500_000
MONTH = Period.containing(time.time()).previous
HEAVY = f"/api/v1/usage?period={MONTH}&step=hour"
LARGE_FLEET = 5000
LARGE_QUERIES = (
    "report?format=json",
    "usage?by=cluster&step=hour",
    "report?format=focus&detail=daily",
)


def ask(exporter, path):
    started = time.monotonic()
    reply = requests.get(exporter.url + path, timeout=300)
    outcome = f"{len(reply.content) // 1000} kB" if reply.ok else reply.json()["error"].partition(". ")[0]
    return f"{outcome} in {time.monotonic() - started:.1f} s"


def lags(exporter):
    buckets = Series(timed_scrape(exporter)[1]).by("le", "exporter_event_loop_lag_seconds_bucket")
    return {float(limit): count for limit, count in buckets.items()}


def measure(case, exporter, paths):
    before, scrapes, until = lags(exporter), [], time.monotonic() + 3
    with ThreadPoolExecutor(len(paths) or 1) as pool:
        answers = [pool.submit(ask, exporter, path) for path in paths]
        while time.monotonic() < until or not all(each.done() for each in answers):
            scrapes.append(timed_scrape(exporter)[0])
            time.sleep(0.1)
    counts = {limit: count - before[limit] for limit, count in lags(exporter).items()}
    hold = min(limit for limit, count in counts.items() if count == max(counts.values()))
    print(
        f"{case}: /metrics {statistics.median(scrapes):.3f} s at the median and {max(scrapes):.2f} s at worst, "
        f"loop held up to {hold:g} s, peak of serve {megabytes(exporter):.0f} MB"
    )
    print("   ", "; ".join(each.result() for each in answers), flush=True)


def measure_large_fleet(folder):
    """Clusters that never change, so that this shows what their number costs."""
    location = str(folder / "large.db")
    readings = (BusyCluster(number, MONTH.start).reading() for number in range(LARGE_FLEET))
    with Database(location, "create") as database, database.writing() as connection:
        record(connection, [Observation(each, MONTH.start, MONTH.end) for each in readings], "bench")
    with Console(folder, "--ledger", location, "--prices", EXAMPLE).wait_ready() as console:
        for query in LARGE_QUERIES:
            print(
                f"{LARGE_FLEET} clusters, {query}:",
                ask(console, f"/api/v1/{query}&period={MONTH}"),
                flush=True,
            )


def main():
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if "--large-fleet" in sys.argv:
            measure_large_fleet(folder)
            return
        write_busy_month(location := str(folder / "ledger.db"), MONTH, INTERVALS)
        clusters = [
            hosted_cluster(f"c{n}", "acme", id=f"c{n}", uid=f"uid-c{n}") for n in range(1, CLUSTERS + 1)
        ]
        (folder / "fleet.json").write_text(
            json.dumps({"apiVersion": "v1", "kind": "List", "items": clusters})
        )
        exporter = Exporter(folder, "--from", folder / "fleet.json", "--ledger", location)
        stack.enter_context(exporter).wait_ready().expect("exporter_ledger_up", 1)
        measure("at rest", exporter, [])
        measure("two heavy reads", exporter, [HEAVY] * 2)
        measure("ten lists of clusters", exporter, ["/api/v1/clusters"] * 10)


if __name__ == "__main__":
    main()
