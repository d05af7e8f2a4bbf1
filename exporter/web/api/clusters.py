"""The route that gives `audit`'s answer from what `serve` sees."""

import json
import time
from itertools import islice

from attrs import frozen

from exporter.fleet.billed import BilledCluster
from exporter.fleet.fleet import Fleet
from exporter.model.clusters import HostedCluster
from exporter.reports import audit
from exporter.reports.options import CLUSTER, Option, choice
from exporter.reports.text import csv_text
from exporter.time_slices import TimeSlicer
from exporter.web.api.endpoint import Operation, Reply
from exporter.web.gate import RequestQueue
from exporter.web.live.freshness import Freshness
from exporter.web.problems import RequestError, wrong

_PIECES_AT_ONCE = 1000


@frozen(kw_only=True)
class ClustersQuestion:
    """Billed beside running vCPUs at this moment, with the findings that explain each difference."""

    cluster: str | None = CLUSTER.field()
    format: str = Option(choice(["json", "csv"]), "", "json").field()


def clusters_endpoint(fleet: Fleet) -> Operation:
    gate = RequestQueue("lists of clusters are being made", at_once=1, waiting=16)

    async def reply(question: ClustersQuestion) -> Reply:
        async with gate:
            return await _reply(fleet, question)

    return Operation("clusters", ClustersQuestion, reply, audit.Audit)


async def _reply(fleet: Fleet, question: ClustersQuestion) -> Reply:
    def is_wanted(cluster: HostedCluster) -> bool:
        return question.cluster is None or question.cluster in cluster.aliases

    _refuse_if_not_current(fleet)
    slicer, shard = TimeSlicer(), fleet.settings.shard
    notes = [f"these are only the clusters of shard {shard}"] if shard.count > 1 else []
    own = [cluster for cluster in fleet.own_clusters() if is_wanted(cluster)]
    without_id = [cluster for cluster in fleet.without_id() if is_wanted(cluster)]
    if question.cluster and not (own or without_id):
        where = f"shard {shard}" if notes else "this exporter"
        raise wrong("cluster", f"{where} has no cluster with the name or ID {question.cluster!r}")
    billed = [
        entry async for entry in slicer.over(fleet.billed(time.monotonic())) if is_wanted(entry.cluster)
    ]
    billed.sort(key=BilledCluster.worst_first)
    keys = {entry.cluster.key for entry in billed}
    untried = [cluster for cluster in own if cluster.key not in keys]
    if untried and not (billed and fleet.ready):
        raise RequestError(503, f"the guest of {untried[0].full_name} is still being tried")
    if untried:
        notes.append(f"new clusters are left out until their guests have been tried: {len(untried)}")
    documents = [audit.cluster_document(entry, time.time()) async for entry in slicer.over(billed)]
    if question.format == "csv":
        rows = [audit.csv_row(document) async for document in slicer.over(documents)]
        text = csv_text(audit.CSV_COLUMNS, rows)
    else:
        text = await _json_text(audit.document(documents, without_id), slicer)
    return Reply(text.encode(errors="backslashreplace"), f"clusters.{question.format}", notes)


def _refuse_if_not_current(fleet: Fleet) -> None:
    """Raise a 503 for a stale fleet, since `audit`'s answer has no place to say that it is old."""
    freshness = Freshness.of(fleet)
    cause = f" ({freshness.failure})" if freshness.failure else ""
    if not freshness.listed:
        raise RequestError(503, f"the management cluster has not been listed yet{cause}")
    if freshness.stale_for is not None:
        raise RequestError(503, f"the management cluster has not answered for {freshness.stale_for} s{cause}")


async def _json_text(document: object, slicer: TimeSlicer) -> str:
    """What `json_text` gives, made in slices."""
    pieces = json.JSONEncoder(indent=2).iterencode(document)
    parts = iter(lambda: "".join(islice(pieces, _PIECES_AT_ONCE)), "")
    return "".join([part async for part in slicer.over(parts)]) + "\n"
