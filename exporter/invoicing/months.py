"""The ledger's months, open or closed."""

from collections.abc import Collection

from sqlalchemy import Connection

from exporter.errors import InputError
from exporter.invoicing.closed import ClosedMonths
from exporter.invoicing.detail import Detail, Details, details_of
from exporter.invoicing.forecast import month_timelines
from exporter.invoicing.measuring import Measurement
from exporter.invoicing.open_month import OpenMonths
from exporter.invoicing.report import Report
from exporter.invoicing.slices import narrowed
from exporter.ledger.credits import read_credits
from exporter.ledger.showback_days import ShowbackDays
from exporter.model.accounts import ALL_ACCOUNTS, Accounts
from exporter.model.period import Period
from exporter.rating.prices import Prices
from exporter.usage.records import Records


class Months:
    """As one transaction sees them at `now`.

    Given an `account`, a report costs only what that account's clusters do. It then has no invoice of another,
    and of other accounts only the rows for those same clusters.
    """

    def __init__(self, connection: Connection, now: int) -> None:
        self.records = Records(connection, now)
        self.closed = ClosedMonths(connection, self.records)
        self.credits = read_credits(connection)
        self.showback_days = ShowbackDays(connection)
        self._open: dict[Accounts, OpenMonths] = {}
        self._detailed: tuple[Report, dict[str, Detail]] | None = None

    def report(
        self,
        period: Period,
        prices: Prices | None,
        max_gap: int,
        *,
        account: str | None = None,
        forecast: bool = False,
        detailed: bool = False,
        checked: bool = True,
    ) -> Report:
        """A closed month keeps the prices that it was closed with. `detailed` prepares `details` in the same pass."""
        if forecast and period != Period.containing(self.records.now):
            raise InputError(f"only the running month, {Period.containing(self.records.now)}, has a forecast")
        if period in self.closed:
            return _of_account(self.closed.report(period, Accounts.one_or_all(account)), account)
        return self.open_report(
            period, prices, max_gap, account=account, forecast=forecast, detailed=detailed, checked=checked
        )

    def previous(self, report: Report, account: str | None = None) -> Report:
        """The month before. If that is open, it is priced like this one."""
        period = Period.parse(report.period).previous
        return self.report(period, report.prices, report.max_gap_seconds, account=account, checked=False)

    def details(self, report: Report, accounts: Collection[str] | None = None) -> dict[str, Detail]:
        """What lies behind a report, for some of its accounts or all."""
        period = Period.parse(report.period)
        if period in self.closed:
            return self.closed.details(report, accounts)
        if self._detailed and self._detailed[0] is report:
            return {
                name: each for name, each in self._detailed[1].items() if accounts is None or name in accounts
            }
        window = self.records.window(period, report.max_gap_seconds)
        chosen = ALL_ACCOUNTS if accounts is None else Accounts.named(accounts)
        is_forecast = report.status == "forecast"
        timelines = month_timelines(self.records, window, report.prices, chosen, forecast=is_forecast)
        return details_of(timelines, report.prices, accounts)

    def open_report(
        self,
        period: Period,
        prices: Prices | None,
        max_gap: int,
        *,
        account: str | None = None,
        forecast: bool = False,
        detailed: bool = False,
        checked: bool = True,
    ) -> Report:
        """As the record stands now, even if the month is closed."""
        accounts = Accounts.one_or_all(account)
        if accounts not in self._open:
            self._open[accounts] = OpenMonths(self.records, self.closed, self.credits, accounts)
        window = self.records.window(period, max_gap)
        details = Details(prices, None if account is None else [account])
        on_timeline = details.add if detailed else None
        measured = Measurement(
            self.records, window, prices, accounts, forecast=forecast, on_timeline=on_timeline
        )
        report = _of_account(self._open[accounts].report(period, measured, checked=checked), account)
        if detailed:
            self._detailed = report, details.by_account()
        return report


def _of_account(report: Report, account: str | None) -> Report:
    return report if account is None else narrowed(report, account)
