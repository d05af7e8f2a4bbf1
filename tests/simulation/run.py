"""A seeded simulation with a known truth: `python -m tests.simulation.run --seeds 300`."""

import argparse
import contextlib
import random
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from tests.simulation.checks import Judge
from tests.simulation.contracts import Contracts
from tests.simulation.product import Ledger
from tests.simulation.scenario import Scenario
from tests.support.postgres import Postgres


def simulate(seed, folder, location=None):
    """Return how much of each kind was compared."""
    price_file = folder / "prices.yaml"
    contracts = Contracts(random.Random(f"contracts {seed}"))
    price_file.write_text(contracts.price_file())
    ledger = Ledger(location or str(folder / f"{seed}.db"), price_file)
    with ledger.database:
        scenario = Scenario(ledger, seed)
        scenario.play()
        return Judge(scenario, contracts, ledger).check_all() + ledger.seen


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="how many")
    parser.add_argument("--first", type=int, default=1)
    parser.add_argument("--postgres", action="store_true")
    arguments = parser.parse_args()
    seen, failed = Counter(), []
    with Postgres() if arguments.postgres else contextlib.nullcontext() as server:
        for seed in range(arguments.first, arguments.first + arguments.seeds):
            with tempfile.TemporaryDirectory() as folder:
                try:
                    seen += simulate(seed, Path(folder), server and server.fresh_database())
                except Exception:
                    failed.append(seed)
                    print(f"seed {seed}: {traceback.format_exc(limit=-1)}", flush=True)
    for kind, count in sorted(seen.items()):
        print(f"{count:>16,} {kind}")
    print(f"{arguments.seeds - len(failed)} of {arguments.seeds} seeds passed. Failed: {failed or 'none'}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
