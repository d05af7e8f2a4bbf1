"""Which months wait to be closed."""

from collections.abc import Iterator

from exporter.invoicing.months import Months
from exporter.model.period import Period


def known_times(months: Months) -> Iterator[int]:
    """When each track's record and each stated bill begins. A cluster may be much older."""
    records = months.records
    for key in records.amendments:
        yield from (amendment.start_at for amendment in records.in_force(key) if amendment.kind == "vcpus")
    yield from (records.reader.first_recorded([track]) for track in records.reader.tracks())


def oldest_open(months: Months) -> Period | None:
    """The oldest month with usage that has ended and is later than the latest closed one."""
    records = months.records
    first_known = min(known_times(months), default=records.now)
    period = Period.containing(min(max(first_known, records.first_start), records.now))
    period = max(period, months.closed.corrected_in or period)
    while period.end <= records.now:
        if any(lifetime.overlaps(period.start, period.end) for lifetime in records.lifetimes()):
            return period
        period = period.next
    return None
