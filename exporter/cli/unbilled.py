"""`unbilled`: what ran without being billed."""

from pathlib import Path

import click

from exporter.cli import ledger_options
from exporter.cli.options import format_option
from exporter.cli.output import print_note, print_text, terminal_width
from exporter.invoicing.unbilled import unbilled_episodes, unchecked_clusters
from exporter.model.display import counted
from exporter.model.period import Period
from exporter.render.unbilled import render
from exporter.usage.episodes import DEFAULT_MIN_DURATION


@click.command()
@ledger_options.period_option()
@ledger_options.prices_option()
@ledger_options.seconds_option(
    "--min-duration", f"{DEFAULT_MIN_DURATION // 60}m", "Leave out shorter episodes."
)
@format_option("table", "json", "csv")
@ledger_options.reading_options
def unbilled(
    period: Period | None,
    prices_path: Path | None,
    min_duration: int,
    output_format: str,
    max_gap: int,
    ledger: str | None,
    demo: bool,
) -> None:
    """List each stretch in which Nodes ran unbilled, and its worth, the largest first.

    `ledger recover` bills one, and `ledger waive` records the decision not to.
    """
    period = ledger_options.chosen_period(period, demo)
    with ledger_options.read_months(ledger, demo) as months:
        prices = None if period in months.closed else ledger_options.chosen_prices(prices_path, demo)
        episodes = unbilled_episodes(months, period, prices, max_gap, min_duration)
        unchecked = unchecked_clusters(months, period, max_gap)
    print_text(render(episodes, output_format, terminal_width()))
    if unchecked:
        print_note(
            f"more may have run unbilled: for longer than --max-gap, no Nodes are on record for "
            f"{counted(len(unchecked), 'cluster')}, such as {unchecked[0]}"
        )
    if prices_path and period in months.closed:
        print_note(f"{period} is closed, so its stored prices apply and --prices is not read")
