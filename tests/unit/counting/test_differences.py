"""Live against billed: the figures, and the Nodes that they are laid on."""

import pytest

from exporter.model.clusters import Node
from exporter.reports.audit import summary
from tests.unit.counting.records import agents, bill, blamed, claim, cluster, findings, pool, worker

TWINS = [worker("a", provider_id="i", ready=False), worker("b", provider_id="i")]


@pytest.mark.parametrize("spec", [pool(1), pool(1, problem="unreadable")])
def test_both_nodes_of_one_machine_are_live_even_if_the_bill_is_unknown(spec):
    assert bill([spec], TWINS).live_vcpus == 8


def test_a_node_with_no_capacity_yet_adds_nothing_to_what_is_live():
    nodes = [worker("a"), worker("b", None), Node("c", None), Node("d", 1)]
    assert bill([pool(2)], nodes).live_vcpus == 5
    found = findings([pool(2)], nodes)
    assert blamed(found) == [("overbilled", 4, {"b": 4}), ("unbilled", 1, {"d": 1})]
    assert found[0].message.startswith("pool p runs 4 vCPUs and is billed 8 (")


def test_while_the_claims_are_unknown_only_the_pools_are_compared():
    made = bill([pool(1)], [worker("a"), Node("k", 32)], None, of=cluster(autonode_vcpus=32))
    assert (made.vcpus, made.live_vcpus, made.unbilled_vcpus) == (36, None, None)
    assert [balance.component for balance in made.balances] == ["nodepools"]


@pytest.mark.parametrize(
    ("more_pools", "claims", "vcpus", "unbilled", "shown"),
    [
        ([], [], 4, 0, "0"),
        ([], [], 16, 12, "12"),
        ([], None, 4, None, "?"),
        ([], None, 16, 12, ">=12"),
        ([agents(1, name="q")], [], 4, None, "?"),
        ([agents(1, name="q")], [], 16, 12, ">=12"),
    ],
)
def test_unbilled_is_only_a_floor_unless_every_node_was_checked(more_pools, claims, vcpus, unbilled, shown):
    made = bill([pool(1), *more_pools], [worker("a", vcpus)], claims)
    assert (made.unbilled_vcpus, made.shown_unbilled()) == (unbilled, shown)


def test_a_component_with_an_unknown_part_has_no_figure():
    assert bill([pool(1), agents(1, name="q")]).component_vcpus() == {"karpenter": 0}


def test_the_fleets_sum_leaves_out_the_bills_that_are_minus_one():
    bills = [bill([pool(1)], [worker("a", 16)]), bill([pool(2)]), bill([agents(1)], [])]
    assert list(summary(bills)) == [
        "Clusters: 3. Billed vCPUs: 12. Unbilled vCPUs found: 12. Uncomputable bills (-1): 1.",
        "Not checked in full, for want of their Nodes or NodeClaims (?): 1.",
    ]


def test_what_status_misses_is_laid_on_the_newest_nodes():
    nodes = [Node("a", 4, created_at=1), Node("b", 4, created_at=2), Node("c", 4)]
    claims = [claim(node.name, 4) for node in nodes]
    found = findings([], nodes, claims, of=cluster(autonode_vcpus=8), count_status=True)
    assert blamed(found) == [("unbilled", 4, {"b": 4}), ("stale_status", 4, {})]


def test_replicas_in_status_are_taken_to_be_the_oldest_nodes():
    nodes = [worker("a", created_at=2), worker("b", 16, created_at=1), worker("c", created_at=3)]
    found = findings([pool(1)], nodes, count_status=True)
    assert blamed(found) == [("unbilled", 20, {"b": 12, "a": 4, "c": 4})]


@pytest.mark.parametrize("count_status", [False, True])
def test_a_node_of_unknown_age_is_taken_for_the_oldest(count_status):
    nodes = [worker("a", cordoned=True, created_at=1), worker("b", cordoned=True)]
    assert blamed(findings([pool(1)], nodes, count_status=count_status)) == [("transitional", 4, {"a": 4})]


def test_a_cordoned_node_beyond_the_replicas_in_status_is_transitional():
    nodes = [worker("a", cordoned=True), worker("b")]
    assert blamed(findings([pool(1)], nodes, count_status=True)) == [("transitional", 4, {"a": 4})]


def test_a_duplicate_is_named_with_its_vcpus():
    assert blamed(findings([pool(1)], TWINS)) == [("duplicate_node", 4, {"a": 4})]
    booting = [worker("a", None, provider_id="i", ready=False), TWINS[1]]
    assert blamed(findings([pool(1)], booting)) == [("duplicate_node", 0, {"a": 0})]


def test_a_size_that_differs_from_the_spec_is_laid_on_the_ready_nodes_that_differ():
    nodes = [worker("a"), worker("b", 16), worker("c", 64, ready=False), worker("d", None)]
    found = findings([pool(4, spec_may_differ=True)], nodes)
    assert ("size_differs", 12, {"b": 12}) in blamed(found)


def test_nodes_that_confirm_the_spec_are_no_finding():
    assert not findings([pool(2, spec_may_differ=True)], [worker("a"), worker("b")])


def test_a_replica_with_no_node_is_laid_on_none_of_a_pools_unequal_nodes():
    assert blamed(findings([agents(3)], [worker("a", 8), worker("b", 64)])) == [("overbilled", 8, {})]


def test_claims_that_an_absent_status_misses_are_unbilled_when_status_is_counted():
    found = findings(
        [], [Node("k", 8)], [claim("k", 8)], of=cluster(autonode_enabled=True), count_status=True
    )
    assert blamed(found)[0] == ("unbilled", 8, {"k": 8})
    assert found[0].message.startswith("Karpenter runs 8 vCPUs and is billed 0 (no AutoNode status)")


def test_a_machine_that_registers_again_keeps_its_pool():
    nodes = [Node("new", 4, provider_id="i"), worker("old", provider_id="i", ready=False), worker("other")]
    sets = bill([pool(2)], nodes).sets
    assert [(node.name, node.machine_class.pool) for node in sets.pools["p"]] == [
        ("new", "p"),
        ("other", "p"),
    ]
    assert [node.name for node in sets.duplicates["new"]] == ["old"]
