"""Stretches of a cluster's time. Every list of them is in order and free of overlaps."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

# Where a figure comes from. "bridged" is an unknown stretch short enough to estimate;
# "absent" is time in which, by an amendment, the cluster did not exist.
Basis = Literal["recorded", "amended", "imported", "bridged", "unknown", "absent"]
Quality = Literal["observed", "estimated", "incomplete"]

QUALITY: Mapping[Basis, Quality] = {
    "recorded": "observed",
    "amended": "observed",
    "imported": "estimated",
    "bridged": "estimated",
    "unknown": "incomplete",
}
FOREVER = 2**62

START = attrgetter("start")
_END = attrgetter("end")


# A Struct, because a report makes millions and attrs takes several times as long over each.
class Span(Struct, frozen=True, gc=False):
    """From `start` up to, not including, `end`."""

    start: int
    end: int
    vcpus: int = 0
    account: str = ""
    parts_id: int | None = None
    basis: Basis = "unknown"
    uid: str | None = None  # of the HostedCluster that was read
    amendments: tuple[int, ...] = ()

    @property
    def quality(self) -> Quality:
        return QUALITY[self.basis]


def within(spans: Sequence[Span], start: int, end: int) -> list[Span]:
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
    for span in within(spans, start, end):
        if span.start > start:
            yield start, span.start
        start = span.end
    if start < end:
        yield start, end


def overlay(layers: Iterable[Sequence[Span]]) -> list[Span]:
    """Give each instant to the first layer that covers it."""
    merged: list[Span] = []
    for layer in layers:
        if layer:
            holes = list(uncovered(merged, layer[0].start, layer[-1].end))
            merged += [span for hole in holes for span in within(layer, *hole)]
            merged.sort(key=START)
    return merged


def repaint(spans: Sequence[Span], start: int, end: int, change: Callable[[Span], Span]) -> list[Span]:
    """Apply `change` to what lies inside a window."""
    return [
        *within(spans, -FOREVER, start),
        *map(change, within(spans, start, end)),
        *within(spans, end, FOREVER),
    ]


def coalesce(spans: Iterable[Span], key: Callable[[Span], object]) -> list[Span]:
    """Join neighbours that touch and have the same key."""
    joined: list[Span] = []
    for span in spans:
        if joined and joined[-1].end == span.start and key(joined[-1]) == key(span):
            joined[-1] = replace(joined[-1], end=span.end)
        else:
            joined.append(span)
    return joined
