"""Checks a credit or a one-off charge, or its withdrawal. Nothing is stored until `Granted.store`."""

from fractions import Fraction

from attrs import evolve, frozen
from sqlalchemy import Connection

from exporter.errors import InputError
from exporter.invoicing.credits import refuse_other_currency
from exporter.invoicing.months import Months
from exporter.invoicing.payers import closest_account
from exporter.ledger.amendments import next_number
from exporter.ledger.credits import Credit, MoneyEntry, OneOff, append_sum, read_sums, unrevoked
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.rating.money import rounded
from exporter.rating.price_file import decimals_of
from exporter.rating.prices import Prices
from exporter.rating.tariff import Tariff


@frozen
class Granted:
    entry: MoneyEntry
    corrected_in: Period | None  # set if a closed month changes
    currency_is_checked: bool = True
    is_skipped: bool = False  # The entry's month is open, but a later one is closed.
    look_alike: MoneyEntry | None = None  # an entry in force with the same month and amount

    def store(self, connection: Connection) -> None:
        append_sum(connection, self.entry)


def grant(
    connection: Connection, draft: MoneyEntry, prices: Prices | None, *, again: bool = False
) -> Granted:
    """Fill in the draft's `id`. Without `prices`, those of the last closed month are used."""
    alike = None if again else _look_alike(connection, draft)
    decimals = decimals_of(draft.currency)
    if not draft.amount:
        raise InputError("--amount must be above 0")
    if rounded(Fraction(draft.amount), decimals) != draft.amount:
        raise InputError(f"--amount {draft.amount} has more decimal places than {draft.currency}")
    months = Months(connection, draft.made_at)
    closed, fix = months.closed, "give that currency"
    if draft.period in closed:
        prices = closed.new_prices(draft.period).get(draft.account) or closed.prices(draft.period)
    elif prices is None and closed:
        prices = closed.new_prices(max(closed)).get(draft.account) or closed.prices(max(closed))
        fix = "if that has changed, give --prices"
    _refuse_unknown_account(months, draft, prices)
    if prices:
        refuse_other_currency(draft, Tariff(prices, draft.account), fix)
    entry = evolve(draft, id=next_number(connection), amount=rounded(Fraction(draft.amount), decimals))
    is_skipped = entry.period not in closed and any(period > entry.period for period in closed)
    return Granted(entry, _corrected_in(months, entry), prices is not None, is_skipped, alike)


def _look_alike(connection: Connection, draft: MoneyEntry) -> MoneyEntry | None:
    """The latest entry in force with the same account, month and amount. Raises if one has the same reason too."""

    def what(entry: MoneyEntry) -> object:
        return entry.account, entry.period, entry.amount, entry.currency

    alike = [entry for entry in unrevoked(read_sums(connection, type(draft))) if what(entry) == what(draft)]
    for entry in alike:
        if entry.reason.casefold().split() == draft.reason.casefold().split():
            raise InputError(
                f"entry {entry.id} is this same {entry.kind}, made at {format_time(entry.made_at)}; "
                "if a second one is meant, add --again"
            )
    return alike[-1] if alike else None


def withdraw(
    connection: Connection, number: int, reason: str, now: int, author: str | None = None
) -> Granted | None:
    """Revoke a credit or a one-off charge. Return None if `number` is neither."""
    entries = [*read_sums(connection, Credit), *read_sums(connection, OneOff)]
    if (target := next((entry for entry in entries if entry.id == number), None)) is None:
        return None
    if target not in unrevoked(entries):
        raise InputError(f"{number} is a revocation, or a {target.kind} that is revoked already")
    revocation = evolve(
        target,
        id=next_number(connection),
        reason=reason,
        made_at=now,
        note=None,
        revokes=number,
        author=author,
    )
    return Granted(revocation, _corrected_in(Months(connection, now), target))


def _corrected_in(months: Months, entry: MoneyEntry) -> Period | None:
    """The month that takes the entry's correction, if any. A credit carries over into later closed months too."""
    carries = isinstance(entry, Credit) and any(period > entry.period for period in months.closed)
    return months.closed.corrected_in if carries or entry.period in months.closed else None


def _refuse_unknown_account(months: Months, entry: MoneyEntry, prices: Prices | None) -> None:
    """A credit to a misspelt account would never be seen again, and a charge would go to nobody."""
    known = months.records.accounts_of(months.records.objects).union(prices.accounts if prices else ())
    if entry.account not in known:
        meant = closest_account(entry.account, known)
        hint = f"did you mean {meant!r}?" if meant else "for a new one, give --prices that name it"
        raise InputError(f"the ledger has no account {entry.account!r}; {hint}")
