"""Stores what a cloud's bill shows to have gone unbilled, in place of what an earlier one showed."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from attrs import define
from msgspec.structs import replace
from sqlalchemy import Connection

from exporter.ledger.database import Database
from exporter.ledger.findings import Finding, clusters_with_findings, replace_findings, stamped
from exporter.model.spans import START, Span, coalesce, uncovered, union, within
from exporter.usage.cloud.comparison import Export, compare
from exporter.usage.cloud.decisions import decided_parts
from exporter.usage.query import timelines
from exporter.usage.records import Records
from exporter.usage.settling import in_turns


@define
class Recorded:
    """In vCPU-seconds of the month's undecided findings."""

    replaced: int = 0
    stored: int = 0
    untouched: int = 0  # about instances or hours that the export does not cover


def record_findings(database: Database, export: Export, unbilled: Collection[str], now: int) -> Recorded:
    """`unbilled` has the clusters in which something was found. Each is compared again under the write lock."""
    with database.reading() as connection:
        earlier = clusters_with_findings(connection)
    recorded = Recorded()
    # An instance that has changed hands leaves its old cluster first.
    clusters = [*sorted(earlier - set(unbilled)), *sorted(unbilled)]
    in_turns(database, (partial(_record, export, key, now, recorded) for key in clusters))
    return recorded


def _record(export: Export, cluster_id: str, now: int, recorded: Recorded, connection: Connection) -> bool:
    records, month = Records(connection, now, cluster_id), export.month
    old, kept = records.findings(cluster_id), list[Finding]()
    for finding in old:
        decided = decided_parts(records, cluster_id, finding)
        covered = [export.grid.time] if finding.instance_id in export.owners.in_bill else []
        replaced = list(_without(within(covered, finding.start, finding.end), decided))
        kept += (replace(finding, start=s.start, end=s.end) for s in _without([finding], replaced))
        untouched = _without(within([finding], month.start, month.end), union([*decided, *replaced]))
        recorded.replaced += finding.machine.size.vcpus * sum(span.seconds for span in replaced)
        recorded.untouched += finding.machine.size.vcpus * sum(span.seconds for span in untouched)
    new = []
    if cluster_id in export.owners.instances:
        compared = compare(records.with_findings(cluster_id, kept), export, cluster_id)
        spans = sorted(
            (s for its in timelines(records, month, cluster_ids=[cluster_id]) for s in its.spans), key=START
        )
        bases = coalesce(spans, lambda span: span.basis)
        new = [
            stamped(
                replace(each, start=s.start, end=s.end, basis=s.basis), now, records.amendments[cluster_id]
            )
            for its in compared
            for each in its.new
            for s in within(bases, each.start, each.end)
        ]
    recorded.stored += sum(each.machine.size.vcpus * each.seconds for each in new)
    replace_findings(connection, cluster_id, old, kept + new)
    return True


def _without(spans: Sequence[Span], others: Sequence[Span]) -> Iterator[Span]:
    return (Span(*part) for span in spans for part in uncovered(others, span.start, span.end))
