"""The stored usage: what it holds, when it is replaced, and what one cluster can add."""

import contextlib
import random
from collections import Counter
from itertools import pairwise

import pytest

from exporter.errors import InputError
from exporter.invoicing.verify import find_faults
from exporter.ledger import items
from exporter.metering import limits, tracker
from exporter.metering.meters import VCPU
from exporter.metering.states import State
from exporter.model.clusters import Node
from exporter.model.spans import within
from exporter.usage.billed import BilledSpan, Window
from exporter.usage.query import cluster_spans
from exporter.usage.records import Records
from exporter.usage.resolver import resolve
from exporter.usage.rolling_up import settle
from exporter.usage.rollups import rolled_up
from exporter.usage.totals import UsageQuery, query_usage
from tests.unit.contracts.helpers import command
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, LATER, MAY, T0, Writer, reading


def stored_days(ledger):
    rows = ledger.sql("SELECT cluster_id, start_at FROM rollups WHERE NOT is_month")
    return {(cluster_id, (start - T0) // DAY) for cluster_id, start in rows}


def test_a_day_is_stored_once_a_gap_at_its_end_can_be_judged(ledger):
    ledger.write(reading(), T0, T0 + 3 * DAY)
    settle(ledger.database, T0 + 2 * DAY + 6 * HOUR)
    assert stored_days(ledger) == {("c1", 0)}
    settle(ledger.database, T0 + 2 * DAY + 6 * HOUR + 1)
    ledger.write(reading(4), T0 + 3 * DAY, T0 + 4 * DAY)
    assert stored_days(ledger) == {("c1", 0), ("c1", 1)}


def test_a_late_fact_takes_away_only_the_days_that_it_can_change(ledger):
    ledger.write(reading(), T0, T0 + 10 * DAY + 20 * HOUR)
    ledger.write(reading(), T0 + 10 * DAY + 21 * HOUR, MAY.end)
    ledger.write(reading(id="c2"), T0, MAY.end)
    settle(ledger.database, MAY.end)
    before = stored_days(ledger)
    ledger.import_(4, T0 + 10 * DAY + 20 * HOUR, T0 + 10 * DAY + 21 * HOUR)
    ledger.amend(T0 + 20 * DAY + 10 * HOUR, T0 + 20 * DAY + 11 * HOUR, id="c2", vcpus=1)
    assert before - stored_days(ledger) == {("c1", 10), ("c1", 11), ("c2", 20)}
    settle(ledger.database, MAY.end)
    assert (stored_days(ledger), list(find_faults(ledger.database, MAY.end, deep=True))) == (before, [])


def test_a_month_that_closed_under_another_gap_is_stored_under_that(ledger):
    ledger.write(reading(), T0, T0 + DAY)
    ledger.write(reading(), T0 + 2 * DAY, MAY.end)
    ledger.close(APRIL, max_gap=DAY)
    assert ledger.report(MAY).accounts[0].lines[-1].kind == "usage"
    assert ledger.sql(f"SELECT DISTINCT max_gap FROM rollups WHERE start_at < {APRIL.end}") == [(DAY,)]


def test_settling_anew_mends_damaged_usage(ledger):
    ledger.write(reading(), T0, MAY.start + DAY, departed=True)
    report = ledger.report()
    ledger.sql("UPDATE rollups SET checksum = 0")
    assert "`ledger settle`" in command(ledger, "ledger", "verify", status=1)
    command(ledger, "ledger", "settle")
    assert ledger.report() == report


@pytest.mark.parametrize("seed", range(4))
def test_any_window_and_step_adds_up_to_what_was_written(ledger, seed):
    chance, written = random.Random(seed), []
    edges = sorted({T0, T0 + 4 * DAY, *(T0 + chance.randrange(4 * DAY) for _ in range(40))})
    for start, end in pairwise(edges):
        written.append((start, end, size := 4 * chance.randrange(9)))
        ledger.write(reading(seed=size), start, end, departed=end == edges[-1])
    settle(ledger.database, LATER)
    for step, length in (("hour", HOUR), ("day", DAY)):
        for grain in (1, HOUR, DAY):
            since, until = sorted(T0 + grain * n for n in chance.sample(range(4 * DAY // grain + 1), 2))
            due = Counter()
            for start, end, size in written:
                for edge in range(T0, T0 + 4 * DAY, length):
                    seconds = min(end, until, edge + length) - max(start, since, edge)
                    due[max(edge, since)] += (8 + size) * max(seconds, 0)
            with ledger.database.reading() as connection:
                totals = query_usage(Records(connection, LATER), UsageQuery(VCPU, since, until, step))
            assert {totals.steps[row[0]][0]: row[2] for row in totals.rows()} == +due


def add_any_fact(ledger, chance, id):
    """About six days, in which three HostedClusters hold the ID. It need not make sense."""
    uid, namespace, created = chance.choice(
        [("u1", "acme", 0)] * 3 + [("u2", "globex", 40), ("u3", "acme", 90)]
    )
    start = T0 + chance.randrange(created, 140) * HOUR
    end, size = start + chance.choice([1, 1, 3, 5, 8, 30]) * HOUR, chance.choice([0, 8, 8, 16])
    kind = chance.choice(["record"] * 6 + ["list", "import", "import", "amend", "amend"])
    if kind == "record":
        seen = reading(
            size,
            id=id,
            uid=id + uid,
            namespace=namespace,
            created_at=T0 + created * HOUR,
            **chance.choice([{}, {"seed": 8}, {"seed": 8, "status": 0}, {"seed": 8, "status": None}]),
            **chance.choice([{}, {}, {}, {"paused": True}, {"account": "zed"}, {"deleting_at": start}]),
            guest=chance.choice([True, True, False, "nodes only"]),
        )
        ledger.write(seen, start, end, departed=chance.random() < 0.15)
    elif kind == "list":
        ledger.list_without_clusters(start)
    elif kind == "import":
        ledger.import_(size, start, end, id, namespace)
    else:
        stated = chance.choice([{"end": end, "vcpus": size}, {"end": end}, {"account": "umbrella"}, {}])
        with contextlib.suppress(InputError):
            ledger.amend(start, id=id, now=T0 + 8 * DAY, **stated)


@pytest.mark.parametrize("seed", [0, 1, 5, 24, 26])
def test_whatever_is_learnt_in_whatever_order_the_stored_usage_is_what_the_record_gives(ledger, seed):
    chance, window = random.Random(seed), Window(T0, T0 + 7 * DAY)
    ledger.write(reading(uid="c1u1"), T0, T0 + HOUR)
    for _ in range(20):
        settle(ledger.database, T0 + 8 * DAY)
        add_any_fact(ledger, chance, "c1")
        with ledger.database.reading() as connection:
            records = Records(connection, T0 + 8 * DAY)
            fresh = resolve(records, records.lifetime("c1"), window).spans
            stored = [span for _, spans in cluster_spans(records, window, ["c1"], "day") for span in spans]
        for day in range(window.start, window.end, DAY):
            assert rolled_up(within(stored, day, day + DAY)) == rolled_up(within(fresh, day, day + DAY))


@pytest.mark.parametrize("seed", range(4))
def test_any_window_at_any_grain_and_time_adds_up_to_its_intervals(ledger, seed):
    def sums(spans):
        return [(s.start, s.end, s.account, s.basis, s.vcpu_seconds) for s in rolled_up(spans)]

    chance = random.Random(seed)
    ledger.write(reading(uid="c1u1"), T0, T0 + HOUR)
    for _ in range(8):
        add_any_fact(ledger, chance, "c1")
    if seed % 2:
        ledger.list_without_clusters(T0 + 150 * HOUR)
    settle(ledger.database, T0 + 4 * DAY)
    with ledger.database.reading() as connection:
        for _ in range(60):
            step = chance.choice([1, HOUR])
            start = T0 + chance.randrange(0, 170 * HOUR, step)
            end = start + chance.randrange(step, chance.choice([9, 60]) * HOUR, step)
            now = max(T0 + 4 * DAY, chance.choice([start + 1, end - 1, end, end + 9 * DAY]))
            cut = chance.randrange(start, end, step)
            records, window = Records(connection, now), Window(start, end)
            lifetime = records.lifetime("c1")
            fresh = resolve(records, lifetime, window).spans
            grain = chance.choice(["hour", "day", "month"])
            found = cluster_spans(records, window, ["c1"], grain, lambda _, cut=cut: [cut])
            stored = [span for _, spans in found for span in spans]
            for edges in ((start, cut), (cut, end)):
                assert sums(within(stored, *edges)) == sums(within(fresh, *edges))


def test_items_with_one_digest_stay_apart(ledger, monkeypatch):
    monkeypatch.setattr(items, "digest", lambda _: 7)
    ledger.write(reading(8), T0, T0 + 10)
    ledger.write(reading(96), T0 + 10, T0 + 20)
    assert ledger.recorded() == [(0, 10, 8, "observed"), (10, 20, 96, "observed")]


def test_a_tenant_that_keeps_renaming_its_nodes_adds_only_so_much_and_all_still_adds_up(ledger, monkeypatch):
    monkeypatch.setattr(limits, "NAMED_IN_A_DAY", 50)
    monkeypatch.setattr(tracker, "ITEMS_IN_A_DAY", 100)
    writer, seconds = Writer(ledger), 3 * limits.SLOT_SECONDS
    for second in range(seconds + 1):
        nodes = [Node(f"n{second}-{number}", 1 + second) for number in range(10)]
        writer.see(second, second, reading(seed=1 + second, status=7000 + second, nodes=nodes))
        if second % 100 == 0:
            writer.commit()
    (row,) = ledger.report(now=T0 + seconds).clusters
    sizes = seconds * (seconds + 1) // 2
    assert (row.vcpu_seconds, row.unbilled_vcpu_seconds) == (8 * seconds + sizes, 10 * sizes)
    assert ledger.sql("SELECT count(*) FROM items")[0][0] < 2 * 50 + 20
    assert ledger.rows() < 10


def test_usage_that_was_stored_under_one_max_gap_is_not_used_under_another(ledger):
    ledger.write(reading(8), T0, T0 + DAY)
    ledger.write(reading(8), T0 + 2 * DAY, T0 + 3 * DAY, departed=True)
    settle(ledger.database, LATER)
    assert stored_days(ledger)
    assert (ledger.usage(), ledger.usage(max_gap=DAY)) == ({(): 8 * 48}, {(): 8 * 72})


def test_a_part_of_an_average_adds_its_share_to_a_sum():
    steady = reading(8).state
    twice = State(steady.setting, tuple((item, 2 * 60 * count) for item, count in steady.counts), 60)
    [summed] = rolled_up(
        [BilledSpan(0, 30, twice, "acme", "recorded"), BilledSpan(30, 60, steady, "acme", "recorded")]
    )
    assert summed.state.vcpu_count == 16 * 30 + 8 * 30
