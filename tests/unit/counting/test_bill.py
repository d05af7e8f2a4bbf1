import time

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from exporter.counting.bill import GuestView, compute_bill
from exporter.counting.sizes import Sizes
from exporter.model.clusters import HostedCluster, Node, NodeClaim, NodePool
from exporter.model.times import format_time
from tests.support.fleets import FedFleet, altered, scrape
from tests.support.objects import hosted_cluster, karpenter_node, node, node_claim, node_pool, size_config

DELETED = {"deletionTimestamp": format_time(int(time.time()))}


def workers(count, **options):
    return [node(f"w{number}-{len(options)}", pool="workers", **options) for number in range(count)]


def parts(series, metric):
    return {name: value for name, value in series.by("component", f"cluster_{metric}_vcpus").items() if value}


def test_without_a_guest_status_seeds_the_bill():
    series = scrape([hosted_cluster(status_vcpus=20), node_pool(replicas=2)], guest=None)
    assert (series.value("cluster_vcpus"), series.value("cluster_guest_up")) == (28, 0)
    for needs_nodes in ("live", "unbilled", "overbilled", "transitional"):
        assert not series.select(f"cluster_{needs_nodes}_vcpus")


def test_live_claims_stand_in_for_an_erased_status():
    series = scrape(
        [hosted_cluster(karpenter=True), node_pool(replicas=1)], [*karpenter_node("a"), *karpenter_node("b")]
    )
    assert (series.value("cluster_vcpus"), series.value("cluster_reported_vcpus")) == (12, 4)


def test_the_seed_is_claims_or_status_and_never_both():
    assert scrape([hosted_cluster(status_vcpus=20)], karpenter_node("a", 8)).value("cluster_vcpus") == 8


def test_only_claims_whose_node_exists_count():
    guest = [*karpenter_node("a", 4), node_claim("gone", 8, node="b"), node_claim("launching", 8)]
    assert scrape(guest=guest).value("cluster_vcpus") == 4


def test_a_karpenter_label_without_a_claim_is_unattributed():
    series = scrape(guest=[node("a", 4, labels={"karpenter.sh/nodepool": "default"})])
    assert (series.value("cluster_vcpus"), parts(series, "unbilled")) == (0, {"unattributed": 4})


def test_a_claim_above_its_node_is_overbilled():
    series = scrape(guest=[node("a", 48), node_claim("claim", 96, node="a")])
    assert (series.value("cluster_vcpus"), parts(series, "overbilled")) == (96, {"karpenter": 48})


@pytest.mark.parametrize(
    ("count_status", "billed", "unbilled"), [(False, 12, {}), (True, 8, {"nodepools": 4})]
)
def test_ready_nodes_raise_a_pools_count_unless_status_is_counted(count_status, billed, unbilled):
    series = scrape([hosted_cluster(), node_pool(replicas=2)], workers(3), count_status=count_status)
    assert (series.value("cluster_vcpus"), parts(series, "unbilled")) == (billed, unbilled)


def test_the_configmap_sizes_what_the_table_lacks():
    sizes = size_config({"z9.metal": "72", "m5.xlarge": "1"})
    assert (
        scrape([hosted_cluster(), node_pool("a", size="z9.metal"), node_pool("b"), sizes]).value(
            "cluster_vcpus"
        )
        == 152
    )


def test_an_unknown_type_makes_the_whole_bill_minus_one_but_keeps_known_parts():
    series = scrape(
        [hosted_cluster(status_vcpus=20), node_pool(size="z9.new"), node_pool("known")], guest=None
    )
    assert (series.value("cluster_vcpus"), series.value("cluster_reported_vcpus")) == (-1, -1)
    assert series.by("component", "cluster_component_vcpus") == {"karpenter": 20}
    assert series.by("name", "nodepool_vcpus") == {"known": 8}


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        ([node_pool(size="z9")], "ROSA CPUs instance types ConfigMap not found"),
        ([node_pool(size="z9"), size_config({})], "ROSA CPUs instance types ConfigMap not found"),
        ([node_pool(size="z9"), size_config({"other": "4"})], "unknown instance type"),
        ([node_pool(size="z9"), size_config({"z9": "many"})], "unable to parse ConfigMap data"),
        ([node_pool(size="z9"), size_config({"z9": "-4"})], "unable to parse ConfigMap data"),
        ([node_pool(size="z9"), size_config("z9")], "unable to parse ConfigMap data"),
        ([node_pool(platform={"type": "AWS"})], "spec.platform.aws missing in node pool"),
        ([node_pool(platform={"type": "Agent"})], "unsupported platform"),
        (
            [node_pool(platform={"type": "KubeVirt", "kubevirt": {"compute": {"memory": "8Gi"}}})],
            "unsupported platform",
        ),
        ([node_pool("b", size="z9"), node_pool("a", platform={"type": "None"})], "unsupported platform"),
        ([node_pool(replicas="two")], "malformed object"),
        ([node_pool(replicas=-1)], "malformed object"),
        ([node_pool(cluster=None)], "malformed object"),
        ([hosted_cluster(status_vcpus="lots")], "malformed object"),
    ],
)
def test_each_uncomputable_bill_has_one_reason(objects, reason):
    series = scrape([hosted_cluster(), *objects])
    assert series.value("cluster_vcpus") == -1
    assert series.by("reason", "cluster_vcpus_computation_error") == {reason: 1}


@pytest.mark.parametrize(
    ("platform", "billed"),
    [
        ({"type": "KubeVirt", "kubevirt": {"compute": {"cores": 6}}}, 12),
        ({"type": "KubeVirt", "kubevirt": {}}, 4),
        ({"type": "Azure", "azure": {"vmSize": "big"}}, 32),
        ({"type": "GCP", "gcp": {"machineType": "big"}}, 32),
        ({"type": "OpenStack", "openstack": {"flavor": "big"}}, 32),
        ({"type": "OpenStack", "openstack": {"flavor": "m5.xlarge"}}, -1),
    ],
)
def test_other_platforms(platform, billed):
    management = [hosted_cluster(), node_pool(platform=platform), size_config({"big": "16"})]
    assert scrape(management).value("cluster_vcpus") == billed


def test_a_pool_without_a_size_is_the_sum_of_its_ready_nodes():
    nodes = [
        node("a", 8, pool="workers"),
        node("b", "3500m", pool="workers"),
        node("c", 64, pool="workers", ready=False),
    ]
    series = scrape([hosted_cluster(), node_pool(platform={"type": "Agent"})], nodes)
    assert (series.value("cluster_vcpus"), series.value("cluster_reported_vcpus")) == (12, -1)


def test_nodes_come_first_while_a_pool_changes_size():
    updating = [{"type": "UpdatingPlatformMachineTemplate", "status": "True"}]
    pool = altered(node_pool(size="m5.4xlarge"), "status.conditions", updating)
    assert scrape([hosted_cluster(), pool], workers(2)).value("cluster_vcpus") == 8


def test_an_empty_pool_is_not_looked_up():
    assert scrape([hosted_cluster(), node_pool(size="z9", replicas=0)]).value("cluster_vcpus") == 0


def test_a_tenant_cannot_lower_a_pool_by_editing_nodes():
    nodes = [node("a", 1, pool="workers", cordoned=True), node("b", 4)]
    assert scrape([hosted_cluster(), node_pool(replicas=2)], nodes).value("cluster_vcpus") == 8


def test_pools_of_other_clusters_and_namespaces_do_not_count():
    others = [node_pool("a", cluster="c2"), node_pool("b", namespace="elsewhere")]
    series = scrape([hosted_cluster(), *others], [node("n", pool="a")])
    assert (series.value("cluster_vcpus"), parts(series, "unbilled")) == (0, {"unattributed": 4})


def test_surge_nodes_are_transitional():
    series = scrape(
        [hosted_cluster(), node_pool()], [*workers(2), *workers(1, cordoned=True), node("new", ready=False)]
    )
    assert (parts(series, "transitional"), parts(series, "unbilled")) == (
        {"nodepools": 4, "unattributed": 4},
        {},
    )


@pytest.mark.parametrize(
    "management",
    [
        [hosted_cluster(**DELETED), node_pool(replicas=0)],
        [hosted_cluster(), node_pool(replicas=0, **DELETED)],
    ],
)
def test_nodes_of_what_is_being_deleted_are_transitional(management):
    series = scrape(management, workers(2), count_status=True)
    assert (parts(series, "transitional"), parts(series, "unbilled")) == ({"nodepools": 8}, {})


def test_pools_do_not_offset_each_other():
    series = scrape(
        [hosted_cluster(), node_pool(replicas=1), node_pool("idle", replicas=1)],
        workers(2),
        count_status=True,
    )
    assert (parts(series, "unbilled"), parts(series, "overbilled")) == ({"nodepools": 4}, {"nodepools": 4})


def test_of_two_claims_the_provider_id_wins_and_else_the_newer():
    old = node_claim("old", 8, node="a", creationTimestamp="2026-01-01T00:00:00Z")
    new = node_claim("new", 16, node="a", provider_id="other", creationTimestamp="2026-02-01T00:00:00Z")
    assert scrape(guest=[node("a"), old, new]).value("cluster_vcpus") == 8
    assert scrape(guest=[altered(node("a"), "spec.providerID", ""), old, new]).value("cluster_vcpus") == 16


def test_each_claim_is_rounded_up_and_a_missing_capacity_is_zero():
    guest = [
        *karpenter_node("a", "1500m"),
        *karpenter_node("b", "1500m"),
        node("c"),
        node_claim("c", None, node="c"),
    ]
    series = scrape(guest=guest)
    assert (series.value("cluster_vcpus"), parts(series, "unbilled")) == (4, {"karpenter": 4})


@pytest.mark.parametrize(("karpenter", "billed", "compared"), [(False, 8, 3), (True, 28, 1)])
def test_an_absent_crd_means_no_claims_unless_karpenter_is_enabled(karpenter, billed, compared):
    fed = FedFleet([hosted_cluster(status_vcpus=20, karpenter=karpenter), node_pool()], workers(2))
    fed.guest.claims.crd_absent = True
    series = fed.scrape()
    assert (series.value("cluster_vcpus"), len(series.select("cluster_live_vcpus"))) == (billed, compared)


@pytest.mark.parametrize("bad", [node("x", "four"), node("x", "1E"), node_claim("x", "-4", node="a")])
@pytest.mark.parametrize(("status", "billed"), [(20, 20), (None, -1)])
def test_a_malformed_node_or_claim_never_gives_a_quietly_smaller_bill(bad, status, billed):
    fed = FedFleet([hosted_cluster(status_vcpus=status)], [*karpenter_node("a"), bad])
    fed.to_guest(bad)
    series = fed.scrape()
    assert (series.value("cluster_vcpus"), series.total("exporter_objects_skipped_total")) == (billed, 1)

    fed.to_guest(bad, event="DELETED")
    assert fed.scrape().value("cluster_vcpus") == 4


def test_a_missing_seed_is_zero_in_the_gauge_but_unknown_to_the_ledger():
    fed = FedFleet([hosted_cluster(karpenter=True), node_pool()], guest=None)
    [billed] = fed.fleet.billed(time.monotonic())
    assert (billed.bill.vcpus, billed.reading.known, billed.reading.state.vcpus) == (8, False, 8)
    assert fed.scrape().by("source", "cluster_karpenter_seed_source") == {"none": 1}


def test_a_cluster_has_no_bill_until_its_guest_has_been_tried():
    fed = FedFleet([hosted_cluster(status_vcpus=4)], guest=None, still_trying=True)
    assert not fed.scrape().select("cluster_vcpus")


names = st.sampled_from("abcdefgh")
provider_ids = st.sampled_from(["", *"uvwxyz"])
pool_names = st.sampled_from(["", "p", "q", "foreign"])
ages = st.integers(0, 3)
any_nodes = st.lists(
    st.builds(Node, names, st.integers(1, 64), pool_names, provider_ids, st.booleans(), st.booleans(), ages),
    unique_by=lambda n: n.name,
)
any_claims = st.lists(
    st.builds(NodeClaim, st.uuids().map(str), st.integers(0, 64), names, provider_ids, ages)
)
POOLS = [NodePool("ns", name, "c", "AWS", "t") for name in "pq"]


@given(any_nodes, any_claims)
def test_every_machine_falls_into_exactly_one_set(nodes, claims):
    def join(nodes, claims):
        return compute_bill(HostedCluster("ns", "c"), POOLS, GuestView(nodes, claims), Sizes()).sets

    sets = join(nodes, claims)
    counted = [*(node for node, _ in sets.karpenter), *sets.pools["p"], *sets.pools["q"], *sets.unattributed]
    doubled = [node for others in sets.duplicates.values() for node in others]
    assert sorted(node.name for node in counted + doubled) == sorted(node.name for node in nodes)
    assert len(counted) == len({node.provider_id or node for node in nodes})
    assert len({claim for _, claim in sets.karpenter}) == len(sets.karpenter)
    assert set(sets.karpenter) == set(join(nodes[::-1], claims[::-1]).karpenter)


@given(any_nodes, any_claims, st.integers(0, 5), st.booleans(), st.booleans())
def test_the_differences_reconcile_the_bill_with_the_nodes(nodes, claims, replicas, count_status, updating):
    pools = [evolve(pool, replicas=replicas, spec_may_differ=updating) for pool in POOLS]
    cluster = HostedCluster("ns", "c", autonode_vcpus=7)
    sizes = Sizes(configmap={"t": 4})
    bill = compute_bill(cluster, pools, GuestView(nodes, claims), sizes, count_status=count_status)
    difference = sum(
        balance.unbilled + balance.transitional - balance.overbilled for balance in bill.balances
    )
    assert bill.vcpus + difference == sum(node.vcpus for node in nodes)
    assert all(sum(part.machines.values()) >= replicas for part in bill.parts[1:])
    for balance in bill.balances:
        assert sum(vcpus for _, vcpus in balance.unbilled_nodes) == balance.unbilled
        assert all(node.ready and 0 < vcpus <= node.vcpus for node, vcpus in balance.unbilled_nodes)
