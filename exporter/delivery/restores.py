"""Notices when the ledger may be a restored backup, which has forgotten some of what was sent.

From the inside that looks like an outage: neither usage nor a pass is on record for some hours. If those hours can be
sent again, the destination spots the repeats. If they are too old, or their usage is unknown, only a person can tell.
"""

from collections.abc import Sequence
from typing import NamedTuple

from exporter.ledger.outbox import Awaited, Progress
from exporter.model.accounts import Accounts
from exporter.model.period import Period
from exporter.model.spans import HOUR, Span
from exporter.model.times import format_time
from exporter.usage.billed import BilledSpan
from exporter.usage.query import timelines
from exporter.usage.records import Records

_RESTART_SECONDS = 600


class Stop(NamedTuple):
    message: str
    waits_for: Awaited


class Silences:
    """The times in which nothing was recorded for any cluster, whatever was imported since."""

    def __init__(self, records: Records, max_gap: int, last_pass: int) -> None:
        self._last_pass = last_pass  # for any account
        self._records = records
        self._max_gap = max_gap
        self._since: dict[int, Sequence[Span]] = {}

    def may_have_forgotten(self, before: Progress | None) -> bool:
        """Whether a new record may repeat a forgotten one, so that its refusal would not prove it unbilled."""
        return bool(
            before
            and before.planned_until
            and (before.waits_for == "record" or self._after(before.planned_until))
        )

    def doubt(self, account: str, first: Period, before: Progress | None, ends: Sequence[int]) -> Stop | None:
        if before and before.is_held:
            return Stop(before.trouble, "person")
        if self._last_pass and not (before and before.planned_until):
            # The lost ledger may have begun this account, with one record for all its past.
            silences = [silence for silence in self._after(self._last_pass) if silence.end > first.start]
            return _held(silences[0]) if silences else None
        if not (before and ends and 0 < before.planned_until < ends[-1] - HOUR):
            return None
        # An earlier pass waited for these hours. They stay in doubt, whatever has filled the gap since.
        waited = [Span(before.planned_until, ends[0] - HOUR)] if before.waits_for == "record" else []
        for silence in (*self._after(before.planned_until), *waited):
            spans = spans_of(self._records, account, silence, self._max_gap)
            is_unknown = any(span.quality == "incomplete" for span in spans)
            is_too_old = bool(spans) and silence.start < ends[0] - HOUR
            since = format_time(silence.start)
            if is_unknown and not is_too_old and silence.seconds <= self._max_gap:
                return Stop(f"nothing has been recorded since {since}; delivery waits for `serve`", "record")
            if is_unknown or is_too_old:
                return _held(silence)
        return None

    def _after(self, last_pass: int) -> Sequence[Span]:
        """The silences since that pass. Empty if the first began earlier, since the pass then saw the outage itself."""
        if last_pass not in self._since:
            found = self._records.without_any_data(last_pass - HOUR, self._records.now - 60, imports=False)
            long = [silence for silence in found if silence.seconds > _RESTART_SECONDS]
            self._since[last_pass] = () if long and long[0].start < last_pass else long
        return self._since[last_pass]


def _held(silence: Span) -> Stop:
    return Stop(
        f"neither usage nor a pass was recorded from {format_time(silence.start)}. If the ledger is a restored "
        "backup, that time was billed already; say which with `deliveries resume`",
        "person",
    )


def spans_of(records: Records, account: str, time: Span, max_gap: int) -> list[BilledSpan]:
    return [
        span
        for window in records.windows(time.start, time.end, max_gap)
        for timeline in timelines(records, window, Accounts.named([account]), extent="now")
        for span in timeline.spans
    ]
