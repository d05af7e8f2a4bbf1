"""Closing a month, and the guards on it."""

from attrs import frozen
from sqlalchemy import Connection

from exporter.invoicing.closed import Render
from exporter.invoicing.months import Months
from exporter.invoicing.report import Report
from exporter.ledger.closings import checksum
from exporter.model.display import counted
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.rating.prices import Prices


@frozen
class CloseRequest:
    prices: Prices
    max_gap: int
    accept_gaps: str | None = None
    strict: bool = False


@frozen
class Outcome:
    report: Report | None  # None if the month was closed before
    refusal: str | None
    checksum: str | None = None  # if it is closed now
    previous: Report | None = None  # in a dry run, the month before
    skipped: Period | None = None  # the first open month between the latest closed one and this


def close_month(
    connection: Connection,
    period: Period,
    request: CloseRequest,
    now: int,
    render: Render | None,
) -> Outcome:
    """`render` gives the texts to store. Without it this is a dry run."""
    months = Months(connection, now)
    if period in months.closed:
        stored = checksum(months.closed_body(period, "json"))
        return Outcome(None, f"it is closed already, with checksum sha256:{stored}", stored)
    report = months.open_report(period, request.prices, request.max_gap, detailed=render is not None)
    refusal = _refusal(report, period, request, now)
    skipped = max(months.closed).next if months.closed and max(months.closed).next < period else None
    if render is None:
        return Outcome(report, refusal, previous=months.previous(report), skipped=skipped)
    if refusal:
        return Outcome(report, refusal)
    return Outcome(report, None, months.close(report, request.accept_gaps, render), skipped=skipped)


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
