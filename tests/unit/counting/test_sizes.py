"""How many machines a pool is billed for, in which class, and at what size."""

from collections import Counter

import pytest

from exporter.counting.sizes import Sizes
from exporter.model.clusters import MachineLabels, Node, NodeClaim
from exporter.model.machines import MachineClass, Size
from tests.unit.counting.records import NOW, agents, bill, claim, cluster, pool, worker

EVERY_SOURCE = Sizes(
    table={"t": Size(4, 400, 0), "old": Size(6, 600, 0)},
    ec2={"t": Size(8, 800, 1000)},
    configmap={"t": 2, "new": 3},
)


def sizes_in(part):
    return Counter({machine.size: count for machine, count in part.machines.items()})


@pytest.mark.parametrize(
    ("spec", "vcpus", "source"),
    [
        (pool(2, "t"), 16, "2 x 8; count from status.replicas, size from EC2 API for t"),
        (pool(2, "old"), 12, "2 x 6; count from status.replicas, size from EC2 table for old"),
        (pool(2, "new"), 6, "2 x 3; count from status.replicas, size from ConfigMap for new"),
        (pool(2, "t", platform="Azure"), 4, "2 x 2; count from status.replicas, size from ConfigMap for t"),
        (pool(0, "t"), 0, "no nodes"),
        (agents(2), None, "unsupported platform"),
    ],
)
def test_the_api_comes_before_the_table_and_both_serve_only_aws(spec, vcpus, source):
    part = bill([spec], sizes=EVERY_SOURCE).parts[1]
    assert (part.vcpus, part.source) == (vcpus, source)


def test_a_part_says_when_nodes_gave_its_count_or_its_size():
    counted = bill([pool(0)], [worker("a")]).parts[1]
    assert counted.source == "1 x 4; count from Nodes, size from EC2 table for four"
    assert bill([agents(1)], [worker("a")]).parts[1].source == "capacity of Ready Nodes"


@pytest.mark.parametrize(
    ("platform", "name", "size"),
    [
        ("AWS", "t", Size(8, 800, 1000)),
        ("AWS", "old", Size(7, 600, 0)),
        ("AWS", "new", Size(7, 50, 9000)),
        ("Azure", "t", Size(7, 50, 9000)),
    ],
)
def test_a_claim_has_at_least_the_vcpus_and_the_memory_and_gpus_of_a_known_type(platform, name, size):
    node = Node("k", 16, memory_mib=50, milli_gpus=9000)
    claims = [NodeClaim("k", 7, "k", labels=MachineLabels(instance_type=name))]
    seed = bill([], [node], claims, of=cluster(platform=platform), sizes=EVERY_SOURCE).parts[0]
    assert sizes_in(seed) == {size: 1}


@pytest.mark.parametrize("replicas", [0, 3])
def test_each_replica_is_one_node_to_the_node_meter(replicas):
    machines = bill([pool(replicas)]).parts[1].machines
    assert sum(machine.nodes * count for machine, count in machines.items()) == replicas


def test_a_pools_class_has_only_the_labels_that_are_metered():
    labelled = pool(1, arch="arm64", capacity_type="spot", labels=(("team", "ml"), ("tier", "team")))
    parts = bill([labelled, agents(0, name="q")], meter_labels={"team"}).parts
    assert [machine.machine_class for part in parts[1:] for machine in part.machines] == [
        MachineClass("nodepools", "p", "", "four", "arm64", "spot", "AWS", "eu-west-1", (("team", "ml"),)),
        MachineClass("nodepools", "q", platform="AWS", region="eu-west-1"),
    ]


def test_the_count_is_filled_with_the_oldest_nodes():
    cordoned = [worker("a", 64, cordoned=True, created_at=2), worker("b", 8, cordoned=True, created_at=1)]
    assert bill([agents(1)], cordoned).vcpus == 8


@pytest.mark.parametrize(
    "other", [worker("b", 2, ready=False), worker("b", None)], ids=["not Ready", "no capacity"]
)
@pytest.mark.parametrize("spec", [agents(2), agents(2, deleting_at=NOW), pool(2, spec_may_differ=True)])
def test_beside_a_ready_node_of_known_capacity_no_other_gives_a_size(spec, other):
    assert bill([spec], [worker("a", 16), other]).vcpus == 32


def test_nodes_that_are_not_ready_give_no_size_to_a_pool_at_rest():
    assert bill([agents(1)], [worker("a", 16, ready=False)]).vcpus == -1


def test_the_last_nodes_of_a_deleting_pool_give_a_size_only_if_they_have_a_capacity():
    nodes = [worker("a", 16, ready=False), worker("b", None, ready=False)]
    assert bill([agents(2, deleting_at=NOW)], nodes).vcpus == 32


@pytest.mark.parametrize(
    ("vcpus", "label", "size"),
    [(4, "", Size(4, 32768, 1000)), (8, "", Size(8, 50, 7000)), (4, "four", Size(4, 16384, 0))],
)
def test_a_node_is_taken_for_the_declared_type_unless_its_vcpus_or_its_label_differ(vcpus, label, size):
    node = worker("a", vcpus, labels=MachineLabels(instance_type=label), memory_mib=50, milli_gpus=7000)
    assert sizes_in(bill([pool(1, "gpu", spec_may_differ=True)], [node]).parts[1]) == {size: 1}


@pytest.mark.parametrize(
    ("small", "large"),
    [
        (Size(4, 50, 2000), Size(4, 60, 1000)),
        (Size(4, 50, 1000), Size(4, 50, 2000)),
        (Size(4, 50, 0), Size(4, 50, 1000)),
        (Size(4, None, 0), Size(4, 50, 0)),
    ],
)
def test_what_the_spec_leaves_open_of_a_replica_with_no_node_is_the_smallest_nodes(small, large):
    nodes = [
        worker("a", memory_mib=large.memory_mib, milli_gpus=large.milli_gpus),
        worker("b", memory_mib=small.memory_mib, milli_gpus=small.milli_gpus),
    ]
    assert sizes_in(bill([pool(3, "bare")], nodes).parts[1]) == {large: 1, small: 2}


def test_a_node_with_no_capacity_does_not_say_that_its_machine_has_no_gpu():
    nodes = [worker("a", memory_mib=50, milli_gpus=1000), worker("b", None)]
    assert sizes_in(bill([pool(2, "bare")], nodes).parts[1]) == {Size(4, 50, 1000): 2}


@pytest.mark.parametrize(
    ("spec", "vcpus"),
    [
        (pool(0), 0),
        (pool(0, labels_its_nodes=False), None),
        (pool(2, labels_its_nodes=False), 8),
        (pool(0, labels_its_nodes=False, deleting_at=NOW), 0),
    ],
)
def test_without_a_guest_a_pool_is_unknown_only_if_nothing_else_can_count_it(spec, vcpus):
    assert bill([spec]).parts[1].vcpus == vcpus


def test_a_pool_with_no_machines_takes_a_node_with_karpenters_label_once_no_claim_has_it():
    node = Node("k", 4, labels=MachineLabels(karpenter_pool="default"))
    assert bill([pool(0, labels_its_nodes=False)], [node]).vcpus == 4


@pytest.mark.parametrize("older", [1, None])
def test_of_two_ready_nodes_of_one_machine_the_newer_counts(older):
    nodes = [
        worker("a", 8, provider_id="i", created_at=2),
        worker("b", 64, provider_id="i", created_at=older),
    ]
    assert bill([agents(1)], nodes).vcpus == 8


@pytest.mark.parametrize(("by_id", "by_name"), [("a", "b"), ("b", "a")])
def test_the_claim_with_the_provider_id_beats_a_newer_one_that_has_only_the_name(by_id, by_name):
    claims = [NodeClaim(by_id, 8, provider_id="i"), NodeClaim(by_name, 64, "n", created_at=9)]
    assert bill([], [Node("n", 8, provider_id="i")], claims).vcpus == 8


@pytest.mark.parametrize(("claims", "vcpus"), [([], 0), ([claim("k", 4)], -1), (None, -1)])
def test_a_malformed_node_with_no_status_spoils_the_bill_only_if_there_may_be_claims(claims, vcpus):
    assert bill([], None, claims, malformed=True).vcpus == vcpus


@pytest.mark.parametrize(
    ("nodes", "status", "seed_source", "source"),
    [
        ([], 8, "nodeclaims", "NodeClaims"),
        (None, 8, "status", "status.autoNode.vcpus"),
        (None, None, "none", "no AutoNode status"),
    ],
)
def test_the_seed_says_where_it_came_from(nodes, status, seed_source, source):
    made = bill([], nodes, of=cluster(autonode_vcpus=status))
    assert (made.seed_source, made.parts[0].source) == (seed_source, source)
