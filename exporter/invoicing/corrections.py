"""Works out the corrections of closed months, which go into the next open month."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exporter.invoicing import blockers
from exporter.invoicing.closed import ClosedMonths
from exporter.invoicing.measuring import Measurement
from exporter.invoicing.report import Note, Problem, Report
from exporter.invoicing.tracing import traced
from exporter.model.accounts import Accounts
from exporter.model.period import Period
from exporter.rating.corrections import corrections
from exporter.rating.lines import Charge
from exporter.rating.review import differing_by_case
from exporter.rating.tariff import Tariff
from exporter.usage.records import Records


class Late(NamedTuple):
    charges: Sequence[Charge]
    exceptions: Sequence[Problem]
    notes: Sequence[Note]
    mistake: str | None  # an error that keeps the report from being made


def late_months(records: Records, closed: ClosedMonths, scope: Accounts) -> Iterator[Late]:
    """The corrections of each changed month. Whole accounts are redone, since tiers and terms span clusters."""
    for period in closed:
        if changed := closed.changed_accounts(period, scope):
            late = work_out_again(records, closed, period, Accounts.named(changed))
            yield late._replace(charges=traced(records, closed, period, late.charges))


def charged_for(period: Period, report: Report) -> Iterator[Charge]:
    """The report's charges for `period`, without credits and one-off charges, which are corrected separately."""
    apart = "credit", "charge"
    return (
        charge
        for charge in report.charges()
        if charge.line.period == str(period) and charge.line.about not in apart
    )


class _Remeasured:
    """A closed month as the record now stands, with each account at its prices in force."""

    def __init__(self, records: Records, closed: ClosedMonths, period: Period, scope: Accounts) -> None:
        window, self._as_closed = records.window(period), closed.prices(period, scope)
        self._new = new = closed.new_prices(period, scope)
        measured = Measurement(records, window, self._as_closed, scope)
        self.accounts, self.notes = measured.accounts, measured.notes
        self.charges = [charge for charge in measured.charges(period) if charge.account not in new]
        self.exceptions = [
            problem
            for problem in measured.exceptions
            if not problem.accounts or set(problem.accounts) - new.keys()
        ]
        for account, prices in new.items():
            own = Measurement(records, window, prices, Accounts.named([account]))
            self.charges += (charge for charge in own.charges(period) if charge.account == account)
            self.exceptions += [
                problem
                for problem in own.exceptions
                if account in problem.accounts and problem not in self.exceptions
            ]

    def tariff(self, account: str) -> Tariff:
        return Tariff(self._new.get(account, self._as_closed), account)


def work_out_again(records: Records, closed: ClosedMonths, period: Period, scope: Accounts) -> Late:
    """Measure and price a closed month again, and subtract what was already charged and accepted for it."""
    stored, measured = closed.report(period, scope), _Remeasured(records, closed, period, scope)
    due = measured.charges
    reports = [closed.report(later, scope) for later in closed if later >= period]
    baselines = closed.baselines(period, measured.accounts.union(*map(Report.chosen_accounts, reports)))
    charged = [charge for baseline in baselines.values() for charge in baseline.charges]
    accepted = [exception for baseline in baselines.values() for exception in baseline.exceptions]
    for report in reports:
        replaced = {account for account, baseline in baselines.items() if report.period <= baseline.through}
        charged += (charge for charge in charged_for(period, report) if charge.account not in replaced)
        accepted += (problem for problem in report.exceptions if not problem.deferred)

    unpriced = [charge for charge in due if charge.line.amount is None]
    # A discount or minimum cannot be worked out again while some usage has no price, so all stays as charged.
    held = {charge.account for charge in unpriced if measured.tariff(charge.account).terms_in(period)}
    charges = corrections(
        (charge for charge in due if charge.line.amount is not None and charge.account not in held),
        (charge for charge in charged if charge.account not in held),
    )
    corrected = {charge.account for charge in charges}
    # Who pays for a closed month is in doubt again only if there is more to pay.
    found = [
        problem
        for problem in measured.exceptions
        if problem.kind != "unassigned" or corrected.intersection(problem.accounts)
    ]
    told = {note for report in reports for note in report.notes}
    return Late(
        charges,
        [*blockers.not_accepted(found, accepted), *map(blockers.late_without_price, unpriced)],
        [note for note in measured.notes if note not in told and note.account in corrected],
        _account_of_other_case(stored, measured.accounts),
    )


def _account_of_other_case(stored: Report, accounts: set[str]) -> str | None:
    new = accounts - {row.account for row in stored.clusters}
    for name, account in differing_by_case(stored.prices, new) if stored.prices else ():
        return (
            f"{stored.period} was closed with a contract for {name!r}, but now has usage of {account!r}, "
            "which differs only by case; use `ledger amend --account`, or `ledger revoke`"
        )
    return None
