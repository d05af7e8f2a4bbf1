"""Prices one account's closed month again, or takes that back. Nothing is stored until `Rerated.store`."""

from collections.abc import Sequence

import msgspec
from attrs import evolve, frozen
from sqlalchemy import Connection

from exporter.errors import InputError
from exporter.invoicing.measuring import Measurement
from exporter.invoicing.months import Months
from exporter.invoicing.payers import closest_account
from exporter.invoicing.same_prices import charged_differently
from exporter.ledger.amendments import next_number
from exporter.ledger.credits import unrevoked
from exporter.ledger.reratings import Rerating, append_rerating
from exporter.model.accounts import Accounts
from exporter.model.period import Period
from exporter.rating.lines import Invoice, invoices
from exporter.rating.prices import Prices
from exporter.rating.review import refuse_accounts_that_differ_by_case


@frozen
class Rerated:
    entry: Rerating
    # The month's usage as it now stands, with its terms, and without credits and one-off charges.
    before: Sequence[Invoice]
    after: Sequence[Invoice]
    corrected_in: Period | None
    is_idle: bool = False  # These prices are in force already, so nothing is stored.
    loses_contract: bool = False

    def store(self, connection: Connection) -> None:
        if not self.is_idle:
            append_rerating(connection, self.entry)


def rerate(connection: Connection, draft: Rerating, prices: Prices) -> Rerated:
    """The effect of `draft`, whose `id` and `prices` are filled in here."""
    months, period, account = Months(connection, draft.made_at), draft.period, draft.account
    if period not in months.closed:
        raise InputError(f"{period} is not closed, so its report follows whatever --prices it is given")
    scope = Accounts.named([account])
    known = months.records.known_accounts | months.closed.report(period, scope).chosen_accounts()
    if account not in known:
        hint = f"; did you mean {meant!r}?" if (meant := closest_account(account, known, prices)) else ""
        raise InputError(f"the ledger has no account {account!r}{hint}")
    refuse_accounts_that_differ_by_case(prices, [account])
    prices, in_force = prices.of([account]), months.closed.prices_of(period, account)
    entry = evolve(draft, id=next_number(connection), prices=msgspec.json.encode(prices).decode())
    effect = _effect(months, entry, in_force, prices)
    for line in (line for invoice in effect.after for line in invoice.lines if line.amount is None):
        raise InputError(f"the price file has no {line.meter} rate for {account} from {line.start}")
    return evolve(effect, is_idle=not charged_differently(prices, in_force, period, [account]))


def revoke_rerating(
    connection: Connection, number: int, reason: str, now: int, author: str | None = None
) -> Rerated | None:
    """Revoke a rerating, so that the earlier prices apply again. Return None if `number` is not a rerating."""
    months = Months(connection, now)
    closed = months.closed
    if (target := next((rerating for rerating in closed.reratings if rerating.id == number), None)) is None:
        return None
    if target not in unrevoked(closed.reratings):
        raise InputError(f"{number} is a revocation, or a rerating that is revoked already")
    entry = evolve(
        target, id=next_number(connection), reason=reason, made_at=now, revokes=number, author=author
    )
    before = closed.prices_of(target.period, target.account)
    closed.reratings = [*closed.reratings, entry]
    return _effect(months, entry, before, closed.prices_of(target.period, target.account))


def _effect(months: Months, entry: Rerating, before: Prices, after: Prices) -> Rerated:
    records, account = months.records, entry.account

    def priced(prices: Prices) -> list[Invoice]:
        measured = Measurement(records, records.window(entry.period), prices, Accounts.named([account]))
        return invoices(charge for charge in measured.charges(entry.period) if charge.account == account)

    loses_contract = account in before.accounts and account not in after.accounts
    return Rerated(
        entry, priced(before), priced(after), months.closed.corrected_in, loses_contract=loses_contract
    )
