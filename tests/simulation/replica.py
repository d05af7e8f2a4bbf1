"""One replica of `serve`: what it can see, and when it commits."""

from tests.simulation.history import JOIN, Cover


class Replica:
    def __init__(self, name, ledger, histories, rng):
        self.name = name
        self.guest_views = {}  # by cluster ID, where it is less than the join
        self.sees_management = True
        self.reaches_database = True
        self.owed = Cover()  # the time that it saw, and lived to commit
        self._ledger, self._histories, self._rng = ledger, histories, rng
        self._process = None
        self._known_readings = {}

    @property
    def is_running(self):
        return self._process is not None

    def start(self):
        self._process = self._ledger.start_process(self._rng.getrandbits(60))
        self._lag = self._rng.randrange(4)
        self._readings, self._confirmed_at, self._seen_since = (), 0, None
        self._seen = []

    def stop(self, *, cleanly):
        if cleanly and self.reaches_database:
            self._note(self._process.commit(final=True))
            self._end_sight()
            for start, end in self._seen:
                self.owed.add(start, end)
        self._process = None

    def tick(self, now, clusters, *, fast_forward=False):
        if not self.sees_management:
            self._end_sight()
            self._process.observe(now, now - self._confirmed_at, self._readings)
            return
        self._readings = tuple(self._read(now, cluster) for cluster in clusters)
        self._confirmed_at = now - self._lag
        self._seen_since = self._seen_since or now
        observe = self._process.fast_forward if fast_forward else self._process.observe
        observe(now, self._lag, self._readings)

    def commit(self):
        if self.reaches_database:
            failure = self._rng.choices([None, "rolled back", "answer lost"], [18, 1, 1])[0]
            self._note(self._process.commit(failure=failure))

    def _read(self, now, cluster):
        view = self.guest_views.get(cluster.id, JOIN)
        self._histories[cluster.id].views[self.name].set(now, view)
        if (cluster, view) not in self._known_readings:
            self._known_readings[cluster, view] = self._ledger.read(cluster, view)
        return self._known_readings[cluster, view]

    def _end_sight(self):
        if self._seen_since:
            self._seen.append((self._seen_since, self._confirmed_at))
        self._seen_since = None

    def _note(self, committed):
        for id, start, end, until in committed:
            history = self._histories[id]
            history.committed[self.name].add(start, until)
            cluster = history.truth.at(max(start, end - 1)) or history.truth.at(start - 1)
            if cluster.deleting_at is not None or cluster.uid not in history.sighted:
                history.sighted[cluster.uid] = cluster
