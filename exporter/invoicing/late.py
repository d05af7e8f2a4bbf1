"""What the closed months add to the month that takes their corrections."""

from collections.abc import Sequence
from typing import NamedTuple

from exporter.invoicing import exceptions
from exporter.invoicing.closed import ClosedMonths
from exporter.invoicing.measuring import Measurement
from exporter.invoicing.report import Note, Problem, Report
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
    leans_on_later_time: bool
    mistake: str | None  # A mistake keeps the charges from being reported.


def late_months(records: Records, closed: ClosedMonths, accounts: Accounts) -> list[Late]:
    """Tiers and terms span an account's clusters, so one changed cluster has its whole account worked out again."""
    found = []
    for period in closed:
        changed = records.accounts_of(closed.changed_clusters(period, accounts))
        if chosen := [each for each in changed if each in accounts]:
            # Format 1 kept no list of the accounts that an imported cluster has had.
            affected = accounts if records.closed_under(period).rules == 1 else Accounts.named(chosen)
            found.append(work_out_again(records, closed, period, affected))
    return found


def work_out_again(records: Records, closed: ClosedMonths, period: Period, accounts: Accounts) -> Late:
    """Work a closed month out again, and take away all that was charged and accepted for it."""
    stored = closed.report(period, accounts)
    measured = Measurement(records, records.window(period), stored.prices, accounts)
    due = measured.charges(period, rules=stored.rules)
    later_reports = [closed.report(later, accounts) for later in closed if later >= period]
    charged = [
        each
        for report in later_reports
        for each in report.charges()
        # Credits span months, and are worked out apart.
        if each.line.period == str(period) and each.line.about != "credit" and each.account in accounts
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
    # Who pays for a closed month is in doubt again only if there is more to pay.
    doubted = {row.id for row in measured.clusters if row.account in corrected}
    found = [each for each in measured.exceptions if each.kind != "unassigned" or each.id in doubted]
    return Late(
        charges,
        [
            *exceptions.not_accepted(found, accepted),
            *map(exceptions.late_without_price, unpriced),
        ],
        [note for note in measured.notes if note not in told and note.account in corrected],
        measured.leans_on_later_time,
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
