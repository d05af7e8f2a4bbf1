"""`showback` and `margin`: who held what was billed, and what it cost the provider."""

from typing import Any

import click

from exporter.cli.asking import print_answer, question_options
from exporter.cli.ledger_options import prices_option
from exporter.questions.margin import MarginQuestion
from exporter.questions.showback import ShowbackQuestion


@click.command()
@question_options(ShowbackQuestion, prices_option())
def showback(**options: Any) -> None:
    """Split each invoice among the namespaces or teams that held the capacity.

    An account's rows add up to its total. Without --prices an open month has quantities only.
    """
    print_answer(ShowbackQuestion, options)


@click.command()
@question_options(MarginQuestion, prices_option())
def margin(**options: Any) -> None:
    """Set each cluster's revenue beside what its control plane, and its VMs, requested in the management cluster.

    The price file needs `costs`. In a closed month, revenue is the frozen invoice.
    """
    print_answer(MarginQuestion, options)
