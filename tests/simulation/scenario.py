"""Four months of seeded events on a made-up clock. The last is calm, and takes the last corrections."""

import heapq
import itertools
import random
from collections import defaultdict
from decimal import Decimal
from functools import partial

from tests.simulation.history import NODES, SAMPLE_HOLD, SLOT, STATUS, ClusterHistory, Statement
from tests.simulation.replica import Replica
from tests.simulation.rules import MAX_GAP
from tests.simulation.world import ACCOUNTS, DAY, HOUR, MONTH_EDGES, MONTHS, TYPES, Cluster, Instance, Pool

START, CALM, END = MONTH_EDGES[0], MONTH_EDGES[-2] + 10 * DAY, MONTH_EDGES[-1] + DAY
IDS = ("a", "b", "c")
DURATIONS = (30, 200, 1500, 2 * HOUR, 5 * HOUR, MAX_GAP, MAX_GAP + 1, 9 * HOUR, 2 * DAY)
BUSY_STRETCHES = 16


class Scenario:
    def __init__(self, ledger, seed):
        self.histories = {id: ClusterHistory() for id in IDS}
        self.closed_reports = []
        self.credits_at_closings = []
        self._credits = {}  # by number, those in force: the account, the month's start and the amount
        self._ledger, self._rng = ledger, random.Random(seed)
        self.replicas = [
            Replica(name, ledger, self.histories, self._rng) for name in range(self._rng.choice([1, 2, 2]))
        ]
        self._turn_rng = random.Random(f"turns {seed}")
        self._credit_rng = random.Random(f"credits {seed}")  # apart, so that credits change no other event
        self._due_credits = defaultdict(list)  # by the month before whose closing they are granted
        self._now = START
        self._clusters = {}
        self._stuck = set()  # the clusters whose status does not follow
        self._reserved = set()  # the IDs that are not to be used again yet
        self._events, self._numbers = [], itertools.count()

    def play(self):
        self._plan()
        while self._events:
            moment = self._events[0][0]
            if moment - self._now > 10:
                self._tick(self._now + 5, commit_chance=0.2)
                self._tick(moment - 5, commit_chance=0.5, fast_forward=True)
            self._now = moment
            while self._events and self._events[0][0] == moment:
                heapq.heappop(self._events)[2]()
            for id in IDS:
                self.histories[id].truth.set(moment, self._clusters.get(id))
            self._tick(moment, commit_chance=0.1)
            if self._turn_rng.random() < 0.25:
                self._ledger.roll_up(moment, self._turn_rng.choice([1, 2, 5, 100, 100]))
            self._ledger.compare_stored_with_fresh(moment)

    def _plan(self):
        rng = self._rng
        for id in IDS[:2]:
            self._at(START, self._create, id)
        for replica in self.replicas:
            self._at(START + rng.choice([0, *DURATIONS]), replica.start)
        happenings = {
            self._resize: 8,
            self._orphan: 2,
            self._burst: 1,
            self._stick: 3,
            self._relabel: 1,
            self._come_or_go: 2,
            self._lose_guest: 4,
            self._flap_guest: 0.3,
            self._lose_database: 1,
            self._lose_management: 1,
            self._restart: 2,
            self._amend: 1.5,
            self._copy: 0.7,
            self._restore: 0.7,
            self._reuse_unseen: 0.7,
            self._vanish: 0.4,
            self._run_ahead: 0.7,
            self._crash_while_flapping: 0.4,
            self._amend_outage: 1,
        }
        for _ in range(BUSY_STRETCHES):
            # Much goes wrong at the edge of a month.
            near = rng.choice(MONTH_EDGES[1:-1]) - rng.randrange(8 * HOUR)
            moment = near if rng.random() < 0.2 else rng.randrange(START + 3 * DAY, MONTH_EDGES[-2])
            id = rng.choice(IDS)
            for happening in rng.choices(list(happenings), happenings.values(), k=rng.randrange(3, 9)):
                moment += rng.choice([1, 7, 60, 900, 3 * HOUR])
                self._at(moment, happening, id if rng.random() < 0.8 else rng.choice(IDS))
        for start, end in MONTHS[:-1]:
            self._at(end + rng.choice([1, 60, HOUR, 7 * HOUR, 3 * DAY]), self._close, start)
        self._at(CALM + 15 * DAY, self._amend, rng.choice(IDS))
        self._at(END - HOUR, self._stop)
        self._at(END, self._close, MONTHS[-1][0])
        self._plan_credits()

    def _plan_credits(self):
        """Each is granted just before a close: for that month, a later one or a closed one."""
        rng = self._credit_rng
        for account in ACCOUNTS:
            months = rng.choice([MONTH_EDGES[:1], MONTH_EDGES[:-1]])
            for _ in range(rng.randrange(4)):
                amount = Decimal(rng.randrange(1, rng.choice([10**4, 10**6, 10**7]))).scaleb(-2)
                self._due_credits[rng.choice(MONTH_EDGES[:-1])].append((account, rng.choice(months), amount))

    def _at(self, moment, action, *arguments):
        assert moment >= self._now
        heapq.heappush(self._events, (moment, next(self._numbers), partial(action, *arguments)))

    def _later(self, action, *arguments):
        moment = self._now + self._rng.choice(DURATIONS)
        self._at(moment, action, *arguments)
        return moment

    def _tick(self, moment, commit_chance, *, fast_forward=False):
        running = [replica for replica in self.replicas if replica.is_running]
        for replica in self._rng.sample(running, len(running)):
            replica.tick(moment, self._clusters.values(), fast_forward=fast_forward)
            if self._rng.random() < commit_chance:
                replica.commit()

    # What happens to clusters

    def _new(self, id, account=None, **fields):
        account = account or self._rng.choice(ACCOUNTS)
        return Cluster(id, f"uid-{next(self._numbers)}", f"of-{account}", account, self._now, **fields)

    def _is_plain(self, id):
        return id in self._clusters and self._clusters[id].is_plain

    def _is_free_to_create(self, id):
        """Not in the very second in which another went, or while an amendment may yet end that one."""
        return (
            id not in self._clusters
            and not self.histories[id].truth.at(self._now)
            and id not in self._reserved
        )

    def _create(self, id):
        if self._is_free_to_create(id):
            self._clusters[id] = self._new(id)
            self._stuck.discard(id)
            for _ in range(3):
                self._resize(id)

    def _come_or_go(self, id):
        if id not in self._clusters:
            self._create(id)
        elif self._is_plain(id):
            self._change(id, deleting_at=self._now)
            self._later(self._remove, id)

    def _remove(self, id):
        del self._clusters[id]
        if self._rng.random() < 0.7:
            self._later(self._create, id)

    def _remove_if_plain(self, id):
        if self._is_plain(id):
            del self._clusters[id]

    def _copy(self, id):
        """Another customer makes a paused HostedCluster with the ID, often during an outage."""

        def appear():
            if self._is_plain(id):
                self._change(id, companion=self._new(id, paused=True, has_guest=self._rng.random() < 0.5))
                self._later(lambda: self._change(id, companion=None))

        back_at = self._go_down(self._some_replicas())
        self._perhaps_import(back_at)
        self._at((self._now + back_at) // 2, appear)

    def _restore(self, id):
        """The original is paused. The new one gets its pools and guest before or after the original goes."""
        if not self._is_plain(id):
            return
        left = {}

        def appear():
            account = self._rng.choice([self._clusters[id].account, None])
            self._change(id, companion=self._new(id, account, status=None, has_guest=False))
            self._perhaps_import(max(self._later(fill), self._later(remove_original)))

        def fill():
            cluster = self._clusters[id]
            original, empty = left.get("original", cluster), cluster.companion or cluster
            same = {key: getattr(original, key) for key in ("pools", "claimed", "orphans", "status")}
            companion = cluster.companion and original._replace(companion=None)
            self._clusters[id] = empty._replace(has_guest=True, companion=companion, **same)

        def remove_original():
            cluster = left["original"] = self._clusters[id]
            self._clusters[id] = cluster.companion if cluster.paused else cluster._replace(companion=None)

        self._change(id, paused=True)
        self._later(appear)

    def _reuse_unseen(self, id):
        """During an outage the ID is used for a while, so that only samples show it."""

        def begin():
            back_at = self._go_down(self.replicas, self._rng.choice(DURATIONS[2:]))
            step = (back_at - self._now) // 5
            self._at(self._now + step, self._remove_if_plain, id)
            self._at(self._now + self._rng.choice([100, step + 100, 2 * step]), self._create, id)
            self._at(self._now + 4 * step, self._remove_if_plain, id)
            self._at(self._some_day(back_at), self._import, self._now - HOUR, back_at)
            self._at(back_at + self._rng.choice(DURATIONS), self._create, id)

        if self._rng.random() < 0.7:
            self._remove_if_plain(id)
        self._later(begin)

    def _vanish(self, id):
        """It goes during an outage, and later somebody states when."""

        def go():
            if self._is_plain(id):
                self._reserved.add(id)
                self._at(back_at + DAY, state, self._clusters.pop(id).uid, self._now)

        def state(uid, gone_at):
            if uid in self.histories[id].sighted:
                self._make(id, Statement("ended", gone_at, None, None))
            self._reserved.remove(id)
            self._later(self._create, id)

        back_at = self._go_down(self.replicas)
        self._perhaps_import(back_at)
        self._at((self._now + back_at) // 2, go)

    def _change(self, id, **changes):
        self._clusters[id] = self._clusters[id]._replace(**changes)

    def _resize(self, id, lags=(0, 0, 3, 40, 1000)):
        rng, cluster = self._rng, self._clusters.get(id)
        if not (cluster and cluster.has_guest):
            return
        machine = rng.choice(list(TYPES)), rng.choice(["on-demand", "spot", "reserved"])
        if rng.random() < 0.6:
            kept = tuple(each for each in cluster.claimed if rng.random() < 0.7)
            self._change(
                id, claimed=(*kept, Instance(f"i-{next(self._numbers)}", *machine))[rng.random() < 0.2 :]
            )
        else:
            pools, name = {pool.name: pool for pool in cluster.pools}, rng.choice(["workers", "infra"])
            pools[name] = pools.get(name, Pool(name, *machine, 0, 0))._replace(nodes=rng.randrange(5))
            if rng.random() < 0.15:
                del pools[name]
            self._change(id, pools=tuple(pools.values()))
        self._at(self._now + rng.choice(lags), self._catch_up, id)

    def _catch_up(self, id):
        cluster = self._clusters.get(id)
        if cluster and cluster.has_guest and id not in self._stuck and cluster.deleting_at is None:
            self._clusters[id] = cluster.with_status_caught_up()

    def _burst(self, id):
        moment = self._now
        for _ in range(self._rng.randrange(10, 40)):
            moment += self._rng.randrange(1, 10)
            self._at(moment, self._orphan if self._rng.random() < 0.05 else self._resize, id)

    def _stick(self, id):
        if id in self._clusters:
            self._stuck.add(id)
            if self._rng.random() < 0.25:
                self._change(id, status=None)
            self._resize(id)
            self._at(self._now + self._rng.choice([HOUR, DAY, 5 * DAY]), self._unstick, id)

    def _unstick(self, id):
        self._stuck.discard(id)
        self._catch_up(id)

    def _orphan(self, id):
        if (cluster := self._clusters.get(id)) and cluster.claimed:
            orphan, *claimed = cluster.claimed
            self._change(id, claimed=tuple(claimed), orphans=(*cluster.orphans, orphan))
            self._catch_up(id)
            gone_at = self._later(self._remove_orphan, id, orphan)
            if self._rng.random() < 0.5:
                window = self._now, gone_at
                self._at(self._some_day(gone_at), self._state, id, "recover", *window, None)

    def _remove_orphan(self, id, orphan):
        if cluster := self._clusters.get(id):
            self._change(id, orphans=tuple(each for each in cluster.orphans if each != orphan))

    def _relabel(self, id):
        if id in self._clusters:
            self._change(id, account=self._rng.choice(ACCOUNTS))

    # What happens to the exporters

    def _some_replicas(self):
        return self.replicas if self._rng.random() < 0.6 else [self._rng.choice(self.replicas)]

    def _set_view(self, replicas, id, view):
        for replica in replicas:
            replica.guest_views.pop(id, None)
            replica.guest_views |= {id: view} if view else {}

    def _lose_guest(self, id):
        replicas = self._some_replicas()
        self._set_view(replicas, id, self._rng.choice([STATUS, STATUS, NODES]))
        self._perhaps_import(self._later(self._set_view, replicas, id, None))

    def _flap_guest(self, id):
        for number in range(2 * self._rng.randrange(5, 15)):
            self._at(
                self._now + 9 * number, self._set_view, self.replicas, id, None if number % 2 else STATUS
            )

    def _lose(self, ability):
        replicas = [replica for replica in self._some_replicas() if getattr(replica, ability)]
        back_at = self._now + self._rng.choice(DURATIONS)
        for replica in replicas:
            setattr(replica, ability, False)
            self._at(back_at, setattr, replica, ability, True)
        self._perhaps_import(back_at)

    def _lose_database(self, _):
        self._lose("reaches_database")

    def _lose_management(self, _):
        self._lose("sees_management")

    def _go_down(self, replicas, seconds=None, *, clean_chance=0.6):
        """Return when they are back."""
        back_at = self._now + (seconds or self._rng.choice(DURATIONS))
        for replica in replicas:
            if replica.is_running:
                replica.stop(cleanly=self._rng.random() < clean_chance)
                self._at(back_at, replica.start)
        return back_at

    def _restart(self, _):
        self._perhaps_import(self._go_down(self._some_replicas()))

    def _crash_while_flapping(self, id):
        def crash():
            for replica in self.replicas:
                if replica.is_running:
                    replica.commit()
            self._go_down(self.replicas, clean_chance=0)

        for number in range(30):
            self._at(self._now + 3 * number, self._resize, id)
        self._at(self._now + 90, crash)

    def _run_ahead(self, id):
        replica, ahead = self._rng.choice(self.replicas), self._rng.choice([5 * HOUR, 3 * DAY]) + 11
        if replica.is_well and all(each.has_guest and not each.companion for each in self._clusters.values()):
            replica.run_ahead(self._now, list(self._clusters.values()), ahead)
            self._ledger.roll_up(self._now + ahead, 100)
            self._at(self._now + HOUR, self._come_or_go, id)

    def _stop(self):
        for replica in self.replicas:
            replica.stop(cleanly=True)

    # What people do

    def _some_day(self, earliest):
        """Often after the month has closed."""
        return min(max(earliest, self._now) + self._rng.choice([HOUR, 3 * DAY, 35 * DAY]), CALM + 15 * DAY)

    def _perhaps_import(self, end):
        if self._rng.random() < 0.5:
            start = self._now + self._rng.choice([-HOUR, -HOUR, 0, (end - self._now) // 2])
            self._at(self._some_day(end), self._import, start, end + self._rng.choice([0, 900]))

    def _import(self, start, end):
        samples = []
        for history in self.histories.values():
            history.imported.add(start, end)
            samples += history.scrapes(start - 3 * SAMPLE_HOLD, end + 2 * SAMPLE_HOLD).values()
        self._ledger.import_samples(samples, start, end)

    def _amend_outage(self, id):
        back_at = self._go_down(self.replicas, self._rng.choice(DURATIONS[3:]))
        kind, value = self._rng.choice(
            [("vcpus", 0), ("vcpus", 0), ("vcpus", 4), ("vcpus", 300), ("ended", None)]
        )
        start = self._rng.choice(
            [self._now - SLOT, self._now + HOUR, (self._now + back_at) // 2, back_at - SLOT]
        )
        self._at(self._some_day(back_at + HOUR), self._state, id, kind, start, start + 2 * SLOT, value)

    def _amend(self, id):
        rng = self._rng
        kind, value = rng.choice(
            [("vcpus", rng.randrange(200)), ("add_vcpus", rng.choice([-8, 4, 16])), ("account", "umbrella")]
        )
        start = rng.choice([self._now - rng.randrange(DAY), rng.randrange(START, self._now)])
        end = start + rng.choice(DURATIONS)
        self._at(self._some_day(end), self._state, id, kind, start, end, value)

    def _state(self, id, kind, start, end, value):
        # An average can be cut exactly only at the edge of a slot.
        statement = Statement(
            kind, start - start % SLOT, min(end, self._now - SLOT) // SLOT * SLOT + SLOT, value
        )
        history = self.histories[id]
        timed = (each for each in history.statements.values() if each.end)
        overlapping = [each for each in timed if each.start < statement.end and statement.start < each.end]
        if any(
            {kind, each.kind} != {"recover"} and "account" not in (kind, each.kind) for each in overlapping
        ):
            return
        # An absence is stated only of a time in which one known HostedCluster lived, and was seen after.
        if kind != "ended" or history.is_within_record(statement.start, statement.end):
            self._make(id, statement)

    def _make(self, id, statement):
        if number := self._ledger.amend(id, statement, self._now):
            self.histories[id].statements[number] = statement
            if self._rng.random() < 0.2:
                self._at(self._some_day(self._now), self._revoke, id, number)

    def _revoke(self, id, number):
        self._ledger.revoke(id, number, self._now)
        del self.histories[id].statements[number]

    def _close(self, month):
        for number in [number for number in self._credits if self._credit_rng.random() < 0.1]:
            self._ledger.withdraw_credit(number, self._now)
            del self._credits[number]
        for credit in self._due_credits[month]:
            self._credits[self._ledger.grant_credit(*credit, self._now)] = credit
        self.credits_at_closings.append(list(self._credits.values()))
        self.closed_reports.append(self._ledger.close(month, self._now))
