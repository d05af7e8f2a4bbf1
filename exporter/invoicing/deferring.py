"""Closing a month with some exceptions left open. They show again until they are mended or accepted."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from exporter.invoicing.report import Problem
from exporter.model.accounts import Accounts
from exporter.model.period import Period
from exporter.model.spans import Span
from exporter.model.times import parse_time
from exporter.usage.records import Records

# These leave in doubt only how much a known payer owes, which a correction can put right.
_DEFERRABLE = (
    "incomplete",
    "no_history",
    "duplicate_id",
    "seen_after_end",
    "unmetered",
    "late_without_price",
)


def can_defer(exception: Problem) -> bool:
    return exception.kind in _DEFERRABLE


def deferred(exceptions: Iterable[Problem]) -> list[Problem]:
    return [replace(each, deferred=True) if can_defer(each) else each for each in exceptions]


def unsettled_clusters(records: Records, exceptions: Iterable[Problem], month: Period) -> Iterator[str]:
    """Those whose usage in this month must be looked at again, even if it does not change."""
    for each in (each for each in exceptions if each.deferred):
        time = Span(parse_time(each.start), parse_time(each.end))
        # A cluster may be seen long after the time that this exception names.
        if time.overlaps(month.start, month.end) or (
            each.kind == "seen_after_end" and time.start < month.end
        ):
            yield from [each.id] if each.id else records.clusters_of(Accounts.named(each.accounts))
