"""`showback` and `margin`: who held what was billed, and what it cost the provider."""

from pathlib import Path

import click

from exporter.cli import ledger_options
from exporter.cli.options import Parsed, format_option, option
from exporter.cli.output import print_note, print_text, terminal_width
from exporter.errors import InputError
from exporter.invoicing.margin import margins
from exporter.invoicing.showback import split
from exporter.invoicing.showback.query import DEFAULT_KEYS, KEYS, Idle, Query, parse_keys
from exporter.model.period import Period
from exporter.rating.price_file import EXAMPLE, load_price_file
from exporter.render import margin as margin_formats
from exporter.render import showback as showback_formats

_account_option = option("--account", type=ledger_options.TEXT, help="Only this account.")


@click.command()
@ledger_options.period_option()
@ledger_options.prices_option()
@option(
    "--by",
    "keys",
    type=Parsed("key,...", parse_keys),
    default=",".join(DEFAULT_KEYS),
    help=f"Split by {', '.join(KEYS)} or label:KEY.",
)
@_account_option
@option("--cluster", type=ledger_options.TEXT, help="Only this cluster: an ID, NAME or NAMESPACE/NAME.")
@option(
    "--idle",
    type=click.Choice(["separate", "share"]),
    default="separate",
    help="Give what nobody requested a row of its own, or share it among each cluster's workloads.",
)
@option(
    "--top",
    type=click.IntRange(min=0),
    default=showback_formats.DEFAULT_TOP,
    help="Rows in each part of the table, or 0 for all. JSON and CSV have every row.",
)
@format_option("table", "json", "csv")
@ledger_options.reading_options
def showback(
    period: Period | None,
    prices_path: Path | None,
    keys: tuple[str, ...],
    account: str | None,
    cluster: str | None,
    idle: Idle,
    top: int,
    output_format: str,
    max_gap: int,
    ledger: str | None,
    demo: bool,
) -> None:
    """Split each invoice among the namespaces or teams that held the capacity.

    An account's rows add up to its total. Without --prices an open month has quantities only.
    """
    period = ledger_options.chosen_period(period, demo)
    with ledger_options.read_months(ledger, demo) as months:
        prices = None if period in months.closed else ledger_options.chosen_prices(prices_path, demo)
        result = split.showback(months, period, prices, max_gap, Query(keys, account, cluster, idle))
    print_text(showback_formats.render(result, output_format, top, terminal_width()))
    for note in showback_formats.notes(result):
        print_note(note)
    if prices_path and result.status == "closed":
        print_note(f"{period} is closed, so its stored prices apply and --prices is not read")


@click.command()
@ledger_options.period_option()
@ledger_options.prices_option()
@_account_option
@format_option("table", "json", "csv")
@ledger_options.reading_options
def margin(
    period: Period | None,
    prices_path: Path | None,
    account: str | None,
    output_format: str,
    max_gap: int,
    ledger: str | None,
    demo: bool,
) -> None:
    """Set each cluster's revenue beside what its control plane, and its VMs, requested in the management cluster.

    The price file needs `costs`. In a closed month, revenue is the frozen invoice.
    """
    period = ledger_options.chosen_period(period, demo)
    if not (prices_path or demo):
        raise InputError("give --prices, with a price file that has `costs`")
    prices, costs = load_price_file(prices_path or EXAMPLE)
    with ledger_options.read_months(ledger, demo) as months:
        result = margins(months, period, prices, costs, max_gap, account)
    print_text(margin_formats.render(result, output_format, terminal_width()))
    for note in margin_formats.notes(result):
        print_note(note)
