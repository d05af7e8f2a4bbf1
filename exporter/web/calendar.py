"""The month that a page shows, among those that it could show."""

from collections.abc import Collection, Mapping

from attrs import frozen

from exporter.model.period import Period
from exporter.web.errors import parameter

_MOST_LISTED = 36


@frozen
class Calendar:
    period: Period
    now: int  # when the ledger was read
    first: Period | None = None  # the first month with any record
    closed: Collection[Period] = ()

    @property
    def running(self) -> Period:
        return Period.containing(self.now)

    @property
    def is_running(self) -> bool:
        return self.period == self.running

    @property
    def is_closed(self) -> bool:
        return self.period in self.closed

    @property
    def earlier(self) -> Period | None:
        if self.period > self.running:
            return self.running
        return self.period.previous if self.first and self.first < self.period else None

    @property
    def later(self) -> Period | None:
        return max(self.period.next, self.first or self.period) if self.period < self.running else None

    @property
    def listed(self) -> list[Period]:
        """The months that the picker offers, the latest first."""
        months = [self.running]
        while self.first and self.first < months[-1] and len(months) < _MOST_LISTED:
            months.append(months[-1].previous)
        return months


def chosen_period(query: Mapping[str, str], now: float) -> Period:
    return parameter(query, "period", lambda text: Period.named(text, now), Period.containing(now))
