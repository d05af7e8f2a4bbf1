"""The exporter's own code, as the simulation drives it. No other module here imports it."""

import json
from collections import Counter
from fractions import Fraction
from typing import NamedTuple
from unittest import mock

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
from exporter.ledger.items import ItemTable
from exporter.ledger.writing import Replica, record
from exporter.metering import tracker
from exporter.metering.meters import METERS
from exporter.metering.readings import reading_of
from exporter.metering.samples import Series, observations_from
from exporter.metering.snapshots import Coverage, Snapshot
from exporter.model.clusters import HostedCluster, MachineLabels, Node, NodeClaim, NodePool
from exporter.model.machines import MachineClass
from exporter.model.period import Period
from exporter.model.shard import Shard
from exporter.rating.price_file import load_prices
from exporter.rating.rate import rate_month
from exporter.rating.tariff import Tariff
from exporter.reports.report_formats import FORMATS
from exporter.sources.services.ec2 import packaged_sizes
from exporter.usage.query import cluster_spans
from exporter.usage.records import Records
from exporter.usage.settling import settle
from exporter.usage.tally import amounts, unbilled_vcpu_seconds
from exporter.usage.totals import UsageQuery, query_usage
from tests.simulation.history import JOIN, NODES
from tests.simulation.rules import MAX_GAP
from tests.simulation.world import DIMENSIONS, REGION, TYPES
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
    vcpu_seconds: int
    unbilled_vcpu_seconds: int


class _ConnectionLostError(Exception):
    pass


def read(cluster, view):
    hosted = HostedCluster(
        cluster.namespace,
        cluster.id,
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
    return reading_of(hosted, compute_bill(hosted, pools, guest, SIZES), SIZES)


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


class Process:
    """What `serve` keeps in memory."""

    def __init__(self, ledger, number):
        self._database, self._number = ledger.database, number
        self._tracker = tracker.Tracker()
        self._items = None

    def observe(self, now, unconfirmed_for, readings):
        present = frozenset(each.cluster.uid for each in readings)
        self._tracker.observe(Snapshot(now, now, unconfirmed_for, COVERAGE, readings, present))

    def fast_forward(self, *snapshot):
        """Stands for the same snapshot every second since the last."""
        with mock.patch.object(tracker, "MAX_UNCONFIRMED_SECONDS", float("inf")):
            self.observe(*snapshot)

    def commit(self, *, final=False, failure=None):
        """Return (cluster ID, start, end, written until) of each observation that reached the ledger."""
        if not (batch := self._tracker.batch()):
            return []
        replica = None if final else Replica(self._number, batch.until)
        try:
            with self._database.writing() as connection:
                items = self._items = self._items or ItemTable(connection)
                written = record(connection, batch.observations, "east", batch.census, replica, items)
                if failure == "rolled back":
                    raise _ConnectionLostError
        except _ConnectionLostError:
            self._items = None
            return []
        if failure != "answer lost":
            self._tracker.acknowledge(batch, written.until)
        return [
            (each.reading.cluster.id, each.start, each.end, until)
            for each, until in zip(batch.observations, written.until, strict=True)
        ]


class Ledger:
    read = staticmethod(read)

    def __init__(self, location, price_file):
        self.database = Database(location, "create")
        self._prices = load_prices(price_file)

    def start_process(self, number):
        return Process(self, number)

    def import_samples(self, samples, start, end):
        """`samples` has (moment, value) by cluster ID and namespace."""
        series = [
            Series({"_id": id, "namespace": namespace, "name": id}, values)
            for (id, namespace), values in samples.items()
        ]
        with self.database.writing() as connection:
            record(connection, list(observations_from(series, start, end)))

    def amend(self, id, statement, now):
        """Return its number, or None if it was refused or had nothing to do."""
        kind, start, end, value = statement
        vcpus, account = (None, value) if kind == "account" else (value, None)
        try:
            with self.database.writing() as connection:
                effect = amend(
                    connection, id, Amendment(0, "", kind, start, end, vcpus, account, "why", now), MAX_GAP
                )
        except InputError:
            return None
        return None if effect.is_idle else effect.amendment.id

    def revoke(self, number, now):
        with self.database.writing() as connection:
            revoke(connection, number, "a mistake", now, MAX_GAP)

    def grant_credit(self, account, month, amount, now):
        """Return its number."""
        draft = Credit(0, account, Period.containing(month), amount, "USD", "why", now)
        with self.database.writing() as connection:
            return grant(connection, draft, self._prices).credit.id

    def withdraw_credit(self, number, now):
        with self.database.writing() as connection:
            withdraw(connection, number, "a mistake", now)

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
                        *(span.basis == "unverified", span.amended, span.vcpu_seconds),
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
