"""`deliver`, `deliveries`, `deliveries settle` and `deliveries resume`."""

import asyncio
import sys
import time
from pathlib import Path
from typing import Any

import click

from exporter.cli import ledger_options
from exporter.cli.logs import configure_logging, log_options
from exporter.cli.options import Parsed, format_option, ledger_option, option
from exporter.cli.output import already_done, print_line, print_note, print_text, terminal_width
from exporter.cli.questions import print_answer, question_options
from exporter.delivery import manual, passes
from exporter.delivery.config import load_plan
from exporter.errors import InputError
from exporter.invoicing.months import Months
from exporter.migrations import open_ledger
from exporter.model.display import counted
from exporter.model.times import parse_time
from exporter.reports.deliveries import DeliveriesQuestion, describe_line, pass_notes, render_pass


@click.command()
@ledger_options.prices_option(required=True)
@option(
    "--dry-run",
    is_flag=True,
    help="Print what would be sent. Nothing is stored, and no destination is asked.",
)
@format_option("table", "json")
@ledger_options.max_gap_option
@ledger_option
@log_options
def deliver(
    prices_path: Path, dry_run: bool, output_format: str, max_gap: int, ledger: str | None, **options: Any
) -> None:
    """Send what is due to each account's marketplace, and each closed invoice to Stripe.

    It is safe to repeat, to kill, and to run twice at once. Exits with 1 if anything was refused or is in doubt.
    """
    configure_logging(options["log_level"] or "warning", options["log_format"])
    plan = load_plan(prices_path)
    if not plan.arrangements:
        raise InputError(f"no account in {prices_path} has `deliver`")
    with open_ledger(ledger, "read" if dry_run else "write") as database:
        if dry_run:
            passed = passes.preview(database, plan, describe_line, int(time.time()), max_gap)
        else:
            passed = asyncio.run(passes.make_pass(database, plan, describe_line, max_gap))
            already_done("the pass was made")
    print_text(render_pass(passed, output_format, terminal_width(), dry_run=dry_run))
    for note in pass_notes(passed):
        print_note(note)
    if passed.unusable:
        raise InputError(
            "; ".join(f"nothing was sent to {name}: {why}" for name, why in passed.unusable.items())
        )
    sys.exit(1 if passed.troubles or not (dry_run or passed.is_clean) else 0)


@click.group(invoke_without_command=True)
@question_options(DeliveriesQuestion)
@click.pass_context
def deliveries(context: click.Context, /, **options: Any) -> None:
    """Show what was due to each destination, and what was sent and refused."""
    context.obj = options["ledger"]
    if context.invoked_subcommand is None:
        print_answer(DeliveriesQuestion, options)


@deliveries.command()
@click.argument("number", type=click.IntRange(1, 2**62))
@click.option("--accepted", is_flag=True, help="The destination has it.")
@click.option("--refused", is_flag=True, help="The destination does not have it, so it is due again.")
@click.option(
    "--quantity", type=click.IntRange(1, 2**31 - 1), help="With --accepted: what the destination has instead."
)
@ledger_options.author_option
@ledger_option
@click.pass_obj
def settle(
    group_ledger: str | None,
    number: int,
    accepted: bool,
    refused: bool,
    quantity: int | None,
    author: str,
    ledger: str | None,
) -> None:
    """Say what became of a record that is in doubt, after looking it up at its destination."""
    if accepted == refused or (quantity and refused):
        raise InputError("give either --accepted, perhaps with --quantity, or --refused")
    with open_ledger(ledger or group_ledger, "write") as database, database.writing("delivery") as connection:
        settled = manual.settle(connection, number, "accepted" if accepted else "refused", quantity, author)
    already_done(f"delivery {number} was settled")
    route = settled.route
    outcome = (
        f"{quantity or settled.quantity:,} count as accepted"
        if accepted
        else f"{settled.quantity:,} are due again"
    )
    print_line(f"Delivery {number}, of {route.account}'s {route.dimension} to {route.destination}: {outcome}")


@deliveries.command()
@ledger_options.prices_option(required=True)
@click.option(
    "--nothing-sent", is_flag=True, help="It was an outage, and this ledger knows all that was sent."
)
@click.option(
    "--sent-until",
    type=Parsed("time", parse_time),
    help="It is a restored backup, and the lost ledger's last pass was then.",
)
@ledger_options.author_option
@ledger_options.max_gap_option
@ledger_option
@click.pass_obj
def resume(
    group_ledger: str | None,
    prices_path: Path,
    nothing_sent: bool,
    sent_until: int | None,
    author: str,
    max_gap: int,
    ledger: str | None,
) -> None:
    """Go on after delivery was held because the ledger may be a restored backup."""
    if nothing_sent == (sent_until is not None):
        raise InputError("give either --nothing-sent or --sent-until")
    plan, now = load_plan(prices_path), int(time.time())
    with open_ledger(ledger or group_ledger, "write") as database:
        with database.reading() as connection:
            drafts = manual.draft_resumption(Months(connection, now), plan, sent_until, max_gap)
        with database.writing("delivery") as connection:
            stated = manual.resume(connection, drafts, now, author)
    already_done("delivery was resumed")
    units = counted(sum(delivery.quantity for delivery in stated), "unit")
    print_line(
        f"Delivery goes on for {counted(len(drafts), 'account')}. {units} count as sent before."
        if drafts
        else "No account is held."
    )
