"""An hourly delivery pass for thousands of accounts, late in a month: `python -m tests.bench.delivery`."""

import argparse
import asyncio
import os
import tempfile
import time
from pathlib import Path

from exporter.delivery.passes import make_pass
from exporter.ledger.writing import record
from exporter.metering.observations import Observation
from exporter.reports.deliveries import describe_line
from exporter.usage.rolling_up import settle
from tests.bench.measure import show
from tests.support.destinations.aws import AwsMarketplace
from tests.unit.delivery.helpers import PRICES, plan_of
from tests.unit.ledger.helpers import DAY, HOUR, T0, Ledger, reading

DAYS, CHANGES_A_DAY = 28, 144


def write_history(ledger, accounts, now):
    """Busy in the last two days, which a pass has to resolve. The rest is read from rollups."""
    busy = range(now - 2 * DAY, now + 4 * HOUR, DAY // CHANGES_A_DAY)
    edges = [*range(T0, busy.start, DAY), *busy]
    for first in range(0, accounts, 100):
        seen = []
        for number in range(first, min(first + 100, accounts)):
            sizes = [reading(8, seed=seed, id=f"c{number}", namespace=f"a{number}") for seed in (4, 16, 96)]
            seen += [Observation(sizes[n % 3], *edges[n : n + 2]) for n in range(len(edges) - 1)]
        with ledger.database.writing() as connection:
            record(connection, seen, "east")
    settle(ledger.database, now)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accounts", type=int, default=5000)
    accounts, now = parser.parse_args().accounts, T0 + DAYS * DAY + 12 * HOUR + 120
    text = PRICES.partition("accounts:")[0] + "accounts:\n"
    text += "".join(
        f"  a{n}: {{deliver: {{to: aws, customer: '{n:012}', product: p}}}}\n" for n in range(accounts)
    )
    with tempfile.TemporaryDirectory() as folder, AwsMarketplace(lambda: now) as aws:
        os.environ.update(aws.environment)
        ledger = Ledger(str(Path(folder) / "ledger.db"))
        write_history(ledger, accounts, now - 120)
        for name in ("the first pass", "the next hour's"):
            began, cpu = time.monotonic(), time.thread_time()  # The stand-in has a thread of its own.
            passed = asyncio.run(
                make_pass(ledger.database, plan_of(text), describe_line, clock=lambda at=now: at)
            )
            assert (passed.is_clean, len(passed.deliveries), aws.over_limit) == (True, 2 * accounts, 0)
            show(
                f"{name}: CPU seconds, and seconds",
                f"{time.thread_time() - cpu:.1f}, {time.monotonic() - began:.1f}",
            )
            now += HOUR


if __name__ == "__main__":
    main()
