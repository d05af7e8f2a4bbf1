"""Closing a month, and the guards on it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal

from attrs import evolve, frozen
from msgspec import UNSET
from msgspec.structs import replace
from sqlalchemy import Connection

from exporter.invoicing.closed import texts_of
from exporter.invoicing.detail import Detail
from exporter.invoicing.months import Months
from exporter.invoicing.report import Problem, Report
from exporter.invoicing.same_prices import charged_differently, with_a_minimum
from exporter.invoicing.statement import numbered
from exporter.invoicing.tracing import corrected_details
from exporter.invoicing.unclosed import known_times
from exporter.invoicing.warnings import stops_strict
from exporter.ledger.closings import Closing, PackedText, checksum, save_closing
from exporter.ledger.database import Database
from exporter.ledger.decisions import decisions
from exporter.model.accounts import Accounts
from exporter.model.display import counted
from exporter.model.period import Period
from exporter.model.spans import Span
from exporter.model.times import format_time, parse_time
from exporter.rating.prices import Prices
from exporter.usage.billed import DEFAULT_MAX_GAP
from exporter.usage.query import digests
from exporter.usage.records import Records
from exporter.usage.rolling_up import settle

Render = Callable[[Report, Mapping[str, Detail]], Iterable[tuple[str, str]]]  # the names and texts to store


Status = Literal["closed", "closed_already", "can_close", "not_due", "before_ledger", "refused"]
# These leave in doubt only how much a known payer owes, which a correction can put right.
_DEFERRABLE = {
    "incomplete",
    "no_history",
    "duplicate_id",
    "seen_after_end",
    "unmetered",
    "late_without_price",
}


@frozen
class CloseRequest:
    prices: Prices
    max_gap: int
    accept_gaps: str | None = None
    strict: bool = False
    author: str | None = None
    defer_gaps: bool = False


@frozen
class CloseResult:
    status: Status
    report: Report | None = None  # if the month was worked out
    reason: str | None = None  # why this run did not close the month
    checksum: str | None = None  # if it is closed now
    previous: Report | None = None  # in a dry run, the month before
    skipped: Period | None = None  # the first open month between the latest closed one and this

    @property
    def refusal(self) -> str | None:
        return self.reason if self.status == "refused" else None


def try_closing(connection: Connection, period: Period, request: CloseRequest, now: int) -> CloseResult:
    """What `close_month` would do, with the previous month's report for comparison. Nothing is stored."""
    months = Months(connection, now)
    outcome = _examine(months, period, request)
    return evolve(outcome, previous=outcome.report and months.previous(outcome.report))


def close_month(
    database: Database, period: Period, request: CloseRequest, now: int, render: Render
) -> CloseResult:
    """Close the month unless it is refused. What exporters record for it meanwhile becomes a correction."""
    with database.reading() as connection:
        if outcome := _nothing_to_close(Months(connection, now), period, request.prices):
            return outcome
    settle(database, now, until=period.end)
    with database.reading() as connection:
        months = Months(connection, now)
        outcome = _examine(months, period, request)
        if outcome.report is None or outcome.refusal:
            return outcome
        closing = closing_of(months, outcome.report, request, render)
    with database.writing() as connection:
        if decisions(connection) != closing.made_after:
            reason = "somebody amended, credited, charged or closed the ledger meanwhile; run this again"
            found = _nothing_to_close(Months(connection, now), period, request.prices)
            return found or CloseResult("refused", reason=reason)
        save_closing(database, connection, closing)
    if request.max_gap != DEFAULT_MAX_GAP:
        settle(database, now, until=period.end)
    digest = next(text.checksum for text in closing.texts if text.name == "json")
    return evolve(outcome, status="closed", checksum=digest)


def closing_of(months: Months, report: Report, request: CloseRequest, render: Render) -> Closing:
    """All that must be stored to close the month of this open report."""
    period, records = Period.parse(report.period), months.records
    closed = replace(
        report,
        status="closed",
        closed_at=format_time(records.now),
        accepted_gaps=request.accept_gaps,
        accounts=numbered(report),
        author=request.author or UNSET,
    )
    details = months.details(report)
    texts = [*texts_of(closed, details), *(PackedText.of(*named) for named in render(closed, details))]
    texts += corrected_details(records, months.closed, report)
    charged = [period, *(months.closed if months.closed.corrected_in == period else ())]
    usage = {
        month: digests(records, records.window(month, report.max_gap_seconds))
        | dict.fromkeys(_deferred_clusters(records, report.exceptions, month), "deferred")
        for month in charged
    }
    return Closing(period, report.max_gap_seconds, texts, usage, decisions(records.connection))


def _examine(months: Months, period: Period, request: CloseRequest) -> CloseResult:
    if outcome := _nothing_to_close(months, period, request.prices):
        return outcome
    report = months.open_report(period, request.prices, request.max_gap)
    if request.defer_gaps:
        report = replace(report, exceptions=_deferred(report.exceptions))
    refusal = _refusal(report, period, request, months.records.now)
    return CloseResult(
        "refused" if refusal else "can_close", report, refusal, skipped=_skipped(months, period)
    )


def _nothing_to_close(months: Months, period: Period, prices: Prices) -> CloseResult | None:
    if period in months.closed:
        return _closed_before(months, period, prices)
    # A scheduled job asks for last month from its first day on. Closing that would charge for unseen time.
    is_first = period == Period.containing(months.records.now).previous and not months.closed
    if is_first and all(start >= period.end for start in known_times(months)):
        return CloseResult("before_ledger", reason="it ended before the ledger's first record")
    return None


def _closed_before(months: Months, period: Period, prices: Prices) -> CloseResult:
    stored = checksum(months.closed.body(period, "json"))
    reason = f"it is closed already, with checksum sha256:{stored}"
    billed = {row.account for row in months.closed.report(period).clusters} or {""}
    as_closed = months.closed.prices(period)
    billed |= with_a_minimum(prices, period) | with_a_minimum(as_closed, period)
    differing = charged_differently(prices, as_closed, period, billed)
    # Once a wrong price is put right, the file that a scheduled job reads has the right one.
    for in_force, accounts in months.closed.prices_in_force(period, differing):
        differing -= accounts - charged_differently(prices, in_force, period, accounts)
    if differing:
        whose = f" for {name!r}" if (name := max(differing)) else ""
        reason += f", and with other prices{whose}; `ledger rerate` prices a closed month again"
    return CloseResult("refused" if differing else "closed_already", reason=reason, checksum=stored)


def _skipped(months: Months, period: Period) -> Period | None:
    first_open = months.closed.corrected_in
    return first_open if first_open and first_open < period else None


def _refusal(report: Report, period: Period, request: CloseRequest, now: int) -> str | None:
    if now < period.end:
        return f"the month has not ended; it ends at {format_time(period.end)}"
    if any(problem.kind == "no_price" for problem in report.exceptions):
        return "some of its usage has no price"
    left = [problem for problem in report.exceptions if not problem.deferred]
    if left and not request.accept_gaps:
        why = " about who pays, which cannot be deferred" if request.defer_gaps else ""
        return f"it has {counted(len(left), 'exception')}{why}; fix each, or give --accept-gaps REASON"
    if request.strict and (warnings := list(filter(stops_strict, report.warnings))):
        return f"it has {counted(len(warnings), 'warning')}; fix each, or leave out --strict"
    return None


def _deferred(exceptions: Iterable[Problem]) -> list[Problem]:
    """Mark the exceptions that can be deferred. They show again until they are fixed or accepted."""
    return [
        replace(problem, deferred=True) if problem.kind in _DEFERRABLE else problem for problem in exceptions
    ]


def _deferred_clusters(records: Records, exceptions: Iterable[Problem], month: Period) -> Iterator[str]:
    """The clusters with a deferred exception in the month, which must be checked again even if nothing changes."""
    for problem in (problem for problem in exceptions if problem.deferred):
        time = Span(parse_time(problem.start), parse_time(problem.end))
        # A cluster may be seen long after the time that this exception names.
        if time.overlaps(month.start, month.end) or (
            problem.kind == "seen_after_end" and time.start < month.end
        ):
            yield from [problem.id] if problem.id else records.clusters_of(Accounts.named(problem.accounts))
