"""Counting through the ordinary events of a cluster's lifetime."""

import time

import pytest
from structlog.testing import capture_logs

from exporter.counting.bill import compute_bill
from exporter.model.times import parse_time
from tests.support.fleets import FedFleet, altered, scrape
from tests.support.objects import hosted_cluster, karpenter_node, node, node_claim, node_pool

DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
AGENT = {"type": "Agent"}
NONE = {"type": "None"}
UPDATING = [{"type": "UpdatingPlatformMachineTemplate", "status": "True"}]


def workers(*cpus, prefix="w", pool="workers", **options):
    return [node(f"{prefix}{number}", cpu, pool=pool, **options) for number, cpu in enumerate(cpus)]


def created(item, day):
    return altered(item, "metadata.creationTimestamp", f"2026-01-{day:02}T00:00:00Z")


def billed(management, guest, **settings):
    [cluster] = FedFleet(management, guest, **settings).fleet.billed(time.monotonic())
    return cluster


def findings(management, guest, **settings):
    return billed(management, guest, **settings).findings(parse_time("2026-01-10T04:00:00Z"))


def figures(management, guest, **settings):
    series = scrape(management, guest, **settings)
    names = ("vcpus", "unbilled_vcpus", "transitional_vcpus", "overbilled_vcpus")
    return tuple(series.total(f"cluster_{name}") for name in names)


def test_a_dead_claim_does_not_take_the_node_that_reuses_its_name():
    guest = [
        node("n", 4, pool="workers", provider_id="i-new"),
        node_claim("c", 32, node="n", provider_id="i-dead"),
    ]
    assert figures([hosted_cluster(), node_pool(replicas=1)], guest) == (4, 0, 0, 0)


@pytest.mark.parametrize("node_name", ["", "an-old-name"])
def test_a_claim_finds_its_machine_whatever_its_node_name_says(node_name):
    claim = altered(node_claim("c", 32, node="n"), "status.nodeName", node_name)
    assert figures([hosted_cluster()], [node("n", 32), claim]) == (32, 0, 0, 0)


@pytest.mark.parametrize("lacking", ["node", "claim"])
def test_without_a_provider_id_the_name_decides(lacking):
    machine, claim = node("n", 8, provider_id="i-1"), node_claim("c", 8, node="n", provider_id="i-2")
    guest = {
        "node": [altered(machine, "spec.providerID", ""), claim],
        "claim": [machine, altered(claim, "status.providerID", "")],
    }
    assert figures([hosted_cluster()], guest[lacking]) == (8, 0, 0, 0)


def test_a_claim_is_billed_once_when_its_id_and_its_name_lead_to_different_nodes():
    nameless = altered(node("n", 8), "spec.providerID", "")
    guest = [nameless, node("m", 8, provider_id="i-1"), node_claim("c", 8, node="n", provider_id="i-1")]
    assert figures([hosted_cluster()], guest) == (8, 8, 0, 0)


@pytest.mark.parametrize(
    ("management", "extra"),
    [([node_pool(replicas=1)], []), ([], [node_claim("c", 4, node="w0", provider_id="i-1")])],
)
def test_two_nodes_of_one_machine_are_billed_once(management, extra):
    old, new = workers(4, 4, provider_id="i-1")
    objects = (
        [hosted_cluster(status_vcpus=4 * len(extra)), *management],
        [created(old, 1), created(new, 2), *extra],
    )
    assert figures(*objects) == (4, 0, 4, 0)
    assert [(each.kind, each.nodes) for each in findings(*objects)] == [("duplicate_node", ("w0",))]


def test_of_two_nodes_of_one_machine_the_ready_one_counts_and_has_the_others_pool():
    old = created(node("old", 64, provider_id="i-1"), 1)
    new = created(node("new", 4, pool="workers", provider_id="i-1", ready=False), 2)
    assert figures([hosted_cluster(), node_pool(replicas=0, platform=AGENT)], [old, new]) == (64, 0, 4, 0)


def test_a_duplicate_does_not_hide_a_missing_machine():
    assert figures([hosted_cluster(), node_pool(replicas=2)], workers(4, 4, provider_id="i-1")) == (
        8,
        0,
        4,
        4,
    )


@pytest.mark.parametrize(
    ("settings", "vcpus"), [({}, 0), ({"count_status": True}, 192), ({"read_guests": False}, 192)]
)
def test_a_deleting_cluster_takes_its_frozen_status_only_where_status_is_the_measure(settings, vcpus):
    series = scrape([hosted_cluster(status_vcpus=192, karpenter=True, **DELETED)], None, **settings)
    assert (series.value("cluster_vcpus"), series.value("cluster_reported_vcpus")) == (vcpus, 192)


def test_a_deleting_cluster_bills_its_live_claims_and_never_its_status():
    fed = FedFleet([hosted_cluster(status_vcpus=192, karpenter=True, **DELETED)], karpenter_node("k", 8))
    assert fed.scrape().value("cluster_vcpus") == 8
    fed.guest.claims.crd_absent = True
    assert fed.scrape().value("cluster_vcpus") == 0


@pytest.mark.parametrize(
    ("left", "vcpus"),
    [
        ([], 192),
        (workers(16, prefix="o", pool="old"), 208),
        (workers(16, prefix="o", pool="old", ready=False), 208),
    ],
)
def test_a_deleting_pool_is_billed_for_the_nodes_that_still_exist(left, vcpus):
    pools = [node_pool(replicas=3, platform=AGENT), node_pool("old", replicas=2, platform=AGENT, **DELETED)]
    assert figures([hosted_cluster(), *pools], [*workers(64, 64, 64), *left]) == (vcpus, 0, 0, 0)


@pytest.mark.parametrize(("guest", "settings"), [(None, {}), ([], {"count_status": True})])
def test_without_the_join_a_deleting_pool_keeps_its_replicas(guest, settings):
    series = scrape([hosted_cluster(), node_pool(replicas=2, **DELETED)], guest, **settings)
    assert series.value("cluster_vcpus") == 8


def test_replicas_without_a_ready_node_are_billed_at_the_smallest_ready_one():
    pool = altered(node_pool(replicas=10), "status.conditions", UPDATING)
    booting = workers(*[4] * 9, prefix="b", ready=False)
    assert figures([hosted_cluster(), pool], [*workers(4), *booting]) == (40, 0, 0, 0)
    agents = [hosted_cluster(), node_pool(replicas=4, platform=AGENT)]
    assert figures(agents, workers(64, 8))[0] == 64 + 8 + 2 * 8


def test_a_drained_node_beyond_the_count_is_not_billed_during_an_upgrade():
    pool = altered(node_pool(replicas=2), "status.conditions", UPDATING)
    guest = [*workers(4, 4), *workers(4, prefix="old", cordoned=True)]
    assert figures([hosted_cluster(), pool], guest) == (8, 0, 4, 0)


@pytest.mark.parametrize(
    "pool",
    [
        altered(node_pool(replicas=3, size="m5.4xlarge"), "spec.management.upgradeType", "InPlace"),
        node_pool(
            replicas=3,
            platform={"type": "KubeVirt", "kubevirt": {"compute": {"cores": 16}}},
            annotations={"hypershift.openshift.io/kubevirt-vm-jsonpatch": "[]"},
        ),
    ],
)
def test_nodes_give_the_size_where_the_spec_may_not_describe_them(pool):
    cluster = billed([hosted_cluster(), pool], workers(4, 4, 4))
    assert (cluster.bill.vcpus, cluster.bill.reported_vcpus) == (12, 48)
    assert [(each.kind, each.vcpus) for each in cluster.findings(0)] == [("size_differs", -36)]
    assert billed([hosted_cluster(), pool], workers(4, 4, 4), count_status=True).bill.vcpus == 48


@pytest.mark.parametrize(
    "platform", [{"type": "None"}, {"type": "IBMCloud", "ibmcloud": {"providerType": "UPI"}}]
)
def test_the_one_pool_without_machines_owns_the_unlabelled_nodes(platform):
    pool, nodes = node_pool(replicas=0, platform=platform), workers(16, 16, 16, pool=None)
    assert figures([hosted_cluster(), pool], nodes) == (48, 0, 0, 0)
    assert figures([hosted_cluster(), pool], nodes, count_status=True) == (0, 48, 0, 0)
    second = node_pool("second", replicas=0, platform=platform)
    assert figures([hosted_cluster(), pool, second], nodes) == (0, 48, 0, 0)


def test_a_finding_names_the_node_at_fault_and_no_other():
    large = node("z-large", 64, pool="workers", labels={"node.kubernetes.io/instance-type": "m5.16xlarge"})
    [finding] = findings([hosted_cluster(), node_pool(replicas=10)], [*workers(*[4] * 9), created(large, 7)])
    assert (finding.kind, finding.vcpus, finding.nodes) == ("unbilled", 60, ("z-large",))
    assert "z-large (m5.16xlarge, aws:///z-large, age 3d4h)" in finding.message


def test_what_status_misses_is_laid_on_the_nodes_that_explain_it():
    pool_nodes = [created(each, day) for each, day in zip(workers(4, 4, 4), (1, 9, 2), strict=True)]
    guest = [*pool_nodes, *karpenter_node("small", 8), *karpenter_node("large", 96)]
    found = findings([hosted_cluster(status_vcpus=8), node_pool(replicas=2)], guest, count_status=True)
    assert [(each.vcpus, each.nodes) for each in found if each.kind == "unbilled"] == [
        (96, ("large",)),
        (4, ("w1",)),
    ]


def test_findings_come_largest_first_and_each_says_what_to_do():
    management = [hosted_cluster(status_vcpus=32), node_pool(replicas=2), node_pool("new", size="z9.new")]
    found = findings(management, [node("a", 2), node("b", 64), node("c", 16, ready=False)])
    assert [(each.kind, each.vcpus) for each in found] == [
        ("uncomputable", None),
        ("unbilled", 64),
        ("stale_status", -32),
        ("transitional", 16),
        ("overbilled", 8),
        ("unbilled", 2),
    ]
    assert all(each.next_step for each in found)
    assert 'z9.new: "N"' in found[0].next_step


def test_a_bad_label_or_memory_figure_spoils_no_bill():
    odd = altered(node("n", 4, labels={"kubernetes.io/arch": ["x"]}), "status.capacity.memory", "plenty")
    odd = altered(odd, "metadata.creationTimestamp", "yesterday")
    assert figures([hosted_cluster()], [odd, node_claim("c", 4, node="n")]) == (4, 0, 0, 0)


@pytest.mark.parametrize("count_status", [False, True])
def test_a_cordoned_node_that_is_billed_excuses_no_other_nodes_shortfall(count_status):
    guest = [*workers(64), *workers(4, prefix="drained", cordoned=True)]
    management = [hosted_cluster(), node_pool(replicas=2)]
    assert figures(management, guest, count_status=count_status) == (8, 60, 0, 0)


def test_a_node_that_karpenter_drains_does_not_hide_a_shrunken_claim():
    drained = [node("old", 96, cordoned=True), node_claim("old", 96, node="old")]
    guest = [*drained, node("k", 64), node_claim("k", 4, node="k")]
    assert figures([hosted_cluster()], guest) == (100, 60, 0, 0)


@pytest.mark.parametrize("metadata", [{}, DELETED])
def test_nodes_that_stop_being_ready_do_not_grow_to_the_size_in_the_spec(metadata):
    pool = node_pool(replicas=3, size="m5.4xlarge", **metadata)
    objects = [hosted_cluster(), altered(pool, "spec.management.upgradeType", "InPlace")]
    assert figures(objects, workers(4, 4, 4, ready=False)) == (12, 0, 0, 0)
    [finding] = findings(objects, workers(4, 4, 4, ready=False))
    assert (finding.kind, finding.nodes) == ("size_differs", ("w0", "w1", "w2"))


def test_a_pool_that_only_its_nodes_can_count_is_unknown_without_them():
    management = [hosted_cluster(), node_pool(replicas=0, platform=NONE), node_pool("other", replicas=1)]
    cluster = billed(management, None)
    assert (cluster.bill.vcpus, cluster.bill.reported_vcpus) == (4, 4)
    assert {part.name: part.vcpus for part in cluster.bill.parts[1:]} == {"other": 4, "workers": None}
    assert not cluster.reading.state.known
    assert [(each.kind, each.pool) for each in cluster.findings(0)] == [("no_count", "workers")]
    assert billed(management, None, count_status=True).reading.state.known


def test_such_a_pool_is_not_unknown_once_its_cluster_is_being_deleted():
    cluster = billed([hosted_cluster(**DELETED), node_pool(replicas=0, platform=NONE)], None)
    assert (cluster.bill.vcpus, cluster.reading.state.known) == (0, True)


def test_such_a_pool_does_not_take_karpenters_nodes_while_status_bills_them():
    labelled = node("k", 32, labels={"karpenter.sh/nodepool": "default"})
    management = [hosted_cluster(karpenter=True, status_vcpus=32), node_pool(replicas=0, platform=NONE)]
    fed = FedFleet(management, [labelled, node("by-hand", 16)])
    fed.guest.claims.crd_absent = True
    assert fed.scrape().value("cluster_vcpus") == 48


def test_a_deleting_pool_that_is_billed_by_its_frozen_status_says_so():
    management = [hosted_cluster(), node_pool(replicas=2, **DELETED)]
    assert [(each.kind, each.pool, each.vcpus) for each in findings(management, None)] == [
        ("frozen_replicas", "workers", 8)
    ]
    assert not findings(management, workers(4))


def test_nobody_is_told_to_bill_by_the_join_who_does_so():
    objects = [hosted_cluster(status_vcpus=8)], karpenter_node("k", 4)
    for count_status in (False, True):
        [stale] = (f for f in findings(*objects, count_status=count_status) if f.kind == "stale_status")
        assert ("Bill by the join" in stale.next_step) == count_status


def test_a_fault_of_ours_in_one_bill_makes_that_bill_unknown_and_no_other(monkeypatch):
    def fail_for_c1(cluster, pools, *arguments, **options):
        if pools and cluster.name == "c1":
            raise KeyError(cluster.id)
        return compute_bill(cluster, pools, *arguments, **options)

    management = [hosted_cluster(), node_pool(), hosted_cluster("c2"), node_pool("more", "c2", replicas=3)]
    fed = FedFleet(management, read_guests=False)
    with monkeypatch.context() as patch, capture_logs() as logs:
        patch.setattr("exporter.fleet.fleet.compute_bill", fail_for_c1)
        assert fed.scrape().by("name", "cluster_vcpus") == {"c1": -1, "c2": 12}
        failed, _ = fed.fleet.billed(time.monotonic())
    assert not failed.reading.state.known
    assert "internal error (KeyError)" in failed.findings(0)[0].message
    assert "log" in failed.findings(0)[0].next_step
    assert [entry["cluster"] for entry in logs] == ["clusters/c1"]
    assert failed.cluster.id not in str(logs)

    fed.to_management(node_pool(replicas=1))
    assert fed.scrape().by("name", "cluster_vcpus") == {"c1": 4, "c2": 12}
