"""Reads one cluster's month at a cost that does not grow with its intervals."""

from attrs import evolve

from exporter.model.period import Period
from exporter.model.spans import DAY, START, midnight
from exporter.usage.outline import History, Outline
from exporter.usage.query import timelines
from exporter.usage.records import Records
from exporter.usage.rollups import by_hour

_MOST_FACTS = 2000  # intervals and amendments. The days before the latest so many show hourly averages.


def cluster_history(records: Records, cluster_id: str, period: Period, by: str = "pool") -> History | None:
    """The cluster's month in outline, or None if it was never recorded. `by` is one of `outline.GROUPINGS`."""
    if cluster_id not in records.objects:
        return None
    lifetime, month = records.lifetime(cluster_id), records.window(period)
    start, end = max(month.start, lifetime.start), min(month.end, lifetime.end, records.now)
    made = [amendment.start_at for amendment in records.in_force(cluster_id) if amendment.start_at < end]
    facts = sorted([*made, *records.reader.last_ends(records.tracks_of(cluster_id), end, _MOST_FACTS + 1)])
    exact_from = month.start
    if len(facts) > _MOST_FACTS:
        exact_from = min(max(midnight(facts[-_MOST_FACTS - 1] + DAY), month.start), month.end)
    parts = (
        timelines(records, evolve(month, end=exact_from), cluster_ids=[cluster_id], grain="hour"),
        timelines(records, evolve(month, start=exact_from), cluster_ids=[cluster_id], grain="interval"),
    )
    outline = Outline(start, end, by, with_unbilled=records.viewer.is_staff)
    outline.add(by_hour(sorted((span for part in parts for own in part for span in own.spans), key=START)))
    first = Period.containing(min(lifetime.start, records.now))
    return outline.history(period, first_period=first, closed=frozenset(records.closed))
