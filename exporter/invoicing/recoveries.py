"""What recovered usage adds to an invoice. A discount, a minimum or prepaid cover can make that less than its worth."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from exporter.invoicing.measuring import Measurement
from exporter.invoicing.months import Months
from exporter.model.accounts import Accounts
from exporter.model.period import Period
from exporter.rating.adjustments import adjustment_lines
from exporter.rating.money import exact_sum, rounded
from exporter.rating.prices import Prices, Terms
from exporter.rating.tariff import Tariff


class Subtotal(NamedTuple):
    """The sum of an account's usage lines for a month, including recovered usage."""

    amount: Fraction
    period: Period
    terms: Terms
    decimals: int

    def raised_by(self, worth: Fraction) -> Decimal:
        before = max(self.amount - worth, Fraction())
        return rounded(self._total(self.amount) - self._total(before), self.decimals)

    def _total(self, usage: Fraction) -> Fraction:
        lines = adjustment_lines(self.terms, self.period, usage, self.decimals)
        return usage + exact_sum(line.amount for line in lines)


def subtotals(
    months: Months, period: Period, prices: Prices | None, accounts: Collection[str]
) -> Mapping[str, Subtotal]:
    """By account, leaving out each account that has usage without a price."""
    groups = (
        months.closed.prices_in_force(period, accounts) if period in months.closed else [(prices, accounts)]
    )
    found = {}
    for in_force, names in groups:
        if in_force and names:
            measured = Measurement(
                months.records, months.records.window(period), in_force, Accounts.named(names)
            )
            amounts: dict[str, list[Decimal | None]] = {name: [] for name in names}
            for account, _, line in measured.charges(period):
                if line.kind == "usage" and account in amounts:
                    amounts[account].append(line.amount)
            for name, lines in amounts.items():
                if None not in lines:
                    tariff = Tariff(in_force, name)
                    terms = tariff.terms_in(period) or Terms(0)
                    found[name] = Subtotal(exact_sum(lines), period, terms, tariff.decimals)
    return found
