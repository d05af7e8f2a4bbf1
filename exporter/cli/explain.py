"""`explain`: the intervals behind one cluster's charge."""

import click

from exporter.cli import ledger_options
from exporter.cli.options import format_option
from exporter.cli.output import print_text, terminal_width
from exporter.model.period import Period
from exporter.reports.explain import explain_cluster, render


@click.command()
@click.argument("cluster", type=ledger_options.TEXT)
@ledger_options.period_option()
@format_option("table", "json", "csv")
@ledger_options.reading_options
def explain(
    cluster: str, period: Period | None, output_format: str, max_gap: int, ledger: str | None, demo: bool
) -> None:
    """Show the intervals behind one cluster's charge.

    CLUSTER is an ID, NAME or NAMESPACE/NAME, also of a cluster that has been deleted.
    """
    period = ledger_options.chosen_period(period, demo)
    with ledger_options.read_months(ledger, demo) as months:
        explanation = explain_cluster(months, cluster, period, max_gap)
    print_text(render(explanation, output_format, terminal_width()))
