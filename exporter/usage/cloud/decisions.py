"""What people have decided about a finding since it was recorded."""

from exporter.ledger.findings import Finding
from exporter.model.spans import Span, uncovered, union, within
from exporter.usage.records import Records


def decided_parts(records: Records, cluster_id: str, finding: Finding) -> list[Span]:
    """Its time that was recovered, waived or paid for by a raise. A later stated bill takes its place."""
    first = finding.first_later(records.amendments.get(cluster_id, ()))
    later = [each for each in records.in_force(cluster_id) if each.id >= first]
    stated = union(Span(each.start_at, each.until) for each in later if each.kind == "vcpus")
    decided = union(
        Span(each.start_at, each.until)
        for each in later
        if each.kind in ("recover", "waive") or (each.kind == "add_vcpus" and (each.vcpus or 0) > 0)
    )
    return [
        Span(*part)
        for time in within(decided, finding.start, finding.end)
        for part in uncovered(stated, time.start, time.end)
    ]
