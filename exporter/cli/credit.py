"""`ledger credit`."""

import time
from decimal import Decimal
from pathlib import Path

import click

from exporter.cli import ledger_options
from exporter.cli.ledger_options import TEXT
from exporter.cli.options import Parsed, ledger_option, option
from exporter.cli.output import already_done, print_note, print_text
from exporter.invoicing.granting import Granted, grant
from exporter.ledger.credits import Credit
from exporter.model.period import Period
from exporter.rating.price_file import decimals_of, load_prices
from exporter.rating.yaml_values import parse_number
from exporter.render.amendments import credit_text


def _currency(text: str) -> str:
    decimals_of(code := text.strip().upper())
    return code


@click.command()
@click.argument("account", type=TEXT)
@option("--amount", type=Parsed("amount", parse_number), required=True, help="How much, like 250.00.")
@option("--currency", type=Parsed("code", _currency), required=True, help="The account's currency.")
@ledger_options.period_option(required=True)
@option("--reason", type=TEXT, required=True, help="Why. It is internal.")
@option("--note", type=TEXT, help="A text for the customer, who never sees the reason.")
@ledger_options.prices_option()
@option("--dry-run", is_flag=True, help="Check it and store nothing.")
@ledger_options.author_option
@ledger_option
def credit(
    account: str,
    amount: Decimal,
    currency: str,
    period: Period,
    reason: str,
    note: str | None,
    prices_path: Path | None,
    dry_run: bool,
    author: str,
    ledger: str | None,
) -> None:
    """Lower an account's total for a month, never below 0. The rest carries over.

    The currency is checked against --prices, or else against the last closed month.
    """
    prices = load_prices(prices_path) if prices_path else None
    draft = Credit(0, account, period, amount, currency, reason, int(time.time()), note, author=author)
    with ledger_options.changing(ledger, dry_run=dry_run) as connection:
        granted = grant(connection, draft, prices, dry_run=dry_run)
    print_granted(granted, dry_run)


def print_granted(granted: Granted, dry_run: bool) -> None:
    already_done("nothing was stored" if dry_run else f"entry {granted.credit.id} was stored")
    print_text(credit_text(granted.credit, dry_run=dry_run))
    if granted.corrected_in:
        print_note(f"closed months do not change; any difference is a correction in {granted.corrected_in}")
    if granted.credit.period > Period.containing(granted.credit.made_at).next and not granted.credit.revokes:
        print_note(f"it lowers no total before {granted.credit.period}")
    if not granted.currency_is_checked:
        print_note("without --prices, the currency is checked only when the month is reported")
