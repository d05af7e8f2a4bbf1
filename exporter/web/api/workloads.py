"""The route that gives the answer of `workloads` from what `serve` sees."""

import asyncio
import time
from collections.abc import Sequence

from attrs import evolve, frozen

from exporter.errors import OptionError
from exporter.fleet.fleet import Fleet
from exporter.fleet.views import Tenant, guest_views, management_views
from exporter.fleet.workload_rows import (
    Listing,
    UnreadKinds,
    WorkloadQuery,
    label_keys_in,
    list_workloads,
    read_entries,
)
from exporter.metering.readings import account_of
from exporter.model.accounts import Viewer
from exporter.model.clusters import HostedCluster
from exporter.model.kinds import Kind
from exporter.reports import workloads
from exporter.reports.options import ACCOUNT, CLUSTER, FLAG, FORMAT, ROW_LIMIT, TEXT, Option, keys
from exporter.reports.workloads import as_text, default_top
from exporter.time_slices import TimeSlicer
from exporter.web.api.endpoint import Operation, Reply
from exporter.web.ledger_reader import LedgerReader
from exporter.web.live.freshness import current_notes
from exporter.web.live.visible import LiveScope, no_such_cluster
from exporter.web.request_queue import RequestQueue


@frozen(kw_only=True)
class WorkloadsQuestion:
    """What each workload, namespace or team requests at this moment, and what kills it."""

    account: str | None = ACCOUNT.field()
    cluster: str | None = CLUSTER.field()
    workload_namespace: str | None = Option(TEXT, "Only workloads in this namespace.").field()
    by: tuple[str, ...] | None = Option(
        keys(workloads.parse_keys, "label:team"), "Add up by cluster, namespace or label:KEY."
    ).field()
    sort: str = Option(TEXT, "Largest request of this resource first, or `name`.", "cpu").field()
    top: int | None = Option(ROW_LIMIT, "Fold the rows after the first so many into one.").field()
    total: bool = Option(FLAG, "End a CSV with the total.", "false").field()
    trouble: bool = Option(
        FLAG, "Only those with OOM kills, evictions or skipped MIG containers.", "false"
    ).field()
    format: str = FORMAT.field()

    def __attrs_post_init__(self) -> None:
        if self.by and self.trouble:
            raise OptionError("--trouble lists single workloads, so it rules out --by", "trouble")


def workloads_endpoint(fleet: Fleet, ledger: LedgerReader | None) -> Operation:
    gate = RequestQueue("lists of workloads are being made", at_once=1, waiting=16)

    async def reply(question: WorkloadsQuestion, viewer: Viewer) -> Reply:
        scope = await LiveScope.of(viewer, ledger)
        async with gate:
            notes = current_notes(fleet)
            listing = await _listing(fleet, question, scope)
            text = await asyncio.to_thread(as_text, listing, question.format, with_total=question.total)
        if not (listing.is_complete() and fleet.settings.read_guests and fleet.settings.guest_workloads):
            notes.append("some workloads are not known, so these are too few")
        return Reply(
            text.encode(errors="backslashreplace"),
            f"workloads.{question.format.replace('table', 'txt')}",
            notes,
        )

    return Operation("workloads", WorkloadsQuestion, reply, workloads.WorkloadsAnswer, is_for_customers=True)


async def _listing(fleet: Fleet, question: WorkloadsQuestion, scope: LiveScope) -> Listing:
    clusters = _clusters(fleet, question, scope)
    is_narrowed = question.account or question.cluster
    query = WorkloadQuery(
        question.by or (),
        {Tenant(cluster.id, cluster.name) for cluster in clusters} if is_narrowed else None,
        [question.workload_namespace] if question.workload_namespace else (),
        question.trouble,
        question.sort,
        question.top or default_top(question.format, trouble=question.trouble),
    )
    if unread := set(label_keys_in(query.by)).difference(fleet.settings.allocation_labels):
        advice = "; `serve` reads those of --allocation-label" * scope.viewer.is_staff
        raise OptionError(f"the label {min(unread)!r} is not read{advice}", "by")
    guests = guest_views(fleet, clusters)
    # A control plane's workloads tell what the cluster costs the provider.
    views = management_views(fleet) if scope.viewer.is_staff else []
    views += guests.values()
    now = time.monotonic()
    entries = [entry async for entry in TimeSlicer().over(read_entries(views, query, now))]
    listing = await asyncio.to_thread(list_workloads, views, query, entries, now)
    if scope.viewer.is_staff:
        return listing
    unread_guests = (Tenant(cluster.id, cluster.name) for cluster in clusters if cluster not in guests)
    gaps = [*listing.gaps, *(UnreadKinds("guest", tenant, (Kind.Pod,), ()) for tenant in unread_guests)]
    return evolve(listing, gaps=[gap._replace(errors=()) for gap in gaps])


def _clusters(fleet: Fleet, question: WorkloadsQuestion, scope: LiveScope) -> Sequence[HostedCluster]:
    own = (cluster for cluster in fleet.own_clusters() if question.account in (None, account_of(cluster)))
    clusters = [cluster for cluster in own if scope.has(cluster, question.cluster)]
    if question.cluster and not clusters:
        raise no_such_cluster(fleet, question.cluster)
    if question.account and not clusters:
        raise OptionError(f"no cluster here is of the account {question.account!r}", "account")
    return clusters
