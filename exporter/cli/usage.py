"""`usage`: quantities over time."""

from typing import Any

import click

from exporter.cli.asking import print_answer, question_options
from exporter.cli.ledger_options import prices_option
from exporter.cli.options import on_command_line
from exporter.questions.usage import UsageQuestion


@click.command()
@question_options(UsageQuestion, prices_option())
def usage(**options: Any) -> None:
    """Print billed quantities over time. With --prices, also what is left of them after exemptions.

    They follow the record as it stands now, also in a closed month.
    """
    if (options["start"], options["end"]) != (None, None) and not on_command_line("period"):
        options["period"] = None  # One in the environment is meant for other commands.
    print_answer(UsageQuestion, options)
