"""Adds up timelines."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, pairwise
from operator import attrgetter

from exporter.ledger.rules.prices import Meter
from exporter.ledger.rules.report import ClusterUsage
from exporter.ledger.rules.spans import QUALITY, Quality, Span, within
from exporter.ledger.rules.timeline import Timeline

# Seconds of each account's meters, by the stretch between two changes of rate.
Metered = Mapping[tuple[str, Meter], Mapping[tuple[int, int], int]]

_ACCOUNT_AND_BASIS = attrgetter("account", "basis")


class Usage:
    def __init__(self, start: int, end: int, rate_changes: Iterable[int] = ()) -> None:
        cuts = sorted({start, end, *(moment for moment in rate_changes if start < moment < end)})
        self._stretches = list(pairwise(cuts))
        self.clusters: list[ClusterUsage] = []
        # Every meter has every stretch, so that a line's start, by which corrections find it, depends
        # on the rates alone and not on when the usage began.
        self.metered: defaultdict[tuple[str, Meter], dict[tuple[int, int], int]] = defaultdict(
            lambda: dict.fromkeys(self._stretches, 0)
        )

    def add(self, timeline: Timeline) -> None:
        life = timeline.life
        rows: dict[str, ClusterUsage] = {}
        for stretch in self._stretches:
            for (account, basis), alike in groupby(within(timeline.spans, *stretch), _ACCOUNT_AND_BASIS):
                spans = list(alike)
                seconds = _seconds(spans)
                vcpu_seconds = sum([span.vcpus * (span.end - span.start) for span in spans])
                cluster_seconds = seconds - _seconds(within(spans, life.meter_end, stretch[1]))

                row = rows.setdefault(account, ClusterUsage(life.id, life.namespace, life.name, account))
                row.vcpu_seconds += vcpu_seconds
                row.cluster_seconds += cluster_seconds
                _add_quality(row, QUALITY[basis], seconds)
                self.metered[account, "vcpu"][stretch] += vcpu_seconds
                self.metered[account, "cluster"][stretch] += cluster_seconds
        self.clusters += rows.values()


def _seconds(spans: Sequence[Span]) -> int:
    return sum([span.end - span.start for span in spans])


def _add_quality(row: ClusterUsage, quality: Quality, seconds: int) -> None:
    match quality:
        case "observed":
            row.observed_seconds += seconds
        case "estimated":
            row.estimated_seconds += seconds
        case "incomplete":
            row.incomplete_seconds += seconds
