"""A month's report. These names are the keys of its JSON form, in which closed months are stored."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from exporter.ledger.rules.prices import Meter, Prices


class ClusterUsage(Struct):
    id: str
    namespace: str
    name: str
    account: str
    vcpu_seconds: int = 0
    observed_seconds: int = 0
    estimated_seconds: int = 0
    incomplete_seconds: int = 0
    cluster_seconds: int = 0


class Line(Struct, frozen=True):
    """One account's use of one meter at one rate. The last four are None where there is no price."""

    kind: Literal["usage", "correction"]
    period: str  # of the usage, which for a correction is a closed month
    meter: Meter
    start: str
    end: str
    seconds: int
    prepaid_seconds: int = 0
    units: int | None = None
    per: Decimal | None = None
    price: Decimal | None = None
    amount: Decimal | None = None


class Invoice(Struct, frozen=True):
    account: str
    currency: str | None
    total: Decimal | None
    lines: Sequence[Line]


class Problem(Struct, frozen=True):
    """An exception: something that keeps a month from closing."""

    kind: Literal["incomplete", "duplicate_id", "seen_after_end", "no_price", "late_without_price"]
    subject: str
    id: str | None  # of the cluster, if it is about one
    start: str
    end: str
    detail: str
    mend: Sequence[str]  # any one of these will do


class Report(Struct, frozen=True):
    period: str
    status: Literal["open", "closed"]
    clusters: Sequence[ClusterUsage]
    accounts: Sequence[Invoice]
    exceptions: Sequence[Problem]
    max_gap_seconds: int
    prices: Prices | None
    closed_at: str | None = None
    accepted_gaps: str | None = None

    def lines(self) -> Iterator[tuple[Invoice, Line]]:
        return ((invoice, line) for invoice in self.accounts for line in invoice.lines)
