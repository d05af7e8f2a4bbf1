"""A provider's month beside the latest release: 5,000 clusters and accounts that each change every 10 minutes.

python -m tests.bench.provider [--postgres] [--months 12] [--copies 1] [--folder FOLDER] [--alone]

The release's own benchmark makes the ledger. This version migrates a copy, and then both answer the same questions.
"""

import argparse
import shutil
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from exporter.migrations import open_for_recording
from exporter.model.times import format_time
from tests.bench.holdings import add_holdings
from tests.bench.ledger import MONTH, describe, measure_command
from tests.support.postgres import Postgres
from tests.support.releases import LATEST, run_python

COSTS = "costs: {cpu: 0.04, memory: 0.005, storage: 0.0001}\n"


@contextmanager
def longest_wait_to_write(location):
    """Takes the write lock five times a second, as 25 exporters would."""
    waits, done = [], threading.Event()

    def keep_writing():
        with open_for_recording(location, "write") as database:
            while not done.wait(0.2):
                began = time.perf_counter()
                with database.writing():
                    waits.append(time.perf_counter() - began)

    thread = threading.Thread(target=keep_writing)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    print(f"  another writer waited at most {max(waits):.2f} s")


def measure(location, released, prices, months, copies):
    def both(label, *arguments, same=False):
        """With `same`, the two must print the same."""
        now = measure_command(label, *arguments, "--ledger", location)
        if released:
            then = measure_command(f"  by {LATEST}", *arguments, "--ledger", released, version=LATEST)
            print(
                f"    {now.wall / then.wall:.3f} of its time, {now.cpu / then.cpu:.3f} of its CPU", flush=True
            )
            assert not same or now.digest == then.digest

    def showback(status):
        both(f"showback, {status}", "showback", *month)
        both(
            f"one account's, {status}",
            "showback",
            *month,
            "--account",
            "tenant-10",
            "--format",
            "csv",
            same=True,
        )
        both(f"margin, {status}", "margin", *month)

    month = ("--prices", prices, "--period", MONTH)
    statement = ("report", *month, "--account", "tenant-10")
    earlier = [MONTH]
    while len(earlier) < months:
        earlier.insert(0, earlier[0].previous)
    for period in earlier[:-1]:
        both(f"close {period}", "close", "--prices", prices, "--period", period, "--accept-gaps", "copied")
    both("report", "report", *month)
    both("report, as CSV", "report", *month, "--format", "csv", same=True)
    both("one account", *statement)
    both("one account, as HTML", *statement, "--format", "html")
    both("unbilled", "unbilled", *month)
    both("usage by hour", "usage", "--period", MONTH, "--step", "hour", "--by", "account", "--format", "csv")
    both("verify", "ledger", "verify")
    if months > 1:
        times = "--start", format_time(earlier[0].start + 7200), "--end", format_time(earlier[0].end)
        both(
            "a late fact in month 1",
            "ledger",
            "amend",
            "cluster-10",
            *times,
            "--vcpus",
            1,
            "--reason",
            "late",
        )
        both("then report", "report", *month)
        both("then its account", *statement)
    add_holdings(filter(None, [location, released]), copies)
    describe(location)
    showback("open")
    with longest_wait_to_write(location):
        both("close", "close", *month, "--accept-gaps", "copied")
    both("report, closed", "report", *month)
    both("one account, closed", *statement)
    showback("closed")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=int, default=1, help="each takes 1.8 GB three times over")
    parser.add_argument("--copies", type=int, default=10, help="of the 500 clusters, with the original")
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--folder", type=Path, help="keep the release's ledger there, or take it from there")
    parser.add_argument(
        "--alone", action="store_true", help="do not time the release, which takes half an hour"
    )
    options = parser.parse_args()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder := (options.folder or scratch).resolve()).mkdir(exist_ok=True)
        if not (original := folder / "ledger.db").exists():
            size = "--months", options.months, "--copies", options.copies
            run_python(LATEST, "-m", "tests.bench.provider", "--keep", folder, *size)
        postgres = stack.enter_context(Postgres()) if options.postgres else None

        def copy(name):
            if not postgres:
                return str(shutil.copy(original, scratch / name))
            run_python(LATEST, "-m", "exporter", "ledger", "copy", original, url := postgres.fresh_database())
            describe(url)
            return url

        location, released = copy("migrated.db"), None if options.alone else copy("released.db")
        with longest_wait_to_write(location):
            measure_command("migrate", "ledger", "migrate", "--ledger", location)
        describe(location)
        (prices := scratch / "with-costs.yaml").write_text((folder / "prices.yaml").read_text() + COSTS)
        measure(location, released, prices, options.months, options.copies)


if __name__ == "__main__":
    main()
