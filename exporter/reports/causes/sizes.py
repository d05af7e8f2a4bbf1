"""How a part of a cluster changed in size and in kind, from its days in both months."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple

from exporter.invoicing.detail import ClusterDetail
from exporter.model.display import day_and_month, hours
from exporter.model.machines import DIMENSIONS, LABEL_PREFIX, MachineClass
from exporter.model.spans import DAY
from exporter.reports.causes.levels import Levels, SizeStep
from exporter.reports.causes.parts import CONTROL_PLANE, UNCLASSED, ClusterPart, days_text
from exporter.reports.causes.valuation import Usage, Valuation


class DailySize(NamedTuple):
    """A part's mean size over the known time of one day."""

    start: int
    seconds: Fraction
    size: Fraction
    recorded: Fraction | None  # its size in the time that is not amended, if there is any
    classes: frozenset[MachineClass]


def daily_sizes(
    part: ClusterPart, part_of: Callable[[Usage], ClusterPart], cluster: ClusterDetail, month: Valuation
) -> Iterator[DailySize]:
    """The part's size on each day. Incomplete time may lack just one pool, so each part has its own known time."""
    meter = part.meter
    own = {
        index
        for index, machine_class in enumerate(month.classes)
        if part_of((meter.key, machine_class)) == part
    }
    for day in cluster.days:
        shares = [share for share in day.shares if share.meter == meter.key and share.class_index in own]
        amount, incomplete = (
            sum(share.amount for share in shares),
            sum(share.while_incomplete for share in shares),
        )
        seconds = Fraction(day.seconds - day.incomplete_seconds)
        if part == CONTROL_PLANE or amount == incomplete > 0:
            seconds = Fraction(day.seconds)
        elif incomplete:
            # Infer how long the part was known, assuming that it had the same size as in the rest of the day.
            seconds = min(seconds * amount / (amount - incomplete), Fraction(day.seconds))
        if seconds:
            size = amount / seconds / meter.scale
            recorded: Fraction | None = size
            if day.amended_seconds:
                rest, left = (
                    amount - sum(share.while_amended for share in shares),
                    seconds - day.amended_seconds,
                )
                recorded = rest / left / meter.scale if left > 0 else None
            classes = frozenset(month.classes[share.class_index] for share in shares)
            yield DailySize(day.start, seconds, size, recorded, classes)


def known_seconds(days: Iterable[DailySize]) -> Fraction:
    return sum((day.seconds for day in days), Fraction())


def size_seconds(days: Iterable[DailySize]) -> Fraction:
    return sum((day.size * day.seconds for day in days), Fraction())


class SizeHistory:
    """A part's sizes over both months. A cause's effect is its share of the change in the mean size."""

    def __init__(
        self, part: ClusterPart, name: str, before: Sequence[DailySize], after: Sequence[DailySize]
    ) -> None:
        self._part, self._subject = part, part.prefix + name
        self._months = before, after
        self._weights: dict[int, Fraction] = {}
        for sign, days in ((-1, before), (1, after)):
            known = known_seconds(days)
            self._weights |= {day.start: sign * day.seconds / known for day in days}
        # An amendment takes vCPUs out of their pool, which must not look like a change of its size.
        self._recorded = {day.start: day.recorded for day in (*before, *after) if day.recorded is not None}
        self._starts = list(self._recorded)
        self._levels = Levels(list(self._recorded.values()))

    def _effect(self, sizes: Mapping[int, Fraction]) -> Fraction:
        return sum((self._weights[start] * size for start, size in sizes.items()), Fraction())

    def amendments(self) -> Iterator[Fraction]:
        """The effect of each month's amendments. A wholly amended day is compared with the usual size."""
        for days in self._months:
            yield self._effect(
                {day.start: day.size - self._unamended(day) for day in days if day.size != day.recorded}
            )

    def _unamended(self, day: DailySize) -> Fraction:
        if day.recorded is not None:
            return day.recorded
        usual = self._levels.usual
        return usual[max(bisect_right(self._starts, day.start) - 1, 0)] if usual else Fraction()

    def dated_causes(self) -> Iterator[tuple[str, Fraction]]:
        if self._part in (CONTROL_PLANE, UNCLASSED):
            return
        yield from map(self._of_step, self._levels.steps)
        yield from map(self._of_excursion, self._levels.excursions)

    def _of_step(self, step: SizeStep) -> tuple[str, Fraction]:
        moving = {self._starts[day]: self._levels.usual[day] - step.old for day in step.moving}
        first = self._starts[step.moving.start]
        added = {start: step.new - step.old for start in self._weights if start >= first} | moving
        when = f"on {day_and_month(first)}"
        earliest = self._starts[step.moving.start - 1] + DAY  # Amended or unknown days may hide the step.
        if len(moving) > 1 or earliest < first:
            when = f"between {day_and_month(earliest)} and {day_and_month(self._starts[step.moving.stop])}"
        verb, about = "grew" if step.new > step.old else "shrank", "about " * self._levels.is_noisy
        change = f"from {about}{_size(step.old)} to {about}{_size(step.new)} {self._part.units}"
        return f"{self._subject} {verb} {change} {when}", self._effect(added)

    def _of_excursion(self, run: range) -> tuple[str, Fraction]:
        usual, starts = self._levels.usual[run.start], self._starts[run.start : run.stop]
        days = [day for month in self._months for day in month if day.start in starts]
        mean, usually = _apart(self._mean(days), usual)
        about = "about " * self._levels.is_noisy
        text = f"averaged {mean} {self._part.units} in place of {about}{usually} {days_text(starts)}"
        return f"{self._subject} {text}", self._effect(
            {start: self._recorded[start] - usual for start in starts}
        )

    def _mean(self, days: Sequence[DailySize]) -> Fraction:
        return sum(self._unamended(day) * day.seconds for day in days) / known_seconds(days)

    def of_rest(self, earlier: str, is_alone: bool) -> str:
        """The sentence for the change that no dated cause explains."""
        before, after = self._months
        if self._part == CONTROL_PLANE:
            return f"{self._subject} was billed for another share of the month"
        if self._part == UNCLASSED:
            was, now = (hours(self._mean(days) * known_seconds(days)) for days in self._months)
            return f"{self._subject} was {now} vCPU-hours, against {was} in {earlier}"
        if not is_alone:
            return f"{self._subject} also varied from day to day"
        now, was = _apart(self._mean(after), self._mean(before))
        averages = f"averaged {now} {self._part.units}, against {was} in {earlier}"
        return f"{self._subject} varied from day to day, and {averages}"

    def of_kind(self) -> str:
        """The sentence for a change of class. It has a date only if one class replaced another, overlap allowed."""
        days = (day for month in self._months for day in month if day.classes)
        runs = [(classes, next(run).start) for classes, run in groupby(days, key=lambda day: day.classes)]
        if len(runs) in (2, 3):
            first, last = runs[0][0], runs[-1][0]
            if first != last and len(first) == len(last) == 1 and runs[1][0] in (last, first | last):
                old, new = _differences(next(iter(first)), next(iter(last)))
                return f"{self._subject} changed from {old} to {new} on {day_and_month(runs[1][1])}"
        return f"{self._subject} was billed for another mix of {self._part.kinds}"


def _differences(*pair: MachineClass) -> Iterator[str]:
    names = [
        *DIMENSIONS,
        *sorted({LABEL_PREFIX + key for machine_class in pair for key, _ in machine_class.labels}),
    ]
    differing = [name for name in names if pair[0].dimension(name) != pair[1].dimension(name)]
    for machine_class in pair:
        yield ", ".join(machine_class.dimension(name) or f"no {name.replace('_', ' ')}" for name in differing)


def _size(size: Fraction, digits: int = 1) -> str:
    return f"{float(size):,.{digits}f}".rstrip("0").rstrip(".")


def _apart(one: Fraction, other: Fraction) -> tuple[str, str]:
    digits = 1 if _size(one) != _size(other) else 3
    return _size(one, digits), _size(other, digits)
