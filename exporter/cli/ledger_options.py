"""Options that the commands on the ledger share."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from exporter.cli.options import DURATION, FILE, Parsed, ledger_option, on_command_line, option, option_group
from exporter.errors import InputError
from exporter.invoicing.months import Months
from exporter.ledger.database import Database
from exporter.model.period import Period
from exporter.model.spans import HOUR
from exporter.model.text import storable
from exporter.rating.price_file import EXAMPLE, load_prices
from exporter.rating.prices import Prices
from exporter.usage.timeline import DEFAULT_MAX_GAP


def _nonblank(text: str) -> str:
    if not text.strip():
        raise ValueError("it must not be empty")
    return storable(text.strip())


TEXT = Parsed("text", _nonblank)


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


def seconds_option(flag: str, default: str, text: str) -> Callable[[Any], Any]:
    return option(
        flag,
        type=DURATION,
        default=default,
        callback=lambda _context, _parameter, seconds: int(seconds),
        help=text,
    )


max_gap_option = seconds_option(
    "--max-gap",
    f"{DEFAULT_MAX_GAP // HOUR}h",
    "The longest unknown stretch that is estimated. A longer one is incomplete.",
)
reading_options = option_group(
    max_gap_option,
    ledger_option,
    option(
        "--demo", is_flag=True, help="Use made-up history of the sample fleet, by default its last month."
    ),
)


def chosen_period(period: Period | None, demo: bool) -> Period:
    last_month = Period.containing(time.time()).previous
    if period is None and not demo:
        raise InputError(f"give the month with --period, like --period {last_month}")
    return period or last_month


def chosen_prices(path: Path | None, demo: bool) -> Prices | None:
    return load_prices(path or EXAMPLE) if path or demo else None


@contextmanager
def read_months(ledger: str | None, demo: bool) -> Iterator[Months]:
    now = int(time.time())
    with (
        _location(ledger, demo, now) as location,
        Database(location, "read") as database,
        database.reading() as connection,
    ):
        yield Months(connection, now)


@contextmanager
def changing(ledger: str | None, *, dry_run: bool) -> Iterator[Connection]:
    """Print nothing inside: a blocked pipe would keep every writer waiting."""
    with (
        Database(ledger, "read" if dry_run else "write") as database,
        database.reading() if dry_run else database.writing() as connection,
    ):
        yield connection


@contextmanager
def _location(ledger: str | None, demo: bool, now: int) -> Iterator[str | None]:
    """The sample history goes into a throw-away ledger, never into a named one."""
    if not demo:
        yield ledger
        return
    if on_command_line("ledger"):
        raise InputError("--demo makes up its own history; leave out --demo to read the ledger you named")
    from exporter.demo.history import sample_fleet, seed_history  # only the demo needs the readers of dumps

    with tempfile.TemporaryDirectory() as folder:
        location = str(Path(folder) / "demo.db")
        seed_history(location, sample_fleet(), now)
        yield location
