"""What things cost. A closed month stores these as they are named here."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Literal

from msgspec import Struct

Meter = Literal["vcpu", "cluster"]
METERS: tuple[Meter, ...] = ("vcpu", "cluster")


class Rate(Struct, frozen=True):
    meter: Meter
    since: int
    price: Decimal
    per: Decimal  # hours of the meter in one unit


class Terms(Struct, frozen=True):
    """What one account has agreed."""

    prepaid_vcpu_hours: Decimal = Decimal(0)
    rates: Sequence[Rate] = ()


class Prices(Struct, frozen=True):
    currency: str
    decimals: int  # of the currency's minor unit
    provider: str
    rates: Sequence[Rate]
    accounts: dict[str, Terms]

    def all_rates(self) -> Iterator[Rate]:
        yield from self.rates
        for terms in self.accounts.values():
            yield from terms.rates

    def terms(self, account: str) -> Terms:
        return self.accounts.get(account, Terms())

    def rate_at(self, account: str, meter: Meter, moment: int) -> Rate | None:
        """The account's own latest rate for the meter, else the general one."""
        for rates in (self.terms(account).rates, self.rates):
            if begun := [rate for rate in rates if rate.meter == meter and rate.since <= moment]:
                return max(begun, key=lambda rate: rate.since)
        return None
