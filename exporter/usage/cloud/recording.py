"""Stores what a cloud's bill shows to have gone unbilled, in place of what an earlier one showed."""

from collections.abc import Collection
from functools import partial

from attrs import define
from msgspec.structs import replace
from sqlalchemy import Connection

from exporter.ledger.database import Database
from exporter.ledger.findings import CloudFinding, clusters_with_findings, replace_findings, stamped
from exporter.model.spans import START, coalesce, union, within
from exporter.usage.cloud.comparison import Export, compare
from exporter.usage.cloud.owners import decided_parts, without
from exporter.usage.query import timelines
from exporter.usage.records import Records
from exporter.usage.rolling_up import in_turns


@define
class Recorded:
    """What a run did to the month's undecided findings, in vCPU-seconds."""

    replaced: int = 0
    stored: int = 0
    untouched: int = 0  # about instances or hours that the export does not cover


def record_findings(database: Database, export: Export, unbilled: Collection[str], now: int) -> Recorded:
    """Store the findings of the `unbilled` clusters, each compared again under the write lock, and drop stale ones."""
    with database.reading() as connection:
        earlier = clusters_with_findings(connection)
    recorded = Recorded()
    # An instance that has changed hands leaves its old cluster first.
    clusters = [*sorted(earlier - set(unbilled)), *sorted(unbilled)]
    in_turns(database, (partial(_record, export, key, now, recorded) for key in clusters))
    return recorded


def _record(export: Export, cluster_id: str, now: int, recorded: Recorded, connection: Connection) -> bool:
    records, month = Records(connection, now, cluster_id), export.month
    old, kept = records.findings(cluster_id), list[CloudFinding]()
    for finding in old:
        decided = decided_parts(records, cluster_id, finding)
        covered = [export.grid.time] if finding.instance_id in export.owners.in_bill else []
        replaced = without(within(covered, finding.start, finding.end), decided)
        kept += (replace(finding, start=span.start, end=span.end) for span in without([finding], replaced))
        untouched = without(within([finding], month.start, month.end), union([*decided, *replaced]))
        recorded.replaced += finding.machine.size.vcpus * sum(span.seconds for span in replaced)
        recorded.untouched += finding.machine.size.vcpus * sum(span.seconds for span in untouched)
    new = []
    if cluster_id in export.owners.instances:
        compared = compare(records.with_findings(cluster_id, kept), export, cluster_id)
        own = timelines(records, month, cluster_ids=[cluster_id])
        spans = sorted((span for timeline in own for span in timeline.spans), key=START)
        bases, amendments = coalesce(spans, lambda span: span.basis), records.amendments[cluster_id]
        new = [
            stamped(replace(finding, start=span.start, end=span.end, basis=span.basis), now, amendments)
            for instance in compared
            for finding in instance.new
            for span in within(bases, finding.start, finding.end)
        ]
    recorded.stored += sum(finding.machine.size.vcpus * finding.seconds for finding in new)
    replace_findings(connection, cluster_id, old, kept + new)
    return True
