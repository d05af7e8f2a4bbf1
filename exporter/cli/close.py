"""`close`: freeze a month."""

import sys
import time
from pathlib import Path

import click
from msgspec import to_builtins

from exporter.cli import ledger_options
from exporter.cli.options import DURATION, format_option, ledger_option, option
from exporter.cli.output import already_done, print_line, print_note, print_text, terminal_width
from exporter.invoicing.closing import CloseRequest, CloseResult, close_month, try_closing
from exporter.migrations import open_ledger
from exporter.model.display import counted
from exporter.model.period import Period
from exporter.model.spans import DAY
from exporter.model.times import format_time
from exporter.rating.price_file import load_prices
from exporter.reports.compare import beside_last_month
from exporter.reports.report_formats import by_currency, render_all, report_totals, with_fixes
from exporter.reports.text import json_text

_SHORTEST_MONTH = 28 * DAY
_LAST_TIME = Period(9999, 1).start


@click.command()
@ledger_options.period_option(required=True)
@ledger_options.prices_option(required=True)
@option(
    "--dry-run", is_flag=True, help="Change nothing: list what to fix, and each total beside last month's."
)
@option(
    "--accept-gaps",
    type=ledger_options.TEXT,
    metavar="REASON",
    help="Close despite exceptions, and store this reason.",
)
@option(
    "--defer-gaps", is_flag=True, help="Bill what is known, and carry the exceptions into the next month."
)
@option("--after", type=DURATION, help="Do nothing until this long after the month's end, such as 3d.")
@format_option("table", "json")
@option("--strict", is_flag=True, help="Refuse for warnings too.")
@ledger_options.author_option
@ledger_options.max_gap_option
@ledger_option
def close(
    period: Period,
    prices_path: Path,
    dry_run: bool,
    accept_gaps: str | None,
    defer_gaps: bool,
    after: float | None,
    output_format: str,
    strict: bool,
    author: str,
    max_gap: int,
    ledger: str | None,
) -> None:
    """Freeze a month, so that its report never changes.

    Facts that arrive later become corrections in the next open month. Exits with 1 if it refuses.
    Repeating it with the same prices changes nothing, and exits with 0.
    """
    request = CloseRequest(load_prices(prices_path), max_gap, accept_gaps, strict, author, defer_gaps)
    now = int(time.time())
    if after is not None and now < period.end + after:
        due = format_time(int(min(period.end + after, _LAST_TIME)))
        outcome = CloseResult("not_due", reason=f"it is not due until {due}")
    elif dry_run:
        with open_ledger(ledger, "read") as database, database.reading() as connection:
            outcome = try_closing(connection, period, request, now)
    else:
        with open_ledger(ledger, "write") as database:
            outcome = close_month(database, period, request, now, render_all)

    already_done(f"{period} is closed" if outcome.checksum else f"{period} was not closed")
    (_print_json if output_format == "json" else _print_table)(period, outcome)
    if outcome.refusal:
        sys.stdout.flush()  # A failed write must be the only error that is printed.
        print(f"cannot close {period}: {outcome.refusal}", file=sys.stderr)
        sys.exit(1)
    if outcome.skipped:
        print_note(
            f"{outcome.skipped} is still open; once {period} is closed, corrections go to {period.next}"
        )
    if outcome.status == "not_due" and (after or 0) >= _SHORTEST_MONTH:
        print_note("with --after of 28d or more, `--period last` can move on before a month is due")


def _print_table(period: Period, outcome: CloseResult) -> None:
    if (report := outcome.report) is None:
        if not outcome.refusal:
            print_line(f"Nothing to do for {period}: {outcome.reason}")
        return
    print_text(with_fixes(report.exceptions) + with_fixes(report.warnings, "warning: "))
    if outcome.previous:
        print_text("\n" * bool(report.exceptions or report.warnings))
        print_text(beside_last_month(report, outcome.previous, terminal_width()) + "\n")
    clusters = counted(len({row.id for row in report.clusters}), "cluster")
    exceptions = counted(len(report.exceptions), "exception")
    if deferred := sum(bool(problem.deferred) for problem in report.exceptions):
        exceptions += f" ({deferred} deferred)"
    summary = f"{clusters}, {exceptions}, total {report_totals(report)}"
    if outcome.status == "can_close":
        print_line(f"{period} can be closed: {summary}")
    elif outcome.status == "closed":
        print_line(f"Closed {period}: {summary}")
        print_line(f"Checksum of its JSON report: sha256:{outcome.checksum}")


def _print_json(period: Period, outcome: CloseResult) -> None:
    report = outcome.report
    document = {
        "period": str(period),
        "status": outcome.status,
        "reason": outcome.reason,
        "checksum": outcome.checksum and f"sha256:{outcome.checksum}",
        "totals": report and by_currency((invoice.total, invoice.currency) for invoice in report.accounts),
        "exceptions": report and report.exceptions,
        "warnings": report and report.warnings,
        "skipped": outcome.skipped and str(outcome.skipped),
    }
    print_text(json_text(to_builtins(document)))
