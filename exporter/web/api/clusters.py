"""The route that gives `audit`'s answer from what `serve` sees."""

import json
import time
from itertools import islice

from attrs import frozen

from exporter.fleet.billed import BilledCluster
from exporter.fleet.fleet import Fleet
from exporter.model.accounts import Viewer
from exporter.model.clusters import HostedCluster
from exporter.reports import audit
from exporter.reports.options import CLUSTER, Option, choice
from exporter.reports.text import csv_text
from exporter.time_slices import TimeSlicer
from exporter.web.api.endpoint import Operation, Reply
from exporter.web.errors import RequestError
from exporter.web.ledger_reader import LedgerReader
from exporter.web.live.freshness import current_notes
from exporter.web.live.visible import LiveScope, no_such_cluster
from exporter.web.request_queue import RequestQueue

_PIECES_AT_ONCE = 1000


@frozen(kw_only=True)
class ClustersQuestion:
    """Billed beside running vCPUs at this moment, with the findings that explain each difference."""

    cluster: str | None = CLUSTER.field()
    format: str = Option(choice(["json", "csv"]), "", "json").field()


def clusters_endpoint(fleet: Fleet, ledger: LedgerReader | None) -> Operation:
    gate = RequestQueue("lists of clusters are being made", at_once=1, waiting=16)

    async def reply(question: ClustersQuestion, viewer: Viewer) -> Reply:
        scope = await LiveScope.of(viewer, ledger)
        async with gate:
            return await _reply(fleet, question, scope)

    return Operation("clusters", ClustersQuestion, reply, audit.Audit, is_for_customers=True)


async def _reply(fleet: Fleet, question: ClustersQuestion, scope: LiveScope) -> Reply:
    def is_wanted(cluster: HostedCluster) -> bool:
        return scope.has(cluster, question.cluster)

    slicer, notes = TimeSlicer(), current_notes(fleet)
    own = [cluster for cluster in fleet.own_clusters() if is_wanted(cluster)]
    without_id = [cluster for cluster in fleet.without_id() if is_wanted(cluster)]
    if question.cluster and not (own or without_id):
        raise no_such_cluster(fleet, question.cluster)
    billed = [
        entry async for entry in slicer.over(fleet.billed(time.monotonic())) if is_wanted(entry.cluster)
    ]
    billed.sort(key=BilledCluster.worst_first if scope.viewer.is_staff else lambda entry: entry.cluster.name)
    keys = {entry.cluster.key for entry in billed}
    untried = [cluster for cluster in own if cluster.key not in keys]
    if untried and not (billed and fleet.ready):
        raise RequestError(503, f"the guest of {untried[0].full_name} is still being tried")
    if untried:
        notes.append(f"new clusters are left out until their guests have been tried: {len(untried)}")
    if scope.viewer.is_staff:
        documents = [audit.cluster_document(entry, time.time()) async for entry in slicer.over(billed)]
    else:
        documents = [audit.bill_document(scope.as_shown(entry.cluster), entry.bill) for entry in billed]
    if question.format == "csv":
        rows = [audit.csv_row(document) async for document in slicer.over(documents)]
        text = csv_text(audit.CSV_COLUMNS, rows)
    else:
        waiting = [scope.as_shown(cluster) for cluster in without_id]
        text = await _json_text(audit.document(documents, waiting), slicer)
    return Reply(text.encode(errors="backslashreplace"), f"clusters.{question.format}", notes)


async def _json_text(document: object, slicer: TimeSlicer) -> str:
    """The same text as `json_text`, made in slices so that the event loop stays free."""
    pieces = json.JSONEncoder(indent=2).iterencode(document)
    parts = iter(lambda: "".join(islice(pieces, _PIECES_AT_ONCE)), "")
    return "".join([part async for part in slicer.over(parts)]) + "\n"
