"""Readings, and a writer that works as the recorder does but on a made-up clock."""

import itertools
from decimal import Decimal
from fractions import Fraction

import pytest
from msgspec.structs import replace

from exporter.counting.bill import GuestView, compute_bill
from exporter.counting.sizes import Sizes
from exporter.invoicing.amending import amend, revoke
from exporter.invoicing.months import Months
from exporter.ledger.amendments import Amendment
from exporter.ledger.decisions import decide
from exporter.ledger.machine_days import write_rolls
from exporter.ledger.writing import Replica, record
from exporter.metering.meters import METERS
from exporter.metering.observations import Observation
from exporter.metering.readings import reading_of
from exporter.metering.samples import Series, observations_from
from exporter.metering.snapshots import Census, Coverage, Snapshot
from exporter.metering.tracker import Tracker
from exporter.migrations import finish, open_for_recording
from exporter.model.clusters import HostedCluster, Node, NodeClaim, NodePool
from exporter.model.period import Period
from exporter.model.shard import Shard
from exporter.model.spans import START, coalesce
from exporter.rating.prices import Prices, Rate
from exporter.reports.unbilled import unbilled_episodes
from exporter.sources.services.ec2 import packaged_sizes
from exporter.usage.billed import DEFAULT_MAX_GAP, Window
from exporter.usage.query import timelines
from exporter.usage.records import Records
from exporter.usage.totals import UsageQuery, query_usage
from tests.support.closing import checked_report, close_regardless
from tests.support.postgres import Postgres

SIZES = Sizes(packaged_sizes())
HOUR, DAY = 3600, 86400
APRIL, MAY, JUNE, JULY = (Period(2025, month) for month in (4, 5, 6, 7))
T0 = APRIL.start
LATER = Period(2025, 12).start
EVERYTHING = Coverage("east", frozenset(), Shard())
PRICES = Prices(
    "USD",
    2,
    "Example",
    [Rate("vcpu", 0, Decimal("0.171"), Decimal(4)), Rate("cluster", 0, Decimal("0.25"), Decimal(1))],
    {},
)


def reading(
    vcpus=8,
    *,
    seed=None,
    status="right",
    guest=True,
    pools=(),
    nodes=(),
    claims=(),
    id="c1",
    uid=None,
    name=None,
    namespace="acme",
    account="",
    paused=False,
    created_at=T0,
    deleting_at=None,
    account_label=False,
    region="us-east-1",
):
    """A cluster as the real rules bill it.

    `vcpus` is the size of the one Node of its pool, None if that is unknown. `seed` adds a claim of that size,
    and `status` is what status.autoNode.vcpus says of it. `pools`, `nodes` and `claims` add more.
    """
    karpenter = seed is not None or bool(claims)
    pools, nodes, claims = list(pools), list(nodes), list(claims)
    if vcpus != 0:
        pools.append(NodePool(namespace, "workers", id, "KubeVirt", cores=vcpus, replicas=1, memory_mib=1024))
        nodes += [Node("worker", vcpus, "workers")] if vcpus else []
    if seed:
        nodes.append(Node("k", seed, memory_mib=1024))
        claims.append(NodeClaim("k", seed, "k"))
    if status == "right":
        status = sum(claim.vcpus for claim in claims) if karpenter else None
    cluster = HostedCluster(
        namespace,
        name or id,
        id=id,
        platform="AWS",
        region=region,
        account=account,
        created_at=created_at,
        deleting_at=deleting_at,
        autonode_enabled=karpenter,
        autonode_vcpus=status,
    )
    view = {True: GuestView(nodes, claims), False: GuestView(), "nodes only": GuestView(nodes)}[guest]
    bill = compute_bill(cluster, pools, view, SIZES, meter_labels={"team"})
    found = reading_of(cluster, bill, SIZES, paused=paused, has_account_label=account_label)
    return replace(found, cluster=replace(found.cluster, uid=uid or f"uid-{id}"))


def snapshot(
    at, *readings, monotonic=None, unconfirmed_for=0, coverage=EVERYTHING, unread=(), sightings=None
):
    present = frozenset([*unread, *(each.cluster.uid for each in readings)])
    monotonic = at if monotonic is None else monotonic
    return Snapshot(at, monotonic, unconfirmed_for, coverage, readings, present, sightings or {})


class Ledger:
    def __init__(self, location):
        self.location = location
        self.database = open_for_recording(location, "create")
        finish(self.database)

    def write(self, reading, start, end, *, departed=False):
        observation = Observation(reading, start, end, departed)
        with self.database.writing() as connection:
            record(connection, [observation], "east")

    def list_without_clusters(self, at):
        with self.database.writing() as connection:
            record(connection, [], "east", Census(at, EVERYTHING, frozenset()))

    def import_(self, vcpus, start, end, id="c1", namespace="acme", name=None):
        labels = {"_id": id, "namespace": namespace, "name": name or id}
        series = Series(labels, [(at, vcpus) for at in range(start, end, 60)])
        with self.database.writing() as connection:
            return record(connection, list(observations_from([series], start, end))).new_seconds

    def amend(self, start, end=None, *, id="c1", vcpus=None, account=None, kind=None, note=None, now=LATER):
        kind = kind or ("vcpus" if vcpus is not None else "account" if account else "ended")
        draft = Amendment(0, "", kind, start, end, vcpus, account, "why", now, note)
        return decide(self.database, lambda connection: amend(connection, id, draft, DEFAULT_MAX_GAP))

    def revoke(self, number):
        return decide(
            self.database, lambda reader: revoke(reader, number, "a mistake", LATER, DEFAULT_MAX_GAP)
        )

    def lifetime(self, id="c1"):
        with self.database.reading() as connection:
            return Records(connection, LATER, id).lifetime(id)

    def intervals(self, id="c1", *, start=T0, end=APRIL.end, max_gap=DEFAULT_MAX_GAP, now=LATER):
        with self.database.reading() as connection:
            found = timelines(Records(connection, now, id), Window(start, end, max_gap), grain="interval")
            return sorted((span for timeline in found for span in timeline.spans), key=START)

    def spans(self, id="c1", *, show="quality", **window):
        """(start, end, vCPUs, quality), in seconds from the start of April."""
        joined = coalesce(self.intervals(id, **window), lambda s: (s.state.vcpus, getattr(s, show)))
        return [(span.start - T0, span.end - T0, span.state.vcpus, getattr(span, show)) for span in joined]

    def usage(self, *keys, meter="vcpu", start=T0, end=APRIL.end, **options):
        """Hours of the meter by the keys' values; None where they are unknown."""
        with self.database.reading() as connection:
            totals = query_usage(
                Records(connection, LATER), UsageQuery(METERS[meter], start, end, keys=keys, **options)
            )
        return {row[1]: row[2] and Fraction(row[2], METERS[meter].scale * HOUR) for row in totals.rows()}

    def episodes(self, period=APRIL, prices=PRICES, min_duration=300):
        with self.database.reading() as connection:
            return unbilled_episodes(Months(connection, LATER), period, prices, DEFAULT_MAX_GAP, min_duration)

    def recorded(self, id="c1"):
        """As `spans`, in the running month."""
        return self.spans(id, now=APRIL.end - 1)

    def report(self, period=APRIL, prices=PRICES, max_gap=DEFAULT_MAX_GAP, now=LATER):
        return checked_report(self.database, period, prices, max_gap, now)

    def close(self, period, prices=PRICES, max_gap=DEFAULT_MAX_GAP, now=LATER):
        return close_regardless(self.database, period, prices, max_gap, now)

    def sql(self, statement):
        with self.database.writing() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    def rows(self):
        return self.sql(
            "SELECT (SELECT count(*) FROM state_intervals) + (SELECT count(*) FROM state_tracks)"
        )[0][0]


class Writer:
    _ids = itertools.count(1)

    def __init__(self, ledger, coverage=EVERYTHING):
        self._ledger, self._coverage, self._id = ledger, coverage, next(self._ids)
        self.tracker = Tracker()
        self.clock_offset = 0

    def see(self, first, last, *readings, **options):
        """A snapshot each second, counted from the start of April, `last` included."""
        for second in range(first, last + 1):
            at = T0 + second + self.clock_offset
            self.tracker.observe(
                snapshot(at, *readings, monotonic=second, coverage=self._coverage, **options)
            )
        return self

    def commit(self, final=False):
        if batch := self.tracker.batch():
            replica = None if final else Replica(self._id, batch.until)
            with self._ledger.database.writing() as connection:
                written = record(connection, batch.observations, batch.management_id, batch.census, replica)
                write_rolls(connection, batch.rolls)
            self.tracker.acknowledge(batch, written.until)
        return self


@pytest.fixture(scope="session")
def postgres():
    with Postgres("fsync=off") as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """Where no ledger is yet."""
    if request.param == "sqlite":
        return str(tmp_path / "ledger.db")
    return request.getfixturevalue("postgres").fresh_database()


@pytest.fixture
def ledger(location):
    ledger = Ledger(location)
    yield ledger
    ledger.database.close()
