"""All that happened in a run, and which of it reached the ledger. This shares no code with the exporter."""

from bisect import bisect_right
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.simulation.world import Cluster

# How much a replica sees of a guest, the best first.
JOIN, NODES, STATUS = VIEWS = ("join", "nodes", "status")
SCRAPE_EVERY = 120
SAMPLE_HOLD = 300
SLOT, EXACT_CHANGES = 600, 10
CLOCK_SKEW = 60


class Steps:
    """A value that changes over time, and is None at first."""

    def __init__(self):
        self.times, self.values = [], []

    def set(self, moment, value):
        if value != self.at(moment):
            self.times.append(moment)
            self.values.append(value)

    def at(self, moment):
        index = bisect_right(self.times, moment)
        return self.values[index - 1] if index else None


class Cover:
    """A set of seconds."""

    def __init__(self):
        self.edges = []

    def add(self, start, end):
        if start < end:
            first, last = bisect_right(self.edges, start - 1), bisect_right(self.edges, end)
            self.edges[first:last] = [start] * (first % 2 == 0) + [end] * (last % 2 == 0)

    def __contains__(self, moment):
        return bisect_right(self.edges, moment) % 2 == 1


class Statement(NamedTuple):
    """An amendment that is in force."""

    kind: str
    start: int
    end: int | None
    value: int | str | None


class Misdated(NamedTuple):
    """What a replica recorded while its clock ran ahead."""

    start: int
    end: int
    cluster: Cluster
    view: str


class ClusterHistory:
    """Of one cluster ID."""

    def __init__(self):
        self.truth = Steps()
        self.views = defaultdict(Steps)  # by replica
        self.committed = defaultdict(Cover)  # by replica and uid
        self.sighted: dict[str, Cluster] = {}  # by uid, the latest state that reached the ledger
        self.listed_at: list[int] = []  # the moments for which the ledger was told who held the ID
        self.misdated: list[Misdated] = []
        self.imported = Cover()
        self.statements: dict[int, Statement] = {}

    def objects_at(self, moment):
        cluster = self.truth.at(moment)
        return cluster.objects() if cluster else ()

    def records(self, moment):
        """Each HostedCluster with each view of it that reached the ledger. The misdated ones came first."""
        found = [
            (record.cluster, record.view)
            for record in self.misdated
            if record.start <= moment < record.end == self.believed_until(record)
        ]
        for cluster in self.objects_at(moment):
            views = (
                its.at(moment)
                for name, its in self.views.items()
                if moment in self.committed[name, cluster.uid]
            )
            found += [(cluster, view if cluster.has_guest else STATUS) for view in views]
        return found

    def is_within_record(self, start, end):
        """Whether one HostedCluster lived all that time, and is known to have lived on."""
        cluster = self.truth.at(start)
        covers = (cover for (_, uid), cover in self.committed.items() if cluster and uid == cluster.uid)
        return any(cover.edges and cover.edges[-1] > end for cover in covers)

    def gone_at(self, uid):
        """None if it lives to the end."""
        held = [any(each.uid == uid for each in self.objects_at(at)) for at in self.truth.times]
        return next(
            (
                at
                for at, was, still in zip(self.truth.times[1:], held, held[1:], strict=False)
                if was and not still
            ),
            None,
        )

    def believed_until(self, record):
        """A misdated record holds unless its HostedCluster was seen gone at an earlier time."""
        gone_at = self.gone_at(record.cluster.uid) or record.end
        return min(
            (at for at in self.listed_at if gone_at <= at < record.end - CLOCK_SKEW), default=record.end
        )

    def scrapes(self, start, end):
        """The moments and states of each HostedCluster, by uid."""
        found = defaultdict(list)
        for moment in range(start + -start % SCRAPE_EVERY, end, SCRAPE_EVERY):
            for cluster in self.objects_at(moment):
                found[cluster.uid].append((moment, cluster))
        return found

    def sampled(self, moment):
        """Each HostedCluster that has an imported sample for this moment, as that saw it."""
        near = self.scrapes(moment - 2 * SAMPLE_HOLD, moment + 1) if moment in self.imported else {}
        # Nothing says when a series ended, so its last sample holds for one scrape if that can be told.
        return [
            series[-1][1]
            for series in near.values()
            if moment < series[-1][0] + (SCRAPE_EVERY if len(series) > 1 else SAMPLE_HOLD)
        ]

    def edges(self):
        """Every moment at which anything may change."""
        edges = {*self.truth.times, *self.imported.edges}
        edges.update(*(view.times for view in self.views.values()))
        edges.update(*(cover.edges for cover in self.committed.values()))
        edges.update(*((each.start, each.end) for each in (*self.statements.values(), *self.misdated)))
        for moment in self.truth.times:
            following = moment + -moment % SCRAPE_EVERY
            edges |= {following, following - SCRAPE_EVERY + SAMPLE_HOLD}
        return edges - {None}

    def busy_slots(self):
        """Those that the ledger may store as an average."""
        changes = {*self.truth.times}.union(*(view.times for view in self.views.values()))
        return _crowded(changes)

    def flapping_slots(self):
        """Those in which the guest came and went so often that joined time may count as unverified."""
        pairs = zip(self.truth.times[1:], self.truth.values, self.truth.values[1:], strict=False)
        lacks = [at for at, old, new in pairs if old and new and (old.status is None) != (new.status is None)]
        return set().union(*(_crowded([*view.times, *lacks]) for view in self.views.values()))


def _crowded(moments):
    return {slot for slot, count in Counter(at // SLOT for at in moments).items() if count > EXACT_CHANGES}
