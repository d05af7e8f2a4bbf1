"""What the money metrics cost three exporters that share the running month of 500 busy clusters.

python -m tests.bench.money
"""

import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

from exporter.ledger.database import Database
from exporter.ledger.writing import record
from exporter.metering.observations import DUMP_MANAGEMENT_ID
from exporter.model.period import Period
from exporter.model.spans import DAY
from tests.bench.busy_clusters import BusyCluster
from tests.bench.ledger import CLUSTERS, describe, observations_of_day, repeat_backwards
from tests.bench.measure import cpu_seconds, megabytes, show, timed_scrape, values
from tests.support.exporter import Exporter


def write_running_month(location):
    """Yesterday and today are recorded, and yesterday is copied over the earlier days."""
    now = int(time.time())
    yesterday, start = now - now % DAY - DAY, Period.containing(now).start
    fleet = [BusyCluster(number, yesterday) for number in range(CLUSTERS)]
    with Database(location, "create") as database:
        for day in (yesterday, yesterday + DAY):
            seen = (each for n, cluster in enumerate(fleet) for each in observations_of_day(n, cluster, day))
            with database.writing() as connection:
                record(connection, [each for each in seen if each.end <= now], DUMP_MANAGEMENT_ID)
        repeat_backwards(database, yesterday, yesterday + DAY, max(yesterday - start, 0) // DAY)
    describe(location)


def workers_of(exporter):
    threads = Path(f"/proc/{exporter.popen.pid}/task").glob("*/children")
    pids = [pid for each in threads for pid in each.read_text().split()]
    return [SimpleNamespace(popen=SimpleNamespace(pid=pid)) for pid in pids]


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_running_month(location := str(folder / "ledger.db"))
        # The namespace keeps the sample fleet from declaring the other clusters gone.
        options = "--demo", "--namespace", "acme", "--ledger", location
        exporters = [stack.enter_context(Exporter(folder, *options)) for _ in range(3)]
        for exporter in exporters:
            exporter.wait_ready()
        began, scrapes, stamps = time.monotonic(), [], []
        while len(stamps) < len(exporters):
            time.sleep(0.2)
            seconds, texts = zip(*map(timed_scrape, exporters), strict=True)
            scrapes += seconds
            stamps = [
                at
                for text in texts
                for at in values(text, "hypershift_exporter_month_figures_timestamp_seconds")
            ]
        workers = [worker for exporter in exporters for worker in workers_of(exporter)]
        show("Accounts served", len(values(texts[0], "hypershift_account_month_forecast")))
        show("From ready until all three serve them", f"{time.monotonic() - began:.1f} s")
        show("CPU of each worker", ", ".join(f"{cpu_seconds(each):.1f} s" for each in workers))
        show("Peak memory of each", ", ".join(f"{megabytes(each):.0f} MB" for each in workers))
        show(
            "A scrape meanwhile: median, slowest",
            f"{1000 * statistics.median(scrapes):.0f}, {1000 * max(scrapes):.0f} ms",
        )


if __name__ == "__main__":
    main()
