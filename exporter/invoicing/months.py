"""The ledger's months: reports of the open ones, and what the closed ones add to them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection

from exporter.errors import InputError
from exporter.invoicing import exceptions, warnings
from exporter.invoicing.closed import ClosedMonths, Render
from exporter.invoicing.credits import CreditBalances, refuse_other_currency
from exporter.invoicing.detail import Detail, Details, details_of
from exporter.invoicing.forecast import month_timelines
from exporter.invoicing.measuring import Measurement
from exporter.invoicing.report import Note, Problem, Report
from exporter.ledger.credits import credits_in_force, read_credits
from exporter.ledger.showback_days import ShowbackDays
from exporter.model.period import Period
from exporter.rating.corrections import corrections
from exporter.rating.lines import Charge, Invoice, invoices
from exporter.rating.money import rounded
from exporter.rating.price_file import decimals_of
from exporter.rating.prices import Prices
from exporter.rating.rate import rate_month, tier_prices
from exporter.rating.review import differing_by_case, refuse_accounts_that_differ_by_case
from exporter.rating.tariff import Tariff
from exporter.usage.records import Records
from exporter.usage.timeline import RULES


class Late(NamedTuple):
    """What a closed month adds to the month that takes its corrections."""

    charges: Sequence[Charge]
    exceptions: Sequence[Problem]
    notes: Sequence[Note]
    leans_on_later_time: bool
    mistake: str | None  # which keeps the charges from being reported


class Months:
    """As one transaction sees them at `now`."""

    def __init__(self, connection: Connection, now: int) -> None:
        self.records = Records(connection, now)
        self.closed = ClosedMonths(connection, self.records)
        self.credits = read_credits(connection)
        self.showback_days = ShowbackDays(connection)
        self._late: dict[Period, Late] = {}
        self._detailed: tuple[Report, dict[str, Detail]] | None = None

    def closed_body(self, period: Period, output_format: str) -> str:
        return self.closed.body(period, output_format)

    def closed_report(self, period: Period) -> Report:
        return self.closed.report(period)

    def report(
        self,
        period: Period,
        prices: Prices | None,
        max_gap: int,
        *,
        forecast: bool = False,
        detailed: bool = False,
    ) -> Report:
        """A closed month keeps the prices that it was closed with. `detailed` prepares `details` in the same pass."""
        if forecast and period != Period.containing(self.records.now):
            raise InputError(f"only the running month, {Period.containing(self.records.now)}, has a forecast")
        if period in self.closed:
            return self.closed.report(period)
        return self.open_report(period, prices, max_gap, forecast=forecast, detailed=detailed)

    def previous(self, report: Report) -> Report:
        """The month before. If that is open, it is priced like this one."""
        period = Period.parse(report.period).previous
        if period in self.closed:
            return self.closed.report(period)
        return self.open_report(period, report.prices, report.max_gap_seconds, checked=False)

    def details(self, report: Report, accounts: Collection[str] | None = None) -> dict[str, Detail]:
        """What lies behind a whole report, for some accounts or all."""
        period = Period.parse(report.period)
        if period in self.closed:
            return self.closed.details(period, accounts)
        if self._detailed and self._detailed[0] is report:
            return {
                name: each for name, each in self._detailed[1].items() if accounts is None or name in accounts
            }
        window = self.records.window(period, report.max_gap_seconds)
        timelines = month_timelines(self.records, window, report.prices, forecast=report.status == "forecast")
        return details_of(timelines, report.prices, accounts)

    def open_report(
        self,
        period: Period,
        prices: Prices | None,
        max_gap: int,
        *,
        forecast: bool = False,
        checked: bool = True,
        detailed: bool = False,
    ) -> Report:
        """Unless it is `checked`, the month is only for comparison, and its mistakes are not this report's."""
        window = self.records.window(period, max_gap)
        details = Details(prices)
        measured = Measurement(
            self.records, window, prices, forecast=forecast, on_timeline=details.add if detailed else None
        )
        charges = rate_month(period, measured.metered(), prices)
        found, warned, notes = measured.exceptions, measured.warnings, measured.notes
        warned += warnings.of_unseen_ends(self.records, window)
        for late in self._late_months() if self.closed.is_corrected_in(period) else ():
            found += [each for each in late.exceptions if not _is_among(each, found)]
            notes += late.notes
        gains, balances = list(measured.join_gains(tier_prices(charges))), CreditBalances(self.credits)
        if prices and checked:
            self._refuse_mistakes(period, prices, {row.account for row in measured.clusters})
        if prices:
            found += [exceptions.missing_price(charge) for charge in charges if charge.line.amount is None]
            charges = self._with_corrections_and_credits(period, charges, balances, prices, max_gap)
            warned += warnings.of_prices(prices, measured.clusters, balances.left, window)
        report = Report(
            period=str(period),
            status="forecast" if forecast else "open",
            clusters=sorted(
                measured.clusters, key=lambda row: (row.account, row.namespace, row.name, row.id)
            ),
            accounts=[_completed(invoice, prices, balances) for invoice in invoices(charges)],
            exceptions=sorted(found, key=_order),
            max_gap_seconds=max_gap,
            prices=prices,
            warnings=sorted(warned, key=_order),
            join_gains=gains,
            rules=RULES,
            notes=notes,
        )
        if detailed:
            self._detailed = report, details.by_account()
        return report

    def close(self, report: Report, accepted_gaps: str | None, render: Render) -> str:
        """Freeze an open report, made in this same writing transaction, and return its checksum."""
        return self.closed.add(report, self.details(report), accepted_gaps, render)

    def may_have_changed(self, period: Period, *, leans_on_later_time: bool = True) -> bool:
        return self.closed.may_have_changed(period, leans_on_later_time=leans_on_later_time)

    def late(self, period: Period) -> Late:
        """Work a closed month out again, and take away all that was charged and accepted for it."""
        if period not in self._late:
            self._late[period] = self._work_out_again(period)
        return self._late[period]

    def _work_out_again(self, period: Period) -> Late:
        stored = self.closed.report(period)
        measured = Measurement(self.records, self.records.window(period), stored.prices)
        due = rate_month(period, measured.metered(), stored.prices, rules=stored.rules)
        later_reports = [self.closed.report(later) for later in self.closed if later >= period]
        charged = [
            each
            for report in later_reports
            for each in report.charges()
            if each.line.period == str(period) and each.line.about != "credit"  # which spans months
        ]
        unpriced = [charge for charge in due if charge.line.amount is None]
        # A discount or minimum cannot be worked out again while some usage has no price, so all stays as charged.
        held = {
            each.account
            for each in unpriced
            if stored.prices and Tariff(stored.prices, each.account).terms_in(period)
        }
        charges = corrections(
            (each for each in due if each.line.amount is not None and each.account not in held),
            (each for each in charged if each.account not in held),
        )
        accepted = [each for report in later_reports for each in report.exceptions]
        told = {note for report in later_reports for note in report.notes}
        corrected = {charge.account for charge in charges}
        return Late(
            charges,
            [
                *exceptions.not_accepted(measured.exceptions, accepted),
                *map(exceptions.late_without_price, unpriced),
            ],
            [note for note in measured.notes if note not in told and note.account in corrected],
            measured.leans_on_later_time,
            _late_account_of_other_case(stored, {row.account for row in measured.clusters}),
        )

    def _late_months(self) -> list[Late]:
        return [self.late(period) for period in self.closed if self.may_have_changed(period)]

    def _with_corrections_and_credits(
        self, period: Period, charges: list[Charge], balances: CreditBalances, prices: Prices, max_gap: int
    ) -> list[Charge]:
        """Go through the months from the first credit to this one, since each leaves the rest to the next."""
        month = min(balances.first_period or period, period)
        needs_corrections = self.closed.is_corrected_in(period) or month < period
        late = (
            [charge for each in self._late_months() for charge in each.charges] if needs_corrections else []
        )
        closed = sorted(each for each in self.closed if each >= month) if month < period else []
        stored = {each: balances.charges_in(self.closed.report(each)) for each in closed}

        def with_corrections(taker: Period, own: Sequence[Charge]) -> list[Charge]:
            return [*own, *(late if self.closed.is_corrected_in(taker) else ())]

        while month < period and month.start <= self.records.now:
            if month in stored:
                later = [stored[each] for each in closed if each > month]
                late += balances.rework(month, stored[month], [*later, late])
            elif balances.has_any_in(month):  # an open month will use up what its present total does
                measured = Measurement(self.records, self.records.window(month, max_gap), prices)
                balances.spend(month, with_corrections(month, rate_month(month, measured.metered(), prices)))
            month = month.next
        charges = with_corrections(period, charges)
        return charges + balances.spend(period, charges)

    def _refuse_mistakes(self, period: Period, prices: Prices, accounts: Collection[str]) -> None:
        refuse_accounts_that_differ_by_case(prices, accounts)
        for late in self._late_months() if self.closed.is_corrected_in(period) else ():
            if late.mistake:
                raise InputError(late.mistake)
        for credit in credits_in_force(self.credits):
            if credit.period == period:
                mend = f"withdraw it with `ledger revoke {credit.id}`"
                refuse_other_currency(credit, Tariff(prices, credit.account), mend)


def _late_account_of_other_case(stored: Report, accounts: set[str]) -> str | None:
    new = accounts - {row.account for row in stored.clusters}
    for name, account in differing_by_case(stored.prices, new) if stored.prices else ():
        return (
            f"{stored.period} was closed with a contract for {name!r}, but now has usage of {account!r}, "
            "which differs only by case; use `ledger amend --account`, or `ledger revoke`"
        )
    return None


def _completed(invoice: Invoice, prices: Prices | None, balances: CreditBalances) -> Invoice:
    contract = prices.accounts.get(invoice.account) if prices else None
    left = balances.left.get((invoice.account, invoice.currency))
    credit_left = rounded(left, decimals_of(invoice.currency)) if left and invoice.currency else None
    return replace(invoice, name=contract.name if contract else None, credit_left=credit_left)


def _order(problem: Problem) -> tuple[str, str, str, str]:
    return problem.subject, problem.id or "", problem.start, problem.kind


def _is_among(problem: Problem, others: Sequence[Problem]) -> bool:
    """Only an amendment that the record contradicts is one exception in several months."""
    return problem.kind == "seen_after_end" and any(
        (each.kind, each.id) == (problem.kind, problem.id) for each in others
    )
