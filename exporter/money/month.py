"""The running month's figures."""

import hashlib
from collections.abc import Sequence
from decimal import Decimal

import msgspec
from msgspec import Struct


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
    tiers_reached: Sequence[tuple[tuple[str, str | None, str], int]]  # the items of TierCounts


class WorkedOutMonth(Struct, frozen=True):
    figures: MonthFigures
    as_of: float
    due_at: float


def short_digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:12]
