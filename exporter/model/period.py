"""Calendar months, in UTC."""

import re
from datetime import UTC, datetime

from attrs import frozen

_MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)


@frozen(order=True)
class Period:
    year: int
    month: int

    @classmethod
    def parse(cls, text: str) -> "Period":
        match = re.fullmatch(r"([2-8][0-9]{3})[-/](0?[1-9]|1[0-2])", text.strip())
        if not match:
            raise ValueError(f"{text!r} is not a month; write it like 2026-11")
        return cls(int(match[1]), int(match[2]))

    @classmethod
    def named(cls, text: str, now: float) -> "Period":
        """Parse a month as a user writes it, which may be `last` or `current`."""
        current = cls.containing(now)
        try:
            return {"current": current, "last": current.previous}.get(text.strip()) or cls.parse(text)
        except ValueError as error:
            raise ValueError(f"{error}, or `last` or `current`") from None

    @classmethod
    def containing(cls, moment: float) -> "Period":
        day = datetime.fromtimestamp(moment, UTC)
        return cls(day.year, day.month)

    @property
    def start(self) -> int:
        return int(datetime(self.year, self.month, 1, tzinfo=UTC).timestamp())

    @property
    def end(self) -> int:
        return self.next.start

    @property
    def next(self) -> "Period":
        return Period(self.year + self.month // 12, self.month % 12 + 1)

    @property
    def previous(self) -> "Period":
        return Period.containing(self.start - 1)

    @property
    def name(self) -> str:
        return _MONTH_NAMES[self.month - 1]

    def __str__(self) -> str:
        return f"{self.year}-{self.month:02}"
