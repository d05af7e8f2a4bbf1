"""Turns raw samples of `hypershift_cluster_vcpus` into intervals."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from math import ceil

from attrs import frozen

from exporter.ledger.rules.observations import IMPORTED_UID, MAX_VCPUS, Bill, Holder, Observation, storable
from exporter.ledger.rules.spans import FOREVER, Span, coalesce, overlay, within

# Prometheus' own look-back: a series with no sample for this long has gone.
HOLD_SECONDS = 300
_UNKNOWN = -1


@frozen
class Series:
    labels: Mapping[str, str]
    samples: Sequence[tuple[float, float]]  # time and value, in order


def observations_from(all_series: Iterable[Series], start: int, end: int) -> Iterator[Observation]:
    """The samples must reach back `HOLD_SECONDS` before `start`, and each series must have an `_id`."""
    by_id: defaultdict[str, list[Series]] = defaultdict(list)
    for series in all_series:
        if series.samples:
            by_id[series.labels["_id"]].append(series)
    for cluster_id, its in by_id.items():
        labels = max(its, key=lambda series: (series.samples[-1][0], sorted(series.labels.items()))).labels
        namespace = labels.get("exported_namespace") or labels.get("namespace", "")
        holder = Holder(
            storable(cluster_id), IMPORTED_UID, storable(namespace), storable(labels.get("name", ""))
        )
        for span in within(_highest([_held(series.samples) for series in its]), start, end):
            yield Observation(holder, Bill(max(span.vcpus, 0), span.vcpus != _UNKNOWN), span.start, span.end)


def _held(samples: Sequence[tuple[float, float]]) -> list[Span]:
    """Hold each sample until the next."""
    runs: list[list[int]] = []
    for (moment, value), (following, _) in pairwise([*samples, (FOREVER, 0)]):
        start = int(moment)
        end = min(int(following), start + HOLD_SECONDS)
        vcpus = ceil(value) if 0 <= value <= MAX_VCPUS else _UNKNOWN  # which NaN is too
        if runs and runs[-1][1] == start and runs[-1][2] == vcpus:
            runs[-1][1] = end
        elif start < end:
            runs.append([start, end, vcpus])
    return [Span(start, end, vcpus) for start, end, vcpus in runs]


def _highest(held: Sequence[Sequence[Span]]) -> Sequence[Span]:
    if len(held) == 1:
        return held[0]
    spans = sorted((span for each in held for span in each), key=lambda span: -span.vcpus)
    layers = (overlay([span] for span in alike) for _, alike in groupby(spans, key=lambda span: span.vcpus))
    return coalesce(overlay(layers), key=lambda span: span.vcpus)
