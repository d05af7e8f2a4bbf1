"""Finds usage and contracts whose account may not be the customer that is meant."""

import difflib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from exporter.invoicing.problems import COMMAND, Doubt, ProblemCause, of_account
from exporter.invoicing.report import ClusterUsage, Problem
from exporter.metering.observations import IMPORTED_UID
from exporter.model.accounts import Accounts
from exporter.model.spans import union
from exporter.rating.lines import Charge
from exporter.rating.prices import Prices
from exporter.usage.billed import Window
from exporter.usage.query import Timeline
from exporter.usage.records import Records

# Where HyperShift's CLI and the multicluster engine put every customer's clusters unless told otherwise.
_SHARED_NAMESPACES = ("clusters", "local-cluster")
_ASSIGN = f"{COMMAND} ledger amend {{cluster}} --start {{start}} --end {{end}} --account A --reason TEXT"
_FIXES = [_ASSIGN, "if the namespace is the customer, list it under `accounts` in the price file"]
_SHARED = ProblemCause(
    "unassigned",
    "shared_namespace",
    "its account is only its namespace, which customers share by default",
    [*_FIXES, "for later time, label the HostedClusters and give `serve --account-label`"],
)
_UNLABELLED = ProblemCause(
    "unassigned", "no_account_label", "it lacked the account label, so it is billed to its namespace", _FIXES
)
_LISTED = ProblemCause("no_account_label", "no_account_label", _UNLABELLED.detail, [_ASSIGN])


def unassigned(records: Records, timeline: Timeline, *, is_listed: bool) -> Iterator[Doubt]:
    """Time that is billed to a namespace for want of an account label. With `is_listed` it is only a warning."""
    lifetime, account, spans = timeline.lifetime, timeline.account, timeline.spans
    objects = records.objects[lifetime.id]
    namespaces = {held.namespace for held in objects}.union(run.namespace for run in lifetime.sampled)
    if account not in namespaces:
        return
    stated = {amendment.id for amendment in records.amendments[lifetime.id] if amendment.account}
    spans = [
        span
        for span in spans
        if not span.state.setting.has_account_label and stated.isdisjoint(span.amendments)
    ]
    if all(held.uid == IMPORTED_UID for held in objects):
        has_label = bool(records.accounts_if_labelled) and account not in records.accounts_if_labelled
    else:
        has_label = not namespaces.issuperset(records.recorded_accounts([lifetime.id]))
    cause = _LISTED if is_listed else _SHARED if account in _SHARED_NAMESPACES else _UNLABELLED
    if is_listed or not (has_label or cause is _SHARED):
        spans = [span for span in spans if span.state.setting.lacks_account_label]
    for span in union(spans):
        yield Doubt(cause, lifetime, account, span)


def unknown_accounts(
    charges: Iterable[Charge], billed: Collection[str], records: Records, window: Window
) -> Iterator[Problem]:
    def had_usage(account: str) -> bool:
        lifetimes = records.lifetimes(Accounts.named([account])) if account in records.known_accounts else ()
        return any(lifetime.start < window.end for lifetime in lifetimes)

    for account, _, line in charges:
        if line.kind == "minimum" and account not in billed and not had_usage(account):
            detail = "it has a minimum, but had no usage in this ledger by then, so another may charge it too"
            fixes = [
                "if it is billed from another ledger, take it out of this one's price file",
                "if it is this ledger's, close with --accept-gaps REASON",
            ]
            yield of_account("unknown_account", account, line.start, line.end, detail, *fixes)


def misspelt_accounts(listed: Iterable[str], billed: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Pairs of a billed account that is not listed and a listed one that differs from it by a letter.

    Digits must agree, since they tell customers apart. Short names are skipped, since they are too often alike.
    """

    def without_a_letter(name: str) -> set[str]:
        return {name, *(name[:at] + name[at + 1 :] for at, letter in enumerate(name) if letter.isalpha())}

    names = set(listed)
    by_variant = {
        variant: name for name in sorted(names) if len(name) > 3 for variant in without_a_letter(name)
    }
    for account in sorted(set(billed) - names):
        if meant := by_variant.keys() & without_a_letter(account):
            yield account, by_variant[min(meant)]


def misdirected_contracts(
    prices: Prices, unused: Iterable[str], clusters: Sequence[ClusterUsage]
) -> Iterator[tuple[str, str]]:
    """Pairs of an unused account of the price file and the billed one, without a contract, that it may mean."""

    def bare(name: str) -> str:
        return re.sub(r"[\W_]", "", name.casefold())

    def number(name: str) -> str:
        return re.sub(r"\D", "", name).lstrip("0")

    rows = [row for row in clusters if row.account not in prices.accounts]
    by_alias = {
        bare(alias): row.account for row in rows for alias in (row.name, row.namespace, row.account) if alias
    }
    by_number = defaultdict[str, dict[str, str]](dict)  # Digits must agree: they tell customers apart.
    for row in rows:
        by_number[number(row.account)][bare(row.account)] = row.account
    for account in unused:
        name, others = bare(account), by_number[number(account)]
        alike = difflib.get_close_matches(name, others, n=1, cutoff=0.75) or [
            other for other in others if min(len(name), len(other)) > 3 and (name in other or other in name)
        ]
        titled = by_alias.get(bare(prices.accounts[account].name or account))
        if meant := by_alias.get(name) or titled or (alike and others[alike[0]]):
            yield account, meant


def closest_account(name: str, known: Iterable[str], prices: Prices | None = None) -> str | None:
    """The known account whose name, or whose name on statements, is closest to `name`, if any is close."""
    contracts = prices.accounts if prices else {}
    by_folded = {
        contract.name.casefold(): account for account, contract in contracts.items() if contract.name
    }
    by_folded |= {account.casefold(): account for account in known}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.66)  # two letters of three
    return by_folded[close[0]] if close else None
