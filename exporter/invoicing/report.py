"""A month's report. These names are the keys of its JSON form, in which closed months are stored."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from exporter.errors import OptionError
from exporter.rating.lines import Charge, Invoice, Line
from exporter.rating.prices import Prices

RULES = 3  # the version of the rules for usage and prices


class ClusterUsage(Struct):
    id: str
    namespace: str
    name: str
    account: str
    vcpu_seconds: int = 0
    observed_seconds: int = 0
    estimated_seconds: int = 0
    incomplete_seconds: int = 0
    cluster_seconds: int = 0
    amended_seconds: int = 0
    unverified_seconds: int = 0
    # These four are sums over the time in which they were recorded, and None if there was no such time.
    unbilled_vcpu_seconds: int | None = None
    overbilled_vcpu_seconds: int | None = None
    reported_vcpu_seconds: int | None = None
    join_gain_vcpu_seconds: int | None = None
    # Set if the namespace is the name of another account, which may have no row in this month.
    namespace_is_other_account: bool | UnsetType = UNSET

    @property
    def subject(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def order(self) -> tuple[str, ...]:
        return self.account, self.namespace, self.name, self.id


class JoinGain(Struct, frozen=True):
    """What the join billed an account beyond what status alone would have."""

    account: str
    vcpu_seconds: int
    amount: Decimal | None
    currency: str | None


class Note(Struct, frozen=True):
    """What an amendment tells the customer."""

    account: str
    id: str
    name: str
    text: str
    start: str
    end: str
    made_at: str


class ExceptionSpan(Struct, frozen=True):
    """An unbroken span of a cluster's exception that is one account's."""

    account: str
    subject: str
    start: str
    end: str


class Problem(Struct, frozen=True):
    """An exception, which keeps a month from closing, or a warning, which stops only `close --strict`."""

    kind: str
    subject: str
    id: str | None  # of the cluster, if it is about one
    start: str
    end: str
    detail: str
    mend: Sequence[str]  # the fixes, of which any one will do
    cause: str | None = None  # a finer code, where a kind has several
    parts: Sequence[ExceptionSpan] | UnsetType = UNSET  # what the statements show of a cluster's exception
    account: str | UnsetType = UNSET  # set if it is about an account and not a cluster
    deferred: bool | UnsetType = UNSET  # Its month was closed without accepting it, so it shows again.

    @property
    def accounts(self) -> list[str]:
        """The accounts whose statements show this problem."""
        return [self.account] if self.account else [part.account for part in self.parts or ()]


class Report(Struct, frozen=True):
    period: str
    status: Literal["open", "closed", "forecast"]
    clusters: Sequence[ClusterUsage]
    accounts: Sequence[Invoice]
    exceptions: Sequence[Problem]
    max_gap_seconds: int
    prices: Prices | None
    closed_at: str | None = None
    accepted_gaps: str | None = None
    warnings: Sequence[Problem] = ()
    join_gains: Sequence[JoinGain] = ()
    rules: int = RULES
    notes: Sequence[Note] = ()
    account: str | None = None  # set if this is one account's statement
    author: str | UnsetType = UNSET  # who closed it

    @property
    def is_credit_note(self) -> bool:
        """Whether this statement gives money back, and asks for none in any currency."""
        others = [invoice.total for invoice in self.accounts if not invoice.is_credit_note]
        return len(others) < len(self.accounts) and all(total == 0 for total in others)

    def lines(self) -> Iterator[tuple[Invoice, Line]]:
        return ((invoice, line) for invoice in self.accounts for line in invoice.lines)

    def charges(self) -> Iterator[Charge]:
        return (Charge(invoice.account, invoice.currency, line) for invoice, line in self.lines())

    def invoices_by_account(self) -> defaultdict[str, list[Invoice]]:
        found = defaultdict[str, list[Invoice]](list)
        for invoice in self.accounts:
            found[invoice.account].append(invoice)
        return found

    def accounts_by_cluster(self) -> defaultdict[str, set[str]]:
        found = defaultdict[str, set[str]](set)
        for row in self.clusters:
            found[row.id].add(row.account)
        return found

    def chosen_accounts(self, only: str | None = None) -> set[str]:
        """The accounts with usage or charges, or just `only`, which must be one of them."""
        accounts = {row.account for row in self.clusters} | {invoice.account for invoice in self.accounts}
        if only is not None and only not in accounts:
            raise OptionError(f"{self.period} has no usage and no charges of the account {only!r}", "account")
        return accounts if only is None else {only}
