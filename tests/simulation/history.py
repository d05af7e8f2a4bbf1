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
    end: int
    value: int | str | None


class ClusterHistory:
    """Of one cluster ID."""

    def __init__(self):
        self.truth = Steps()
        self.views = defaultdict(Steps)  # by replica
        self.committed = defaultdict(Cover)  # by replica
        self.sighted: dict[str, Cluster] = {}  # by uid, the latest state that reached the ledger
        self.imported = Cover()
        self.statements: dict[int, Statement] = {}

    def best_view(self, moment):
        views = [self.views[name].at(moment) for name, cover in self.committed.items() if moment in cover]
        return min(views, key=VIEWS.index, default=None)

    def scrapes(self, start, end):
        moments = range(start + -start % SCRAPE_EVERY, end, SCRAPE_EVERY)
        return [(moment, cluster) for moment in moments if (cluster := self.truth.at(moment))]

    def last_scrape(self, moment):
        """The cluster as the imported sample that holds at this moment saw it."""
        if moment not in self.imported:
            return None
        near = self.scrapes(moment - 2 * SAMPLE_HOLD, moment + SAMPLE_HOLD + 1)
        for (before, _), (at, cluster), (after, _) in zip(
            [(0, None), *near], near, [*near[1:], (2**40, None)], strict=False
        ):
            # Nothing says when a series ended, so its last sample holds for as long as the one before did.
            holds_until = after if after - at <= SAMPLE_HOLD else at + min(at - before, SAMPLE_HOLD)
            if at <= moment < holds_until:
                return cluster
        return None

    def edges(self):
        """Every moment at which anything may change."""
        edges = {*self.truth.times, *self.imported.edges}
        edges.update(*(view.times for view in self.views.values()))
        edges.update(*(cover.edges for cover in self.committed.values()))
        edges.update(*((each.start, each.end) for each in self.statements.values()))
        for moment in self.truth.times:
            following = moment + -moment % SCRAPE_EVERY
            edges |= {following, following + SCRAPE_EVERY, following - SCRAPE_EVERY + SAMPLE_HOLD}
        return edges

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
