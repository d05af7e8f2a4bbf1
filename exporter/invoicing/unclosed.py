"""Which months wait to be closed."""

from exporter.invoicing.months import Months
from exporter.model.period import Period


def first_known(months: Months) -> int:
    """The earliest time for which anything was recorded, imported or stated. A cluster may be much older."""
    records = months.records
    stated = (
        amendment.start_at
        for key in records.amendments
        for amendment in records.in_force(key)
        if amendment.kind == "vcpus"
    )
    return min([records.reader.first_recorded(records.reader.tracks()), *stated])


def oldest_open(months: Months) -> Period | None:
    """The oldest month with usage that has ended and is later than the latest closed one."""
    records = months.records
    period = Period.containing(min(max(first_known(months), records.first_start), records.now))
    period = max(period, months.closed.corrected_in or period)
    while period.end <= records.now:
        if any(lifetime.overlaps(period.start, period.end) for lifetime in records.lifetimes()):
            return period
        period = period.next
    return None
