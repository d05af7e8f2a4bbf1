"""The count, size and class of billed machines, where the witnesses and the spec tell different things."""

import pytest
from attrs import evolve

from exporter.counting.instance_types import size_by_name
from exporter.counting.parts import MALFORMED_OBJECT, NO_COUNT, NO_POOL_STATUS
from exporter.counting.sizes import Sizes
from exporter.counting.transitions import Memory
from exporter.counting.workers import Witnesses
from exporter.model.clusters import MachineLabels, Node, NodeClaim
from exporter.model.machines import Size
from exporter.model.witnesses import Instance
from tests.unit.counting import records
from tests.unit.counting.records import agents, cluster, pool

NOW = 100_000
GIB = 1024
SIZES = Sizes({**records.SIZES.table, "sixteen": Size(16, 64 * GIB, 0)})


def machine(name, size="four", /, *, labels=None, **fields):
    """An old Machine of the pool, which runs and has joined as `node(name)`."""
    labels = MachineLabels(instance_type=size, **labels or {})
    usual = Instance(f"m-{name}", "ns", f"aws:///{name}", labels, running=True, started_at=1)
    return evolve(usual, **{"node_name": name, "pool": "ns/p", **fields})


def instance(name, size="four", **labels):
    return machine(name, size, labels=labels, node_name="", pool="")


def node(name, vcpus=4, size="", *, labels=None, **fields):
    labels = MachineLabels(instance_type=size, **labels or {})
    return evolve(Node(name, vcpus, "p", f"aws:///{name}", created_at=1, labels=labels), **fields)


def claim_of(node, vcpus):
    return NodeClaim(node.name, vcpus, node.name, node.provider_id, labels=node.labels)


def bill(pool=None, nodes=None, claims=(), *, machines=None, cloud=None, now=NOW, **options):
    """Without `nodes`, the guest is away."""
    claims = None if nodes is None else claims
    witnesses = Witnesses(machines, cloud, now)
    pools = [pool] if pool else []
    return records.bill(pools, nodes, claims, sizes=SIZES, witnesses=witnesses, now=now, **options)


def wanting(wanted, replicas=0, **fields):
    return pool(replicas, least_replicas=wanted, most_replicas=wanted, **fields)


def only_machine(found):
    [each] = found.parts[-1].machines
    return each


A, B = machine("a"), machine("b")


@pytest.mark.parametrize(
    ("spec", "machines", "vcpus", "is_unbacked"),
    [
        pytest.param(wanting(2), [A, B], 8, False, id="all that the spec asks for"),
        pytest.param(wanting(3), [A, B], 8, True, id="fewer than it asks for"),
        pytest.param(wanting(3, 3, deleting_at=NOW), [A, B], 8, False, id="fewer, in a deletion"),
        pytest.param(wanting(3, 3, deleting_at=NOW), [], 0, False, id="none left in a deletion"),
        pytest.param(wanting(0, 3), [], 0, False, id="scaled to none"),
        pytest.param(wanting(2, has_status=False), [A, B], 8, False, id="all restored before the status"),
    ],
)
def test_without_the_guest_a_pool_is_counted_by_its_machines(spec, machines, vcpus, is_unbacked):
    part = bill(spec, machines=machines).parts[-1]
    assert (part.vcpus, part.is_unbacked) == (vcpus, is_unbacked)
    assert {each.counted_by for each in part.machines} == {"machines"}


@pytest.mark.parametrize(
    ("spec", "machines", "vcpus"),
    [
        (wanting(3, 3), [], 12),
        (wanting(1, 1), [], 4),
        (wanting(3, 3), [A, machine("b", running=None, node_name="")], 12),
    ],
)
def test_machines_that_are_missing_or_lack_their_status_do_not_lower_a_bill(spec, machines, vcpus):
    assert bill(spec, machines=machines).vcpus == vcpus


@pytest.mark.parametrize(
    ("spec", "vcpus", "is_unbacked", "why_unknown"),
    [
        (wanting(3, 3), 12, False, ""),
        (wanting(3, 2), 8, True, ""),
        (pool(2), 8, True, ""),
        (wanting(0, labels_its_nodes=False), 0, False, NO_COUNT),
        (wanting(3, has_status=False), 0, False, NO_POOL_STATUS),
        (wanting(3, has_status=False, problem="bad"), -1, False, MALFORMED_OBJECT),
    ],
)
def test_without_guest_or_machines_status_is_trusted_only_if_it_has_what_the_spec_asks_for(
    spec, vcpus, is_unbacked, why_unknown
):
    found = bill(spec, machines=[])
    part = found.parts[-1]
    assert (found.vcpus, part.is_unbacked, part.why_unknown) == (vcpus, is_unbacked, why_unknown)


def test_a_pool_that_status_counts_as_empty_is_not_taken_for_witnessed():
    assert only_machine(bill(wanting(0))).counted_by == ""


@pytest.mark.parametrize(
    ("spec", "nodes", "machines", "vcpus"),
    [
        pytest.param(pool(1, spec_may_differ=True), [node("a", 2, "four")], [], 4, id="no hyper-threading"),
        pytest.param(pool(1, spec_may_differ=True), [node("a", 8, "four")], [], 8, id="above its label"),
        pytest.param(pool(1), [node("a", None)], [machine("a", "sixteen")], 16, id="no capacity yet"),
        pytest.param(
            pool(2, spec_may_differ=True),
            [node("a"), node("b", 16, ready=False)],
            [A, machine("b", "sixteen")],
            4 + 16,
            id="not Ready, with a Machine",
        ),
        pytest.param(
            pool(2),
            [node("a", 16), node("b", ready=False)],
            [machine("a", "sixteen")],
            16 + 4,
            id="not Ready, with only the spec",
        ),
        pytest.param(agents(1), [node("a", None)], [], -1, id="no size anywhere"),
        pytest.param(agents(1, deleting_at=NOW), [node("a", None)], [], -1, id="none in a deletion"),
    ],
)
def test_each_machine_has_the_size_of_the_firmest_source_that_knows_it(spec, nodes, machines, vcpus):
    assert bill(spec, nodes, machines=machines).vcpus == vcpus


def test_a_machine_that_only_its_node_could_size_keeps_that_size_while_the_guest_is_away():
    memory, spec = Memory(), agents(1)
    before = bill(spec, [node("a", 8)], machines=[machine("a", "")], memory=memory)
    after = bill(agents(0), machines=[machine("a", "", healthy=False)], memory=memory, now=NOW + 60)
    assert (before.vcpus, after.vcpus) == (8, 8)


def test_a_replica_without_a_node_is_like_the_smallest_node_and_each_is_one_node():
    nodes = [node("a", milli_gpus=1000), node("b", milli_gpus=None)]
    machines = bill(agents(3), nodes).parts[-1].machines
    assert {(each.size.milli_gpus, each.nodes): count for each, count in machines.items()} == {
        (1000, 1): 1,
        (None, 1): 2,
    }


@pytest.mark.parametrize(
    ("nodes", "machines"),
    [
        pytest.param([], [machine("old", "sixteen", deleting_at=NOW), machine("new", started_at=2)]),
        pytest.param([], [machine("old", "sixteen", running=None), machine("new", started_at=2)]),
        pytest.param(
            [node("old", ready=False), node("new", 16, ready=False, created_at=2)],
            [machine("new", "sixteen")],
        ),
    ],
)
def test_one_replica_is_the_machine_in_service_or_else_the_older(nodes, machines):
    assert bill(pool(1), nodes, machines=machines).vcpus == 4


@pytest.mark.parametrize("nodes", [None, [node("a", pool="")]])
def test_ec2_gives_the_size_of_a_machine_which_stays_in_its_pool(nodes):
    found = bill(pool(1), nodes, machines=[A], cloud=[instance("a", "sixteen")])
    assert [part.vcpus for part in found.parts] == [0, 16]
    assert not found.has_unbilled


@pytest.mark.parametrize(
    ("found_by", "vcpus", "unbilled"),
    [
        pytest.param({"provider_id": ""}, 16, 0, id="its name, for want of a provider ID"),
        pytest.param({"name": "renamed"}, 16, 0, id="its provider ID"),
        pytest.param({"provider_id": "aws:///other"}, 0, 16 + 16, id="a reused name is another machine"),
    ],
)
def test_a_node_is_matched_to_its_machine(found_by, vcpus, unbilled):
    found = bill(pool(0), [evolve(node("a", 16, pool=""), **found_by)], machines=[machine("a", "sixteen")])
    assert (found.vcpus, found.unbilled_vcpus) == (vcpus, unbilled)


def test_a_machine_without_a_node_goes_by_its_nodes_name_or_else_its_own():
    found = bill(pool(0), [], machines=[A, machine("b", node_name="")])
    assert {each.node for each in found.sightings} == {"a", "m-b"}


@pytest.mark.parametrize(
    ("node_vcpus", "claim_vcpus", "listed", "vcpus", "unbilled", "is_contradicted"),
    [
        pytest.param(8, 8, "four", 4, 0, True, id="more than EC2 says"),
        pytest.param(8, 8, "unknown", 8, 0, False, id="EC2 has a type of no known size"),
        pytest.param(2, 4, "four", 4, 0, False, id="no hyper-threading"),
        pytest.param(2, None, "four", 0, 4, True, id="half, with no claim"),
    ],
)
def test_a_karpenter_machine_has_the_vcpus_of_its_type_in_ec2(
    node_vcpus, claim_vcpus, listed, vcpus, unbilled, is_contradicted
):
    joined = node("k", node_vcpus, pool="")
    claims = [claim_of(joined, claim_vcpus)] if claim_vcpus else []
    found = bill(None, [joined], claims, cloud=[instance("k", listed)])
    assert (found.vcpus, found.unbilled_vcpus, bool(found.contradicted)) == (vcpus, unbilled, is_contradicted)


@pytest.mark.parametrize(("witness", "name"), [("cloud", "EC2"), ("machines", "its Machine")])
def test_a_contradiction_names_the_witness_that_stands(witness, name):
    [found] = bill(pool(1), [node("a", 1)], **{witness: [A]}).contradicted
    assert found.contradictions == (f"its vCPUs are 1 by its Node, but 4 by {name}",)


@pytest.mark.parametrize(
    ("claimed", "others", "status", "expected"),
    [
        ("ab", "", 8, {"four": 8}),
        ("ab", "", 0, {"four": 8}),
        ("ab", "c", 12, {"four": 8, "": 4}),
        ("", "", 0, {"": 0}),
    ],
)
def test_without_the_guest_karpenter_bills_its_claimed_instances_and_what_status_has_beyond_them(
    claimed, others, status, expected
):
    options = {"of": cluster(autonode_enabled=True, autonode_vcpus=status), "memory": Memory()}
    nodes = [node(name, pool="") for name in claimed]
    cloud = [instance(name) for name in claimed + others]
    bill(None, nodes, [claim_of(each, 4) for each in nodes], cloud=cloud, **options)
    [seed] = bill(cloud=cloud, now=NOW + 60, **options).parts
    assert {
        each.machine_class.instance_type: each.size.vcpus * count for each, count in seed.machines.items()
    } == expected


@pytest.mark.parametrize(
    ("is_behind", "joined", "machines", "expected"),
    [
        pytest.param(False, node("a", 4, "gpu", labels={"arch": "arm64"}), [], ("four", "amd64")),
        pytest.param(True, node("a"), [], ("four", "amd64")),
        pytest.param(True, node("a", 16), [], ("", "amd64")),
        pytest.param(True, node("a", 16, "sixteen"), [machine("a", "")], ("sixteen", "amd64")),
    ],
)
def test_a_nodes_labels_class_it_only_while_the_spec_has_not_been_acted_on(
    is_behind, joined, machines, expected
):
    spec = pool(1, is_behind=is_behind, arch="amd64", capacity_type="on-demand")
    found = only_machine(bill(spec, [joined], machines=machines)).machine_class
    assert (found.instance_type, found.arch, found.capacity_type) == (*expected, "on-demand")


def test_a_tag_gives_no_karpenter_pool_to_a_pools_machine_nor_overrules_a_claim():
    cloud = [instance("a", karpenter_pool="tagged")]
    assert only_machine(bill(pool(1), machines=[A], cloud=cloud)).machine_class.karpenter_pool == ""
    joined = node("a", pool="", labels={"karpenter_pool": "claimed"})
    found = bill(None, [joined], [claim_of(joined, 4)], cloud=cloud)
    assert (only_machine(found).machine_class.karpenter_pool, found.contradicted) == ("claimed", [])


@pytest.mark.parametrize(("size", "milli_gpus"), [("gpu", 1000), ("four", 2000)])
def test_attached_cards_count_only_on_a_type_that_has_none(size, milli_gpus):
    found = bill(pool(1, size), machines=[machine("a", size, added_milli_gpus=2000)])
    assert only_machine(found).size.milli_gpus == milli_gpus


BY_MACHINES = "count of {} from Machines, sizes from Machines"


@pytest.mark.parametrize(
    ("spec", "nodes", "machines", "source"),
    [
        (pool(1), [node("a")], [A], "1 x 4; count from status.replicas, size from EC2 table for four"),
        (pool(1), None, [machine("a", "gpu")], BY_MACHINES.format(1)),
        (pool(2), None, [A, machine("b", "gpu")], BY_MACHINES.format(2)),
        (pool(1, None, cores=4), None, [machine("a", "", size=Size(8))], BY_MACHINES.format(1)),
        (
            pool(1, None, cores=4),
            None,
            [machine("a", "", size=Size(4))],
            "1 x 4; count from Machines, size from KubeVirt cores",
        ),
        (
            pool(1, "n2-standard-8", platform="GCP"),
            None,
            None,
            "1 x 8; count from status.replicas, size from the name n2-standard-8",
        ),
        (pool(2, spec_may_differ=True), [node("a"), node("b", 8)], [A], "capacity of Ready Nodes"),
    ],
)
def test_a_part_says_where_its_count_and_size_came_from(spec, nodes, machines, source):
    assert bill(spec, nodes, machines=machines).parts[-1].source == source


@pytest.mark.parametrize(("machines", "by_spec"), [([A], {"p": 8}), ([A, machine("b", "sixteen")], {})])
def test_the_specs_figure_is_shown_only_where_a_node_overruled_it(machines, by_spec):
    found = bill(pool(2, spec_may_differ=True), [node("a"), node("b", 16)], machines=machines)
    assert (found.vcpus, found.vcpus_by_spec) == (4 + 16, by_spec)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("Standard_D96s_v5", Size(96, 384 * GIB, 0)),
        ("Standard_E4s_v3", Size(4, 32 * GIB, 0)),
        ("Standard_E20s_v5", Size(20, 160 * GIB, 0)),
        # Beyond the versions and sizes whose ratio is known, the memory is not guessed.
        ("Standard_D128s_v5", Size(128, None, 0)),
        ("Standard_D4s_v6", Size(4, None, 0)),
        ("Standard_E4s_v6", Size(4, None, 0)),
        ("Standard_D4_other_v2", None),
        ("Standard_D4" + "s" * 50 + "_v5", None),
        ("Standard_D4\N{KELVIN SIGN}_v5", None),
    ],
)
def test_an_azure_name_gives_only_what_is_sure(name, size):
    assert size_by_name("Azure", name) == size
