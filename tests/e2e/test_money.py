"""Money, from real clusters through shards and replicas that share a ledger, into a real Prometheus."""

import json
import math
import time

import psycopg
import pytest

from exporter.model.clusters import Node
from exporter.model.period import Period
from exporter.model.shard import Shard
from exporter.model.times import parse_time
from tests.support.alerts.rules import RULE_FILES
from tests.support.kube import object_path
from tests.support.objects import cluster_id, hosted_cluster, node, node_pool
from tests.support.postgres import Postgres
from tests.support.processes import eventually, run_command
from tests.support.prometheus import Prometheus
from tests.unit.ledger.helpers import Ledger, reading

pytestmark = pytest.mark.usefixtures("mid_month")

PRICES = """
currency: USD
rates: [{from: 2025-01-01, vcpu: {price: 2, per: 4}, cluster: {price: 0.25}}]
accounts:
  acme: {budget: 1.5}
  globex:
    currency: EUR
    rates:
      - from: 2025-01-01
        vcpu: {per: 4, tiers: [{up_to: 1, price: 5}, {price: 3}]}
        cluster: {price: 1}
"""


def name_on(shard, stem):
    return next(name for n in range(99) if Shard(shard, 2).owns(cluster_id(name := f"{stem}{n}")))


SHOP, LAB, WEB, ODD = name_on(0, "shop"), name_on(1, "lab"), name_on(1, "web"), name_on(0, "odd")


def populate(world, location):
    """Only `shop` has a guest. Another management cluster has recorded ten minutes of one more for each account."""
    world.add_cluster(SHOP, "acme")
    world.guest.apply(node("w1", pool="shop"), node("w2", pool="shop"), node("orphan", 16))
    world.management.apply(
        node_pool("shop", SHOP, "acme"),
        hosted_cluster(LAB, "acme"),
        node_pool("lab", LAB, "acme", replicas=1),
        hosted_cluster(WEB, "globex"),
        node_pool("web", WEB, "globex", replicas=3),
        hosted_cluster(ODD, "odd"),
        node_pool("odd", ODD, "odd", size="new.large"),
    )
    world.backdate_clusters(time.time())
    ledger, start = Ledger(location), int(time.time()) - 660
    orphan = [Node("orphan", 12, memory_mib=1024)]
    for found in (
        reading(24, id="far", nodes=orphan, created_at=start),
        reading(48, id="away", namespace="globex", created_at=start),
    ):
        ledger.write(found, start, start + 600, departed=True)
    ledger.database.close()


def test_shards_and_replicas_give_the_figures_of_the_commands_and_of_a_sum_by_hand(world, serve, tmp_path):
    month = Period.containing(time.time())
    (prices := tmp_path / "prices.yaml").write_text(PRICES)
    with Postgres("fsync=off") as postgres:
        ledger = postgres.fresh_database()
        populate(world, ledger)
        options = "--ledger", ledger, "--prices", prices, "--workloads", "none", "--money-interval", "2s"
        first, twin, second = all_three = [
            serve(*options, "--shard", shard, wait=False) for shard in ("0/2", "0/2", "1/2")
        ]
        addresses = [each.wait_ready().address for each in all_three]
        config = {"rule_files": list(map(str, RULE_FILES))}
        with Prometheus(tmp_path / "prometheus", addresses, config=config) as prometheus:

            def expect(query, *keys, to_be):
                def check():
                    found = {
                        " ".join(row[key] for key in keys): value for row, value in prometheus.query(query)
                    }
                    assert found == to_be

                eventually(check, timeout=90)

            # Units are rounded up. acme: 1 unit and some seconds, and 1 cluster-hour. globex: 2 and some seconds.
            charges = {"acme USD": 2 * 2 + 0.25, "globex EUR": 5 + 2 * 3 + 1, "odd USD": 0.25}
            expect("account:hypershift_account_month_charge:sum", "account", "currency", to_be=charges)
            # 12 vCPUs for ten minutes are half a unit. The orphan in `shop` is not five minutes old.
            expect("account:hypershift_account_month_unbilled_charge:sum", "account", to_be={"acme": 1})
            hourly = {f"{SHOP} USD": 4.25, f"{LAB} USD": 2.25, f"{WEB} EUR": 3 * 3 + 1}
            expect(
                "max by (name, currency) (hypershift_cluster_hourly_charge)", "name", "currency", to_be=hourly
            )
            expect("max by (name) (hypershift_cluster_unbilled_hourly_charge)", "name", to_be={SHOP: 8})
            by_account = {"acme USD": 6.5, "globex EUR": 10}
            expect("account:hypershift_cluster_hourly_charge:sum", "account", "currency", to_be=by_account)
            expect('ALERTS{alertname="HyperShiftAccountBudgetAtRisk"}', "account", to_be={"acme": 1})

        def ask(*command):
            more = "--ledger", ledger, "--prices", prices, "--period", str(month), "--format", "json"
            return json.loads(run_command(*command, *more).stdout)

        def totals(*flags):
            return {each["account"]: float(each["total"]) for each in ask("report", *flags)["accounts"]}

        # Each replica works the figures out by itself, and Prometheus may have had them from the twin.
        charged = totals()
        eventually(lambda: first.scrape().by("account", "account_month_charge") == charged, timeout=90)
        series = first.scrape()
        forecast = series.by("account", "account_month_forecast")
        assert forecast == totals("--forecast")
        assert [each["amount"] for each in ask("unbilled")["episodes"]] == ["1.00"]
        shop = world.management.request("GET", object_path(hosted_cluster(SHOP, "acme")))
        hours = (month.end - parse_time(shop["metadata"]["creationTimestamp"])) / 3600
        by_hand = 2 * math.ceil(1 + 3 * hours) + 0.25 * math.ceil(1 / 6 + 2 * hours)
        assert forecast["acme"] == pytest.approx(
            by_hand, abs=2.25
        )  # a unit, for the seconds before the first record
        assert series.by("account", "account_month_exceptions") == {"acme": 0, "globex": 0, "odd": 1}
        assert second.scrape().by("name", "cluster_account_info", account="acme") == {LAB: 1}
        assert "hypershift_account_" not in second.scrape().text
        assert (first.terminate(), second.terminate()) == (0, 0)

        prices.write_text(PRICES.replace("price: 2,", "price: two,"))
        series = twin.expect("exporter_prices_up", 0)
        assert series.value("cluster_hourly_charge", name=SHOP) == 4.25
        assert series.value("account_month_charge", account="acme") == 4.25
        assert "keeping the old price file" in twin.log
        assert b"earlier prices stay in force" in twin.get(f"/clusters/acme/{SHOP}")

        prices.write_text(PRICES.replace("price: 2,", "price: 4,"))
        series = twin.expect("account_month_charge", 8.25, account="acme")
        assert (series.value("exporter_prices_up"), series.value("cluster_hourly_charge", name=SHOP)) == (
            1,
            8.25,
        )

        with psycopg.connect(ledger) as connection:
            connection.execute("ALTER TABLE credits RENAME amount TO damaged")
        eventually(lambda: "cannot work out the month's charges" in twin.log)
        series = twin.expect("exporter_month_figures_up", 0)
        assert not series.select("account_month_charge")
        assert (series.value("exporter_ledger_up"), series.value("cluster_hourly_charge", name=SHOP)) == (
            1,
            8.25,
        )
        assert twin.terminate() == 0


def test_without_a_ledger_there_are_hourly_charges_and_budgets_but_no_month(start_exporter, tmp_path):
    budget = """  'a "b" \\': {budget: 7}\n"""
    (prices := tmp_path / "prices.yaml").write_text(PRICES + budget)

    series = start_exporter("--demo", "--no-ledger", "--prices", prices).scrape()

    vcpus = series.by("name", "cluster_vcpus")
    # The tier that globex has reached is unknown.
    priced = {name: vcpus[name] / 2 + 0.25 for name in ("acme-prod", "acme-ml", "initech-virt")}
    assert series.by("name", "cluster_hourly_charge") == priced
    assert series.by("account", "account_month_budget") == {"acme": 1.5, 'a "b" \\': 7}
    assert not series.select("account_month_charge") + series.select("exporter_month_figures_up")
