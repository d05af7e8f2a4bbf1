"""The commands that read a cloud's cost export: `reconcile` and `margin`. No request to the API can name a path."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from attrs import evolve

from exporter.cli import ledger_options
from exporter.cli.ledger_options import TEXT, prices_option
from exporter.cli.options import format_option, on_command_line, option, option_group
from exporter.cli.output import already_done, print_note, print_text, terminal_width
from exporter.cli.questions import ask_and_print, note_unread_prices, question_from, question_options
from exporter.errors import InputError
from exporter.invoicing.months import Months
from exporter.migrations import open_ledger
from exporter.model.period import Period
from exporter.rating.price_file import EXAMPLE, load_prices
from exporter.reports import reconcile as reports
from exporter.reports.margin import MarginQuestion
from exporter.reports.question import Answer, Pricing
from exporter.usage.cloud.comparison import Export
from exporter.usage.cloud.recording import record_findings
from exporter.usage.rolling_up import settle


def _export_options(*, required: bool) -> Callable[[Any], Any]:
    return option_group(
        option(
            "--cloud-bill",
            type=click.Path(path_type=Path),
            required=required,
            help="A file or folder of AWS's CUR, CUR 2.0 or FOCUS, as CSV, gzip or Parquet.",
        ),
        option(
            "--tag", type=TEXT, metavar="KEY", help="A cost-allocation tag whose value is a cluster's ID."
        ),
    )


def _read(
    path: Path, period: Period, tag: str | None, max_gap: int, *, hourly: bool = False
) -> Callable[[Months], Export]:
    """Read the export before the ledger is opened. The result matches it with the ledger's clusters."""
    # Imported here, so that `margin` without --cloud-bill starts quickly.
    from exporter.sources.cloud_bill import read_cloud_bill
    from exporter.sources.services.ec2 import packaged_sizes

    bill, sizes = read_cloud_bill(path, period, tag=tag, hourly=hourly), packaged_sizes()
    return lambda months: Export.of(months.records, months.records.window(period, max_gap), bill, sizes)


@click.command()
@ledger_options.period_option()
@_export_options(required=True)
@prices_option()
@option(
    "--record", is_flag=True, help="Store what went unbilled as episodes. It needs an export by the hour."
)
@format_option("table", "json", "csv")
@ledger_options.reading_options
def reconcile(
    period: Period | None,
    cloud_bill: Path,
    tag: str | None,
    prices_path: Path | None,
    record: bool,
    output_format: str,
    max_gap: int,
    ledger: str | None,
    demo: bool,
) -> None:
    """Set the billed machines beside AWS's cost export. Exits with 1 if something went unbilled.

    Nothing is charged until `ledger recover` bills an episode that --record has stored.
    """
    if record and demo:
        raise InputError("--demo makes up its own history, so --record would store nothing")
    period, path = ledger_options.chosen_period(period, demo), prices_path or (EXAMPLE if demo else None)
    export_of = _read(cloud_bill, period, tag, max_gap, hourly=record)
    with ledger_options.read_months(ledger, demo) as months:
        is_closed = period in months.closed
        prices = load_prices(path) if path and not is_closed else None
        export = export_of(months)
        result = reports.reconcile(months, export, prices)
    if record:
        with open_ledger(ledger, "write") as database:
            recorded = record_findings(database, export, result.unbilled_clusters, int(time.time()))
            already_done("the findings were recorded")
            with suppress(InputError):  # Rollups only speed up reading.
                settle(database, int(time.time()))
        result = evolve(result, notes=[*result.notes, *reports.recorded_notes(recorded)])
    print_text(reports.render(result, output_format, terminal_width()))
    for note in result.notes:
        print_note(note)
    if prices_path and is_closed:
        note_unread_prices(period)
    if result.unbilled_clusters:
        sys.exit(1)


@click.command()
@question_options(MarginQuestion, prices_option(), _export_options(required=False))
def margin(cloud_bill: Path | None, tag: str | None, **options: Any) -> None:
    """Set each cluster's revenue beside what its control plane, and its VMs, requested in the management cluster.

    With --cloud-bill, its machines on AWS count as cost too. The price file needs `costs`. In a closed month,
    revenue is the frozen invoice.
    """
    if on_command_line("tag") and not cloud_bill:
        raise InputError("--tag needs --cloud-bill")
    question = question_from(MarginQuestion, options)
    export_of = _read(cloud_bill, question.month, tag, question.max_gap) if cloud_bill else None

    def ask(months: Months, pricing: Pricing | None, width: int | None) -> Answer:
        return question.answer(months, pricing, width, export_of(months) if export_of else None)

    ask_and_print(question, options, ask)
