"""The intervals behind one cluster's charge."""

from collections.abc import Sequence

from attrs import frozen
from msgspec.structs import astuple

from exporter.ledger.books import Books
from exporter.ledger.rules.life import Amendment, Incarnation, Life
from exporter.ledger.rules.observations import IMPORTED_UID
from exporter.ledger.rules.period import Period
from exporter.ledger.rules.problems import cluster_problems
from exporter.ledger.rules.report import ClusterUsage, Problem
from exporter.ledger.rules.spans import Span, coalesce
from exporter.ledger.rules.usage import Usage
from exporter.model.metering import Part


@frozen
class Explanation:
    period: Period
    life: Life
    objects: Sequence[Incarnation]
    intervals: Sequence[tuple[Span, Sequence[Part]]]
    amendments: Sequence[Amendment]
    exceptions: Sequence[Problem]
    usage: Sequence[ClusterUsage]  # as the record stands now
    closed_usage: Sequence[ClusterUsage] | None  # as the month was closed


def explain_cluster(books: Books, reference: str, period: Period, max_gap: int) -> Explanation:
    """A closed month is explained at the `max_gap` it was closed with."""
    records = books.records
    cluster_id = records.find(reference, period.start, period.end)
    closed = books.closed_report(period) if period in books.closed else None
    window = books.window(period, closed.max_gap_seconds if closed else max_gap)
    timeline = records.timeline(cluster_id, window)
    usage = Usage(period.start, period.end)
    usage.add(timeline)
    spans = coalesce(timeline.spans, key=lambda span: astuple(span)[2:])  # all but the times
    parts = records.parts(spans)
    return Explanation(
        period=period,
        life=timeline.life,
        objects=[each for each in records.incarnations[cluster_id] if each.uid != IMPORTED_UID],
        intervals=[(span, parts[span.parts_id]) for span in spans],
        # Also those just outside the month, which can set an estimate inside it.
        amendments=[
            each
            for each in records.amendments[cluster_id]
            if each.start_at < window.reach[1] and (each.end_at is None or each.end_at > window.reach[0])
        ],
        exceptions=list(cluster_problems(timeline, window)),
        usage=sorted(usage.clusters, key=lambda row: row.account),
        closed_usage=[row for row in closed.clusters if row.id == cluster_id] if closed else None,
    )
