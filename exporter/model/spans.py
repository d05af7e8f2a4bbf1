"""Ranges of time, in whole seconds since the epoch. Every list of them is in order and free of overlaps."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

HOUR = 3600
DAY = 24 * HOUR
FOREVER = 2**62

START = attrgetter("start")
_END = attrgetter("end")


# A Struct, because a report makes very many and attrs takes several times as long over each.
class Span(Struct, frozen=True, gc=False):
    """From `start` up to, but not including, `end`."""

    start: int
    end: int

    @property
    def seconds(self) -> int:
        return self.end - self.start

    def overlaps(self, start: int, end: int) -> bool:
        return self.start < end and start < self.end


AnySpan = TypeVar("AnySpan", bound=Span)


def within(spans: Sequence[AnySpan], start: int, end: int) -> list[AnySpan]:
    """The spans, cut to a window."""
    if start >= end:
        return []
    inside = list(spans[bisect_right(spans, start, key=_END) : bisect_left(spans, end, key=START)])
    if inside and inside[0].start < start:
        inside[0] = replace(inside[0], start=start)
    if inside and inside[-1].end > end:
        inside[-1] = replace(inside[-1], end=end)
    return inside


def uncovered(spans: Sequence[Span], start: int, end: int) -> Iterator[tuple[int, int]]:
    """The parts of a window that no span covers."""
    for span in within(spans, start, end) if spans and spans[-1].end > start else ():
        if span.start > start:
            yield start, span.start
        start = span.end
    if start < end:
        yield start, end


def overlay(layers: Iterable[Sequence[AnySpan]]) -> list[AnySpan]:
    """Give each instant to the first layer that covers it."""
    merged: list[AnySpan] = []
    for layer in layers:
        if layer:
            holes = list(uncovered(merged, layer[0].start, layer[-1].end))
            merged += [span for hole in holes for span in within(layer, *hole)]
            merged.sort(key=START)
    return merged


def repaint(
    spans: Sequence[AnySpan], start: int, end: int, change: Callable[[AnySpan], AnySpan]
) -> list[AnySpan]:
    """Apply `change` to what lies inside a window."""
    return [
        *within(spans, -FOREVER, start),
        *map(change, within(spans, start, end)),
        *within(spans, end, FOREVER),
    ]


def coalesce(spans: Iterable[AnySpan], key: Callable[[AnySpan], object]) -> list[AnySpan]:
    """Join neighbours that touch and have the same key."""
    joined: list[AnySpan] = []
    for span in spans:
        if joined and joined[-1].end == span.start and key(joined[-1]) == key(span):
            joined[-1] = replace(joined[-1], end=span.end)
        else:
            joined.append(span)
    return joined


def union(spans: Iterable[Span]) -> list[Span]:
    """All the time that any of the spans covers. They may overlap and be in any order."""
    joined: list[Span] = []
    for span in sorted(spans, key=START):
        if joined and span.start <= joined[-1].end:
            joined[-1] = Span(joined[-1].start, max(joined[-1].end, span.end))
        elif span.start < span.end:
            joined.append(Span(span.start, span.end))
    return joined


def hull(one: Span, other: Span) -> Span:
    return Span(min(one.start, other.start), max(one.end, other.end))


def midnight(moment: int) -> int:
    """The start of that UTC day."""
    return moment - moment % DAY
