"""One replica of `serve`: what it can see, and when it commits."""

from tests.simulation.history import JOIN, STATUS, Cover, Misdated

PATIENCE = 15  # for how long a replica may leave the writing to another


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

    @property
    def is_well(self):
        return self.is_running and self.sees_management and self.reaches_database

    def start(self):
        self._process = self._ledger.start_process(self._rng.getrandbits(60))
        self._lag = self._rng.randrange(4)
        self._readings, self._confirmed_at, self._seen_since = (), 0, None
        self._seen, self._safe_until = [], 0

    def stop(self, *, cleanly):
        """A crash may lose only what came after the last commit."""
        if cleanly and self.reaches_database:
            self._commit(final=True)
        self._end_sight()
        for start, end in self._seen:
            self.owed.add(start, min(end, self._safe_until))
        self._process = None

    def tick(self, now, clusters, *, fast_forward=False):
        self._now = now
        if not self.sees_management:
            self._end_sight()
            self._process.observe(now, now - self._confirmed_at, self._readings)
            return
        self._readings = tuple(self._read(now, each) for cluster in clusters for each in cluster.objects())
        self._confirmed_at = now - self._lag
        self._seen_since = self._seen_since or now
        observe = self._process.fast_forward if fast_forward else self._process.observe
        observe(now, self._lag, self._readings)

    def commit(self):
        if self.reaches_database:
            self._commit(failure=self._rng.choices([None, "rolled back", "answer lost"], [18, 1, 1])[0])

    def run_ahead(self, now, clusters, ahead):
        """For two seconds, which the rest of the world does not take part in."""
        self.tick(now, clusters)
        self._process.observe(now + ahead, 0, self._readings, after=0)
        self._process.observe(now + ahead + 2, 0, self._readings, after=2)
        self._commit(final=True)
        self._process.observe(now, 0, self._readings, after=0)
        for cluster in clusters:
            record = Misdated(now + ahead, now + ahead + 2, cluster, self.guest_views.get(cluster.id, JOIN))
            self._histories[cluster.id].misdated.append(record)

    def _read(self, now, cluster):
        view = self.guest_views.get(cluster.id, JOIN)
        self._histories[cluster.id].views[self.name].set(now, view)
        if (cluster, view) not in self._known_readings:
            self._known_readings[cluster, view] = self._ledger.read(
                cluster, view if cluster.has_guest else STATUS
            )
        return self._known_readings[cluster, view]

    def _end_sight(self):
        if self._seen_since:
            self._seen.append((self._seen_since, self._confirmed_at))
        self._seen_since = None

    def _commit(self, *, final=False, failure=None):
        listed_at, observations = self._process.commit(final=final, failure=failure)
        if failure != "rolled back":
            self._safe_until = max(self._safe_until, self._confirmed_at - (0 if final else PATIENCE))
        for history in self._histories.values() if listed_at and listed_at <= self._now else ():
            history.listed_at.append(listed_at)
        for cluster, start, until, departed_at in observations:
            history = self._histories[cluster.id]
            if start <= self._now:
                history.committed[self.name, cluster.uid].add(start, until)
            if cluster.deleting_at is not None or cluster.uid not in history.sighted:
                history.sighted[cluster.uid] = cluster
            if departed_at:
                history.listed_at.append(departed_at)
