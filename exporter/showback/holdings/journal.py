"""Levels, and the second in which each changed, until they are written.

With the changes at hand, any part of the time can be summed exactly. So a replica can add just the seconds that
another has not written, however their writes overlap.
"""

from collections.abc import Mapping

from exporter.model.spans import Span
from exporter.showback.holdings.keys import Key, Subject


class HeldSpan(Span, frozen=True):
    subject: Subject
    levels: Mapping[Key, int]  # after all the changes
    changes: Mapping[tuple[int, Key], int]  # each counts from its second on

    def sums(self, start: int, end: int) -> dict[Key, int]:
        """Level-seconds in a part of this span, worked out backwards from the last levels."""
        sums = {key: level * (end - start) for key, level in self.levels.items()}
        for (second, key), change in self.changes.items():
            if second > start:
                sums[key] = sums.get(key, 0) - change * (min(second, end) - start)
        return sums


class Journal:
    """It always follows the levels, but keeps their changes only while it is open."""

    def __init__(self) -> None:
        self.levels: dict[Key, int] = {}
        self.changes: dict[tuple[int, Key], int] = {}
        self.subject: Subject | None = None  # None while it is closed
        self.start = 0  # the first second that is not written yet
        self.seen_until = 0
        self.confirmed_until = 0  # a watch that has gone silent may have missed what came after

    def add(self, key: Key, change: int, second: int) -> None:
        if level := self.levels.get(key, 0) + change:
            self.levels[key] = level
        else:
            self.levels.pop(key, None)
        if self.subject:
            self.changes[second, key] = self.changes.get((second, key), 0) + change

    def open(self, subject: Subject, second: int) -> None:
        self.subject = subject
        self.start = self.seen_until = self.confirmed_until = second

    def until(self, end: int) -> HeldSpan | None:
        """What is not written yet, as a copy that another thread may read."""
        if self.subject is None or end <= self.start:
            return None
        return HeldSpan(self.start, end, self.subject, dict(self.levels), dict(self.changes))

    def close(self) -> None:
        self.subject, self.changes = None, {}

    def forget_before(self, second: int) -> None:
        self.start = max(self.start, second)
        self.changes = {at: change for at, change in self.changes.items() if at[0] > self.start}
