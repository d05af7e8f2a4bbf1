"""What people decide about an account's month: `ledger credit`, `charge` and `rerate`."""

import time
from decimal import Decimal
from pathlib import Path
from typing import Any

import click

from exporter.cli import ledger_options
from exporter.cli.ledger_options import TEXT, decided
from exporter.cli.options import Parsed, ledger_option, option, option_group
from exporter.cli.output import already_done, print_note, print_text
from exporter.invoicing import rerating
from exporter.invoicing.granting import Granted, grant
from exporter.ledger.credits import Credit, MoneyEntry, OneOff
from exporter.ledger.reratings import Rerating
from exporter.model.period import Period
from exporter.rating.price_file import decimals_of, load_prices
from exporter.rating.yaml_values import parse_number
from exporter.reports.amendments import entry_text, rerated_text


def _currency(text: str) -> str:
    decimals_of(code := text.strip().upper())
    return code


note_option = option("--note", type=TEXT, help="A text for the customer, who never sees the reason.")
_entry_options = option_group(
    ledger_options.period_option(required=True),
    option("--reason", type=TEXT, required=True, help="Why. It is internal."),
    option("--dry-run", is_flag=True, help="Show the effect and store nothing."),
    ledger_options.author_option,
    ledger_option,
)
_sum_options = option_group(
    click.argument("account", type=TEXT),
    option("--amount", type=Parsed("amount", parse_number), required=True, help="How much, like 250.00."),
    option("--currency", type=Parsed("code", _currency), required=True, help="The account's currency."),
    note_option,
    option("--again", is_flag=True, help="Store it although it repeats an entry in force."),
    ledger_options.prices_option(),
    _entry_options,
)


@click.command()
@_sum_options
def credit(**options: Any) -> None:
    """Lower an account's total for a month, never below 0. The rest carries over.

    The currency is checked against --prices, or else against the last closed month.
    """
    _enter(Credit, **options)


@click.command()
@_sum_options
def charge(**options: Any) -> None:
    """Add a one-off line to an account's invoice for a month.

    The currency is checked against --prices, or else against the last closed month.
    """
    _enter(OneOff, **options)


@click.command()
@option("--account", type=TEXT, required=True, help="Whose month.")
@ledger_options.prices_option(required=True)
@_entry_options
def rerate(
    account: str,
    prices_path: Path,
    period: Period,
    reason: str,
    dry_run: bool,
    author: str,
    ledger: str | None,
) -> None:
    """Price an account's closed month again. The difference is a correction.

    Facts about that month that arrive later get the new prices too.
    """
    prices = load_prices(prices_path)
    draft = Rerating(0, account, period, "", reason, int(time.time()), author=author)
    effect = decided(ledger, lambda connection: rerating.rerate(connection, draft, prices), dry_run)
    print_rerated(effect, dry_run)


def _enter(
    kind: type[MoneyEntry],
    account: str,
    amount: Decimal,
    currency: str,
    period: Period,
    reason: str,
    note: str | None,
    again: bool,
    prices_path: Path | None,
    dry_run: bool,
    author: str,
    ledger: str | None,
) -> None:
    prices = load_prices(prices_path) if prices_path else None
    draft = kind(0, account, period, amount, currency, reason, int(time.time()), note, author=author)
    granted = decided(ledger, lambda connection: grant(connection, draft, prices, again=again), dry_run)
    print_granted(granted, dry_run)
    if alike := granted.look_alike:
        print_note(f"entry {alike.id} has the same month and amount, for another reason: {alike.reason}")


def print_granted(granted: Granted, dry_run: bool) -> None:
    entry, is_credit = granted.entry, isinstance(granted.entry, Credit)
    already_done("nothing was stored" if dry_run else f"entry {entry.id} was stored")
    print_text(entry_text(entry, dry_run=dry_run))
    note_correction(granted.corrected_in)
    if entry.period > Period.containing(entry.made_at).next and not entry.revokes:
        print_note(f"it {'lowers' if is_credit else 'raises'} no total before {entry.period}")
    if granted.is_skipped and not is_credit:
        print_note(f"{entry.period} was skipped, so this is on no invoice until that month is closed")
    if not granted.currency_is_checked:
        print_note("without --prices, the currency is checked only when the month is reported")


def print_rerated(effect: rerating.Rerated, dry_run: bool) -> None:
    already_done("nothing was stored" if dry_run or effect.is_idle else f"entry {effect.entry.id} was stored")
    print_text(rerated_text(effect, dry_run=dry_run))
    if not effect.is_idle:
        note_correction(effect.corrected_in)
        if effect.loses_contract:
            print_note(
                f"these prices have no contract for {effect.entry.account}, so the general rates apply"
            )


def note_correction(period: Period | None) -> None:
    if period:
        print_note(f"closed months do not change; any difference is a correction in {period}")
