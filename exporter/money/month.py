"""The running month's figures, and what passes between `serve` and the process that works them out."""

import hashlib
from collections.abc import Sequence
from decimal import Decimal

import msgspec
from msgspec import Struct

from exporter.faults import describe_fault
from exporter.rating.prices import Prices


class AccountMonth(Struct, frozen=True):
    """An amount is None where it is unknown."""

    account: str
    currency: str
    charge: Decimal | None
    forecast: Decimal | None
    unbilled: Decimal | None


class MonthFigures(Struct, frozen=True):
    period: str
    ledger: str  # tells one ledger from another
    accounts: Sequence[AccountMonth]
    exceptions: dict[str, int]  # by account
    tiers_reached: Sequence[tuple[tuple[str, str | None, str], Decimal]]  # the items of TierPrices


class Question(Struct, frozen=True):
    location: str | None
    prices: Prices
    interval: float


class Answer(Struct, frozen=True, tag=True):
    figures: MonthFigures
    as_of: float
    due_at: float


class Failure(Struct, frozen=True, tag=True):
    cause: str
    traceback: str | None = None  # only of a fault of ours

    @classmethod
    def of(cls, fault: Exception) -> "Failure":
        name, traceback = describe_fault(fault)
        return cls(f"an unexpected {name}", traceback)


def short_digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:12]
