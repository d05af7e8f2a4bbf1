"""The commands that put a question to the ledger, such as `report`, `usage` and `explain`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from exporter.cli import ledger_options
from exporter.cli.ledger_options import prices_option
from exporter.cli.options import format_option, on_command_line, option, option_group
from exporter.cli.output import already_done, print_line, print_note, print_stored, print_text, terminal_width
from exporter.errors import InputError
from exporter.invoicing.months import Months
from exporter.model.display import counted
from exporter.model.period import Period
from exporter.rating.price_file import EXAMPLE, load_price_file
from exporter.reports.explain import explain_cluster, render
from exporter.reports.machines import MachinesQuestion
from exporter.reports.options import options_of
from exporter.reports.question import Answer, Pricing, Question, file_names
from exporter.reports.report import Documents, ReportQuestion, problem_notes
from exporter.reports.showback import ShowbackQuestion
from exporter.reports.unbilled import UnbilledQuestion
from exporter.reports.usage import UsageQuestion

Asked = TypeVar("Asked", bound=Question)


def question_options(kind: type[Question], *own: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The question's options, plus the command's `own`, such as file names, which the API must not offer."""
    shared = (ledger_options.click_option(name, declared) for name, declared in options_of(kind).items())
    return option_group(*shared, *own, ledger_options.ledger_or_demo_options)


def question_from(kind: type[Asked], options: Mapping[str, Any]) -> Asked:
    values = {name: options[name] for name in (flag.replace("-", "_") for flag in options_of(kind))}
    says_when = values.get("forecast") or any(values.get(name) is not None for name in ("start", "end"))
    if not says_when:
        values["period"] = ledger_options.chosen_period(values["period"], options["demo"])
    return kind(**values)


@contextmanager
def _reading(question: Question, options: Mapping[str, Any]) -> Iterator[tuple[Months, Pricing | None]]:
    """Yield the ledger's months, and the pricing if the answer depends on the price file."""
    path = options.get("prices_path") or (EXAMPLE if options["demo"] else None)
    with ledger_options.read_months(options["ledger"], options["demo"]) as months:
        yield months, Pricing(*load_price_file(path)) if path and question.reads_prices(months) else None


def note_unread_prices(month: Period) -> None:
    print_note(f"{month} is closed, so its stored prices apply and --prices is not read")


def print_answer(kind: type[Question], options: Mapping[str, Any]) -> None:
    question = question_from(kind, options)
    ask_and_print(question, options, question.answer)


def ask_and_print(
    question: Question,
    options: Mapping[str, Any],
    ask: Callable[[Months, Pricing | None, int | None], Answer],
) -> None:
    with _reading(question, options) as (months, pricing):
        answer = ask(months, pricing, terminal_width())
    for piece in answer.pieces():
        (print_stored if answer.is_file else print_text)(piece)
    for note in answer.notes:
        print_note(note)
    if options.get("prices_path") and not pricing:
        note_unread_prices(question.month)


@click.command()
@question_options(UsageQuestion, prices_option())
def usage(**options: Any) -> None:
    """Print billed quantities over time. With --prices, also what is left of them after exemptions.

    They follow the record as it stands now, also in a closed month.
    """
    if (options["start"], options["end"]) != (None, None) and not on_command_line("period"):
        options["period"] = None  # A period in the environment is meant for other commands.
    print_answer(UsageQuestion, options)


@click.command()
@question_options(UnbilledQuestion, prices_option())
def unbilled(**options: Any) -> None:
    """List each span in which Nodes ran unbilled, and its worth, the largest first.

    `ledger recover` bills one, and `ledger waive` records the decision not to.
    """
    print_answer(UnbilledQuestion, options)


@click.command()
@question_options(MachinesQuestion)
def machines(**options: Any) -> None:
    """List each machine that ran, and for how long it was billed.

    What was billed for no named machine has a row of its own, so the rows add up to `usage`.
    """
    print_answer(MachinesQuestion, options)


@click.command()
@question_options(ShowbackQuestion, prices_option())
def showback(**options: Any) -> None:
    """Split each invoice among the namespaces or teams that held the capacity.

    An account's rows add up to its total. Without --prices an open month has quantities only.
    """
    print_answer(ShowbackQuestion, options)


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
    with _reading(question, options) as (months, pricing):
        documents = question.documents(months, pricing)
        written = _write_statements(documents, split, question.file_name)
    already_done("the files were written")
    print_line(f"Wrote {counted(len(written), 'statement')} to {split}")
    for note in problem_notes(documents.report_of(question.account)):
        print_note(note)
    if options["prices_path"] and not pricing:
        note_unread_prices(question.month)


def _write_statements(documents: Documents, folder: Path, file_name: Callable[[str], str]) -> list[Path]:
    """Write one file for each account, atomically, replacing any file of the same name."""
    written = []
    try:
        for account, name in file_names(documents.accounts).items():
            text = documents.text(account)
            folder.mkdir(parents=True, exist_ok=True)
            path, draft = folder / file_name(name), folder / f".{file_name(name)}.draft"
            try:
                draft.write_bytes(text.encode())
                written.append(draft.replace(path))
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write into {folder}: {error.strerror}; {len(written)} files were written"
        ) from None
    return written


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
