"""Works out the report of a month that is not closed: its usage and one-off charges, then corrections and credits."""

import functools
from collections.abc import Sequence

from msgspec.structs import replace

from exporter.errors import InputError
from exporter.invoicing import blockers, payers, warnings
from exporter.invoicing.closed import ClosedMonths
from exporter.invoicing.collectors import with_collectors
from exporter.invoicing.corrections import Late, late_months
from exporter.invoicing.credits import CreditBalances, refuse_other_currency
from exporter.invoicing.measuring import Measurement
from exporter.invoicing.report import ClusterUsage, Problem, Report
from exporter.ledger.credits import Credit, OneOff, unrevoked
from exporter.model.accounts import Accounts
from exporter.model.period import Period
from exporter.rating.adjustments import month_line
from exporter.rating.corrections import corrections
from exporter.rating.lines import Charge, Invoice, invoices
from exporter.rating.money import rounded
from exporter.rating.price_file import decimals_of
from exporter.rating.prices import Prices
from exporter.rating.rate import tier_counts
from exporter.rating.review import refuse_accounts_that_differ_by_case
from exporter.rating.tariff import Tariff
from exporter.usage.records import Records


class OpenMonths:
    """The open months of some accounts, or of all."""

    def __init__(
        self,
        records: Records,
        closed: ClosedMonths,
        credits: Sequence[Credit],
        one_offs: Sequence[OneOff],
        accounts: Accounts,
    ) -> None:
        self._records = records
        self._closed = closed
        self._credits = [credit for credit in credits if credit.account in accounts]
        self._one_offs = [one_off for one_off in one_offs if one_off.account in accounts]
        self._accounts = accounts

    def report(self, period: Period, measured: Measurement, *, checked: bool = True) -> Report:
        """The month's report. Without `checked`, mistakes in prices or entries raise nothing, as a comparison needs."""
        prices, window, charges = measured.prices, measured.window, measured.charges(period)
        found, warned, notes = measured.exceptions, measured.warnings, measured.notes
        warned += warnings.of_unseen_ends(self._records, window, self._accounts)
        warned += warnings.of_stopped_records(self._records, window, self._accounts)
        for late in self._late_in(period):
            found += [problem for problem in late.exceptions if not _is_among(problem, found)]
            notes += late.notes
        gains, balances = list(measured.join_gains(tier_counts(charges))), CreditBalances(self._credits)
        if prices and checked:
            self._refuse_mistakes(period, prices, measured.accounts)
        if prices:
            found += [blockers.missing_price(charge) for charge in charges if charge.line.amount is None]
            found += payers.unknown_accounts(charges, measured.accounts, self._records, window)
            warned += warnings.of_tiers(charges)
            in_scope = prices.of(self._accounts)
            warned += warnings.of_matches(in_scope, measured.classes, window)
            charges = self._with_corrections_and_credits(period, charges, balances, prices, window.max_gap)
            warned += warnings.of_prices(in_scope, measured.clusters, balances.left, window)
        completed = [_completed(invoice, prices, balances) for invoice in invoices(charges)]
        accounts, uncollected = with_collectors(self._records, period, completed)
        return Report(
            period=str(period),
            status="forecast" if measured.is_forecast else "open",
            clusters=sorted(measured.clusters, key=ClusterUsage.order),
            accounts=accounts,
            exceptions=sorted(found, key=_order),
            max_gap_seconds=window.max_gap,
            prices=prices,
            warnings=sorted(warned + uncollected, key=_order),
            join_gains=gains,
            notes=notes,
        )

    @functools.cached_property
    def _late(self) -> list[Late]:
        one_offs = Late(_late_one_offs(self._one_offs, self._closed), (), (), None)
        return [*late_months(self._records, self._closed, self._accounts), one_offs]

    def _late_in(self, period: Period) -> list[Late]:
        return self._late if period == self._closed.corrected_in else []

    def _with_corrections_and_credits(
        self, period: Period, charges: list[Charge], balances: CreditBalances, prices: Prices, max_gap: int
    ) -> list[Charge]:
        """Add one-off charges, corrections and credits. Credit carries over, so all months since the first count."""
        month, records = min(balances.first_period or period, period), self._records
        credited = Accounts.named(credit.account for credit in self._credits)
        needs_corrections = period == self._closed.corrected_in or month < period
        late = [charge for part in self._late for charge in part.charges] if needs_corrections else []
        closed = [past for past in self._closed if past >= month] if month < period else []
        stored = {past: balances.charges_in(self._closed.report(past, credited)) for past in closed}

        def with_corrections(taker: Period, own: Sequence[Charge]) -> list[Charge]:
            taken = late if taker == self._closed.corrected_in else ()
            return [*own, *_one_off_charges(self._one_offs, taker), *taken]

        while month < period and month.start <= records.now:
            if month in stored:
                later = [stored[past] for past in closed if past > month]
                late += balances.rework(month, stored[month], [*later, late])
            elif balances.has_any_in(month):  # An open month will use up what its present total does.
                measured = Measurement(records, records.window(month, max_gap), prices, credited)
                balances.spend(month, with_corrections(month, measured.charges(month)))
            month = month.next
        charges = with_corrections(period, charges)
        return charges + balances.spend(period, charges)

    def _refuse_mistakes(self, period: Period, prices: Prices, accounts: set[str]) -> None:
        viewer = self._records.viewer
        if not viewer.is_staff:  # A contract may belong to an account that the viewer cannot see.
            accounts = accounts | {
                name
                for name in self._records.known_accounts
                if name in self._accounts and not viewer.sees(name)
            }
        refuse_accounts_that_differ_by_case(prices, accounts)
        for late in self._late_in(period):
            if late.mistake:
                raise InputError(late.mistake)
        for entry in unrevoked([*self._credits, *self._one_offs]):
            if entry.period == period:
                fix = f"withdraw it with `ledger revoke {entry.id}`"
                refuse_other_currency(entry, Tariff(prices, entry.account), fix)


def _completed(invoice: Invoice, prices: Prices | None, balances: CreditBalances) -> Invoice:
    contract = prices.accounts.get(invoice.account) if prices else None
    left = balances.left.get((invoice.account, invoice.currency))
    credit_left = rounded(left, decimals_of(invoice.currency)) if left and invoice.currency else None
    return replace(invoice, name=contract.name if contract else None, credit_left=credit_left)


def _order(problem: Problem) -> tuple[str, str, str, str]:
    return problem.subject, problem.id or "", problem.start, problem.kind


def _is_among(problem: Problem, others: Sequence[Problem]) -> bool:
    """Whether `others` has the problem already. Only `seen_after_end` can repeat across months."""
    return problem.kind == "seen_after_end" and any(
        (other.kind, other.id) == (problem.kind, problem.id) for other in others
    )


def _one_off_charges(entries: Sequence[OneOff], period: Period) -> list[Charge]:
    """The month's one-off lines. No discount lowers them, and they do not count towards a minimum."""
    return [
        Charge(entry.account, entry.currency, month_line("charge", period, entry.amount, entry.note))
        for entry in unrevoked(entries)
        if entry.period == period
    ]


def _late_one_offs(entries: Sequence[OneOff], closed: ClosedMonths) -> list[Charge]:
    """The corrections for one-off charges that were entered or revoked after their month was closed."""
    found = []
    for period in sorted({entry.period for entry in entries if entry.period in closed}):
        scope = Accounts.named(entry.account for entry in entries if entry.period == period)
        charges = (
            charge for later in closed if later >= period for charge in closed.report(later, scope).charges()
        )
        charged = (
            charge for charge in charges if (charge.line.about, charge.line.period) == ("charge", str(period))
        )
        found += corrections(_one_off_charges(entries, period), charged)
    return found
