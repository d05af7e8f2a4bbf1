"""`report`: usage and charges for a month."""

import time
from pathlib import Path

import click

from exporter.cli import ledger_options
from exporter.cli.options import format_option, option
from exporter.cli.output import already_done, print_line, print_note, print_stored, print_text, terminal_width
from exporter.cli.split import write_each
from exporter.invoicing.report import Report
from exporter.model.display import counted
from exporter.model.period import Period
from exporter.render.documents import ALL_FORMATS, Documents, Layout


@click.command()
@ledger_options.period_option()
@ledger_options.prices_option()
@option("--account", type=ledger_options.TEXT, help="This account's statement, with nothing of any other.")
@option(
    "--split",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write each account's statement to a file of its own.",
)
@option("--compare", is_flag=True, help="Explain the change from the month before.")
@option("--forecast", is_flag=True, help="The whole running month, if every cluster stays as it is.")
@option(
    "--detail",
    type=click.Choice(["monthly", "daily"]),
    default="monthly",
    help="With --format focus, `daily` gives a row for each cluster, day and line.",
)
@format_option(*ALL_FORMATS)
@ledger_options.reading_options
def report(
    period: Period | None,
    prices_path: Path | None,
    account: str | None,
    split: Path | None,
    compare: bool,
    forecast: bool,
    detail: str,
    output_format: str,
    max_gap: int,
    ledger: str | None,
    demo: bool,
) -> None:
    """Print a month's usage and charges.

    Without --prices an open month has quantities only. A closed month is printed as it was closed.
    """
    period = (
        period or Period.containing(time.time()) if forecast else ledger_options.chosen_period(period, demo)
    )
    layout = Layout(output_format, compare, detail == "daily", None if split else terminal_width())
    with ledger_options.read_months(ledger, demo) as months:
        prices = None if period in months.closed else ledger_options.chosen_prices(prices_path, demo)
        result = months.report(period, prices, max_gap, forecast=forecast)
        documents = Documents(months, result, layout, account)
        if split:
            written = write_each(documents, split, f"{period}{'-forecast' * forecast}", output_format)
        else:
            text = documents.text(account)

    if split:
        already_done("the files were written")
        print_line(f"Wrote {counted(len(written), 'statement')} to {split}")
    else:
        # These are files, whose bytes must not depend on the locale.
        (print_stored if documents.is_stored(account) or output_format == "html" else print_text)(text)
    if result.status == "closed" and prices_path:
        print_note(f"{period} is closed, so its stored prices apply and --prices is not read")
    shows_problems = output_format == "json" or (output_format == "table" and not compare)
    if result.status != "closed" and (split or not shows_problems):
        _note_problems(documents.report_of(account))


def _note_problems(result: Report) -> None:
    for noun, found in (("exception", result.exceptions), ("warning", result.warnings)):
        if found:
            print_note(f"{result.period} has {counted(len(found), noun)}; see `close --dry-run`")
