"""A report cut up by account, so that work on a few accounts need not read the invoices of thousands."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from exporter.invoicing.report import ClusterUsage, JoinGain, Problem, Report
from exporter.model.accounts import Accounts
from exporter.rating.lines import Invoice
from exporter.rating.prices import Contract, Prices


class Slice(Struct):
    """What a report has for the accounts whose names differ at most by case."""

    # These include the rows of other accounts that paid for the same clusters.
    clusters: list[ClusterUsage] = []
    invoices: list[Invoice] = []
    join_gains: list[JoinGain] = []
    contracts: dict[str, Contract] = {}


def cut(report: Report) -> tuple[Report, dict[str, Slice]]:
    """Return what all accounts share, and the slices by case-folded name."""
    slices, payers = defaultdict[str, Slice](Slice), report.accounts_by_cluster()
    for row in report.clusters:
        for name in {each.casefold() for each in payers[row.id]}:
            slices[name].clusters.append(row)
    for invoice in report.accounts:
        slices[invoice.account.casefold()].invoices.append(invoice)
    for gain in report.join_gains:
        slices[gain.account.casefold()].join_gains.append(gain)
    for account, contract in report.prices.accounts.items() if report.prices else ():
        slices[account.casefold()].contracts[account] = contract
    prices = report.prices and replace(report.prices, accounts={})
    return replace(report, clusters=(), accounts=(), join_gains=(), prices=prices), slices


def joined(shared: Report, slices: Iterable[Slice]) -> Report:
    slices = list(slices)
    rows = {(row.account, row.id): row for each in slices for row in each.clusters}
    contracts = {name: contract for each in slices for name, contract in each.contracts.items()}
    return replace(
        shared,
        clusters=sorted(rows.values(), key=ClusterUsage.order),
        accounts=[invoice for each in slices for invoice in each.invoices],
        join_gains=[gain for each in slices for gain in each.join_gains],
        prices=shared.prices and replace(shared.prices, accounts=contracts),
    )


def narrowed(report: Report, account: str) -> Report:
    """Leave out what does not concern the account. Other accounts' rows of its clusters stay."""
    ids = {row.id for row in report.clusters if row.account == account}

    def concerns_it(problem: Problem) -> bool:
        if problem.parts:
            return any(part.account == account for part in problem.parts)
        return problem.id in ids or (problem.id is None and problem.subject == f"account {account}")

    return replace(
        report,
        # Format 1 marked no namespace as an account's, so a statement needs every row to tell which to hide.
        clusters=[row for row in report.clusters if row.id in ids or report.rules == 1],
        accounts=[each for each in report.accounts if each.account == account],
        exceptions=list(filter(concerns_it, report.exceptions)),
        warnings=list(filter(concerns_it, report.warnings)),
        join_gains=[each for each in report.join_gains if each.account == account],
        notes=[each for each in report.notes if each.account == account],
    )


def with_contracts_of(prices: Prices, accounts: Accounts) -> Prices:
    return replace(
        prices, accounts={name: each for name, each in prices.accounts.items() if name in accounts}
    )
