"""One account's part of a report. It holds nothing of another customer, and nothing internal."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from exporter.invoicing.report import ClusterUsage, Problem, Report
from exporter.rating.lines import Invoice
from exporter.rating.prices import Prices, Rate
from exporter.rating.rate_list import Scope, rate_id

Row = TypeVar("Row")
_NOT_CHECKED = dict.fromkeys(
    ("unbilled_vcpu_seconds", "overbilled_vcpu_seconds", "reported_vcpu_seconds", "join_gain_vcpu_seconds")
)


def invoice_number(report: Report, invoice: Invoice) -> str | None:
    """None unless the month is closed."""
    if report.status != "closed":
        return None
    return invoice.number or f"{report.period}/{invoice.account}/{invoice.currency}"


def numbered(report: Report) -> list[Invoice]:
    """The invoices with their numbers. Each ends in a digest of its content, so it is unique across ledgers."""
    rows = _grouped(report.clusters, lambda row: row.account)

    def number(invoice: Invoice) -> str:
        usage = [(row.id, row.vcpu_seconds, row.cluster_seconds) for row in rows[invoice.account]]
        charged = replace(invoice, collected=UNSET)  # a delivery does not make it another invoice
        digest = hashlib.sha256(msgspec.json.encode([charged, usage])).hexdigest()[:10]
        return f"{report.period}/{invoice.account}/{invoice.currency}/{digest}"

    return [replace(invoice, number=number(invoice)) for invoice in report.accounts]


def statements(report: Report) -> dict[str, Report]:
    """Each account's statement. Fields are copied by name, so that a new field of `Report` stays out by default."""
    clusters = _grouped(map(_own_row, report.clusters), lambda row: row.account)
    invoices = report.invoices_by_account()
    notes = _grouped(report.notes, lambda note: note.account)
    exceptions = _grouped(_own_exceptions(report.exceptions), lambda pair: pair[0])
    return {
        account: Report(
            period=report.period,
            status=report.status,
            clusters=clusters[account],
            accounts=invoices[account],
            exceptions=[replace(problem, mend=(), parts=UNSET) for _, problem in exceptions[account]],
            max_gap_seconds=report.max_gap_seconds,
            prices=report.prices and _own_prices(report.prices, account, invoices[account], report.period),
            closed_at=report.closed_at,
            rules=report.rules,
            notes=notes[account],
            account=account,
        )
        for account in sorted(clusters.keys() | invoices.keys())
    }


def for_customer(report: Report) -> Report:
    """The report without the findings of the provider's checks and the reasons that its staff gave."""
    return Report(
        period=report.period,
        status=report.status,
        clusters=[replace(_own_row(row), **_NOT_CHECKED) for row in report.clusters],
        accounts=report.accounts,
        exceptions=list(map(_as_told, report.exceptions)),
        max_gap_seconds=report.max_gap_seconds,
        prices=report.prices and _without_budgets(report.prices),
        closed_at=report.closed_at,
        rules=report.rules,
        notes=report.notes,
        account=report.account,
    )


def _as_told(exception: Problem) -> Problem:
    """The exception as a customer sees it. Its real cause is internal, and may hint at another's cluster."""
    kind, detail = "other", "the provider's checks have left a question about this time"
    if exception.kind == "incomplete":
        kind, detail = (
            "incomplete",
            "only part of the usage in this time is known, and only that part is billed",
        )
    return replace(exception, kind=kind, cause=None, detail=detail, mend=())


def _without_budgets(prices: Prices) -> Prices:
    return replace(
        prices, accounts={name: replace(terms, budget=None) for name, terms in prices.accounts.items()}
    )


def _grouped(rows: Iterable[Row], key: Callable[[Row], str]) -> defaultdict[str, list[Row]]:
    groups = defaultdict[str, list[Row]](list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _own_row(row: ClusterUsage) -> ClusterUsage:
    return (
        replace(row, namespace="", namespace_is_other_account=UNSET)
        if row.namespace_is_other_account
        else row
    )


def _own_exceptions(exceptions: Iterable[Problem]) -> Iterator[tuple[str, Problem]]:
    """Pairs of an account and its part of an exception."""
    for exception in exceptions:
        if exception.account:
            yield exception.account, exception
        for part in exception.parts or ():
            yield part.account, replace(exception, subject=part.subject, start=part.start, end=part.end)


def _own_prices(prices: Prices, account: str, invoices: Sequence[Invoice], period: str) -> Prices:
    """Only the rates behind the account's lines. Any other match or exemption may reveal what another runs."""
    lines = (line for invoice in invoices for line in invoice.lines if line.period == period)
    used = {(line.meter, line.rate.id): line.rate.match for line in lines if line.rate}

    def that_made_lines(scope: Scope, rates: Sequence[Rate]) -> list[Rate]:
        keyed = (((rate.meter, rate_id(scope, rate)), rate) for rate in rates)
        return [replace(rate, match=used[key], line=None) for key, rate in keyed if key in used]

    contracts = {}
    if contract := prices.accounts.get(account):
        rates = that_made_lines("account", contract.rates)
        contracts[account] = replace(contract, rates=rates, budget=None, line=None)
    return replace(prices, rates=that_made_lines("general", prices.rates), accounts=contracts, exempt=())
