"""Which finding is raised, and what it tells a person to do."""

import pytest

from exporter.counting.findings import NodeAtFault
from exporter.model.clusters import MachineLabels, Node
from tests.unit.counting.records import NOW, agents, claim, cluster, findings, pool, worker

KARPENTERS = MachineLabels(karpenter_pool="default")


@pytest.mark.parametrize(
    ("fields", "nodes", "claims", "expected"),
    [
        ({"autonode_enabled": True}, None, None, [("no_seed", None)]),
        ({"autonode_enabled": True, "autonode_vcpus": 8}, None, None, []),
        ({"autonode_enabled": True}, [], [], []),
        ({"autonode_vcpus": 8}, [], None, [("claims_unknown", None)]),
        ({}, [Node("k", 8)], [claim("k", 8)], [("stale_status", 8)]),
        ({"problem": "unreadable"}, [Node("k", 8)], [claim("k", 8)], [("uncomputable", None)]),
        ({"deleting_at": 1, "autonode_vcpus": 192}, None, None, [("frozen_status", -192)]),
        ({"deleting_at": 1, "autonode_enabled": True}, None, None, []),
    ],
)
def test_findings_about_the_seed(fields, nodes, claims, expected):
    assert [(each.kind, each.vcpus) for each in findings([], nodes, claims, of=cluster(**fields))] == expected


def test_a_seed_that_is_unknown_is_not_called_frozen():
    found = findings(of=cluster(autonode_enabled=True, autonode_vcpus=8, deleting_at=1, problem="unreadable"))
    assert "frozen_status" not in [each.kind for each in found]


def test_a_deleting_pool_that_costs_nothing_is_no_finding():
    assert not findings([pool(0, deleting_at=NOW)])


def test_a_finding_with_no_figure_comes_after_the_smallest():
    found = findings([pool(1)], [worker("a"), worker("b", 2, cordoned=True)], None)
    assert [each.kind for each in found] == ["transitional", "claims_unknown"]
    pools = [pool(0, labels_its_nodes=False), pool(1, name="q", cores=1, deleting_at=NOW)]
    assert [each.kind for each in findings(pools)] == ["frozen_replicas", "no_count"]


@pytest.mark.parametrize(
    ("spec", "cause", "advice"),
    [
        (pool(1, problem="bad replicas"), "(bad replicas)", "Correct the NodePool"),
        (pool(1, None), "spec.platform.aws missing", "Correct the NodePool"),
        (pool(1, "z9"), "(z9)", "ConfigMap"),
        (agents(1), "(Agent)", "Ready Nodes"),
    ],
)
def test_a_pool_with_no_size_says_why_and_what_would_give_it_one(spec, cause, advice):
    [finding] = findings([spec])
    assert cause in finding.message
    assert advice in finding.next_step


def test_a_malformed_guest_object_is_not_called_a_bug():
    [finding] = findings([], None, None, malformed=True)
    assert "a Node or NodeClaim is unreadable" in finding.message
    assert "malformed object" in finding.next_step


@pytest.mark.parametrize(
    ("fields", "said", "advice"),
    [
        ({}, "is absent", "4.23"),
        ({"autonode_vcpus": 0}, "is 0", "karpenter-operator"),
        ({"autonode_vcpus": 4, "deleting_at": 1}, "is 4", "Nothing"),
    ],
)
def test_a_stale_status_is_absent_wrong_or_frozen(fields, said, advice):
    [finding] = findings([], [Node("k", 8)], [claim("k", 8)], of=cluster(**fields))
    assert said in finding.message
    assert advice in finding.next_step


@pytest.mark.parametrize(
    ("node", "cause", "advice"),
    [
        (Node("n", 4, "gone"), "label gone names no NodePool", "If it belongs to a NodePool"),
        (Node("n", 4, labels=KARPENTERS), "has no pool label", "Karpenter has lost the machine"),
    ],
)
def test_an_orphan_says_whose_it_may_be(node, cause, advice):
    [finding] = findings([], [node])
    assert cause in finding.message
    assert advice in finding.next_step


@pytest.mark.parametrize(
    ("replicas", "nodes", "count_status", "subject", "advice"),
    [
        (0, [Node("k", 16)], False, "Karpenter runs 16 vCPUs and is billed 4 ", "NodeClaims state less"),
        (0, [Node("k", 16)], True, "Karpenter runs 16 vCPUs and is billed 4 ", "Bill by the join"),
        (1, [worker("a", 16)], False, "pool p runs 16 vCPUs and is billed 4 ", "larger than the pool's size"),
        (1, [worker("a", 16), worker("b")], True, "pool p runs 20", "larger than the pool's size"),
        (0, [worker("a")], True, "pool p runs 4 vCPUs and is billed 0 ", "Bill by the join"),
    ],
)
def test_the_advice_on_unbilled_vcpus_fits_their_cause(replicas, nodes, count_status, subject, advice):
    found = findings(
        [pool(replicas)], nodes, [claim("k", 4)], of=cluster(autonode_vcpus=4), count_status=count_status
    )
    [finding] = (each for each in found if each.kind == "unbilled")
    assert finding.message.startswith(subject)
    assert advice in finding.next_step


@pytest.mark.parametrize(("nodes", "advice"), [([worker("a", 2)], "report less CPU"), ([], "have no Node")])
def test_the_advice_on_overbilled_vcpus_fits_their_cause(nodes, advice):
    [finding] = findings([pool(1)], nodes)
    assert advice in finding.next_step
    assert ("Nodes:" in finding.message) == bool(nodes)


@pytest.mark.parametrize(("names", "end"), [("abcde", "d, e"), ("abcdef", "d, e and 1 more")])
def test_a_message_lists_five_nodes_and_the_finding_has_them_all(names, end):
    [finding] = findings([pool(0)], [worker(name) for name in names], count_status=True)
    assert finding.message.endswith(f"; Nodes: a, b, c, {end}")
    assert finding.nodes == tuple(names)


def test_what_is_unknown_of_a_node_is_null_and_its_age_is_never_negative():
    found = findings([], [Node("a", 8), Node("b", 4, created_at=NOW + 60)])
    assert [each.node_details for each in found] == [
        (NodeAtFault("a", 8, None, None, None, None),),
        (NodeAtFault("b", 4, None, None, "1970-01-01T01:01:00Z", 0),),
    ]
