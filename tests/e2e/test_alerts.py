"""From a real guest to an alert in a real Prometheus."""

import yaml

from tests.support.alerts.rules import GROUPS, RULES
from tests.support.objects import cluster_id, karpenter_node
from tests.support.processes import eventually
from tests.support.prometheus import Prometheus

ALERT = "HyperShiftClusterUnderbilled"
PAGE = "https://billing.example/clusters/{namespace}/{name}"
PRICES = """
currency: USD
rates: [{from: 2025-01-01, vcpu: {price: 9, per: 4}}]
accounts:
  clusters: {currency: EUR, rates: [{from: 2025-01-01, vcpu: {price: 0.3, per: 4}}]}
"""


def write_impatient_rules(path):
    """The shipped rules, except that the alert under test waits for two seconds."""
    groups = [
        group
        | {"rules": [rule | {"for": "2s"} if rule.get("alert") == ALERT else rule for rule in group["rules"]]}
        for group in GROUPS
    ]
    path.write_text(yaml.safe_dump({"groups": groups}))
    return str(path)


def test_an_orphaned_node_raises_one_alert_from_two_replicas_until_it_is_gone(world, serve, tmp_path):
    world.add_cluster(karpenter=True, status_vcpus=16)
    node, claim = karpenter_node("k1", 16)
    world.guest.apply(node, claim)
    (prices := tmp_path / "prices.yaml").write_text(PRICES)
    options = "--no-ledger", "--no-machines", "--prices", prices, "--cluster-url", PAGE
    replicas = [serve(*options, *more, wait=False) for more in ([], ["--shadow"])]
    addresses = [replica.wait_ready().address for replica in replicas]
    config = {"rule_files": [write_impatient_rules(tmp_path / "rules.yaml")]}

    with Prometheus(tmp_path / "prometheus", addresses, config=config) as prometheus:

        def alerts():
            return prometheus.api("alerts")["alerts"]

        def firing():
            return [alert for alert in alerts() if alert["state"] == "firing"]

        eventually(
            lambda: [value for _, value in prometheus.query("fleet:hypershift_cluster_vcpus:sum")] == [16]
        )
        eventually(lambda: alerts() == [])

        world.guest.delete(claim)

        eventually(lambda: bool(firing()))
        [alert] = firing()
        assert (alert["labels"]["alertname"], alert["labels"]["_id"]) == (ALERT, cluster_id("c1"))
        assert (
            alert["annotations"]["summary"] == "Cluster c1 runs 16 vCPUs that are not billed (unattributed)."
        )
        assert [alert["annotations"][key] for key in ("account", "worth_per_hour", "cluster_url")] == [
            "clusters",
            "1.20 EUR",
            "https://billing.example/clusters/clusters/c1",
        ]

        world.guest.delete(node)

        eventually(lambda: firing() == [])
        loaded = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
        assert [rule["health"] for rule in loaded] == ["ok"] * len(RULES)
