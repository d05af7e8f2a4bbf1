"""What a cluster's page costs with 2 million intervals in one month, far more than `serve` records.

python -m tests.bench.pages [--postgres]
"""

import contextlib
import json
import sys
import tempfile
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from exporter.model.period import Period
from exporter.model.times import format_time
from tests.bench.ledger import measure_command
from tests.bench.measure import megabytes
from tests.support.busy_ledger import write_busy_month
from tests.support.exporter import Exporter
from tests.support.objects import hosted_cluster
from tests.support.postgres import Postgres

INTERVALS = 2_000_000
MONTH = Period.containing(time.time()).previous


def view(exporter):
    started = time.monotonic()
    try:
        page = exporter.get(f"/clusters/acme/c1?period={MONTH}")
        outcome = f"{len(page) // 1000} kB" if b"<svg" in page else "no plot"
    except urllib.error.HTTPError as error:
        outcome = error.code
    return f"{outcome} in {time.monotonic() - started:.1f} s"


def measure(case, exporter, views):
    delays = []
    with ThreadPoolExecutor(views) as pool:
        pages = [pool.submit(view, exporter) for _ in range(views)]
        while not all(page.done() for page in pages):
            started = time.monotonic()
            exporter.get("/metrics")
            delays.append(time.monotonic() - started)
            time.sleep(0.05)
    print(f"{case}: peak {megabytes(exporter):.0f} MB, slowest /metrics {max(delays):.2f} s")
    print("   ", "; ".join(sorted(page.result() for page in pages)), flush=True)


def main():
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        location = str(folder / "ledger.db")
        if "--postgres" in sys.argv:
            location = stack.enter_context(Postgres("fsync=off")).fresh_database()
        write_busy_month(location, MONTH, INTERVALS)
        cluster = hosted_cluster("c1", "acme", id="c1", uid="uid-c1")
        (folder / "cluster.json").write_text(json.dumps(cluster))
        exporter = Exporter(folder, "--from", folder / "cluster.json", "--ledger", location)
        stack.enter_context(exporter).wait_ready().expect("exporter_ledger_up", 1)
        print(f"before: peak {megabytes(exporter):.0f} MB")
        measure("one view, which starts a worker", exporter, 1)
        measure("one view", exporter, 1)
        measure("20 views at once", exporter, 20)
        times = "--start", format_time(MONTH.start), "--end", format_time(MONTH.end)
        measure_command(
            "amend", "ledger", "amend", "c1", *times, "--add-vcpus", 4, "--reason", "x", "--ledger", location
        )
        measure("one view, all amended", exporter, 1)


if __name__ == "__main__":
    main()
