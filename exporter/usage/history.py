"""One cluster's running month, for the status page."""

from collections.abc import Sequence

from attrs import frozen

from exporter.ledger.database import Database
from exporter.metering.meters import VCPU
from exporter.model.period import Period
from exporter.model.spans import Span, coalesce
from exporter.usage.records import Records
from exporter.usage.tally import Tally


class PlottedSpan(Span, frozen=True, gc=False):
    vcpus: int
    quality: str


@frozen
class History:
    period: str
    vcpu_seconds: int
    observed_seconds: int  # without those that were amended
    amended_seconds: int
    estimated_seconds: int
    incomplete_seconds: int
    spans: Sequence[PlottedSpan]


def cluster_history(location: str | None, cluster_id: str, now: float) -> History:
    """Blocks. A cluster that has no record yet has no spans."""
    period, tally, spans = Period.containing(now), Tally(), []
    with Database(location, "read_unchecked") as database, database.reading() as connection:
        records = Records(connection, int(now), cluster_id)
        for timeline in records.timelines(records.window(period), cuts=None):
            tally.add(timeline.life, timeline.spans)
            spans += [
                PlottedSpan(span.start, span.end, round(span.state.vcpus), span.quality_for_people)
                for span in timeline.spans
            ]
    amended = sum(span.seconds for span in spans if span.quality == "amended")
    return History(
        period=str(period),
        vcpu_seconds=int(tally.total(VCPU)),
        observed_seconds=tally.of_quality("observed") - amended,
        amended_seconds=amended,
        estimated_seconds=tally.of_quality("estimated"),
        incomplete_seconds=tally.of_quality("incomplete"),
        spans=coalesce(spans, key=lambda span: (span.vcpus, span.quality)),
    )
