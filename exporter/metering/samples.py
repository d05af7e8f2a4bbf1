"""Turns stored samples of `hypershift_cluster_vcpus` into observations.

A `resolution` is the seconds between downsampled samples, or 0 for raw ones.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from math import ceil, isnan

from attrs import frozen
from msgspec.structs import replace

from exporter.metering.observations import (
    IMPORTED_UID,
    MAX_VCPUS,
    ClusterObject,
    Observation,
    Reading,
    Source,
)
from exporter.metering.states import UNCLASSED_VCPU, UNRECORDED, Setting, State
from exporter.model.spans import FOREVER, Span, coalesce, overlay, union, within
from exporter.model.text import storable

# Prometheus' own look-back: a series with no sample for this long has gone.
HOLD_SECONDS = 300
UNKNOWN = -1
# Scrapes drift, and VictoriaMetrics keeps a window's last scrape, wherever that fell.
_DRIFT_SECONDS = 120

_Samples = Sequence[tuple[float, float]]


@frozen
class Series:
    labels: Mapping[str, str]
    samples: _Samples  # time and value, in order; NaN marks that the series went stale


class _Held(Span, frozen=True, gc=False):
    vcpus: int
    series: int = 0  # its place among those of the cluster


def longest_step(resolution: int) -> int:
    """How far apart two samples can be with none missing between them."""
    return max(resolution, HOLD_SECONDS) + _DRIFT_SECONDS


def needed_for(start: int, end: int, resolution: int) -> tuple[int, int]:
    """The time whose samples bear on a window."""
    return start - HOLD_SECONDS - longest_step(resolution), end + longest_step(resolution)


def without_coarse(all_series: Sequence[Series], resolution: int) -> tuple[list[Series], list[float]]:
    """Take out the samples of times when no series was as fine as `resolution`, and return their moments too."""
    step = longest_step(resolution)
    runs = [list(_runs(series.samples, step)) for series in all_series]
    fine = union(
        Span(int(first) - step, int(last) + step)
        for series_runs in runs
        for first, last in series_runs
        if first < last
    )
    kept: list[Series] = []
    moments: list[float] = []
    for series, series_runs in zip(all_series, runs, strict=True):
        coarse = {at for at, last in series_runs if at == last and not within(fine, int(at), int(at) + 1)}
        moments += coarse
        kept.append(
            Series(series.labels, [sample for sample in series.samples if sample[0] not in coarse])
            if coarse
            else series
        )
    return kept, moments


def _runs(samples: _Samples, step: int) -> Iterator[tuple[float, float]]:
    """The first and last moment of each unbroken row of samples."""
    moments = [at for at, value in samples if not isnan(value)]
    breaks = [place for place, (at, later) in enumerate(pairwise(moments), 1) if later - at > step]
    for first, following in pairwise([0, *breaks, len(moments)] if moments else []):
        yield moments[first], moments[following - 1]


def observations_from(
    all_series: Iterable[Series], start: int, end: int, resolution: int = 0
) -> Iterator[Observation]:
    """The samples must cover the time `needed_for` the window, and each series must have an `_id`."""
    source: Source = "downsampled" if resolution else "imported"
    by_id: defaultdict[str, list[Series]] = defaultdict(list)
    for series in all_series:
        if series.samples:
            by_id[series.labels["_id"]].append(series)
    for of_cluster in by_id.values():
        # Where two are equally high, the one that lasts longer counts.
        of_cluster.sort(
            key=lambda series: (series.samples[-1][0], sorted(series.labels.items())), reverse=True
        )
        clusters = [_cluster_of(series.labels) for series in of_cluster]
        held = (
            _held_back(of_cluster, resolution)
            if resolution
            else [_held(series.samples) for series in of_cluster]
        )
        for span in within(_highest(held, clusters), start, end):
            cluster, known = clusters[span.series], span.vcpus != UNKNOWN
            # The namespace is all that says whose a sample is, if several have used the ID.
            counts = ((UNCLASSED_VCPU, span.vcpus) if known else (UNRECORDED, 1),)
            reading = Reading(cluster, State(Setting(cluster.namespace), counts), source, known)
            yield Observation(reading, span.start, span.end)


def _cluster_of(labels: Mapping[str, str]) -> ClusterObject:
    namespace = labels.get("exported_namespace") or labels.get("namespace", "")
    return ClusterObject(
        storable(labels["_id"]), IMPORTED_UID, storable(namespace), storable(labels.get("name", ""))
    )


def _held(samples: _Samples) -> list[_Held]:
    """Hold each raw sample until the next. A store does not say when a series ended, so its last gets one scrape."""
    runs: list[list[int]] = []
    steps = [int(later) - int(at) for (at, _), (later, _) in pairwise([*samples, (FOREVER, 0)])]
    for (moment, value), before, step in zip(samples, [FOREVER, *steps], steps, strict=False):
        if isnan(value):
            continue
        start = int(moment)
        end = start + (step if step <= HOLD_SECONDS else min(before, HOLD_SECONDS))
        vcpus = ceil(value) if 0 <= value <= MAX_VCPUS else UNKNOWN
        if runs and runs[-1][1] == start and runs[-1][2] == vcpus:
            runs[-1][1] = end
        elif start < end:
            runs.append([start, end, vcpus])
    return [_Held(start, end, vcpus) for start, end, vcpus in runs]


def _held_back(of_cluster: Sequence[Series], resolution: int) -> list[list[_Held]]:
    """Hold each downsampled sample since the one before, because it is dated at the end of its window."""
    step = longest_step(resolution)
    timed = [[(ceil(at), value) for at, value in series.samples if not isnan(value)] for series in of_cluster]
    of_any_series = sorted({end for samples in timed for end, _ in samples})

    def spans(samples: Sequence[tuple[int, float]]) -> Iterator[_Held]:
        for (start, _), (end, value) in pairwise([(-FOREVER, 0), *samples]):
            if end - start > step:
                # A new series takes over from another. If there is none, the cluster may be new as well, and
                # the whole window would bill it for time before it was created.
                place = bisect_left(of_any_series, end)
                earlier = of_any_series[place - 1] if place else -FOREVER
                start = earlier if end - earlier <= step else end - 1
            if start < end:
                yield from _in_whole_vcpus(start, end, value)

    return [coalesce(spans(samples), key=lambda span: span.vcpus) for samples in timed]


def _in_whole_vcpus(start: int, end: int, mean: float) -> Iterator[_Held]:
    """The two whole numbers around a mean, each for as long as keeps the sum."""
    if not 0 <= mean <= MAX_VCPUS:
        yield _Held(start, end, UNKNOWN)
        return
    lower, seconds_higher = divmod(round(mean * (end - start)), end - start)
    yield _Held(start, end - seconds_higher, lower)
    if seconds_higher:
        yield _Held(end - seconds_higher, end, lower + 1)


def _highest(held: Sequence[Sequence[_Held]], clusters: Sequence[ClusterObject]) -> Sequence[_Held]:
    if len(held) == 1:
        return held[0]
    spans = [replace(span, series=place) for place, of_series in enumerate(held) for span in of_series]
    spans.sort(key=lambda span: -span.vcpus)
    layers = (list(alike) for _, alike in groupby(spans, key=lambda span: (span.vcpus, span.series)))
    return coalesce(overlay(layers), key=lambda span: (span.vcpus, clusters[span.series]))
