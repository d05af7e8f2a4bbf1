"""The routes that ask the ledger, and the JSON shapes of their answers for the OpenAPI description."""

import io
import time
from collections.abc import Sequence
from decimal import Decimal
from functools import partial

from msgspec import UNSET, Struct, UnsetType
from sqlalchemy import Connection

from exporter.invoicing.months import Months
from exporter.invoicing.report import Report
from exporter.model.accounts import Viewer
from exporter.reports.compare import Comparison
from exporter.reports.deliveries import Deliveries, DeliveriesQuestion
from exporter.reports.machines import MachineRow, MachinesQuestion, UnnamedRow
from exporter.reports.margin import MarginQuestion
from exporter.reports.question import Pricing, Question
from exporter.reports.report import ReportQuestion
from exporter.reports.showback import ShowbackQuestion
from exporter.reports.unbilled import PricedEpisode, UnbilledQuestion
from exporter.reports.usage import UsageQuestion
from exporter.service.prices_in_force import PricesInForce
from exporter.showback.margin import Margin
from exporter.showback.query import RowKind
from exporter.usage.records import TooMuchWorkError
from exporter.web.api.endpoint import Operation, Reply
from exporter.web.errors import RequestError
from exporter.web.ledger_reader import LedgerReader, TooMuchError
from exporter.web.request_queue import RequestQueue

_DEADLINE = 120
MOST_WORK = 2_000_000  # as `Records.spend` counts it
MOST_BYTES = 32 * 2**20
_BY_ACCOUNT = "Ask for one `account` at a time"


class ReportAnswer(Report, frozen=True):
    """A month's report. It has `comparisons` only if `compare` is given."""

    comparisons: Sequence[Comparison] = ()


class UsageRow(Struct):
    """A row also has each key of `by`, and for `cluster` a `namespace` and a `name`. Null is unknown."""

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
    """A row also has each key of `by`, and for `cluster` a `cluster_name`. Null is unknown, or does not apply."""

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


# Each question's JSON form, and how to ask it for less.
_QUESTIONS: dict[type[Question], tuple[type, str]] = {
    ReportQuestion: (ReportAnswer, _BY_ACCOUNT),
    UsageQuestion: (
        UsageAnswer,
        "Ask for less time, a longer `step`, fewer keys in `by`, or one `account` or `cluster`",
    ),
    UnbilledQuestion: (UnbilledAnswer, "Ask for a longer `min-duration`"),
    MachinesQuestion: (MachinesAnswer, "Ask for one `account` or `cluster`"),
    ShowbackQuestion: (ShowbackAnswer, "Ask for fewer keys in `by`, or one `account` or `cluster`"),
    DeliveriesQuestion: (Deliveries, _BY_ACCOUNT),
    MarginQuestion: (MarginAnswer, _BY_ACCOUNT),
}


def ledger_endpoints(ledger: LedgerReader, prices: PricesInForce | None) -> list[Operation]:
    # Fewer than the reader has places, so that slow questions cannot keep the pages out.
    gate = RequestQueue("questions to the ledger", at_once=2, waiting=16, longest_wait=_DEADLINE / 2)

    async def reply(narrower: str, question: Question, viewer: Viewer) -> Reply:
        loaded = prices and prices.current
        pricing = Pricing(loaded.prices, loaded.costs) if loaded else None
        has_bad_file = bool(prices and prices.failure)
        try:
            async with gate:
                job = partial(_reply, question, viewer, pricing, has_bad_file)
                return await ledger.read(job, deadline=_DEADLINE)
        except (TooMuchError, TooMuchWorkError) as error:
            unlimited = f"; or run the command `{question.name}`, which has no limit" * viewer.is_staff
            status, message = (
                (error.status, error.message) if isinstance(error, TooMuchError) else (400, str(error))
            )
            raise RequestError(status, message, f"{narrower}{unlimited}.") from None

    return [
        Operation(kind.name, kind, partial(reply, narrower), shape, kind.is_for_customers)
        for kind, (shape, narrower) in _QUESTIONS.items()
    ]


def _reply(
    question: Question, viewer: Viewer, pricing: Pricing | None, has_bad_file: bool, connection: Connection
) -> Reply:
    months = Months.seen_by(viewer, connection, int(time.time()))
    months.records.work_left = MOST_WORK
    is_affected = has_bad_file and question.reads_prices(months)
    if is_affected and not pricing and question.needs_prices:
        # A script that expects money would take quantities alone for a complete answer.
        advice = "The server's log has the cause. `usage` and closed months need no prices."
        raise RequestError(503, "the server's price file cannot be loaded", advice)
    answer = question.answer(months, pricing)
    body = io.BytesIO()
    for piece in answer.pieces():
        body.write(piece.encode(errors="backslashreplace"))
        if body.tell() > MOST_BYTES:
            raise TooMuchError(400, f"the answer would have more than {MOST_BYTES // 2**20} MiB")
    notes = list(answer.notes)
    if is_affected and pricing and viewer.is_staff:
        notes.append("the price file has changed but cannot be loaded, so the prices from before apply")
    return Reply(body.getvalue(), answer.file_name, notes)
