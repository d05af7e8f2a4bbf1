"""Spending credits, month by month."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import accumulate

from exporter.errors import InputError
from exporter.invoicing.report import Report
from exporter.ledger.credits import Credit, MoneyEntry, unrevoked
from exporter.model.period import Period
from exporter.rating.adjustments import credit_used, month_line
from exporter.rating.corrections import corrections
from exporter.rating.lines import Charge, Line
from exporter.rating.money import exact_sum, rounded
from exporter.rating.price_file import decimals_of
from exporter.rating.tariff import Tariff

Payer = tuple[str, str | None]  # an account and a currency


class CreditBalances:
    """The unspent credit of each payer. Call `spend` or `rework` for each month in order."""

    def __init__(self, credits: Sequence[Credit]) -> None:
        self.first_period = min((credit.period for credit in credits), default=None)  # revoked ones count
        self._payers = {(credit.account, credit.currency) for credit in credits}
        self._not_begun = unrevoked(credits)
        self._notes: defaultdict[Payer, list[str]] = defaultdict(list)
        self.left: defaultdict[Payer, Fraction] = defaultdict(Fraction)

    def spend(self, period: Period, charges: Iterable[Charge]) -> list[Charge]:
        """The credit lines of the month's invoices, given all their other lines."""
        for credit in (credit for credit in self._not_begun if credit.period <= period):
            self.left[credit.account, credit.currency] += Fraction(credit.amount)
            self._notes[credit.account, credit.currency] += filter(None, [credit.note])
        self._not_begun = [credit for credit in self._not_begun if credit.period > period]

        lines: defaultdict[Payer, list[Line]] = defaultdict(list)
        for account, currency, line in charges:
            if self.left.get((account, currency)):
                lines[account, currency].append(line)
        return [
            charge
            for payer, payer_lines in lines.items()
            for charge in self._spend_on(payer, period, payer_lines)
        ]

    def has_any_in(self, period: Period) -> bool:
        return any(self.left.values()) or any(credit.period <= period for credit in self._not_begun)

    def charges_in(self, report: Report) -> list[Charge]:
        """The report's charges to payers that have or had a credit."""
        return [charge for charge in report.charges() if charge[:2] in self._payers]

    def rework(
        self, period: Period, stored: Sequence[Charge], later: Sequence[Sequence[Charge]]
    ) -> list[Charge]:
        """Spend the credits on a closed month as it now stands, and return the difference that this makes.

        `later` has the charges of each later report, followed by the charges that are not reported yet.
        """
        relevant = (
            charge for charges in (stored, *later) for charge in charges if charge[:2] in self._payers
        )
        about_month = [charge for charge in relevant if charge.line.period == str(period)]
        own = (charge for charge in about_month if charge.line.about != "credit")
        due = self.spend(period, [*own, *_standing_corrections(stored, later)])
        return corrections(due, (charge for charge in about_month if charge.line.about == "credit"))

    def _spend_on(self, payer: Payer, period: Period, lines: Sequence[Line]) -> Iterator[Charge]:
        account, currency = payer
        if currency is None or any(line.amount is None for line in lines):
            return
        if used := credit_used(self.left[payer], exact_sum(line.amount for line in lines)):
            self.left[payer] -= used
            note = "; ".join(self._notes[payer] if self.left[payer] else self._notes.pop(payer, ()))
            yield Charge(
                account,
                currency,
                month_line("credit", period, rounded(-used, decimals_of(currency)), note or None),
            )


def _standing_corrections(stored: Sequence[Charge], later: Sequence[Sequence[Charge]]) -> Iterator[Charge]:
    """A report's corrections, less what was taken back later, so that a credit spent on them is never paid out."""

    def sums(charges: Sequence[Charge]) -> defaultdict[tuple[Payer, str], Fraction]:
        found = defaultdict[tuple[Payer, str], Fraction](Fraction)
        for account, currency, line in (charge for charge in charges if charge.line.kind == "correction"):
            found[(account, currency), line.period] += Fraction(line.amount or 0)
        return found

    afterwards = [sums(charges) for charges in later]
    for key, amount in sums(stored).items():
        (account, currency), about = key
        lowest = min(accumulate((later_sums[key] for later_sums in afterwards), initial=amount))
        standing = rounded(max(lowest, min(amount, Fraction())), decimals_of(currency or ""))
        yield Charge(account, currency, month_line("correction", Period.parse(about), standing))


def refuse_other_currency(entry: MoneyEntry, tariff: Tariff, fix: str) -> None:
    if entry.currency != tariff.currency:
        line = tariff.contract.line if tariff.contract.currency else None
        where = f" (line {line} of the price file)" if line else ""
        verb = "lower" if isinstance(entry, Credit) else "go on"
        raise InputError(
            f"a {entry.kind} in {entry.currency} cannot {verb} the invoice of {entry.account!r}, "
            f"which is in {tariff.currency}{where}, since nothing is converted; {fix}"
        )
