"""`report`: usage and charges for a month."""

from pathlib import Path
from typing import Any

import click

from exporter.cli.asking import note_unread_prices, print_answer, question_from, question_options, reading
from exporter.cli.ledger_options import prices_option
from exporter.cli.options import option
from exporter.cli.output import already_done, print_line, print_note
from exporter.cli.split import write_each
from exporter.model.display import counted
from exporter.questions.report import ReportQuestion, problem_notes


@click.command()
@question_options(
    ReportQuestion,
    option(
        "--split",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Write each account's statement to a file of its own.",
    ),
    prices_option(),
)
def report(split: Path | None, **options: Any) -> None:
    """Print a month's usage and charges.

    Without --prices an open month has quantities only. A closed month is printed as it was closed.
    """
    if not split:
        print_answer(ReportQuestion, options)
        return
    question = question_from(ReportQuestion, options)
    with reading(question, options) as (months, pricing):
        documents = question.documents(months, pricing)
        written = write_each(documents, split, question.file_name)
    already_done("the files were written")
    print_line(f"Wrote {counted(len(written), 'statement')} to {split}")
    for note in problem_notes(documents.report_of(question.account)):
        print_note(note)
    note_unread_prices(question, options, pricing)
