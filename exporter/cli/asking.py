"""What makes a question a command: its options, where its ledger and prices come from, and printing its answer."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from exporter.cli import ledger_options
from exporter.cli.options import option_group
from exporter.cli.output import print_note, print_stored, print_text, terminal_width
from exporter.invoicing.months import Months
from exporter.questions.options import options_of
from exporter.questions.question import Pricing, Question
from exporter.rating.price_file import EXAMPLE, load_price_file

Asked = TypeVar("Asked", bound=Question)


def question_options(kind: type[Question], *own: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`own` are those that only the command has, such as the names of files."""
    shared = (ledger_options.click_option(name, each) for name, each in options_of(kind).items())
    return option_group(*shared, *own, ledger_options.ledger_or_demo_options)


def question_from(kind: type[Asked], options: Mapping[str, Any]) -> Asked:
    values = {name: options[name] for name in (each.replace("-", "_") for each in options_of(kind))}
    says_when = values.get("forecast") or any(values.get(name) is not None for name in ("start", "end"))
    if not says_when:
        values["period"] = ledger_options.chosen_period(values["period"], options["demo"])
    return kind(**values)


@contextmanager
def reading(question: Question, options: Mapping[str, Any]) -> Iterator[tuple[Months, Pricing | None]]:
    """The price file is read only if the answer depends on it."""
    path = options.get("prices_path") or (EXAMPLE if options["demo"] else None)
    with ledger_options.read_months(options["ledger"], options["demo"]) as months:
        yield months, Pricing(*load_price_file(path)) if path and question.reads_prices(months) else None


def note_unread_prices(question: Question, options: Mapping[str, Any], pricing: Pricing | None) -> None:
    if options.get("prices_path") and not pricing:
        print_note(f"{question.month} is closed, so its stored prices apply and --prices is not read")


def print_answer(kind: type[Question], options: Mapping[str, Any]) -> None:
    question = question_from(kind, options)
    with reading(question, options) as (months, pricing):
        answer = question.answer(months, pricing, terminal_width())
    (print_stored if answer.is_file else print_text)(answer.text)
    for note in answer.notes:
        print_note(note)
    note_unread_prices(question, options, pricing)
