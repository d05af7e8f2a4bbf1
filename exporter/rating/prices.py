"""What a price file says. A closed month stores these as they are named here."""

from collections.abc import Container, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Literal

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

# For each dimension, the values that fit. A value may hold *.
Match = Mapping[str, Sequence[str]]
Mode = Literal["flat", "graduated", "volume"]
AVERAGE_MONTH_HOURS = Decimal(730)


class Tier(Struct, frozen=True):
    up_to: int | None  # units in the month, inclusive; None for the last tier
    price: Decimal


class Rate(Struct, frozen=True):
    meter: str
    since: int
    price: Decimal | None  # None where there are tiers
    per: Decimal  # hours of the meter in one unit
    until: int | None = None
    match: Match | None = None
    mode: Mode = "flat"
    tiers: Sequence[Tier] = ()
    position: int = 0  # of its entry in its list
    line: int | None = None  # in the price file
    per_is_stated: bool = True
    # For `per: month`. Here `per` is then an average month's hours, and `RateList` puts each month's own in its place.
    per_month: bool | UnsetType = UNSET

    def charges_like(self, other: "Rate") -> bool:
        mine = self.price, self.per, self.per_month, self.mode, *self.tiers
        return mine == (other.price, other.per, other.per_month, other.mode, *other.tiers)

    @property
    def first_price(self) -> Decimal:
        return self.tiers[0].price if self.price is None else self.price

    @property
    def highest_price(self) -> Decimal:
        return max((tier.price for tier in self.tiers), default=self.price or Decimal(0))


class Terms(Struct, frozen=True):
    """An account's discount and minimum. They apply to the whole invoice, for whole months."""

    since: int
    until: int | None = None
    discount_percent: Decimal = Decimal(0)
    minimum: Decimal = Decimal(0)


class Contract(Struct, frozen=True):
    """What one account has agreed."""

    prepaid_vcpu_hours: Decimal = Decimal(0)
    rates: Sequence[Rate] = ()
    name: str | None = None
    currency: str | None = None
    decimals: int | None = None
    budget: Decimal | None = None
    terms: Sequence[Terms] = ()
    line: int | None = None  # in the price file


class Prices(Struct, frozen=True):
    currency: str
    decimals: int  # of the currency's minor unit
    provider: str
    rates: Sequence[Rate]
    accounts: dict[str, Contract]
    exempt: Sequence[Match] = ()

    def rate_changes(self, accounts: Iterable[str]) -> set[int]:
        """Every moment at which a rate of these accounts begins or ends."""
        own = (rate for name in accounts if name in self.accounts for rate in self.accounts[name].rates)
        return changes_of([*self.rates, *own])

    def of(self, scope: Container[str]) -> "Prices":
        """A copy with only these accounts' contracts."""
        return replace(
            self, accounts={name: contract for name, contract in self.accounts.items() if name in scope}
        )

    def has_tiers(self) -> bool:
        own = (rate for contract in self.accounts.values() for rate in contract.rates)
        return any(rate.tiers for rate in (*self.rates, *own))


def changes_of(rates: Sequence[Rate]) -> set[int]:
    return {moment for rate in rates for moment in (rate.since, rate.until) if moment is not None}


class Costs(Struct, frozen=True):
    """What the management cluster's capacity costs the provider."""

    currency: str
    decimals: int
    prices: Mapping[str, Decimal]  # of a core-hour of `cpu`, or a GiB-hour of `memory` or `storage`


class CostList(Struct, frozen=True):
    """The provider's costs. They are kept out of `Prices`, so that no report or statement can reveal them."""

    general: Costs | None
    of_accounts: Mapping[str, Costs]
