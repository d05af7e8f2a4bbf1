"""The bill, from real API servers to a real Prometheus."""

import json

from tests.support.kube import may_read
from tests.support.objects import cluster_id, karpenter_node, node, node_claim, node_pool, size_config
from tests.support.processes import eventually, run_command
from tests.support.prometheus import Prometheus


def test_prometheus_sees_a_mixed_cluster_from_zero_to_deletion(world, serve, tmp_path):
    cluster = world.add_cluster(karpenter=True)
    world.management.apply(node_pool(replicas=0))
    exporter = serve()

    with Prometheus(tmp_path / "prometheus", [exporter.address]) as prometheus:

        def expect_bill(*values):
            def check():
                found = prometheus.query('hypershift_cluster_vcpus{name="c1",namespace="clusters"}')
                assert [value for _, value in found] == list(values)
                return found

            return eventually(check)

        [(labels, _)] = expect_bill(0)
        assert (labels["_id"], labels["platform"]) == (cluster_id("c1"), "AWS")

        small = [*karpenter_node("k1", 4), *karpenter_node("k2", 4), *karpenter_node("k3", 8)]
        world.management.apply(node_pool(replicas=2))
        world.guest.apply(node("w1", pool="workers"), node("w2", pool="workers"), *small)
        expect_bill(24)
        series = exporter.scrape()
        assert series.by("component", "cluster_component_vcpus") == {"karpenter": 16, "nodepools": 8}
        assert series.by("component", "cluster_live_vcpus") == {
            "karpenter": 16,
            "nodepools": 8,
            "unattributed": 0,
        }
        assert series.value("cluster_reported_vcpus") == 8
        assert series.value("nodepool_vcpus", name="workers", cluster_name="c1", namespace="clusters") == 8

        world.guest.apply(*karpenter_node("consolidated", 12))
        world.guest.delete(*small)
        expect_bill(20)

        world.management.delete(cluster)
        expect_bill()
    assert cluster_id("c1") not in exporter.scrape().text
    assert exporter.terminate() == 0


def test_an_orphan_node_is_reported_and_never_billed(world, serve):
    world.add_cluster(karpenter=True)
    orphan, claim = karpenter_node("k1", 4)
    world.guest.apply(orphan, claim)
    exporter = serve()
    exporter.expect("cluster_vcpus", 4)

    world.guest.delete(claim)

    series = exporter.expect("cluster_vcpus", 0)
    assert series.value("cluster_unbilled_vcpus", component="unattributed") == 4
    audit = run_command("audit", "--kubeconfig", world.kubeconfig, "--format", "json")
    [result] = json.loads(audit.stdout)["clusters"]
    assert (audit.returncode, result["unbilled_vcpus"], result["findings"][0]["nodes"]) == (1, 4, ["k1"])


def test_count_status_and_shadow(world, serve):
    world.add_cluster()
    world.management.apply(node_pool(replicas=2))
    world.guest.apply(*(node(f"w{number}", pool="workers") for number in range(3)))

    series = serve("--count", "status", "--shadow").scrape()

    assert series.value("shadow_cluster_vcpus") == 8
    assert series.value("cluster_vcpus") is None
    assert series.value("cluster_unbilled_vcpus", component="nodepools") == 4


def test_no_guests_needs_no_right_to_secrets(world, start_exporter):
    world.add_cluster(status_vcpus=20, karpenter=True)
    world.management.apply(node_pool(replicas=2))
    token = world.management.account(
        "no-secrets", may_read("hostedclusters", "nodepools", "configmaps", "machines", "awsmachines")
    )
    kubeconfig = world.write_kubeconfig("no-secrets", token)

    series = start_exporter("--kubeconfig", kubeconfig, "--no-guests", "--workloads", "none").scrape()

    assert (series.value("cluster_vcpus"), series.value("cluster_guest_up")) == (28, 0)
    assert not series.select("cluster_live_vcpus")
    assert not series.select("exporter_watch_errors_total")


def test_the_configmap_is_watched(world, serve):
    world.add_cluster()
    world.management.apply(node_pool("metal", size="z9.metal"), node_pool("workers"))
    exporter = serve()
    exporter.expect(
        "cluster_vcpus_computation_error", 1, reason="ROSA CPUs instance types ConfigMap not found"
    )
    exporter.expect("cluster_vcpus", -1)

    world.management.apply(size_config({"z9.metal": "72"}))
    assert not exporter.expect("cluster_vcpus", 152).select("cluster_vcpus_computation_error")

    world.management.delete(size_config({}))
    exporter.expect("cluster_vcpus", -1)


def test_a_cluster_has_no_series_until_it_has_an_id(world, serve):
    cluster = world.add_cluster()
    world.management.delete(cluster)
    identity = cluster["spec"].pop("clusterID")
    world.management.apply(cluster)
    exporter = serve()
    assert not exporter.expect("exporter_clusters", 1, state="waiting").select("cluster_vcpus")

    world.management.patch(cluster, {"spec": {"clusterID": identity}})

    exporter.expect("cluster_vcpus", 0, _id=identity)


def test_namespaces_select_clusters_with_namespaced_rights_alone(world, start_exporter):
    world.add_cluster("mine", "selected", status_vcpus=4)
    world.add_cluster("other", "elsewhere", status_vcpus=4)
    rules = may_read("hostedclusters", "nodepools") + may_read("secrets", verbs=["get"])
    kubeconfig = world.write_kubeconfig("scoped", world.management.account("scoped", rules, "selected"))

    series = start_exporter("--kubeconfig", kubeconfig, "--namespace", "selected").scrape()

    assert series.by("name", "cluster_guest_up") == {"mine": 1}


def test_two_clusters_with_one_id_are_both_served_and_flagged(world, serve):
    for namespace in ("old", "new"):
        world.add_cluster("twin", namespace)
    world.guest.apply(node("k1"), node_claim("claim", node="k1"))

    exporter = serve()

    assert exporter.scrape().by("namespace", "cluster_vcpus") == {"old": 4, "new": 4}
    assert exporter.scrape().by("namespace", "cluster_duplicate_id") == {"old": 1, "new": 1}
    assert "share an ID" in exporter.log
