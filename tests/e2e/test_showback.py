"""Showback, from pods on a real API server to the command's rows."""

import random
import time
from collections import Counter

import psycopg
import pytest

from tests.support.objects import container, node, node_pool, pod, service, volume_claim
from tests.support.postgres import Postgres
from tests.support.processes import eventually
from tests.support.this_month import ledger_says

pytestmark = pytest.mark.usefixtures("within_one_month")

PRICES = """currency: USD
rates: [{from: 2025-01-01, vcpu: {price: 1, per: 0.001}, storage: {price: 1, per: 0.001}, load_balancer: {price: 9}}]
costs: {cpu: 3600}
"""


def has_rows(ledger):
    with psycopg.connect(ledger) as connection:
        return connection.execute("SELECT count(*) FROM showback_days WHERE part = 'pods'").fetchone()[0]


class Churn:
    """Starts and deletes pods. The log gets each one's team, CPUs and the moments at which it came and went."""

    def __init__(self, guest):
        self.log = []
        self._guest, self._running, self._chance = guest, [], random.Random(1)

    def run(self, seconds):
        for _ in range(seconds):
            time.sleep(1 - time.time() % 1)  # The exporter then has a whole second to see each event.
            if len(self._running) == 5:
                self._delete_oldest()
            self._start()

    def finish(self):
        time.sleep(1 - time.time() % 1)
        while self._running:
            self._delete_oldest()

    def _start(self):
        namespace, label = self._chance.choice([("sb-shop", None), ("sb-shop", "own"), ("sb-plain", None)])
        cpu, labels = self._chance.randint(1, 3), {"labels": {"team": label} if label else {}}
        name = f"p{self._chance.getrandbits(32)}"
        each = pod(name, container(requests={"cpu": cpu}), namespace=namespace, node="a", metadata=labels)
        self._guest.apply(each)
        self._running.append((each, label or {"sb-shop": "inherited"}.get(namespace, ""), cpu, time.time()))

    def _delete_oldest(self):
        each, *facts = self._running.pop(0)
        self._guest.delete(each)
        self.log.append((*facts, time.time()))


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
    churn = Churn(world.guest)
    with Postgres("fsync=off") as postgres:
        ledger = postgres.fresh_database()
        options = "--ledger", ledger, "--allocation-label", "team"
        old = serve(*options)
        eventually(lambda: has_rows(ledger))
        new = [serve(*options, "--shard", f"{index}/2", wait=False) for index in range(2)]
        with psycopg.connect(ledger) as connection:
            connection.execute("LOCK TABLE showback_days")
            writes = old.scrape().value("exporter_ledger_writes_total")
            churn.run(7)
            eventually(lambda: old.scrape().value("exporter_ledger_writes_total") >= writes + 2)
        for shard in new:
            shard.wait_ready()
        churn.run(2)
        assert old.terminate() == 0
        churn.run(3)
        churn.finish()
        time.sleep(2)  # Showback counts whole seconds.
        assert new[0].scrape().value("exporter_showback_up") == 1
        assert [shard.terminate() for shard in new] == [0, 0]

        rows = ledger_says(ledger, "showback", "--prices", prices, "--by", "label:team")["rows"]
        report = ledger_says(ledger, "report", "--prices", prices)
        [margin] = ledger_says(ledger, "margin", "--prices", prices)["clusters"]

    [invoice], [cluster] = report["accounts"], report["clusters"]
    truth, slack = Counter(), Counter()
    for team, cpu, start, end in churn.log:
        truth[team] += cpu * (int(end) - int(start))
        slack[team] += cpu  # A busy exporter may see a pod come or go a second later.
    recorded = {row["label:team"]: row["cpu_seconds"] for row in rows if row["kind"] == "workload"}
    assert recorded.keys() == truth.keys() == {"own", "inherited", ""}
    assert all(abs(recorded[team] - truth[team]) <= slack[team] for team in truth), (recorded, truth)
    assert sum(int(row["amount"].replace(".", "")) for row in rows) == int(invoice["total"].replace(".", ""))
    assert {line["meter"] for line in invoice["lines"]} == {"vcpu", "storage", "load_balancer"}
    assert margin["revenue"] == invoice["total"]
    # etcd held two CPUs all the time, and a CPU-second costs 1.
    assert float(margin["cost"]) == margin["cpu_seconds"] == 2 * cluster["cluster_seconds"]
