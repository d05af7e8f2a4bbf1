"""`close`: freeze a month."""

import sys
import time
from pathlib import Path

import click

from exporter.cli import ledger_options
from exporter.cli.options import ledger_option, option
from exporter.cli.output import already_done, print_line, print_note, print_text, terminal_width
from exporter.invoicing.closing import CloseRequest, close_month, try_closing
from exporter.migrations import open_ledger
from exporter.model.display import counted
from exporter.model.period import Period
from exporter.rating.price_file import load_prices
from exporter.reports.compare import beside_last_month
from exporter.reports.report_formats import render_all, report_totals, with_mends


@click.command()
@ledger_options.period_option(required=True)
@ledger_options.prices_option(required=True)
@option(
    "--dry-run", is_flag=True, help="Change nothing: list what to mend, and each total beside last month's."
)
@option(
    "--accept-gaps",
    type=ledger_options.TEXT,
    metavar="REASON",
    help="Close despite exceptions, and store this reason.",
)
@option("--strict", is_flag=True, help="Refuse for warnings too.")
@ledger_options.author_option
@ledger_options.max_gap_option
@ledger_option
def close(
    period: Period,
    prices_path: Path,
    dry_run: bool,
    accept_gaps: str | None,
    strict: bool,
    author: str,
    max_gap: int,
    ledger: str | None,
) -> None:
    """Freeze a month, so that its report never changes.

    Facts that arrive later become corrections in the next open month. Exits with 1 if it refuses.
    """
    request = CloseRequest(load_prices(prices_path), max_gap, accept_gaps, strict, author)
    with open_ledger(ledger, "read" if dry_run else "write") as database:
        if dry_run:
            with database.reading() as connection:
                outcome = try_closing(connection, period, request, int(time.time()))
        else:
            outcome = close_month(database, period, request, int(time.time()), render_all)

    already_done(f"{period} is closed" if outcome.checksum else f"{period} was not closed")
    if report := outcome.report:
        print_text(with_mends(report.exceptions) + with_mends(report.warnings, "warning: "))
    if report and outcome.previous:
        print_text("\n" * bool(report.exceptions or report.warnings))
        print_text(beside_last_month(report, outcome.previous, terminal_width()) + "\n")
    if outcome.refusal or report is None:
        sys.stdout.flush()  # If this fails, its error is the one line.
        print(f"cannot close {period}: {outcome.refusal}", file=sys.stderr)
        sys.exit(1)
    clusters = counted(len({row.id for row in report.clusters}), "cluster")
    summary = f"{clusters}, {counted(len(report.exceptions), 'exception')}, total {report_totals(report)}"
    if dry_run:
        print_line(f"{period} can be closed: {summary}")
    else:
        print_line(f"Closed {period}: {summary}")
        print_line(f"Checksum of its JSON report: sha256:{outcome.checksum}")
    if outcome.skipped:
        print_note(
            f"{outcome.skipped} is still open; once {period} is closed, corrections go to {period.next}"
        )
