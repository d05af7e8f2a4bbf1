"""Options that the commands on the ledger share."""

import getpass
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from sqlalchemy import Connection

from exporter.cli.options import FILE, Parsed, ledger_option, on_command_line, option, option_group
from exporter.errors import InputError
from exporter.invoicing.months import Months
from exporter.ledger.decisions import AnyDecision, decide
from exporter.migrations import open_ledger
from exporter.model.period import Period
from exporter.model.text import storable
from exporter.reports.options import FLAG, MAX_GAP, MONTH, PERIOD, Option, nonblank
from exporter.reports.question import required_month


def _own_words(text: str) -> str:
    if text in ("TEXT", "REASON"):
        raise ValueError(f"{text} only holds the place for your own words")
    return nonblank(text)


TEXT = Parsed("text", _own_words)


def click_option(name: str, declared: Option, **settings: Any) -> Callable[[Any], Any]:
    syntax = declared.syntax
    if syntax is FLAG:
        return option(f"--{name}", is_flag=True, help=declared.help)
    choices = syntax.schema.get("enum")
    settings["type"] = click.Choice(choices) if choices else Parsed(syntax.name, syntax.parse)
    if syntax is MONTH:
        settings["metavar"] = "YYYY-MM"
    if declared.default is not None:
        settings["default"] = declared.default
    return option(f"--{name}", help=declared.help, **settings)


def period_option(*, required: bool = False) -> Callable[[Any], Any]:
    return click_option("period", PERIOD, required=required)


def prices_option(*, required: bool = False) -> Callable[[Any], Any]:
    return option("--prices", "prices_path", type=FILE, required=required, help="The price file.")


def _login_name() -> str:
    try:
        return storable(getpass.getuser())
    except (KeyError, OSError):  # OpenShift runs a pod under a number that has no name.
        return f"uid {os.getuid()}"


author_option = option(
    "--author", type=TEXT, default=_login_name, show_default="your login name", help="Who decides this."
)
max_gap_option = click_option("max-gap", MAX_GAP)
ledger_or_demo_options = option_group(
    ledger_option,
    option(
        "--demo",
        is_flag=True,
        help="Use made-up history of the sample fleet. A report is of its last month by default.",
    ),
)
reading_options = option_group(max_gap_option, ledger_or_demo_options)


def chosen_period(period: Period | None, demo: bool) -> Period:
    return Period.containing(time.time()).previous if demo and not period else required_month(period)


@contextmanager
def read_months(ledger: str | None, demo: bool) -> Iterator[Months]:
    now = int(time.time())
    with (
        ledger_location(ledger, demo, now) as location,
        open_ledger(location, "read") as database,
        database.reading() as connection,
    ):
        yield Months(connection, now)


def decided(ledger: str | None, work_out: Callable[[Connection], AnyDecision], dry_run: bool) -> AnyDecision:
    with open_ledger(ledger, "read" if dry_run else "write") as database:
        return decide(database, work_out, dry_run=dry_run)


@contextmanager
def ledger_location(ledger: str | None, demo: bool, now: int) -> Iterator[str | None]:
    """Yield `ledger`, or for the demo a temporary ledger that holds the sample history."""
    if not demo:
        yield ledger
        return
    if on_command_line("ledger"):
        raise InputError("--demo makes up its own history; leave out --demo to read the ledger you named")
    from exporter.demo.history import seed_sample_ledger  # Only the demo needs the readers of dumps.

    with tempfile.TemporaryDirectory() as folder:
        location = str(Path(folder) / "demo.db")
        seed_sample_ledger(location, now)
        yield location
