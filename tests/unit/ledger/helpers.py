"""Readings, and a writer that works as the recorder does but on a made-up clock."""

import itertools
from decimal import Decimal

import pytest

from exporter.cli.report_formats import render_all
from exporter.ledger.amend import amend
from exporter.ledger.books import Books
from exporter.ledger.rules.life import Amendment
from exporter.ledger.rules.observations import Census, Observation, bill_of, holder_of
from exporter.ledger.rules.period import Period
from exporter.ledger.rules.prices import Prices, Rate
from exporter.ledger.rules.samples import Series, observations_from
from exporter.ledger.rules.spans import coalesce
from exporter.ledger.rules.timeline import DEFAULT_MAX_GAP, Window
from exporter.ledger.rules.tracker import Tracker
from exporter.ledger.store.database import Database
from exporter.ledger.store.reading import Records
from exporter.ledger.store.writing import Replica, record
from exporter.model.metering import Coverage, Part, Reading, Snapshot
from exporter.model.shard import Shard
from tests.support.postgres import Postgres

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


def reading(vcpus=8, *, id="c1", uid=None, name=None, namespace="acme", account=None, seed=None, **rest):
    """`vcpus` is the pool's, None if unknown; `seed` adds a Karpenter part."""
    parts = [Part("nodepools", "workers", vcpus, "table")]
    if seed is not None:
        parts.insert(0, Part("karpenter", "", seed, "claims"))
    fields = {"created_at": T0, "deleting_at": None, "paused": False} | rest
    return Reading(
        id, uid or f"uid-{id}", namespace, name or id, account or namespace, parts=tuple(parts), **fields
    )


def snapshot(at, *readings, monotonic=None, unconfirmed_for=0, coverage=EVERYTHING, unread=()):
    present = frozenset([*unread, *(each.uid for each in readings)])
    return Snapshot(at, at if monotonic is None else monotonic, unconfirmed_for, coverage, readings, present)


class Ledger:
    def __init__(self, location):
        self.location = location
        self.database = Database(location, "create")

    def write(self, reading, start, end, *, departed=False):
        observation = Observation(holder_of(reading), bill_of(reading), start, end, departed)
        with self.database.writing() as connection:
            record(connection, [observation], "east")

    def list_without_clusters(self, at):
        with self.database.writing() as connection:
            record(connection, [], "east", Census(at, EVERYTHING, frozenset()))

    def import_(self, vcpus, start, end, id="c1"):
        labels = {"_id": id, "namespace": "acme", "name": id}
        series = Series(labels, [(at, vcpus) for at in range(start, end, 60)])
        with self.database.writing() as connection:
            return record(connection, list(observations_from([series], start, end))).new_seconds

    def amend(self, start, end=None, *, id="c1", vcpus=None, account=None, now=LATER):
        kind = "vcpus" if vcpus is not None else "account" if account else "ended"
        with self.database.writing() as connection:
            return amend(connection, id, Amendment(0, "", kind, start, end, vcpus, account, "why", now))

    def timeline(self, id="c1", *, start=T0, end=APRIL.end, max_gap=DEFAULT_MAX_GAP, now=LATER):
        with self.database.reading() as connection:
            return Records(connection, id).timeline(id, Window(start, end, max_gap, now))

    def spans(self, id="c1", *, show="quality", **window):
        """(start, end, vCPUs, quality), in seconds from the start of April."""
        joined = coalesce(self.timeline(id, **window).spans, lambda span: (span.vcpus, getattr(span, show)))
        return [(span.start - T0, span.end - T0, span.vcpus, getattr(span, show)) for span in joined]

    def recorded(self, id="c1"):
        """As `spans`, in the running month."""
        return self.spans(id, now=APRIL.end - 1)

    def report(self, period=APRIL, prices=PRICES, max_gap=DEFAULT_MAX_GAP, now=LATER):
        with self.database.reading() as connection:
            return Books(connection, now).open_report(period, prices, max_gap)

    def close(self, period, prices=PRICES, max_gap=DEFAULT_MAX_GAP):
        with self.database.writing() as connection:
            books = Books(connection, LATER)
            report = books.open_report(period, prices, max_gap)
            books.close(report, "accepted" if report.exceptions else None, render_all)
        return report

    def sql(self, statement):
        with self.database.writing() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    def rows(self):
        return self.sql("SELECT (SELECT count(*) FROM intervals) + (SELECT count(*) FROM tracks)")[0][0]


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
            self.tracker.acknowledge(batch, written.until)
        return self


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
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
