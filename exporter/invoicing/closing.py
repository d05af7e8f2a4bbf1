"""Closing a month, and the guards on it."""

from collections.abc import Callable, Iterable, Mapping

from attrs import frozen
from msgspec import UNSET
from msgspec.structs import replace
from sqlalchemy import Connection

from exporter.invoicing.closed import texts_of
from exporter.invoicing.detail import Detail
from exporter.invoicing.months import Months
from exporter.invoicing.report import Report
from exporter.invoicing.statement import numbered
from exporter.ledger.closings import Closing, PackedText, checksum, decisions, save_closing
from exporter.ledger.database import Database
from exporter.model.display import counted
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.rating.prices import Prices
from exporter.usage.billed import DEFAULT_MAX_GAP
from exporter.usage.query import digests
from exporter.usage.settling import settle

Render = Callable[[Report, Mapping[str, Detail]], Iterable[tuple[str, str]]]  # the names and texts to store


@frozen
class CloseRequest:
    prices: Prices
    max_gap: int
    accept_gaps: str | None = None
    strict: bool = False
    author: str | None = None


@frozen
class Outcome:
    report: Report | None  # None if the month was closed before, or the ledger changed meanwhile
    refusal: str | None
    checksum: str | None = None  # if it is closed now
    previous: Report | None = None  # in a dry run, the month before
    skipped: Period | None = None  # the first open month between the latest closed one and this


def try_closing(connection: Connection, period: Period, request: CloseRequest, now: int) -> Outcome:
    """A dry run."""
    months = Months(connection, now)
    if period in months.closed:
        return _closed_before(months, period)
    report = months.open_report(period, request.prices, request.max_gap)
    refusal = _refusal(report, period, request, now)
    return Outcome(report, refusal, previous=months.previous(report), skipped=_skipped(months, period))


def close_month(
    database: Database, period: Period, request: CloseRequest, now: int, render: Render
) -> Outcome:
    """Exporters go on writing while the month is worked out. What they add to it becomes a correction."""
    settle(database, now, until=period.end)
    with database.reading() as connection:
        months = Months(connection, now)
        if period in months.closed:
            return _closed_before(months, period)
        report = months.open_report(period, request.prices, request.max_gap)
        if refusal := _refusal(report, period, request, now):
            return Outcome(report, refusal)
        closing = closing_of(months, report, request, render)
    with database.writing() as connection:
        if decisions(connection) != closing.made_after:
            return Outcome(None, "somebody amended, credited or closed the ledger meanwhile; run this again")
        save_closing(database, connection, closing)
    if request.max_gap != DEFAULT_MAX_GAP:
        settle(database, now, until=period.end)
    digest = next(each.checksum for each in closing.texts if each.name == "json")
    return Outcome(report, None, digest, skipped=_skipped(months, period))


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
    charged = [period, *(months.closed if months.closed.corrected_in == period else ())]
    usage = {month: digests(records, records.window(month, report.max_gap_seconds)) for month in charged}
    return Closing(period, report.max_gap_seconds, texts, usage, decisions(records.connection))


def _closed_before(months: Months, period: Period) -> Outcome:
    stored = checksum(months.closed.body(period, "json"))
    return Outcome(None, f"it is closed already, with checksum sha256:{stored}", stored)


def _skipped(months: Months, period: Period) -> Period | None:
    first_open = months.closed.corrected_in
    return first_open if first_open and first_open < period else None


def _refusal(report: Report, period: Period, request: CloseRequest, now: int) -> str | None:
    if now < period.end:
        return f"the month has not ended; it ends at {format_time(period.end)}"
    if any(each.kind == "no_price" for each in report.exceptions):
        return "some of its usage has no price"
    if report.exceptions and not request.accept_gaps:
        return (
            f"it has {counted(len(report.exceptions), 'exception')}; mend each, or give --accept-gaps REASON"
        )
    if report.warnings and request.strict:
        return f"it has {counted(len(report.warnings), 'warning')}; mend each, or leave out --strict"
    return None
