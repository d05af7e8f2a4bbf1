"""Money as the pages add it up: never across currencies, and unknown if any part is."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction

from attrs import frozen

from exporter.rating.money import total
from exporter.rating.prices import Prices
from exporter.rating.tariff import Tariff


def by_currency(amounts: Iterable[tuple[Decimal | None, str | None]]) -> dict[str, Decimal | None]:
    """What has no currency was not priced, and is left out."""
    found = defaultdict[str, list[Decimal | None]](list)
    for amount, currency in amounts:
        if currency:
            found[currency].append(amount)
    return {currency: total(found[currency]) for currency in sorted(found)}


@frozen
class Budget:
    amount: Decimal
    currency: str
    expected: Decimal | None  # for the whole month

    @classmethod
    def of(
        cls, prices: Prices | None, account: str, currency: str | None, expected: Decimal | None
    ) -> "Budget | None":
        contract = prices.accounts.get(account) if prices else None
        if (
            not (prices and contract)
            or contract.budget is None
            or Tariff(prices, account).currency != currency
        ):
            return None
        return cls(contract.budget, currency, expected)

    @property
    def is_passed(self) -> bool:
        return self.expected is not None and self.expected > self.amount

    @property
    def percent(self) -> int | None:
        """It is above 100 exactly if the budget is passed."""
        if self.expected is None or not self.amount:
            return None
        share = round(100 * Fraction(self.expected) / Fraction(self.amount))
        return max(share, 101) if self.is_passed else share
