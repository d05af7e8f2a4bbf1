"""The ledger's months, open or closed."""

from collections.abc import Collection, Iterator, Mapping, Set

from msgspec.structs import replace
from sqlalchemy import Connection

from exporter.errors import InputError
from exporter.invoicing.closed import ClosedMonths
from exporter.invoicing.detail import Detail, details_of
from exporter.invoicing.measuring import Measurement
from exporter.invoicing.open_month import OpenMonths
from exporter.invoicing.report import Problem, Report
from exporter.invoicing.statement import for_customer, statements
from exporter.ledger.credits import Credit, OneOff, read_sums
from exporter.ledger.showback_days import ShowbackDays
from exporter.model.accounts import ALL_ACCOUNTS, Accounts, Viewer
from exporter.model.period import Period
from exporter.progress import tracked
from exporter.rating.prices import Prices
from exporter.usage.records import Records

_DETAILS_AT_ONCE = 100


class Months:
    """All months as one transaction sees them at `now`. A method that is given an `account` reads no other.

    A customer's reports hold its own accounts, and nothing that is only the provider's business.
    """

    def __init__(self, connection: Connection, now: int, records: Records | None = None) -> None:
        self.records = records or Records(connection, now)
        self.closed = ClosedMonths(self.records)
        self.credits = read_sums(connection, Credit)
        self.one_offs = read_sums(connection, OneOff)
        self.showback_days = ShowbackDays(connection)

    @classmethod
    def seen_by(cls, viewer: Viewer, connection: Connection, now: int) -> "Months":
        return cls(connection, now, Records(connection, now, viewer=viewer))

    def report(
        self,
        period: Period,
        prices: Prices | None,
        max_gap: int,
        *,
        account: str | None = None,
        forecast: bool = False,
        checked: bool = True,
    ) -> Report:
        """The month's report. A closed month's is the stored one, whatever `prices` and `max_gap` are."""
        if forecast and period != Period.containing(self.records.now):
            raise InputError(f"only the running month, {Period.containing(self.records.now)}, has a forecast")
        if period in self.closed:
            return self._visible(self.closed.report(period, self.records.viewer.scope(account)), account)
        return self.open_report(period, prices, max_gap, account=account, forecast=forecast, checked=checked)

    def previous(self, report: Report, account: str | None = None) -> Report:
        """The report of the month before `report`. If that month is open, it gets the same prices."""
        period = Period.parse(report.period).previous
        return self.report(period, report.prices, report.max_gap_seconds, account=account, checked=False)

    def statements(self, report: Report) -> dict[str, Report]:
        """Each account's statement. For a closed month, these are the stored ones."""
        found = self.closed.statements(report) if report.status == "closed" else statements(report)
        if self.records.viewer.is_staff:
            return found
        return {account: for_customer(statement) for account, statement in found.items()}

    def details(self, report: Report, accounts: Collection[str] | None = None) -> dict[str, Detail]:
        """The daily usage behind a report, by account, for some accounts or all."""
        period = Period.parse(report.period)
        if period in self.closed:
            return self.closed.details(report, accounts)
        window = self.records.window(period, report.max_gap_seconds)
        scope = ALL_ACCOUNTS if accounts is None else Accounts.named(accounts)
        return details_of(self.records, window, report.prices, scope, forecast=report.status == "forecast")

    def each_detail(
        self, report: Report, accounts: Collection[str], known: Mapping[str, Detail] | None = None
    ) -> Iterator[tuple[str, Detail]]:
        """Each account with its detail, in order. Unless they are `known`, few are read at a time to save memory."""
        ordered = sorted(accounts)
        for start in tracked(range(0, len(ordered), _DETAILS_AT_ONCE), "Reading invoices"):
            batch = ordered[start : start + _DETAILS_AT_ONCE]
            details = self.details(report, set(batch)) if known is None else known
            yield from ((account, details.get(account, Detail())) for account in batch)

    def open_report(
        self,
        period: Period,
        prices: Prices | None,
        max_gap: int,
        *,
        account: str | None = None,
        forecast: bool = False,
        checked: bool = True,
    ) -> Report:
        """The month's report from the record as it stands now, even if the month is closed."""
        scope, window = self.records.viewer.scope(account), self.records.window(period, max_gap)
        measured = Measurement(self.records, window, prices, scope, forecast=forecast)
        months = OpenMonths(self.records, self.closed, self.credits, self.one_offs, scope)
        return self._visible(months.report(period, measured, checked=checked), account)

    def _visible(self, report: Report, account: str | None) -> Report:
        viewer = self.records.viewer
        if (accounts := viewer.narrowed(account)) is not None:
            report = _of_accounts(report, accounts)
        if viewer.is_staff:
            return report
        rows = [
            replace(row, namespace="") if self.records.names_hidden_account(row.namespace) else row
            for row in report.clusters
        ]
        return for_customer(replace(report, clusters=rows))


def _of_accounts(report: Report, accounts: Set[str]) -> Report:
    """Narrow a report to exactly these accounts. A scope ignores case, and does not filter stored exceptions."""
    rows = [row for row in report.clusters if row.account in accounts]
    ids = {row.id for row in rows}

    def concerns_them(problem: Problem) -> bool:
        return not accounts.isdisjoint(problem.accounts) if problem.accounts else problem.id in ids

    return replace(
        report,
        clusters=rows,
        accounts=[invoice for invoice in report.accounts if invoice.account in accounts],
        exceptions=list(filter(concerns_them, report.exceptions)),
        warnings=list(filter(concerns_them, report.warnings)),
        join_gains=[gain for gain in report.join_gains if gain.account in accounts],
        notes=[note for note in report.notes if note.account in accounts],
    )
