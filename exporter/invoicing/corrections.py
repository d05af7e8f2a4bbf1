"""What the closed months add to the month that takes their corrections."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exporter.invoicing import blockers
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
    mistake: str | None  # A mistake keeps the charges from being reported.


def late_months(records: Records, closed: ClosedMonths, scope: Accounts) -> Iterator[Late]:
    """Tiers and terms span an account's clusters, so one changed cluster has its whole account worked out again."""
    for period in closed:
        changed = records.accounts_of(closed.changed_clusters(period, scope))
        if chosen := [account for account in changed if account in scope]:
            yield work_out_again(records, closed, period, Accounts.named(chosen))


def charged_for(period: Period, report: Report) -> Iterator[Charge]:
    """Credits span months, and are worked out apart."""
    return (c for c in report.charges() if c.line.period == str(period) and c.line.about != "credit")


def work_out_again(records: Records, closed: ClosedMonths, period: Period, scope: Accounts) -> Late:
    """Work a closed month out again, and take away all that was charged and accepted for it."""
    stored = closed.report(period, scope)
    measured = Measurement(records, records.window(period), stored.prices, scope)
    due = measured.charges(period)
    reports = [closed.report(later, scope) for later in closed if later >= period]
    baselines = closed.baselines(period, measured.accounts.union(*(r.chosen_accounts() for r in reports)))
    charged = [charge for baseline in baselines.values() for charge in baseline.charges]
    accepted = [exception for baseline in baselines.values() for exception in baseline.exceptions]
    for report in reports:
        replaced = {account for account, baseline in baselines.items() if report.period <= baseline.through}
        charged += (charge for charge in charged_for(period, report) if charge.account not in replaced)
        accepted += (each for each in report.exceptions if not each.deferred)

    unpriced = [charge for charge in due if charge.line.amount is None]
    # A discount or minimum cannot be worked out again while some usage has no price, so all stays as charged.
    held = {
        c.account for c in unpriced if stored.prices and Tariff(stored.prices, c.account).terms_in(period)
    }
    charges = corrections(
        (charge for charge in due if charge.line.amount is not None and charge.account not in held),
        (charge for charge in charged if charge.account not in held),
    )
    corrected = {charge.account for charge in charges}
    # Who pays for a closed month is in doubt again only if there is more to pay.
    found = [e for e in measured.exceptions if e.kind != "unassigned" or corrected.intersection(e.accounts)]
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
