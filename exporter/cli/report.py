"""`report`: usage and charges for a month."""

from pathlib import Path

import click

from exporter.cli import ledger_options
from exporter.cli.options import format_option, ledger_option
from exporter.cli.report_formats import FORMATS, counted, print_note, print_verbatim, warn_of_unused_accounts
from exporter.ledger.price_file import EXAMPLE, load_prices
from exporter.ledger.rules.period import Period


@click.command()
@ledger_options.period_option()
@ledger_options.prices_option()
@format_option(*FORMATS)
@ledger_options.max_gap_option
@ledger_option
@ledger_options.demo_option
def report(
    period: Period | None,
    prices_path: Path | None,
    output_format: str,
    max_gap: int,
    ledger: str | None,
    demo: bool,
) -> None:
    """Print a month's usage and charges.

    Without --prices an open month has quantities only. A closed month is printed as it was closed.
    """
    period = ledger_options.chosen_period(period, demo)
    prices_path = prices_path or (EXAMPLE if demo else None)
    with ledger_options.read_books(ledger, demo) as books:
        if period in books.closed:
            print_verbatim(books.closed_body(period, output_format))
            if prices_path:
                print_note(f"{period} is closed, so its stored prices apply and --prices is not read")
            return
        result = books.open_report(period, load_prices(prices_path) if prices_path else None, max_gap)
    FORMATS[output_format](result)
    warn_of_unused_accounts(result)
    if result.exceptions and output_format in ("csv", "focus"):  # which have no place for them
        print_note(f"{period} has {counted(len(result.exceptions), 'exception')}; see `close --dry-run`")
