"""The closed months: what is stored of each, and whether the record has changed since."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from exporter.invoicing.detail import Detail, details_of
from exporter.invoicing.forecast import month_timelines
from exporter.invoicing.format_1 import with_rates
from exporter.invoicing.report import Report
from exporter.ledger import closings
from exporter.model.period import Period
from exporter.model.times import format_time, parse_time
from exporter.rating.prices import Prices
from exporter.usage.records import Records
from exporter.usage.timeline import Window

Render = Callable[[Report], Mapping[str, str]]  # the texts to store, by name
_DETAIL = "detail:"
STATEMENT = "statement:"  # before an account, this names the stored JSON of its statement


class ClosedMonths:
    """It holds their periods, in order."""

    def __init__(self, connection: Connection, records: Records) -> None:
        self._connection = connection
        self._records = records
        self._digests = records.closed
        self._reports: dict[Period, Report] = {}

    def __iter__(self) -> Iterator[Period]:
        return iter(self._digests)

    def __len__(self) -> int:
        return len(self._digests)

    def __contains__(self, period: object) -> bool:
        return period in self._digests

    def is_corrected_in(self, period: Period) -> bool:
        """Corrections go into the month after the latest closed one."""
        return bool(self._digests) and period == max(self._digests).next

    def body(self, period: Period, name: str) -> str:
        return closings.closed_body(self._connection, period, name)

    def statement_json(self, period: Period, account: str) -> str:
        """Format 1 stored none."""
        return self.body(period, STATEMENT + account)

    def report(self, period: Period) -> Report:
        if period not in self._reports:
            report = self._reports[period] = msgspec.json.decode(self.body(period, "json"), type=Report)
            if report.rules == 1:
                self._reports[period] = with_rates(report, self._prices_of)
        return self._reports[period]

    def details(self, period: Period, accounts: Collection[str] | None) -> dict[str, Detail]:
        report = self.report(period)
        wanted = {row.account for row in report.clusters if accounts is None or row.account in accounts}
        if report.rules > 1:
            return {
                each: msgspec.json.decode(self.body(period, _DETAIL + each), type=Detail) for each in wanted
            }
        # Format 1 stored no detail. The record without later amendments is as near to it as can be had.
        records, closed_at = Records(self._connection, self._records.now), parse_time(report.closed_at or "")
        for amendments in records.amendments.values():
            amendments[:] = [each for each in amendments if each.made_at <= closed_at]
        billed = {(row.account, row.id) for row in report.clusters}
        found = details_of(
            month_timelines(records, records.window(period), report.prices), report.prices, wanted
        )
        return {
            account: replace(
                detail, clusters=[each for each in detail.clusters if (account, each.id) in billed]
            )
            for account, detail in found.items()
        }

    def add(
        self, report: Report, details: Mapping[str, Detail], accepted_gaps: str | None, render: Render
    ) -> str:
        """Store an open report as closed, and return its checksum."""
        period, records = Period.parse(report.period), self._records
        if not self._digests or self.is_corrected_in(period):
            digests = {each: self._lives_digest(records.window(each)) for each in self}
            closings.mark_corrected(self._connection, digests)
        closed = replace(
            report, status="closed", closed_at=format_time(records.now), accepted_gaps=accepted_gaps
        )
        bodies = {_DETAIL + account: msgspec.json.encode(each).decode() for account, each in details.items()}
        bodies |= render(closed)
        digest = self._lives_digest(records.window(period, report.max_gap_seconds))
        closings.save_closing(self._connection, period, digest, bodies)
        return closings.checksum(bodies["json"])

    def may_have_changed(self, period: Period, *, leans_on_later_time: bool = True) -> bool:
        """False only if nothing that bears on the month is new since corrections were last charged."""
        window = self._records.window(period)
        since = closings.changed_since(self._connection)
        if since is not None and since < (window.reach[1] if leans_on_later_time else window.end):
            return True
        return self._lives_digest(window) != self._digests[period]

    def _prices_of(self, period: str) -> Prices:
        prices = self.report(Period.parse(period)).prices
        assert prices, "a month cannot close without prices"
        return prices

    def _lives_digest(self, window: Window) -> str:
        """Covers all that a month's charges depend on besides intervals and amendments."""
        since, until = window.reach
        lives = sorted(
            (
                life.id,
                life.first_account,
                max(each.start, since),
                min(each.end, until),
                min(each.meter_end, each.end, until),
            )
            for life in self._records.lives(window)
            for each in life.existences
            if each.overlaps(window.start, window.end)
        )
        return hashlib.sha256(msgspec.json.encode(lives)).hexdigest()
