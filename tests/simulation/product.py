"""The exporter's own code, as the simulation drives it. No other module here imports it."""

import contextlib
import json
from collections import Counter, defaultdict
from fractions import Fraction
from typing import NamedTuple
from unittest import mock

from msgspec.structs import replace

from exporter.counting.bill import GuestView, compute_bill
from exporter.counting.sizes import Sizes
from exporter.errors import InputError
from exporter.invoicing.amending import amend, revoke
from exporter.invoicing.granting import grant, withdraw
from exporter.invoicing.months import Months
from exporter.invoicing.verify import find_faults
from exporter.ledger import schema
from exporter.ledger.amendments import Amendment
from exporter.ledger.credits import Credit
from exporter.ledger.database import Database
from exporter.ledger.decisions import decide
from exporter.ledger.items import ItemTable
from exporter.ledger.rollups import due_clusters
from exporter.ledger.writing import Replica, record
from exporter.metering import tracker
from exporter.metering.meters import METERS, VCPU
from exporter.metering.readings import reading_of
from exporter.metering.samples import Series, observations_from
from exporter.metering.snapshots import Coverage, Snapshot
from exporter.metering.states import Refuted
from exporter.model.clusters import HostedCluster, MachineLabels, Node, NodeClaim, NodePool
from exporter.model.machines import MachineClass
from exporter.model.period import Period
from exporter.model.shard import Shard
from exporter.model.spans import FOREVER, within
from exporter.rating.price_file import load_prices
from exporter.rating.rate import rate_month
from exporter.rating.tariff import Tariff
from exporter.reports.report_formats import FORMATS
from exporter.sources.services.ec2 import packaged_sizes
from exporter.usage.billed import Window
from exporter.usage.query import cluster_spans
from exporter.usage.records import Records
from exporter.usage.resolver import resolve
from exporter.usage.rolling_up import roll_up_next, settle
from exporter.usage.rollups import rolled_up
from exporter.usage.tally import amounts, levels, unbilled_vcpu_seconds
from exporter.usage.totals import UsageQuery, query_usage
from tests.simulation.history import JOIN, NODES
from tests.simulation.rules import MAX_GAP
from tests.simulation.world import DIMENSIONS, MONTH_EDGES, MONTHS, REGION, TYPES
from tests.support.closing import close_regardless

SIZES = Sizes(packaged_sizes())
COVERAGE = Coverage("east", frozenset(), Shard())


class Billed(NamedTuple):
    start: int
    end: int
    account: str
    quality: str
    unverified: bool
    amended: bool
    deleting: bool
    contested: bool
    average: int | None  # tells the pieces of one
    vcpu_seconds: int
    spot_vcpu_seconds: int
    unbilled_vcpu_seconds: int


class _ConnectionLostError(Exception):
    pass


def read(cluster, view):
    hosted = HostedCluster(
        cluster.namespace,
        cluster.uid,  # Its name, too, is its own.
        cluster.uid,
        cluster.id,
        "AWS",
        cluster.account,
        cluster.created_at,
        cluster.deleting_at,
        autonode_enabled=True,
        autonode_vcpus=cluster.status,
        region=REGION,
    )
    pools, nodes, claims = [], [], []
    for pool in cluster.pools:
        size = TYPES[pool.type]
        spec = {"replicas": pool.replicas, "arch": size.arch, "capacity_type": pool.capacity_type}
        pools.append(NodePool(cluster.namespace, pool.name, cluster.id, "AWS", pool.type, **spec))
        nodes += [Node(f"{pool.name}-{number}", size.vcpu, pool.name) for number in range(pool.nodes)]
    for instance in (*cluster.claimed, *cluster.orphans):
        size, name = TYPES[instance.type], instance.name
        labels = MachineLabels("default", instance.type, size.arch, instance.capacity_type)
        # A Node has less memory than its instance type, and time-slicing multiplies its GPUs.
        advertised = {"memory_mib": size.memory * 1000, "milli_gpus": size.gpu * 4000}
        nodes.append(Node(name, size.vcpu, provider_id=f"aws:///{name}", labels=labels, **advertised))
        if instance in cluster.claimed:
            claims.append(NodeClaim(name, size.vcpu, name, f"aws:///{name}", labels=labels))
    guest = GuestView(nodes if view in (JOIN, NODES) else None, claims if view == JOIN else None)
    return reading_of(hosted, compute_bill(hosted, pools, guest, SIZES), SIZES, paused=cluster.paused)


def totals(price_file, month, usage):
    """By account, rated with no ledger."""
    prices, metered = load_prices(price_file), {}
    for use in usage:
        spans = Tariff(prices, use.account).rate_spans(*month)
        by_span = metered.setdefault(use.account, {}).setdefault(
            use.meter, {span: Counter() for span in spans}
        )
        [span] = (span for span in spans if span.start <= use.moment < span.end)
        by_span[span][MachineClass(capacity_type="spot" if use.is_spot else "on-demand")] += Fraction(
            use.seconds
        )
    found = Counter()
    for account, _, line in rate_month(Period.containing(month[0]), metered, prices):
        found[account] += Fraction(line.amount)
    return found


def _afresh(records, id):
    """By month. All time is resolved in one piece, which no rollup is."""
    if id in records.objects:
        spans = resolve(records, records.lifetime(id), Window(MONTH_EDGES[0], records.now, MAX_GAP)).spans
        for start, end in MONTHS:
            if start < records.now:
                yield Period.containing(start), within(spans, start, end)


def _sums(spans):
    """All that a report can tell of these spans."""
    return [(replace(span, state=None, hourly=()), +Counter(_lasting(span))) for span in rolled_up(spans)]


def _lasting(span):
    return {item: seconds for item, seconds in amounts([span]).items() if not isinstance(item, Refuted)}


def _spot_vcpu_seconds(sums):
    return sum(seconds for of, seconds in levels(VCPU, sums.items()).items() if of.capacity_type == "spot")


class Process:
    """What `serve` keeps in memory."""

    def __init__(self, ledger, number):
        self._ledger, self._number = ledger, number
        self._now = self._monotonic = 0
        self._tracker = tracker.Tracker()
        self._items = None

    def observe(self, now, unconfirmed_for, readings, *, after=None):
        """`after` gives the seconds since the last snapshot, where the clock has stepped."""
        self._monotonic += now - self._now if after is None else after
        self._now = now
        present = frozenset(each.cluster.uid for each in readings)
        self._tracker.observe(Snapshot(now, self._monotonic, unconfirmed_for, COVERAGE, readings, present))

    def fast_forward(self, *snapshot):
        """Stands for the same snapshot every second since the last."""
        with mock.patch.object(tracker, "MAX_UNCONFIRMED_SECONDS", float("inf")):
            self.observe(*snapshot)

    def commit(self, *, final=False, failure=None):
        """Return what reached the ledger: the time of a list, and the observations.

        Each is a cluster, its start, until when it is written, and when it was seen to go.
        """
        if not (batch := self._tracker.batch()):
            return None, []
        replica = None if final else Replica(self._number, batch.until)
        try:
            with self._ledger.writing() as connection:
                items = self._items = self._items or ItemTable(connection)
                written = record(connection, batch.observations, "east", batch.census, replica, items)
                if failure == "rolled back":
                    raise _ConnectionLostError
        except _ConnectionLostError:
            self._items = None
            return None, []
        if failure != "answer lost":
            self._tracker.acknowledge(batch, written.until)
        return batch.census and batch.census.at, [
            (self._ledger.clusters[each.reading.cluster], each.start, until, each.departed and each.end)
            for each, until in zip(batch.observations, written.until, strict=True)
        ]


class Ledger:
    def __init__(self, location, price_file):
        self.database = Database(location, "create")
        self.clusters = {}  # the world's, by what the exporter makes of them
        self.seen = Counter()
        self._prices = load_prices(price_file)
        self._is_compared = True

    def writing(self):
        self._is_compared = False
        return self.database.writing()

    def read(self, cluster, view):
        reading = read(cluster, view)
        self.clusters[reading.cluster] = cluster
        return reading

    def start_process(self, number):
        return Process(self, number)

    def import_samples(self, samples, start, end):
        """`samples` has the moments and states of each HostedCluster."""
        series = [
            Series(
                {"_id": first.id, "namespace": first.namespace, "name": first.uid},
                [(moment, cluster.gauge()) for moment, cluster in its],
            )
            for its in samples
            for _, first in its[:1]
        ]
        with self.writing() as connection:
            record(connection, list(observations_from(series, start, end)))

    def amend(self, id, statement, now):
        """Return its number, or None if it was refused or had nothing to do."""
        kind, start, end, value = statement
        vcpus, account = (None, value) if kind == "account" else (value, None)
        draft = Amendment(0, "", kind, start, end, vcpus, account, "why", now)
        try:
            effect = self._checked(id, now, lambda connection: amend(connection, id, draft, MAX_GAP))
        except InputError:
            return None
        return None if effect.is_idle else effect.amendment.id

    def revoke(self, id, number, now):
        self._checked(id, now, lambda connection: revoke(connection, number, "a mistake", now, MAX_GAP))

    def _checked(self, id, now, change):
        """The effect that is printed must be the whole effect on each month and account."""

        def vcpu_seconds():
            found, records = Counter(), Records(connection, now)
            for month, spans in _afresh(records, id):
                # A running month counts up to the last record.
                for span in (
                    within(spans, 0, records.recorded_until(records.lifetime(id)))
                    if now < month.end
                    else spans
                ):
                    found[month, span.account] += span.vcpu_seconds
            return found

        with self.writing() as connection:
            expected = vcpu_seconds()
            effect = change(connection)
            effect.store(connection)
            for month, account, before, after in effect.months:
                expected[month, account] += after.usage.get("vcpu", 0) - before.usage.get("vcpu", 0)
            assert expected == vcpu_seconds(), f"{effect.amendment} has another effect than it prints"
        return effect

    def roll_up(self, now, turns):
        """Like `serve`, which crashes in the last of these turns unless it is done before."""
        self._is_compared = False
        with self.database.reading() as connection:
            due = due_clusters(connection, now)
        with contextlib.suppress(_ConnectionLostError):
            while due:
                with self.database.writing() as connection:
                    if roll_up_next(due[0], now, FOREVER, connection):
                        del due[0]
                    if not (turns := turns - 1):
                        self.seen["crashes while rolling up"] += 1
                        raise _ConnectionLostError

    def compare_stored_with_fresh(self, now):
        """If anything was written since the last time."""
        if self._is_compared:
            return
        self._is_compared = True
        self.seen["comparisons of stored and fresh usage"] += 1
        with self.database.reading() as connection:
            records = Records(connection, now)
            fresh = defaultdict(dict)
            for id in records.objects:
                for month, spans in _afresh(records, id):
                    fresh[month] |= {id: _sums(spans)} if spans else {}
            for month, due in fresh.items():
                found = cluster_spans(records, records.window(month), records.objects, "month")
                stored = {lifetime.id: _sums(spans) for lifetime, spans in found if spans}
                assert stored == due, f"at {now} the stored usage of {month} is not what the record gives"

    def grant_credit(self, account, month, amount, now):
        """Return its number."""
        draft = Credit(0, account, Period.containing(month), amount, "USD", "why", now)
        return decide(self.database, lambda reader: grant(reader, draft, self._prices, again=True)).entry.id

    def withdraw_credit(self, number, now):
        decide(self.database, lambda connection: withdraw(connection, number, "a mistake", now))

    def close(self, month, now):
        report = close_regardless(self.database, Period.containing(month), self._prices, MAX_GAP, now)
        return json.loads(FORMATS["json"](report))

    def report(self, month, now):
        """As the record stands now, also of a closed month."""
        with self.database.reading() as connection:
            report = Months(connection, now).open_report(Period.containing(month), self._prices, MAX_GAP)
        return json.loads(FORMATS["json"](report))

    def billed(self, month, now):
        """Every interval, by cluster ID."""
        with self.database.reading() as connection:
            records = Records(connection, now)
            window = records.window(Period.containing(month))
            return {
                lifetime.id: [
                    Billed(
                        *(span.start, span.end, span.account, span.quality),
                        *(span.basis == "unverified", span.amended, span.deleting, span.contested),
                        hash(span.state) if span.state.seconds > 1 else None,
                        *(span.vcpu_seconds, _spot_vcpu_seconds(amounts([span]))),
                        unbilled_vcpu_seconds(amounts([span])),
                    )
                    for span in spans
                ]
                for lifetime, spans in cluster_spans(records, window, records.objects, "interval")
            }

    def observed_usage(self, meter, start, end, now):
        """Seconds of the meter by cluster ID and class, without amended time."""
        query = UsageQuery(
            METERS[meter], start, end, keys=("quality", "cluster", *DIMENSIONS), for_people=True
        )
        with self.database.reading() as connection:
            rows = query_usage(Records(connection, now), query).rows()
        return {
            (cluster_id, tuple(rest)): amount and Fraction(amount, METERS[meter].scale)
            for _, (quality, cluster_id, *rest), amount, *_ in rows
            if quality == "observed"
        }

    def faults(self, now):
        return list(find_faults(self.database, now, deep=True))

    def settle(self, now):
        settle(self.database, now)

    def drop_rollups(self):
        """Return how many there were."""
        with self.database.writing() as connection:
            return connection.execute(schema.rollups.delete()).rowcount
