"""One cluster's running month, for the status page."""

from collections import Counter
from collections.abc import Sequence

from attrs import frozen

from exporter.ledger.rules.period import Period
from exporter.ledger.rules.spans import Quality, coalesce
from exporter.ledger.rules.timeline import DEFAULT_MAX_GAP, Window
from exporter.ledger.store.database import Database
from exporter.ledger.store.reading import Records


@frozen
class Stretch:
    start: int
    end: int
    vcpus: int
    quality: Quality


@frozen
class History:
    period: str
    vcpu_seconds: int
    observed_seconds: int
    estimated_seconds: int
    incomplete_seconds: int
    spans: Sequence[Stretch]


def cluster_history(location: str | None, cluster_id: str, now: float) -> History:
    """Blocks. A cluster that has no record yet has no spans."""
    period = Period.containing(now)
    window = Window(period.start, period.end, DEFAULT_MAX_GAP, int(now))
    with Database(location, "glance") as database, database.reading() as connection:
        spans = [span for each in Records(connection, cluster_id).timelines(window) for span in each.spans]
    spans = coalesce(spans, key=lambda span: (span.vcpus, span.quality))
    seconds: Counter[Quality] = Counter()
    for span in spans:
        seconds[span.quality] += span.end - span.start
    return History(
        period=str(period),
        vcpu_seconds=sum(span.vcpus * (span.end - span.start) for span in spans),
        observed_seconds=seconds["observed"],
        estimated_seconds=seconds["estimated"],
        incomplete_seconds=seconds["incomplete"],
        spans=[Stretch(span.start, span.end, span.vcpus, span.quality) for span in spans],
    )
