"""The lines of one-off charges. No discount lowers them, and they do not count towards a minimum."""

from collections.abc import Sequence

from exporter.invoicing.closed import ClosedMonths
from exporter.ledger.credits import OneOff, unrevoked
from exporter.model.accounts import Accounts
from exporter.model.period import Period
from exporter.rating.adjustments import month_line
from exporter.rating.corrections import corrections
from exporter.rating.lines import Charge


def one_off_charges(entries: Sequence[OneOff], period: Period) -> list[Charge]:
    return [
        Charge(each.account, each.currency, month_line("charge", period, each.amount, each.note))
        for each in unrevoked(entries)
        if each.period == period
    ]


def late_one_offs(entries: Sequence[OneOff], closed: ClosedMonths) -> list[Charge]:
    """The corrections for those that were entered or revoked after their month was closed."""
    found = []
    for period in sorted({each.period for each in entries if each.period in closed}):
        scope = Accounts.named(each.account for each in entries if each.period == period)
        charges = (
            each for later in closed if later >= period for each in closed.report(later, scope).charges()
        )
        charged = (each for each in charges if (each.line.about, each.line.period) == ("charge", str(period)))
        found += corrections(one_off_charges(entries, period), charged)
    return found
