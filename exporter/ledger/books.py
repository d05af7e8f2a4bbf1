"""Reports, closing and corrections."""

import hashlib
from collections.abc import Callable, Mapping
from functools import cached_property

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from exporter.ledger.rules.invoice import Charge, corrections, invoices, price_usage
from exporter.ledger.rules.period import Period
from exporter.ledger.rules.prices import Prices
from exporter.ledger.rules.problems import cluster_problems, late_without_price, missing_price
from exporter.ledger.rules.report import Problem, Report
from exporter.ledger.rules.timeline import Window
from exporter.ledger.rules.usage import Usage
from exporter.ledger.store import closings
from exporter.ledger.store.reading import Records
from exporter.model.times import format_time


class Books:
    """The ledger's months, as one transaction sees them at `now`."""

    def __init__(self, connection: Connection, now: int) -> None:
        self._connection = connection
        self._now = now
        self.closed = closings.closed_periods(connection)

    @cached_property
    def records(self) -> Records:
        return Records(self._connection)

    def window(self, period: Period, max_gap: int) -> Window:
        return Window(period.start, period.end, max_gap, self._now)

    def closed_body(self, period: Period, output_format: str) -> str:
        return closings.closed_body(self._connection, period, output_format)

    def closed_report(self, period: Period) -> Report:
        return closings.closed_report(self._connection, period)

    def open_report(self, period: Period, prices: Prices | None, max_gap: int) -> Report:
        usage, problems = self._measure(period, prices, max_gap)
        charges = price_usage(str(period), usage.metered, prices)
        if prices:
            problems += [missing_price(charge) for charge in charges if charge.line.amount is None]
        if prices and self._takes_corrections(period):
            for closed in filter(self.may_have_changed, self.closed):
                late, unpriced = self.corrections(closed)
                charges += late
                problems += map(late_without_price, unpriced)
        return Report(
            period=str(period),
            status="open",
            clusters=sorted(usage.clusters, key=lambda row: (row.account, row.namespace, row.name, row.id)),
            accounts=invoices(charges),
            exceptions=sorted(problems, key=lambda each: (each.subject, each.id or "", each.start)),
            max_gap_seconds=max_gap,
            prices=prices,
        )

    def close(
        self, report: Report, accepted_gaps: str | None, render: Callable[[Report], Mapping[str, str]]
    ) -> str:
        """Freeze an open report, made in this same writing transaction, and return its checksum."""
        period = Period.parse(report.period)
        if not self.closed or self._takes_corrections(period):
            digests = {each: self._lives_digest(each, self._max_gaps[each]) for each in self.closed}
            closings.mark_corrected(self._connection, digests)
        bodies = render(
            replace(report, status="closed", closed_at=format_time(self._now), accepted_gaps=accepted_gaps)
        )
        digest = self._lives_digest(period, report.max_gap_seconds)
        closings.save_closing(self._connection, period, digest, bodies)
        return closings.checksum(bodies["json"])

    def may_have_changed(self, period: Period) -> bool:
        """False only if nothing that bears on a closed month is new since corrections were last charged."""
        max_gap = self._max_gaps[period]
        since = closings.changed_since(self._connection)
        if since is not None and since < self.window(period, max_gap).reach[1]:
            return True
        return self._lives_digest(period, max_gap) != self.closed[period]

    def corrections(self, period: Period) -> tuple[list[Charge], list[Charge]]:
        """What is still to be charged for a closed month, and its late usage that has no stored price."""
        stored = self.closed_report(period)
        assert stored.prices, "a month cannot close without prices"
        usage, _ = self._measure(period, stored.prices, stored.max_gap_seconds)
        due = price_usage(stored.period, usage.metered, stored.prices)
        charged = [
            Charge(invoice.account, invoice.currency, line)
            for later in self.closed
            if later >= period
            for invoice, line in self.closed_report(later).lines()
            if line.period == stored.period
        ]
        priced = [charge for charge in due if charge.line.amount is not None]
        unpriced = [charge for charge in due if charge.line.amount is None]
        return corrections(priced, charged, stored.prices.decimals), unpriced

    @cached_property
    def _max_gaps(self) -> dict[Period, int]:
        return {period: self.closed_report(period).max_gap_seconds for period in self.closed}

    def _takes_corrections(self, period: Period) -> bool:
        return bool(self.closed) and period == max(self.closed).next

    def _measure(self, period: Period, prices: Prices | None, max_gap: int) -> tuple[Usage, list[Problem]]:
        window = self.window(period, max_gap)
        usage = Usage(period.start, period.end, [rate.since for rate in prices.all_rates()] if prices else [])
        problems: list[Problem] = []
        for timeline in self.records.timelines(window):
            usage.add(timeline)
            problems += cluster_problems(timeline, window)
        return usage, problems

    def _lives_digest(self, period: Period, max_gap: int) -> str:
        """Covers all that a month's charges depend on besides intervals and amendments."""
        since, until = self.window(period, max_gap).reach
        lives = sorted(
            (
                life.id,
                life.first_account,
                max(life.start, since),
                min(life.end, until),
                min(life.meter_end, until),
            )
            for life in self.records.lives.values()
            if life.start < period.end and life.end > period.start
        )
        return hashlib.sha256(msgspec.json.encode(lives)).hexdigest()
