"""`unbilled`: what ran without being billed."""

from typing import Any

import click

from exporter.cli.asking import print_answer, question_options
from exporter.cli.ledger_options import prices_option
from exporter.questions.unbilled import UnbilledQuestion


@click.command()
@question_options(UnbilledQuestion, prices_option())
def unbilled(**options: Any) -> None:
    """List each span in which Nodes ran unbilled, and its worth, the largest first.

    `ledger recover` bills one, and `ledger waive` records the decision not to.
    """
    print_answer(UnbilledQuestion, options)
