"""The price file reaches the installed exporter and console."""

import json
import time
import urllib.error
from functools import partial

import pytest

from tests.support import objects
from tests.support.chart import NAMESPACE, RELEASE
from tests.support.exporter import Console
from tests.support.installed_chart import HYPERSHIFT, release, start_pod
from tests.support.postgres import Postgres
from tests.support.processes import eventually

__all__ = ["release", "start_pod"]


def test_usage_is_recorded_while_the_price_config_map_is_missing(world, release, start_pod):
    world.add_cluster(status_vcpus=4)
    release.install(prices={"configMapName": "mine"}, guests={"enabled": False}, workloads="none")
    [process] = release.pods()

    exporter = start_pod(process)

    exporter.expect("exporter_prices_up", 0)
    eventually(lambda: exporter.scrape().value("exporter_ledger_writes_total") > 0)
    prices = {"prices.yaml": "{currency: EUR, rates: [{from: 2025-01-01, cluster: {price: 0.10}}]}"}
    metadata = {"name": "mine", "namespace": NAMESPACE}
    world.management.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": prices})
    process.sync_volumes()
    exporter.expect("cluster_hourly_charge", 0.1)


@pytest.mark.usefixtures("within_one_month")
def test_prices_reach_the_exporter_and_a_console_that_can_read_no_cluster_and_change_without_a_restart(
    world, release, start_exporter, tmp_path
):
    world.add_cluster(status_vcpus=4)
    prices = "currency: EUR\nrates: [{from: 2025-01-01, cluster: {price: 0.10}}]  # {{ not a template }}\n"
    values = {
        "ledger": {"postgresql": {"secretName": "ledger"}},
        "guests": {"enabled": False},
        "workloads": "none",
        "console": {
            "enabled": True,
            "postgresql": {"secretName": "ledger", "secretKey": "reader"},
            "ingress": {"enabled": True, "host": "billing.example", "tlsSecretName": "billing"},
        },
    }

    def generations():
        return [item["metadata"]["generation"] for item in release.items("apps/v1", "deployments")]

    with Postgres("fsync=off") as postgres:
        url = postgres.fresh_database()
        read_only = f"{url}?options=-cdefault_transaction_read_only%3Don"
        world.management.apply(objects.secret("ledger", NAMESPACE, url=url, reader=read_only))
        release.install(prices={"content": prices}, **values)
        serving, showing = release.pods()
        assert showing.env["HYPERSHIFT_EXPORTER_LEDGER"] == read_only
        assert not release.may("list", "hostedclusters", group=HYPERSHIFT, account=f"{RELEASE}-console")
        exporter = serving.start(start_exporter, wait=False)
        with showing.start(partial(Console, tmp_path), "console") as console:

            def shown():
                path = f"/api/v1/report?period={time.strftime('%Y-%m', time.gmtime())}"
                report = json.loads(console.get(path))
                return [account["total"] for account in report["accounts"]]

            exporter.wait_ready().expect("account_month_charge", 0.1, currency="EUR")
            eventually(lambda: shown() == ["0.10"])
            with pytest.raises(urllib.error.HTTPError, match="401"):
                console.get("/accounts", headers={})

            before = generations()
            release.install(prices={"content": prices.replace("0.10", "0.30")}, **values)
            serving.sync_volumes()
            showing.sync_volumes()

            exporter.expect("cluster_hourly_charge", 0.3)
            eventually(lambda: shown() == ["0.30"])
            assert generations() == before
    [ingress] = release.items("networking.k8s.io/v1", "ingresses")
    backend = ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]
    service = world.management.request("GET", f"/api/v1/namespaces/{NAMESPACE}/services/{backend['name']}")
    [port] = service["spec"]["ports"]
    assert backend["port"]["name"] == port["name"]
    assert port["targetPort"] == showing.container["ports"][0]["name"]
