"""The geometry of a stacked plot over time. Positions are percentages, so that text never scales."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from attrs import frozen

from exporter.model.period import Period
from exporter.model.spans import DAY, HOUR, Span, union
from exporter.usage.outline import OTHERS, UNCLASSED
from exporter.web import wording

_COLOURS = 6  # style.css has this many, and a grey
_MOST_TICKS = 5  # more would touch on a phone
_TICK_SECONDS = (1, 5, 15, 60, 300, 900, 1800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY)
# A mark must be seen even where its bucket is only a few seconds old.
_LEAST_WIDTH = 0.5
MARKS = ("unbilled", "estimated", "amended", "incomplete")


class Bar(NamedTuple):
    start: int
    end: int
    heights: Mapping[str, Fraction]  # by group, as `regrouped` gives them
    marks: Collection[str]  # of MARKS
    tip: Iterable[str]  # a heading, and then lines of "label: value"
    unbilled: Fraction = Fraction()


class Layer(NamedTuple):
    name: str
    colour: str  # a class in style.css
    path: str  # in a box of 100 by 100
    total: str


class Extent(NamedTuple):
    x: float
    width: float


class Tip(NamedTuple):
    extent: Extent
    text: str


@frozen
class Plot:
    unit: str  # of the layers' totals
    layers: Sequence[Layer]  # from the bottom up
    unbilled_path: str  # on top of them
    marks: Mapping[str, Sequence[Extent]]  # only those that occur
    tips: Sequence[Tip]
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]


def draw(
    bars: Sequence[Bar],
    totals: Mapping[str, Fraction],
    *,
    unit: str,
    text: Callable[[Fraction], str],
    gap: float = 0,
) -> Plot:
    """`bars` are in order and in one month. `totals` has every group. `gap` is the blank share of a bar's width."""
    start, end = bars[0].start, bars[-1].end
    highest = max(sum(bar.heights.values()) + bar.unbilled for bar in bars)
    step = _round_step(highest / 4)
    top = step * max(math.ceil(highest / step), 1)

    def x(at: int) -> float:
        return round((at - start) / (end - start) * 100, 3)

    def y(value: Fraction | int) -> float:
        return round(float(100 - Fraction(value * 100, top)), 2)

    def extent(span: Span | Bar) -> Extent:
        width = max(round(x(span.end) - x(span.start), 3), _LEAST_WIDTH)
        return Extent(min(x(span.start), round(100 - width, 3)), width)

    floors = [Fraction()] * len(bars)

    def stack(heights: Sequence[Fraction]) -> str:
        boxes = []
        for index, height in enumerate(heights):
            if height:
                (left, width), floor = extent(bars[index]), floors[index]
                left, width = left + width * gap / 2, width * (1 - gap)
                boxes.append(f"M{left:g} {y(floor):g}V{y(floor + height):g}h{width:g}V{y(floor):g}z")
                floors[index] += height
        return "".join(boxes)

    colours = (f"colour-{number}" for number in range(_COLOURS))
    layers = [
        Layer(
            name,
            {OTHERS: "colour-others", UNCLASSED: "colour-none"}.get(name) or next(colours),
            stack([bar.heights.get(name, Fraction()) for bar in bars]),
            text(total),
        )
        for name, total in totals.items()
    ]
    marked = {mark: union(Span(bar.start, bar.end) for bar in bars if mark in bar.marks) for mark in MARKS}
    return Plot(
        unit=unit,
        layers=layers,
        unbilled_path=stack([bar.unbilled for bar in bars]),
        marks={mark: list(map(extent, spans)) for mark, spans in marked.items() if spans},
        tips=[Tip(extent(bar), "\n".join(bar.tip)) for bar in bars],
        x_ticks=[(x(at), label) for at, label in _time_ticks(start, end, DAY if gap else 1)],
        y_ticks=[(y(value), wording.short_number(value)) for value in range(0, top + 1, step)],
    )


def largest_groups(totals: Mapping[str, int | Fraction]) -> list[str]:
    """The groups that get a colour, sorted by name so that one keeps its colour when it overtakes another."""
    ranked = sorted((name for name in totals if name != OTHERS), key=lambda name: -totals[name])
    return sorted(ranked[:_COLOURS], key=str.lower)


def regrouped(
    amounts: Mapping[str, int | Fraction], names: Sequence[str], per: int = 1
) -> dict[str, Fraction]:
    """The amount of each group in `names`, and then the sum of all others, each divided by `per`."""
    sums = defaultdict[str, Fraction](Fraction)
    for name, amount in amounts.items():
        sums[name if name in names else OTHERS] += amount
    return {name: sums[name] / per for name in (*names, OTHERS) if sums[name]}


def _round_step(least: Fraction) -> int:
    scale = 10 ** (len(str(math.ceil(least))) - 1)
    return int(next(scale * factor for factor in (1, 2, 5, 10) if scale * factor >= least))


def _time_ticks(start: int, end: int, least_step: int) -> Iterator[tuple[int, str]]:
    """The time axis's ticks and labels. They count from the month's start, so weeks are the 1st, 8th and 15th."""
    step = next(
        (length for length in _TICK_SECONDS if end - start <= length * _MOST_TICKS), _TICK_SECONDS[-1]
    )
    step = max(step, least_step)
    for at in range(start + (Period.containing(start).start - start) % step, end, step):
        yield at, wording.clock(at, with_seconds=step < 60) if at % DAY else wording.day(at)
