"""The closed months, stored by account so that work on a few need not read the invoices of thousands."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from exporter.errors import CorruptError
from exporter.invoicing.detail import Detail
from exporter.invoicing.report import ClusterUsage, JoinGain, Problem, Report
from exporter.ledger import closings
from exporter.ledger.closings import PackedText
from exporter.ledger.credits import unrevoked
from exporter.ledger.reratings import Rerating, read_reratings
from exporter.model.accounts import ALL_ACCOUNTS, Accounts
from exporter.model.period import Period
from exporter.rating.lines import Charge, Invoice
from exporter.rating.prices import Contract, Prices
from exporter.usage.query import digests
from exporter.usage.records import Records

Stored = TypeVar("Stored")

# The names of a month's stored texts. All but SHARED are prefixes of an account's name.
SHARED, SLICE, DETAIL, STATEMENT, BASELINE = "shared", "slice:", "detail:", "statement:", "baseline:"
# "corrected:MONTH:ACCOUNT" holds the account's detail for an earlier month, as this month's corrections charged it.
CORRECTED = "corrected:"


class Slice(Struct):
    """A report's part for one account, or for several whose names differ only by case."""

    clusters: list[ClusterUsage] = []
    invoices: list[Invoice] = []
    join_gains: list[JoinGain] = []
    contracts: dict[str, Contract] = {}


class Baseline(Struct):
    """What an account's month came to when the rules last changed. Only a difference from this is corrected."""

    through: str  # The baseline replaces what the reports up to this period charged for the month.
    charges: Sequence[Charge]
    exceptions: Sequence[Problem]


class ClosedMonths:
    """Reads what was stored for the closed months. Iterating gives their periods, in order."""

    def __init__(self, records: Records) -> None:
        self._connection = records.connection
        self._records = records
        self._periods = list(records.closed)
        self._reports: dict[tuple[Period, Accounts], Report] = {}

    def __iter__(self) -> Iterator[Period]:
        return iter(self._periods)

    def __len__(self) -> int:
        return len(self._periods)

    def __contains__(self, period: object) -> bool:
        return period in self._periods

    @property
    def corrected_in(self) -> Period | None:
        """Corrections go into the month after the latest closed one."""
        return self._periods[-1].next if self._periods else None

    def body(self, period: Period, name: str) -> str:
        return closings.closed_body(self._connection, period, name)

    def report(self, period: Period, scope: Accounts = ALL_ACCOUNTS) -> Report:
        """The stored report, with the rows, invoices and contracts in scope, and all exceptions and notes."""
        if (period, scope) not in self._reports:
            shared = msgspec.json.decode(self.body(period, SHARED), type=Report)
            slices = self._of_accounts(period, SLICE, scope.folded, Slice).values()
            rows = {
                (row.account, row.id): row for part in slices for row in part.clusters if row.account in scope
            }
            contracts = {name: contract for part in slices for name, contract in part.contracts.items()}
            by_account = attrgetter("account")
            self._reports[period, scope] = replace(
                shared,
                clusters=sorted(rows.values(), key=ClusterUsage.order),
                accounts=sorted((invoice for part in slices for invoice in part.invoices), key=by_account),
                join_gains=sorted((gain for part in slices for gain in part.join_gains), key=by_account),
                prices=shared.prices and replace(shared.prices, accounts=contracts),
            )
        return self._reports[period, scope]

    def prices(self, period: Period, scope: Accounts = ALL_ACCOUNTS) -> Prices:
        """The prices that the month was closed with."""
        prices = self.report(period, scope).prices
        assert prices, "a month cannot close without prices"
        return prices

    @functools.cached_property
    def reratings(self) -> list[Rerating]:
        """The reratings of all months, including revoked ones."""
        return read_reratings(self._connection)

    def new_prices(self, period: Period, scope: Accounts = ALL_ACCOUNTS) -> dict[str, Prices]:
        """The prices of the latest rerating of the month, by account."""
        latest = {
            rerating.account: rerating
            for rerating in unrevoked(self.reratings)
            if rerating.period == period and rerating.account in scope
        }
        return {
            account: msgspec.json.decode(rerating.prices, type=Prices) for account, rerating in latest.items()
        }

    def prices_in_force(self, period: Period, accounts: Iterable[str]) -> list[tuple[Prices, set[str]]]:
        """The accounts, grouped by the prices that apply to the month now: a rerating's, or else the closing's."""
        names = set(accounts)
        new = self.new_prices(period, Accounts.named(names))
        pairs = [(prices, {account}) for account, prices in new.items() if account in names]
        others = names - new.keys()
        return [(self.prices(period, Accounts.named(others)), others), *pairs] if others else pairs

    def prices_of(self, period: Period, account: str) -> Prices:
        return self.prices_in_force(period, [account])[0][0]

    def statements(self, report: Report) -> dict[str, Report]:
        return self._of_accounts(Period.parse(report.period), STATEMENT, report.chosen_accounts(), Report)

    def statement(self, period: Period, account: str) -> Report | None:
        return self._of_accounts(period, STATEMENT, [account], Report).get(account)

    def details(self, report: Report, accounts: Collection[str] | None) -> dict[str, Detail]:
        wanted = {row.account for row in report.clusters if accounts is None or row.account in accounts}
        found = self._of_accounts(Period.parse(report.period), DETAIL, wanted, Detail)
        if lacking := wanted - found.keys():
            raise CorruptError(f"the closed report of {report.period} lacks the detail of {min(lacking)!r}")
        return found

    def charged_details(self, period: Period, accounts: Collection[str]) -> dict[str, Detail]:
        """The usage behind all that these accounts have been charged for the month."""
        found = self._of_accounts(period, DETAIL, accounts, Detail)
        for later in (month for month in self._periods if month > period):
            found |= self._of_accounts(later, f"{CORRECTED}{period}:", accounts, Detail)
        return found

    def baselines(self, period: Period, accounts: Collection[str]) -> dict[str, Baseline]:
        return self._of_accounts(period, BASELINE, accounts, Baseline)

    def changed_clusters(self, period: Period, scope: Accounts = ALL_ACCOUNTS) -> set[str]:
        """The IDs of the clusters whose usage in the month has changed since it was last charged."""
        now = digests(self._records, self._records.window(period), scope)
        charged = closings.charged_digests(self._connection, period)
        return {key for key in self._records.clusters_of(scope) if now.get(key) != charged.get(key)}

    def changed_accounts(self, period: Period, scope: Accounts = ALL_ACCOUNTS) -> set[str]:
        """The accounts that may have a correction for the month, because their usage or prices changed."""
        rerated = {rerating.account for rerating in self.reratings if rerating.period == period}
        changed = self._records.accounts_of(self.changed_clusters(period, scope))
        return {account for account in changed | rerated if account in scope}

    def _of_accounts(
        self, period: Period, prefix: str, accounts: Iterable[str] | None, kind: type[Stored]
    ) -> dict[str, Stored]:
        if accounts is None:
            names = [
                name for name in closings.text_names(self._connection, period) if name.startswith(prefix)
            ]
        else:
            names = [prefix + account for account in accounts]
        bodies = sorted(closings.closed_bodies(self._connection, period, names))
        return {name.removeprefix(prefix): msgspec.json.decode(body, type=kind) for name, body in bodies}


def texts_of(report: Report, details: Mapping[str, Detail]) -> Iterator[PackedText]:
    """What a closed month stores besides its printed forms."""
    slices = defaultdict[str, Slice](Slice)
    for row in report.clusters:
        slices[row.account.casefold()].clusters.append(row)
    for invoice in report.accounts:
        slices[invoice.account.casefold()].invoices.append(invoice)
    for gain in report.join_gains:
        slices[gain.account.casefold()].join_gains.append(gain)
    for account, contract in report.prices.accounts.items() if report.prices else ():
        slices[account.casefold()].contracts[account] = contract
    prices = report.prices and report.prices.of(())
    yield PackedText.of(SHARED, replace(report, clusters=(), accounts=(), join_gains=(), prices=prices))
    yield from (PackedText.of(SLICE + name, part) for name, part in slices.items())
    yield from (PackedText.of(DETAIL + name, detail) for name, detail in details.items())
