"""The geometry of a stacked plot of vCPUs over time. Positions are percentages, so that text never scales."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from attrs import frozen

from exporter.model.spans import DAY, HOUR, Span, union
from exporter.usage.outline import OTHERS, UNCLASSED, History, Sums
from exporter.web import wording
from exporter.web.figures import Figure

_COLOURS = 6  # style.css has this many, and a grey
_MOST_TICKS = 5  # more would touch on a phone
_TICK_SECONDS = (1, 5, 15, 60, 300, 900, 1800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY)
# A mark must be seen even where its bucket is only a few seconds old.
_LEAST_WIDTH = 0.5
_MARKS: Mapping[str, Callable[[Sums], int]] = {
    "unbilled": lambda sums: sums.unbilled_vcpu_seconds,
    "estimated": lambda sums: sums.seconds["estimated"],
    "amended": lambda sums: sums.amended_seconds,
    "incomplete": lambda sums: sums.seconds["incomplete"],
}


class Layer(NamedTuple):
    name: str
    colour: str  # a class in style.css
    path: str  # in a box of 100 by 100
    vcpu_hours: Fraction


class Stretch(NamedTuple):
    x: float
    width: float


class Tip(NamedTuple):
    stretch: Stretch
    text: str


@frozen
class Plot:
    layers: Sequence[Layer]  # from the bottom up
    unbilled_path: str  # on top of them
    marks: Mapping[str, Sequence[Stretch]]  # only those that occur
    tips: Sequence[Tip]
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]


def plot(history: History) -> Plot | None:
    buckets = history.buckets
    if not buckets:
        return None
    start, end = buckets[0].start, buckets[-1].end
    names = _largest_groups(history.total)
    averages = [_averages(bucket, names) for bucket in buckets]
    unbilled = [Fraction(bucket.unbilled_vcpu_seconds, bucket.seconds.total()) for bucket in buckets]
    highest = max(sum(each.values()) + more for each, more in zip(averages, unbilled, strict=True))
    step = _round_step(highest / 4)
    top = step * max(math.ceil(highest / step), 1)

    def x(at: int) -> float:
        return round((at - start) / (end - start) * 100, 3)

    def y(vcpus: Fraction | int) -> float:
        return round(float(100 - Fraction(vcpus * 100, top)), 2)

    def stretch(span: Span | Sums) -> Stretch:
        width = max(round(x(span.end) - x(span.start), 3), _LEAST_WIDTH)
        return Stretch(min(x(span.start), round(100 - width, 3)), width)

    floors = [Fraction()] * len(buckets)

    def stack(heights: Sequence[Fraction]) -> str:
        boxes = []
        for index, height in enumerate(heights):
            if height:
                (left, width), floor = stretch(buckets[index]), floors[index]
                boxes.append(f"M{left:g} {y(floor):g}V{y(floor + height):g}h{width:g}V{y(floor):g}z")
                floors[index] += height
        return "".join(boxes)

    totals = _regrouped(history.total.vcpu_seconds, names)
    colours = (f"colour-{number}" for number in range(_COLOURS))
    layers = [
        Layer(
            name,
            {OTHERS: "colour-others", UNCLASSED: "colour-none"}.get(name) or next(colours),
            stack([each.get(name, Fraction()) for each in averages]),
            Fraction(totals[name], HOUR),
        )
        for name in (*names, OTHERS)
        if totals[name]
    ]
    marked = {
        mark: union(Span(each.start, each.end) for each in buckets if amount(each))
        for mark, amount in _MARKS.items()
    }
    return Plot(
        layers=layers,
        unbilled_path=stack(unbilled),
        marks={mark: list(map(stretch, spans)) for mark, spans in marked.items() if spans},
        tips=[
            Tip(stretch(bucket), "\n".join(_tip(bucket, billed, more)))
            for bucket, billed, more in zip(buckets, averages, unbilled, strict=True)
        ],
        x_ticks=[(x(at), label) for at, label in _time_ticks(history.period.start, start, end)],
        y_ticks=[(y(vcpus), wording.number(vcpus)) for vcpus in range(0, top + 1, step)],
    )


def _largest_groups(total: Sums) -> list[str]:
    """In the order of their names, so that a group keeps its colour when it overtakes another."""
    ranked = [name for name, _ in total.vcpu_seconds.most_common() if name != OTHERS]
    return sorted(ranked[:_COLOURS], key=str.lower)


def _regrouped(amounts: Mapping[str, int], names: Sequence[str]) -> Counter[str]:
    regrouped = Counter[str]()
    for name, amount in amounts.items():
        regrouped[name if name in names else OTHERS] += amount
    return regrouped


def _averages(bucket: Sums, names: Sequence[str]) -> dict[str, Fraction]:
    """Time of which nothing is known is left out, since it would pull the average down as if it were 0."""
    amounts = _regrouped(bucket.vcpu_seconds, names)
    return {name: Fraction(amounts[name], bucket.known_seconds) for name in (*names, OTHERS) if amounts[name]}


def _tip(bucket: Sums, averages: Mapping[str, Fraction], unbilled: Fraction) -> Iterator[str]:
    """A heading, and then lines of "label: value"."""
    yield f"{wording.moment(bucket.start)} to {wording.moment(bucket.end)}"
    is_whole = bucket.known_seconds > 0 and bucket.seconds["incomplete"] == bucket.blank_seconds
    billed = Figure.of(sum(averages.values()), whole=is_whole)
    label = "Billed vCPUs, while known" if bucket.blank_seconds and bucket.known_seconds else "Billed vCPUs"
    yield f"{label}: {'unknown' if billed.value is None else billed}"
    yield from (f"{name}: {wording.number(vcpus)}" for name, vcpus in reversed(list(averages.items())))
    if unbilled:
        yield f"Unbilled vCPUs: {Figure.of(unbilled, whole=bucket.compared_seconds == bucket.seconds.total())}"
    for mark, amount in _MARKS.items():
        if mark != "unbilled" and amount(bucket):
            yield f"{mark.capitalize()}: {wording.duration(amount(bucket))}"


def _round_step(least: Fraction) -> int:
    scale = 10 ** (len(str(math.ceil(least))) - 1)
    return int(next(scale * factor for factor in (1, 2, 5, 10) if scale * factor >= least))


def _time_ticks(month_start: int, start: int, end: int) -> Iterator[tuple[int, str]]:
    """They count from the start of the month, so weeks are the 1st, 8th and 15th."""
    step = next((each for each in _TICK_SECONDS if end - start <= each * _MOST_TICKS), _TICK_SECONDS[-1])
    for at in range(start + (month_start - start) % step, end, step):
        yield at, wording.clock(at, with_seconds=step < 60) if at % DAY else wording.day(at)
