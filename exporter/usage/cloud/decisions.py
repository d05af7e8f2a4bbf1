"""What people have decided about a finding since it was recorded."""

from exporter.ledger.findings import CloudFinding
from exporter.model.spans import Span, uncovered, union, within
from exporter.usage.records import Records


def decided_parts(records: Records, cluster_id: str, finding: CloudFinding) -> list[Span]:
    """The finding's time that was later recovered, waived or paid by added vCPUs, less any with a stated bill."""
    first = finding.first_later(records.amendments.get(cluster_id, ()))
    later = [amendment for amendment in records.in_force(cluster_id) if amendment.id >= first]
    stated = union(Span(made.start_at, made.until) for made in later if made.kind == "vcpus")
    decided = union(
        Span(amendment.start_at, amendment.until)
        for amendment in later
        if amendment.kind in ("recover", "waive")
        or (amendment.kind == "add_vcpus" and (amendment.vcpus or 0) > 0)
    )
    return [
        Span(*part)
        for time in within(decided, finding.start, finding.end)
        for part in uncovered(stated, time.start, time.end)
    ]
