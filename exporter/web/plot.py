"""The geometry of a plot of vCPUs over time."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from attrs import frozen

if TYPE_CHECKING:
    from exporter.usage.history import PlottedSpan

WIDTH, HEIGHT = 900, 200
_TICKS = 4
# A half-hour outage is less than a pixel of a month, and must still be seen.
_MIN_BAND_WIDTH = 3


class Band(NamedTuple):
    x: float
    width: float
    quality: str
    start: int
    end: int


@frozen
class Plot:
    line: str  # an SVG path
    bands: Sequence[Band]
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, int]]


def plot(spans: "Sequence[PlottedSpan]") -> Plot | None:
    if not spans or spans[-1].end <= spans[0].start:
        return None
    start, duration = spans[0].start, spans[-1].end - spans[0].start
    step = max(math.ceil(max(span.vcpus for span in spans) / _TICKS), 1)

    def x(moment: float) -> float:
        return round((moment - start) / duration * WIDTH, 1)

    def y(vcpus: int) -> float:
        return round(HEIGHT - vcpus / (step * _TICKS) * HEIGHT, 1)

    line, reached = [], None
    for span in spans:
        move = f"V{y(span.vcpus)}" if span.start == reached else f"M{x(span.start)} {y(span.vcpus)}"
        line.append(f"{move}H{x(span.end)}")
        reached = span.end
    bands = [
        Band(
            x(span.start),
            max(x(span.end) - x(span.start), _MIN_BAND_WIDTH),
            span.quality,
            span.start,
            span.end,
        )
        for span in spans
        if span.quality != "observed"
    ]
    time_format = "%d %b %H:%M" if duration > 3600 else "%H:%M:%S"
    moments = [start + duration * tick / _TICKS for tick in range(_TICKS + 1)]
    return Plot(
        line="".join(line),
        bands=bands,
        x_ticks=[
            (x(moment), datetime.fromtimestamp(moment, UTC).strftime(time_format)) for moment in moments
        ],
        y_ticks=[(y(step * tick), step * tick) for tick in range(_TICKS + 1)],
    )
