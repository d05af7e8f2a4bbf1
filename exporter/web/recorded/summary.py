"""A month's figures as the pages add them up: never across currencies, and unknown if any part is."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction

from attrs import frozen
from msgspec.structs import replace

from exporter.invoicing.months import Months
from exporter.invoicing.problems import Group, grouped
from exporter.invoicing.report import ClusterUsage, Report
from exporter.model.period import Period
from exporter.model.spans import HOUR
from exporter.rating.prices import Prices
from exporter.rating.tariff import Tariff
from exporter.reports.question import Pricing
from exporter.reports.report import ReportQuestion
from exporter.usage.billed import DEFAULT_MAX_GAP
from exporter.web.wording import ShownFigure

Totals = Mapping[tuple[str, str | None], Decimal | None]  # by account and currency


@frozen
class MonthSummary:
    report: Report  # It lacks its invoices' lines, which are most of its size.
    problems: Sequence[tuple[bool, Group]]  # the exceptions first, each with whether it is one
    with_exceptions: frozenset[str]  # accounts
    clusters: Mapping[str, Sequence[ClusterUsage]]  # by account
    totals: Totals

    @property
    def is_on_record(self) -> bool:
        """False for an open month with no clusters, which is from before the record began."""
        return self.report.status == "closed" or bool(self.report.clusters)


def summarise(
    months: Months, pricing: Pricing | None, period: Period, forecast: bool = False
) -> MonthSummary:
    return _summary_of(ReportQuestion(period=period, forecast=forecast).result(months, pricing))


def summarise_month_before(months: Months, _pricing: Pricing | None, closed: Period) -> MonthSummary:
    """Summarise the month before a closed one. If it is open, it takes the closed month's prices."""
    return _summary_of(months.previous(months.report(closed, None, DEFAULT_MAX_GAP)))


def _summary_of(report: Report) -> MonthSummary:
    clusters, payers = defaultdict[str, list[ClusterUsage]](list), report.accounts_by_cluster()
    for row in report.clusters:
        clusters[row.account].append(row)
    with_exceptions = set[str]()
    for problem in report.exceptions:
        with_exceptions |= set(problem.accounts or payers[problem.id or ""])
    return MonthSummary(
        replace(report, accounts=[replace(invoice, lines=()) for invoice in report.accounts]),
        [(True, group) for group in grouped(report.exceptions)]
        + [(False, group) for group in grouped(report.warnings)],
        frozenset(with_exceptions),
        dict(clusters),
        {(invoice.account, invoice.currency): invoice.total for invoice in report.accounts},
    )


def vcpu_hours(rows: Sequence[ClusterUsage]) -> ShownFigure:
    hours = Fraction(sum(row.vcpu_seconds for row in rows), HOUR)
    return ShownFigure.of(hours, whole=not any(row.incomplete_seconds for row in rows))


def unbilled_vcpu_hours(rows: Sequence[ClusterUsage]) -> ShownFigure | None:
    """None if no Node was ever compared with a bill, and only a floor unless all the time was observed."""
    known = [row.unbilled_vcpu_seconds for row in rows if row.unbilled_vcpu_seconds is not None]
    unseen = any(row.estimated_seconds or row.incomplete_seconds or row.amended_seconds for row in rows)
    is_whole = len(known) == len(rows) and not unseen
    return ShownFigure.of(Fraction(sum(known), HOUR), whole=is_whole) if known else None


@frozen
class Budget:
    amount: Decimal
    currency: str
    expected: Decimal | None  # for the whole month

    @classmethod
    def of(
        cls, prices: Prices | None, account: str, currency: str | None, expected: Decimal | None
    ) -> "Budget | None":
        contract = prices.accounts.get(account) if prices else None
        if (
            not (prices and contract)
            or contract.budget is None
            or Tariff(prices, account).currency != currency
        ):
            return None
        return cls(contract.budget, currency, expected)

    @property
    def is_passed(self) -> bool:
        return self.expected is not None and self.expected > self.amount

    @property
    def percent(self) -> int | None:
        """The expected total in percent of the budget. Rounding never hides that the budget is passed."""
        if self.expected is None or not self.amount:
            return None
        share = round(100 * Fraction(self.expected) / Fraction(self.amount))
        return max(share, 101) if self.is_passed else share
