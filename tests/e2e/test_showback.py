"""Showback, from pods on a real API server to the command's rows."""

import json
import random
import time
from collections import Counter

import psycopg

from tests.support.objects import container, node, node_pool, pod, service, volume_claim
from tests.support.postgres import Postgres
from tests.support.processes import eventually, run_command

PRICES = """currency: USD
rates: [{from: 2025-01-01, vcpu: {price: 1, per: 0.001}, storage: {price: 1, per: 0.001}, load_balancer: {price: 9}}]
costs: {cpu: 3600}
"""


def ask(ledger, *command):
    month = time.strftime("%Y-%m", time.gmtime())
    result = run_command(*command, "--ledger", ledger, "--period", month, "--format", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def has_rows(ledger):
    with psycopg.connect(ledger) as connection:
        return connection.execute("SELECT count(*) FROM showback_days WHERE part = 'pods'").fetchone()[0]


def churn(guest, seconds, log, chance):
    """Start and delete pods. The log gets each one's team, CPUs and the seconds in which it came and went."""
    running, until = [], time.monotonic() + seconds
    while running or time.monotonic() < until:
        if time.monotonic() < until and (len(running) < 2 or chance.random() < 0.5):
            namespace, team = chance.choice([("sb-shop", None), ("sb-shop", "own"), ("sb-plain", None)])
            cpu, labels = chance.randint(1, 3), {"labels": {"team": team} if team else {}}
            name = f"p{chance.getrandbits(32)}"
            each = pod(name, container(requests={"cpu": cpu}), namespace=namespace, node="a", metadata=labels)
            guest.apply(each)
            running.append((each, team or {"sb-shop": "inherited"}.get(namespace, ""), cpu, time.time()))
        else:
            each, *facts = running.pop(0)
            guest.delete(each)
            log.append((*facts, time.time()))
        time.sleep(chance.uniform(0.3, 0.8) if time.monotonic() < until else 0)


def test_churning_pods_are_counted_once_through_a_change_of_shards_and_a_locked_table(world, serve, tmp_path):
    world.add_cluster()
    world.management.apply(node_pool(replicas=1, size="m5.8xlarge"))
    world.management.apply(pod("etcd", container(requests={"cpu": 2}), namespace="clusters-c1"))
    world.guest.apply(
        node("a", 32, pool="workers"),
        volume_claim("data", "5Gi", "gp3", "sb-shop"),
        service("web", "sb-shop"),
    )
    world.guest.patch(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "sb-shop"}},
        {"metadata": {"labels": {"team": "inherited"}}},
    )
    (prices := tmp_path / "prices.yaml").write_text(PRICES)
    log, chance = [], random.Random(1)
    with Postgres("fsync=off") as postgres:
        ledger = postgres.fresh_database()
        options = "--ledger", ledger, "--allocation-label", "team"
        old = serve(*options)
        eventually(lambda: has_rows(ledger))
        new = [serve(*options, "--shard", f"{index}/2", wait=False) for index in range(2)]
        with psycopg.connect(ledger) as connection:
            connection.execute("LOCK TABLE showback_days")
            writes = old.scrape().value("exporter_ledger_writes_total")
            churn(world.guest, 6, log, chance)
            eventually(lambda: old.scrape().value("exporter_ledger_writes_total") >= writes + 2)
        for shard in new:
            shard.wait_ready()
        churn(world.guest, 2, log, chance)
        assert old.terminate() == 0
        churn(world.guest, 3, log, chance)
        assert new[0].scrape().value("exporter_showback_up") == 1
        assert [shard.terminate() for shard in new] == [0, 0]

        rows = ask(ledger, "showback", "--prices", prices, "--by", "label:team")["rows"]
        [invoice] = ask(ledger, "report", "--prices", prices)["accounts"]
        [margin] = ask(ledger, "margin", "--prices", prices)["clusters"]

    truth, slack = Counter(), Counter()
    for team, cpu, start, end in log:
        truth[team] += cpu * (int(end) - int(start))
        # Only an event near the turn of a second can fall into another second for the exporter than for this log.
        slack[team] += cpu * sum(not 0.25 < moment % 1 < 0.75 for moment in (start, end))
    recorded = {row["label:team"]: row["cpu_seconds"] for row in rows if row["kind"] == "workload"}
    assert recorded.keys() >= {team for team in truth if truth[team] > slack[team]}
    assert all(abs(recorded.get(team, 0) - truth[team]) <= slack[team] for team in truth), (recorded, truth)
    assert sum(int(row["amount"].replace(".", "")) for row in rows) == int(invoice["total"].replace(".", ""))
    assert {line["meter"] for line in invoice["lines"]} == {"vcpu", "storage", "load_balancer"}
    assert (margin["revenue"], float(margin["cost"])) == (invoice["total"], margin["cpu_seconds"])
    assert margin["cpu_seconds"] >= 2 * 11
