"""`prices check` and `prices schema`."""

import time
from pathlib import Path

import click

from exporter.cli import ledger_options
from exporter.cli.options import FILE
from exporter.cli.output import print_text
from exporter.delivery.config import load_plan
from exporter.model.period import Period
from exporter.model.spans import Span
from exporter.rating.price_file import SCHEMA, parse_viewers, read_price_file
from exporter.reports.price_check import delivery_text, recorded_classes, render, viewers_text


@click.group()
def prices() -> None:
    """Check a price file."""


@prices.command()
@click.argument("file", type=FILE)
@ledger_options.period_option()
@ledger_options.reading_options
def check(file: Path, period: Period | None, max_gap: int, ledger: str | None, demo: bool) -> None:
    """Read a price file, and say in words what each account pays.

    With --ledger or --demo it also prices each class that was recorded in --period, by default in the last
    month and the running one, and names each `match` that fits nothing.
    """
    plan, running = load_plan(file), Period.containing(time.time())
    loaded = plan.prices
    periods = [period] if period else [running.previous, running]
    recorded = None
    if ledger or demo or period:
        with ledger_options.read_months(ledger, demo) as months:
            recorded = recorded_classes(months.records, loaded, periods, max_gap)
    print_text(render(loaded, recorded, Span(periods[0].start, periods[-1].end)))
    print_text(delivery_text(plan))
    print_text(viewers_text(parse_viewers(read_price_file(file), file)))


@prices.command()
def schema() -> None:
    """Print the price file's JSON Schema, for editors."""
    print_text(SCHEMA.read_text())
