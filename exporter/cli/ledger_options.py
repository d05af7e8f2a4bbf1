"""Options that the commands on the ledger share."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from exporter.cli.options import DURATION, Parsed, on_command_line, option
from exporter.errors import InputError
from exporter.ledger.books import Books
from exporter.ledger.demo import sample_fleet, seed_history
from exporter.ledger.rules.observations import storable
from exporter.ledger.rules.period import Period
from exporter.ledger.rules.timeline import DEFAULT_MAX_GAP
from exporter.ledger.store.database import Database


def _nonblank(text: str) -> str:
    if not text.strip():
        raise ValueError("it must not be empty")
    return storable(text.strip())


TEXT = Parsed("text", _nonblank)
FILE = click.Path(dir_okay=False, path_type=Path)


def period_option(*, required: bool = False) -> Callable[[Any], Any]:
    return option(
        "--period",
        type=Parsed("month", Period.parse),
        metavar="YYYY-MM",
        required=required,
        help="The month, in UTC.",
    )


def prices_option(*, required: bool = False) -> Callable[[Any], Any]:
    return option("--prices", "prices_path", type=FILE, required=required, help="The price file.")


max_gap_option = option(
    "--max-gap",
    type=DURATION,
    default=f"{DEFAULT_MAX_GAP // 3600}h",
    callback=lambda _context, _parameter, seconds: int(seconds),
    help="The longest unknown stretch that is estimated. A longer one is incomplete.",
)
demo_option = option(
    "--demo", is_flag=True, help="Use made-up history of the sample fleet, by default its last month."
)


def chosen_period(period: Period | None, demo: bool) -> Period:
    last_month = Period.containing(time.time()).previous
    if period is None and not demo:
        raise InputError(f"give the month with --period, like --period {last_month}")
    return period or last_month


@contextmanager
def read_books(ledger: str | None, demo: bool) -> Iterator[Books]:
    now = int(time.time())
    with (
        _location(ledger, demo, now) as location,
        Database(location, "read") as database,
        database.reading() as connection,
    ):
        yield Books(connection, now)


@contextmanager
def _location(ledger: str | None, demo: bool, now: int) -> Iterator[str | None]:
    """The sample history goes into a throw-away ledger, never into a named one."""
    if not demo:
        yield ledger
        return
    if on_command_line("ledger"):
        raise InputError("--demo makes up its own history; leave out --demo to read the ledger you named")
    with tempfile.TemporaryDirectory() as folder:
        location = str(Path(folder) / "demo.db")
        seed_history(location, sample_fleet(now))
        yield location
