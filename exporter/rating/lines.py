"""Invoice lines. These names are keys of a report's JSON form, in which closed months are stored."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import groupby
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

from msgspec import UNSET, Struct, UnsetType, field

from exporter.metering.meters import METERS
from exporter.model.machines import MachineClass
from exporter.model.spans import Span
from exporter.rating.money import total
from exporter.rating.prices import Match, Mode
from exporter.rating.rate_list import Scope

# Seconds of a meter's unit, by the span between two changes of rate and by class.
Quantities = Mapping[Span, Mapping[MachineClass, Fraction]]
# In the order in which an invoice has them.
LineKind = Literal["usage", "exempt", "discount", "minimum", "charge", "correction", "credit"]
_KINDS, _METERS = get_args(LineKind), tuple(METERS)


class LineRate(Struct, frozen=True):
    """The rate that priced a line."""

    id: str
    scope: Scope
    since: str = field(name="from")
    until: str | None = None
    match: Match | None = None
    mode: Mode = "flat"
    tier: int | None = None  # counted from 1
    up_to: int | None = None


class LineTotals(Struct, frozen=True):
    """A line's totals for a whole month."""

    seconds: int  # without prepaid seconds
    quantity: Decimal
    amount: Decimal


class ClusterDays(Struct, frozen=True):
    """An unbroken run of whole days."""

    id: str
    name: str
    start: str
    end: str


class Line(Struct, frozen=True):
    """One line of an invoice. A usage line with no price has no units, `per`, price or amount."""

    kind: LineKind
    period: str  # of the usage, which for a correction is a closed month
    meter: str | None
    start: str
    end: str
    seconds: int = 0
    prepaid_seconds: int = 0
    units: int | None = None
    per: Decimal | None = None
    price: Decimal | None = None
    amount: Decimal | None = None
    rate: LineRate | None = None
    list_price: Decimal | None = None  # of one such unit at the general rates
    corrects: LineKind | None = None  # the kind of line that a correction changes
    note: str | None = None
    # In place of `units`, at a price for a month. `per` then has that month's hours.
    months: Decimal | UnsetType = UNSET
    # A correction of usage is `after` less `before`. Both are rounded, so their difference needs no rounding.
    before: LineTotals | UnsetType = UNSET
    after: LineTotals | UnsetType = UNSET
    clusters: Sequence[ClusterDays] | UnsetType = UNSET  # the usage that a correction is about

    @property
    def quantity(self) -> Decimal | None:
        """What the price is multiplied by."""
        if self.months is not UNSET:
            return self.months
        return None if self.units is None else Decimal(self.units)

    @property
    def per_month(self) -> bool:
        return self.months is not UNSET

    @property
    def about(self) -> LineKind:
        return (self.corrects or "usage") if self.kind == "correction" else self.kind


class Collected(Struct, frozen=True):
    """Where an invoice is collected, as of when it was worked out."""

    by: str
    # The rest is for a marketplace, which takes units of usage and sets its own prices.
    usage_until: str | None = None
    outstanding: Mapping[str, int] = {}  # by dimension, the units that it has not accepted
    not_covered: Sequence[str] = ()  # in words, what else the invoice has


class Invoice(Struct, frozen=True):
    account: str
    currency: str | None
    total: Decimal | None
    lines: Sequence[Line]
    name: str | None = None
    credit_left: Decimal | None = None  # carried over to the next month
    number: str | UnsetType = UNSET  # given when its month is closed
    collected: Collected | UnsetType = UNSET

    @property
    def is_credit_note(self) -> bool:
        return self.total is not None and self.total < 0

    @property
    def corrected_months(self) -> list[str]:
        """The closed months whose usage this invoice corrects."""
        return sorted({line.period for line in self.lines if line.kind == "correction" and line.meter})


class Charge(NamedTuple):
    account: str
    currency: str | None
    line: Line


def invoices(charges: Iterable[Charge]) -> list[Invoice]:
    """Group charges into one invoice for each account and currency. A correction keeps its own month's currency."""
    found = []
    for key, group in groupby(sorted(charges, key=_order), key=attrgetter("account", "currency")):
        lines = [charge.line for charge in group]
        found.append(Invoice(*key, total([line.amount for line in lines]), lines))
    return found


def _order(charge: Charge) -> tuple[object, ...]:
    line, rate = charge.line, charge.line.rate
    return (
        (charge.account, charge.currency or ""),
        (_KINDS.index(line.kind), line.period, _KINDS.index(line.about)),
        (_METERS.index(line.meter) if line.meter else 0, line.start),
        (rate.match is not None, rate.id, rate.tier or 0) if rate else (False, "", 0),
    )
