"""An invoice goes to a known customer. These exceptions say where it might not."""

import difflib
from collections.abc import Collection, Iterable, Iterator

from exporter.invoicing.problems import COMMAND, Doubt, ProblemCause, of_account
from exporter.invoicing.report import Problem
from exporter.metering.observations import IMPORTED_UID
from exporter.model.spans import union
from exporter.rating.lines import Charge
from exporter.usage.query import Timeline
from exporter.usage.records import Records

# Where HyperShift's CLI and the multicluster engine put every customer's clusters unless told otherwise.
_SHARED_NAMESPACES = ("clusters", "local-cluster")
_ASSIGN = f"{COMMAND} ledger amend {{cluster}} --start {{start}} --end {{end}} --account A --reason TEXT"
_MENDS = [_ASSIGN, "if the namespace is the customer, list it under `accounts` in the price file"]
_SHARED = ProblemCause(
    "unassigned",
    "shared_namespace",
    "its account is only its namespace, which customers share by default",
    [*_MENDS, "for later time, label the HostedClusters and give `serve --account-label`"],
)
_UNLABELLED = ProblemCause(
    "unassigned", "no_account_label", "it lacked the account label, so it is billed to its namespace", _MENDS
)
_LISTED = ProblemCause("no_account_label", "no_account_label", _UNLABELLED.detail, [_ASSIGN])


def unassigned(records: Records, timeline: Timeline, *, is_listed: bool) -> Iterator[Doubt]:
    """If the price file lists the account, a lacking label is only a warning."""
    lifetime, account, spans = timeline.lifetime, timeline.account, timeline.spans
    objects = records.objects[lifetime.id]
    namespaces = {held.namespace for held in objects}.union(run.namespace for run in lifetime.sampled)
    if account not in namespaces:
        return
    stated = {amendment.id for amendment in records.amendments[lifetime.id] if amendment.account}
    spans = [s for s in spans if not s.state.setting.has_account_label and stated.isdisjoint(s.amendments)]
    if all(held.uid == IMPORTED_UID for held in objects):
        has_label = bool(records.accounts_if_labelled) and account not in records.accounts_if_labelled
    else:
        has_label = not namespaces.issuperset(records.recorded_accounts([lifetime.id]))
    cause = _LISTED if is_listed else _SHARED if account in _SHARED_NAMESPACES else _UNLABELLED
    if is_listed or not (has_label or cause is _SHARED):
        spans = [span for span in spans if span.state.setting.lacks_account_label]
    for span in union(spans):
        yield Doubt(cause, lifetime, account, span)


def unknown_accounts(charges: Iterable[Charge], known: Collection[str]) -> Iterator[Problem]:
    for account, _, line in charges:
        if line.kind == "minimum" and account not in known:
            detail = "it has a minimum, but has never had usage in this ledger, so another may charge it too"
            mend = [
                "if it is billed from another ledger, take it out of this one's price file",
                "if it is this ledger's, close with --accept-gaps REASON",
            ]
            yield of_account("unknown_account", account, line.start, line.end, detail, *mend)


def closest_account(name: str, known: Iterable[str]) -> str | None:
    """The known account of which this is probably a misspelling."""
    by_folded = {account.casefold(): account for account in known}
    return next(
        map(by_folded.get, difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.7)), None
    )
