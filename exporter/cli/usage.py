"""`usage`: quantities over time."""

import click

from exporter.cli import ledger_options
from exporter.cli.options import TIME, Parsed, format_option, on_command_line, option
from exporter.cli.output import print_text, terminal_width
from exporter.errors import InputError
from exporter.metering.meters import METERS
from exporter.model.period import Period
from exporter.render.usage import render
from exporter.usage.query import Query, Step, parse_keys, query_usage


@click.command()
@ledger_options.period_option()
@option("--start", type=TIME, help="In place of --period: from when.")
@option("--end", type=TIME, help="Until when, not included.")
@option("--meter", type=click.Choice(list(METERS)), default="vcpu", help="What to measure.")
@option(
    "--step",
    type=click.Choice(["hour", "day", "month"]),
    help="A row for each. Default: one for the whole time.",
)
@option(
    "--by",
    "keys",
    type=Parsed("key,...", parse_keys),
    default="",
    help="Split by account, cluster, quality, component, pool, karpenter_pool, instance_type, arch, "
    "capacity_type, platform, region, storage_class or label:KEY.",
)
@option("--account", type=ledger_options.TEXT, help="Only this account.")
@option("--cluster", type=ledger_options.TEXT, help="Only this cluster: an ID, NAME or NAMESPACE/NAME.")
@format_option("table", "json", "csv")
@ledger_options.reading_options
def usage(
    period: Period | None,
    start: int | None,
    end: int | None,
    meter: str,
    step: Step | None,
    keys: tuple[str, ...],
    account: str | None,
    cluster: str | None,
    output_format: str,
    max_gap: int,
    ledger: str | None,
    demo: bool,
) -> None:
    """Print billed quantities over time, without prices.

    They follow the record as it stands now, also in a closed month.
    """
    if start is None and end is None:
        period = ledger_options.chosen_period(period, demo)
        start, end = period.start, period.end
    elif start is None or end is None or on_command_line("period"):
        raise InputError("give either --period, or both --start and --end")
    elif start >= end:
        raise InputError("--start must be before --end")
    query = Query(METERS[meter], start, end, step, keys, account, cluster, max_gap, output_format == "table")
    with ledger_options.read_months(ledger, demo) as months:
        rows, names = query_usage(months.records, query), months.records.names()
    print_text(render(query, rows, names, output_format, terminal_width()))
