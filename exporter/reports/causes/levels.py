"""Finds the lasting steps in a series of daily sizes, and sets them apart from brief excursions and noise."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import groupby, pairwise
from statistics import fmean, median
from typing import NamedTuple

_STEP_COST = 3.25  # as much as this many days off their level, so a middle level must last a week
_NOISE_WIDTH = 4  # in multiples of the median change from one day to the next
_EXACT = 1e-9
_FEW = 3


class SizeStep(NamedTuple):
    old: Fraction
    new: Fraction
    moving: range  # the days between the two levels; empty for a step at midnight


class Levels:
    """The steps, excursions and usual sizes of a series. A day is an index into the series."""

    def __init__(self, sizes: Sequence[Fraction]) -> None:
        self._sizes = list(map(float, sizes))
        moves = [abs(later - earlier) for earlier, later in pairwise(self._sizes)]
        self._tolerance = max(_NOISE_WIDTH * median(moves or [0]), _EXACT)
        self.is_noisy = self._tolerance > _EXACT
        levels = self._lasting([(start, sizes[like]) for start, like in self._fit()])
        stays = [range(*pair) for pair in pairwise([*(start for start, _ in levels), len(sizes)])]
        self.usual = [level for (_, level), stay in zip(levels, stays, strict=True) for _ in stay]  # by day
        self.steps: list[SizeStep] = []
        for ((_, old), (start, new)), (before, after) in zip(pairwise(levels), pairwise(stays), strict=True):
            bounds = range(before.start + 1, after.stop - 1)
            moving = self._moving(start, min(old, new), max(old, new), bounds)
            self.usual[moving.start : moving.stop] = sizes[moving.start : moving.stop]
            self.steps.append(SizeStep(old, new, moving))
        self._offsets = [size - float(usual) for size, usual in zip(self._sizes, self.usual, strict=True)]
        self.excursions = list(self._excursions())
        if not all(map(self._is_borne_out, self.steps, pairwise(stays))):
            self.steps, self.excursions = [], []

    def _lasting(self, levels: Sequence[tuple[int, Fraction]]) -> list[tuple[int, Fraction]]:
        """Drop each level that soon returned to the level before it, since that is an excursion."""
        kept: list[tuple[int, Fraction]] = []
        for start, level in levels:
            is_back = len(kept) > 1 and abs(level - kept[-2][1]) <= self._tolerance / _NOISE_WIDTH
            if is_back and 3 * (start - kept[-1][0]) < len(self._sizes):
                kept.pop()
            else:
                kept.append((start, level))
        return kept

    def _is_borne_out(self, step: SizeStep, stays: tuple[range, range]) -> bool:
        """Whether the step is a real jump. Slow growth and wild swings also fit steps, but have no date."""
        apart = {day for run in self.excursions for day in run}
        before, after = (fmean(self._offsets[day] * (day not in apart) for day in stay) for stay in stays)
        jump = self._sizes[step.moving.stop] - self._sizes[step.moving.start - 1]
        height = abs(step.new - step.old)
        return 2 * abs(jump) >= height >= 4 * abs(after - before) and height > self._tolerance

    def _fit(self) -> tuple[tuple[int, int], ...]:
        """The levels that fit best, each as its first day and a day of that size. A misfit day costs at most 1."""
        days_like = {size: day for day, size in enumerate(self._sizes)}
        costs = dict.fromkeys(days_like, 0.0)
        paths: dict[float, tuple[tuple[int, int], ...]] = {
            size: ((0, day),) for size, day in days_like.items()
        }
        for day, size in enumerate(self._sizes):
            best = min(costs, key=costs.__getitem__)
            by_step, path = costs[best] + _STEP_COST, paths[best]
            for level, cost in costs.items():
                if by_step < cost:
                    paths[level] = (*path, (day, days_like[level]))
                costs[level] = min(cost, by_step) + min(abs(size - level) / self._tolerance, 1)
        return paths[min(costs, key=costs.__getitem__)] if costs else ()

    def _moving(self, day: int, low: Fraction, high: Fraction, bounds: range) -> range:
        """The days around a step that lie between its levels, or that wander before they settle at the new one."""

        def around(fits: Callable[[float], bool]) -> range:
            first = end = day
            while first - 1 in bounds and fits(self._sizes[first - 1]):
                first -= 1
            while end in bounds and fits(self._sizes[end]):
                end += 1
            return range(first, end)

        unsettled = around(lambda size: min(abs(size - low), abs(size - high)) > self._tolerance)
        moves = (self._sizes[later] - self._sizes[earlier] for earlier, later in pairwise(unsettled))
        turns = len(list(groupby(move > 0 for move in moves if abs(move) > self._tolerance)))
        if turns > _FEW:
            return unsettled
        return around(lambda size: low + self._tolerance < size < high - self._tolerance)

    def _excursions(self) -> Iterator[range]:
        """The runs of days above or below the usual size. If there are many, only a run that outweighs the rest."""
        offsets = self._offsets

        def side(day: int) -> tuple[int, Fraction]:
            return (offsets[day] > self._tolerance) - (offsets[day] < -self._tolerance), self.usual[day]

        runs = [list(days) for (sign, _), days in groupby(range(len(offsets)), side) if sign]
        weights = [abs(sum(offsets[day] for day in run)) for run in runs]
        for run, weight in zip(runs, weights, strict=True):
            if len(runs) <= _FEW or 2 * weight > sum(weights):
                yield range(run[0], run[-1] + 1)
