"""Granting a credit, and withdrawing one."""

from fractions import Fraction

from attrs import evolve, frozen
from sqlalchemy import Connection

from exporter.errors import InputError
from exporter.invoicing.credits import refuse_other_currency
from exporter.invoicing.months import Months
from exporter.invoicing.payers import closest_account
from exporter.ledger.amendments import next_number
from exporter.ledger.credits import Credit, append_credit, credits_in_force, read_credits
from exporter.model.period import Period
from exporter.rating.money import rounded
from exporter.rating.price_file import decimals_of
from exporter.rating.prices import Prices
from exporter.rating.tariff import Tariff


@frozen
class Granted:
    credit: Credit
    corrected_in: Period | None  # if its month is closed
    currency_is_checked: bool = True


def grant(connection: Connection, draft: Credit, prices: Prices | None, *, dry_run: bool = False) -> Granted:
    """Append `draft`, whose `id` is filled in here. Without `prices`, those of the last closed month are used."""
    decimals = decimals_of(draft.currency)
    if not draft.amount:
        raise InputError("--amount must be above 0")
    if rounded(Fraction(draft.amount), decimals) != draft.amount:
        raise InputError(f"--amount {draft.amount} has more decimal places than {draft.currency}")
    months = Months(connection, draft.made_at)
    if draft.period in months.closed:
        prices, mend = months.closed.prices(draft.period), "give that currency"
    elif prices is None and months.closed:
        prices, mend = months.closed.prices(max(months.closed)), "if that has changed, give --prices"
    else:
        mend = "give that currency"
    _refuse_unknown_account(months, draft, prices)
    if prices:
        refuse_other_currency(draft, Tariff(prices, draft.account), mend)
    credit = evolve(draft, id=next_number(connection), amount=rounded(Fraction(draft.amount), decimals))
    if not dry_run:
        append_credit(connection, credit)
    return Granted(credit, _corrected_in(months, credit), currency_is_checked=prices is not None)


def withdraw(
    connection: Connection,
    number: int,
    reason: str,
    now: int,
    *,
    dry_run: bool = False,
    author: str | None = None,
) -> Granted | None:
    """None if the number is not a credit's."""
    credits = read_credits(connection)
    if (target := next((each for each in credits if each.id == number), None)) is None:
        return None
    if target not in credits_in_force(credits):
        raise InputError(f"{number} is a revocation, or a credit that is revoked already")
    revocation = evolve(
        target,
        id=next_number(connection),
        reason=reason,
        made_at=now,
        note=None,
        revokes=number,
        author=author,
    )
    if not dry_run:
        append_credit(connection, revocation)
    return Granted(revocation, _corrected_in(Months(connection, now), target))


def _corrected_in(months: Months, credit: Credit) -> Period | None:
    return months.closed.corrected_in if any(period >= credit.period for period in months.closed) else None


def _refuse_unknown_account(months: Months, credit: Credit, prices: Prices | None) -> None:
    """A credit to a misspelt account would never be seen again."""
    known = months.records.accounts_of(months.records.objects).union(prices.accounts if prices else ())
    if credit.account not in known:
        meant = closest_account(credit.account, known)
        hint = f"did you mean {meant!r}?" if meant else "for a new one, give --prices that name it"
        raise InputError(f"the ledger has no account {credit.account!r}; {hint}")
