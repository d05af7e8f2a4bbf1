"""The JSON form of the ledger's answers, for their description. Tests hold the answers to it."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec import UNSET, Struct, UnsetType

from exporter.invoicing.report import Report
from exporter.reports.compare import Comparison
from exporter.reports.machines import MachineRow, UnnamedRow
from exporter.reports.unbilled import PricedEpisode
from exporter.showback.margin import Margin
from exporter.showback.query import RowKind


class ReportAnswer(Report, frozen=True):
    """A month. It has `comparisons` only with `compare`."""

    comparisons: Sequence[Comparison] = ()


class UsageRow(Struct):
    """It also has each key of `by`, and with `cluster` its `namespace` and `name`. Null is unknown."""

    start: str
    end: str
    meter: str
    seconds: float | None
    unknown_seconds: int
    final: bool
    chargeable_seconds: float | UnsetType | None = UNSET


class UsageAnswer(Struct):
    rows: Sequence[UsageRow]


class UnbilledAnswer(Struct):
    episodes: Sequence[PricedEpisode]


class MachinesAnswer(Struct):
    machines: Sequence[MachineRow]
    unnamed: Sequence[UnnamedRow]
    notes: Sequence[str]


class ShowbackRow(Struct):
    """It also has each key of `by`, and with `cluster` its `cluster_name`. Null is unknown, or does not apply."""

    account: str
    kind: RowKind
    cpu_seconds: float | None
    memory_gib_seconds: float | None
    amount: Decimal | None
    currency: str | None
    item: str | None


class ShowbackAnswer(Struct):
    period: str
    status: str
    rows: Sequence[ShowbackRow]
    notes: Sequence[str]


class MarginAnswer(Struct):
    clusters: Sequence[Margin]
    notes: Sequence[str]
