"""`close`: freeze a month."""

import sys
import time
from pathlib import Path

import click

from exporter.cli import ledger_options
from exporter.cli.options import ledger_option, option
from exporter.cli.output import print_line
from exporter.cli.report_formats import counted, print_exceptions, render_all, totals, warn_of_unused_accounts
from exporter.ledger.books import Books
from exporter.ledger.price_file import load_prices
from exporter.ledger.rules.period import Period
from exporter.ledger.rules.report import Report
from exporter.ledger.store.closings import checksum
from exporter.ledger.store.database import Database
from exporter.model.times import format_time


@click.command()
@ledger_options.period_option(required=True)
@ledger_options.prices_option(required=True)
@option("--dry-run", is_flag=True, help="List the exceptions and change nothing.")
@option(
    "--accept-gaps",
    type=ledger_options.TEXT,
    metavar="REASON",
    help="Close despite exceptions, and store this reason.",
)
@ledger_options.max_gap_option
@ledger_option
def close(
    period: Period,
    prices_path: Path,
    dry_run: bool,
    accept_gaps: str | None,
    max_gap: int,
    ledger: str | None,
) -> None:
    """Freeze a month, so that its report never changes.

    Facts that arrive later become corrections in the next open month. Exits with 1 if it refuses.
    """
    prices = load_prices(prices_path)
    now = int(time.time())
    # Nothing is printed inside the transaction: a blocked pipe would keep every writer waiting.
    with (
        Database(ledger, "read" if dry_run else "write") as database,
        database.reading() if dry_run else database.writing() as connection,
    ):
        books = Books(connection, now)
        report = refusal = digest = None
        if period in books.closed:
            refusal = (
                f"it is closed already, with checksum sha256:{checksum(books.closed_body(period, 'json'))}"
            )
        else:
            report = books.open_report(period, prices, max_gap)
            refusal = _refusal(report, period, now, accept_gaps)
            if not (refusal or dry_run):
                digest = books.close(report, accept_gaps, render_all)

    if report:
        print_exceptions(report.exceptions)
        warn_of_unused_accounts(report)
    if refusal or report is None:
        print(f"cannot close {period}: {refusal}", file=sys.stderr)
        sys.exit(1)
    clusters = counted(len({row.id for row in report.clusters}), "cluster")
    summary = f"{clusters}, {counted(len(report.exceptions), 'exception')}, total {totals(report)}"
    if dry_run:
        print_line(f"{period} can be closed: {summary}")
    else:
        print_line(f"Closed {period}: {summary}")
        print_line(f"Checksum of its JSON report: sha256:{digest}")


def _refusal(report: Report, period: Period, now: int, accept_gaps: str | None) -> str | None:
    if now < period.end:
        return f"the month has not ended; it ends at {format_time(period.end)}"
    if any(each.kind == "no_price" for each in report.exceptions):
        return "some of its usage has no price"
    if report.exceptions and not accept_gaps:
        return (
            f"it has {counted(len(report.exceptions), 'exception')}; mend each, or give --accept-gaps REASON"
        )
    return None
