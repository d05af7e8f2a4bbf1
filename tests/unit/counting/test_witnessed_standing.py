"""How each machine stands, and what is unbilled, as time passes and witnesses come and go."""

import pytest
from attrs import evolve

from exporter.counting.sizes import Sizes
from exporter.counting.transitions import Memory
from exporter.counting.workers import Witnesses
from exporter.model.clusters import MachineLabels, Node, NodeClaim
from exporter.model.machines import Size
from exporter.model.spans import DAY, HOUR
from exporter.model.witnesses import Instance, Sighting
from tests.unit.counting.records import agents, bill, cluster, pool

START = 100 * DAY  # Tests give their times in seconds from this one.
KARPENTERS = MachineLabels("default", "four")


def instance(name="w", size="four", **fields):
    """It has run for a day."""
    usual = Instance(
        name, "", f"aws:///{name}", MachineLabels("", size), running=True, started_at=START - DAY
    )
    return evolve(usual, **fields)


def machine(name="w", size="four", **fields):
    return instance(name, size, **{"pool": "ns/p", "node_name": name, **fields})


def node(name="w", vcpus=4, pool="p", **fields):
    return Node(name, vcpus, pool, **{"provider_id": f"aws:///{name}", **fields})


def claim(name="w", vcpus=4):
    return NodeClaim(name, vcpus, name, f"aws:///{name}")


def look(*guest, at=0, machines=None, cloud=None, listed=None, **options):
    """The bill of some pools, Nodes and claims. Without Nodes the guest is away."""
    witnesses = Witnesses(machines, cloud, START + (at if listed is None else listed))
    return bill(*guest, witnesses=witnesses, now=START + at, **options)


def totals(found):
    return found.vcpus, found.unbilled_vcpus


def standings(found):
    return {each.node: each.standing for each in found.sightings}


# One machine of 4 vCPUs: its pool, its Nodes and its Machines.
STATES = {
    "up": (pool(1), [node()], None),
    "down": (pool(0), [node(ready=False)], None),
    "gone": (pool(0), [], None),
    "leaving": (pool(0, deleting_at=START), [node(cordoned=True)], None),
    "lingering": (pool(1, deleting_at=START), [node()], None),
    "stopped": (pool(0), [node(ready=False)], [machine(running=False)]),
    "off": (pool(0), [], [machine(running=False)]),
    "nodeless": (pool(0), [], [machine()]),
    "deleted": (pool(0), [], [machine(deleting_at=START)]),
}


def live_through(history, memory):
    for at, state in history.items():
        spec, nodes, machines = STATES[state]
        found = look([spec], nodes, at=at, machines=machines, memory=memory)
    return found


BACK_UP = {0: "up", 100: "down", 1100: "up"}  # This uses 1,000 s of the limit.


@pytest.mark.parametrize(
    ("history", "left"),
    [
        pytest.param({0: "down"}, HOUR, id="first seen"),
        pytest.param({0: "down", 3000: "up", 3100: "down"}, HOUR, id="reset by being first billed"),
        pytest.param({**BACK_UP, 1099 + DAY: "down"}, 2600, id="billed for less than a day"),
        pytest.param({**BACK_UP, 5000: "up", 1100 + DAY: "down"}, HOUR, id="billed for a day"),
        pytest.param({**BACK_UP, 1200: "leaving"}, HOUR, id="reset by its deletion"),
        pytest.param({0: "up", 100: "leaving", 1100: "lingering", 1200: "leaving"}, 2600, id="but only once"),
        pytest.param({0: "up", 100: "down", 1100: "stopped", 2 * DAY: "down"}, 2600, id="stopped for a day"),
        pytest.param({0: "down", 200: "gone", 2000: "down"}, 1600, id="hidden between unpaid times"),
        pytest.param(
            {0: "up", 100: "down", 200: "gone", 300: "gone", 2000: "up", 2100: "down"},
            3500,
            id="hidden and then billed",
        ),
        pytest.param({0: "down", 200: "gone", 200 + DAY: "gone", 300 + DAY: "down"}, HOUR, id="forgotten"),
        pytest.param({0: "up", 100: "down", 1100: "nodeless"}, 2600, id="a Node that was not Ready goes"),
        pytest.param({0: "up", 100: "off", 5000: "nodeless"}, HOUR, id="started again"),
        pytest.param({0: "up", 1000: "deleted"}, HOUR, id="deleted after its Node"),
    ],
)
def test_a_machine_is_transitional_for_exactly_the_rest_of_its_limit(history, left):
    memory, (at, state) = Memory(), max(history.items())
    assert live_through(history, memory).changes_at == START + at + left
    before, after = (live_through({at + wait: state}, memory) for wait in (left - 1, left))
    assert (totals(before), standings(before)) == ((0, 0), {"w": "transitional"})
    assert (totals(after), standings(after)) == ((0, 4), {"w": "unbilled"})
    assert after.changes_at > START + at + left


@pytest.mark.parametrize(
    "history",
    [
        {0: "up", 100: "nodeless"},
        {0: "down", 200: "gone", 199 + DAY: "gone", 300 + DAY: "down"},
        {0: "up", 100: "down", 200: "gone", 4000: "down", 4001: "up", 4002: "down"},
    ],
)
def test_hiding_a_node_wins_no_time(history):
    assert totals(live_through(history, Memory())) == (0, 4)


@pytest.mark.parametrize("state", ["stopped", "off"])
def test_a_machine_that_stops_after_its_limit_is_no_longer_unbilled(state):
    found = live_through({0: "down", 2 * HOUR: state}, Memory())
    assert (totals(found), standings(found)) == ((0, 0), {"w": "stopped"})


def recalled(*marks):
    """A memory after a restart. A mark is a time, a standing, and whether the machine was there."""
    memory = Memory()
    memory.recall(
        (START + at, Sighting("aws:///w", "w", "four", 4, standing, "nodepools", "p", "machines"), is_there)
        for at, standing, is_there in marks
    )
    return memory


@pytest.mark.parametrize(("standing", "unbilled"), [("billed", 4), ("transitional", 0), ("stopped", 0)])
def test_after_a_restart_only_a_machine_that_was_down_may_lack_its_node(standing, unbilled):
    assert totals(live_through({100: "nodeless"}, recalled((0, standing, True)))) == (0, unbilled)


@pytest.mark.parametrize(
    ("marks", "unbilled"),
    [
        ([(0, "unbilled", True)], None),
        ([(0, "unbilled", True), (50, "unbilled", False)], 0),
        ([(50, "unbilled", False)], 0),
        ([(0, "billed", True)], 0),
    ],
)
def test_after_a_restart_a_lost_witness_matters_only_for_an_unpaid_machine_that_had_not_ended(
    marks, unbilled
):
    found = live_through({100: "gone"}, recalled(*marks))
    assert (found.unbilled_vcpus, found.live_vcpus) == (unbilled, unbilled)


def test_a_machine_that_was_seen_to_end_is_not_missed_when_its_witness_is_lost():
    memory = Memory()
    seen = [look([pool(0)], [], machines=each, memory=memory) for each in ([machine()], [], None)]
    assert [each.unbilled_vcpus for each in seen] == [4, 0, 0]


def test_a_flood_of_deleted_nodes_does_not_push_an_unbilled_machine_out_of_memory():
    memory = Memory()
    look([pool(0)], [], machines=[machine()], memory=memory)
    look([pool(0)], [node(f"n{n}") for n in range(1001)], at=1, memory=memory)
    assert totals(look([pool(0)], [], at=2, memory=memory)) == (0, None)


def test_the_latest_deletion_starts_the_transition():
    deleted = [machine(deleting_at=START - 60)]
    found = look([pool(0)], [], machines=deleted, of=cluster(deleting_at=START - 2 * HOUR))
    assert (totals(found), found.changes_at) == ((0, 0), START + HOUR - 60)


@pytest.mark.parametrize(("nodes", "joined", "unbilled"), [([], "w", 4), (None, "", 4)])
def test_a_change_of_health_excuses_no_machine_that_is_known_to_have_no_node(nodes, joined, unbilled):
    machines = [machine(node_name=joined, health_changed_at=START - 60)]
    assert totals(look([pool(0)], nodes, machines=machines)) == (0, unbilled)


@pytest.mark.parametrize(("listed", "unbilled"), [(50, 0), (100, 0), (101, 4)])
def test_an_instance_is_unbilled_once_ec2_lists_it_after_its_node_went(listed, unbilled):
    options = {"cloud": [instance()], "memory": Memory()}
    look([], [node(pool="")], [claim()], **options)
    for at in (100, 150):
        look([], [], at=at, listed=50, **options)
    assert totals(look([], [], at=200, listed=listed, **options)) == (0, unbilled)


@pytest.mark.parametrize(("pools", "cloud"), [([pool(0)], [instance()]), ([], None)])
def test_an_instance_with_a_machine_is_unbilled_as_soon_as_its_node_goes(pools, cloud):
    options = {"machines": [machine()], "cloud": cloud, "listed": 0, "memory": Memory()}
    look(pools, [node()], **options)
    assert totals(look(pools, [], at=100, **options)) == (0, 4)


@pytest.mark.parametrize(("ready", "unbilled"), [(True, 4), (False, 0)])
def test_only_a_duplicate_that_stays_ready_becomes_a_second_machine(ready, unbilled):
    nodes, memory = [node(created_at=2), node("old", provider_id="aws:///w", ready=ready)], Memory()
    first, later = (look([pool(1)], nodes, at=at, memory=memory) for at in (0, HOUR))
    assert (totals(first), totals(later)) == ((4, 0), (4, unbilled))
    assert standings(first) == standings(later) == {"w": "billed"}


AWAY = [
    # status, other instances, options, bill, unbilled
    (None, [], {}, 4, None),
    (0, [], {}, 4, None),
    (12, [], {}, 12, None),
    (0, ["x"], {}, 4, 4),
    (4, ["x"], {}, 4, 4),
    (None, ["x"], {}, 4, 4),
    (6, ["x"], {}, 6, 2),
    (8, ["x"], {}, 8, None),
    (0, [], {"count_status": True}, 0, None),  # It was billed until now, so it has its limit.
    (4, [], {"of": {"deleting_at": START}}, 0, None),
    (4, ["x"], {"of": {"problem": "malformed"}}, -1, None),
]


@pytest.mark.parametrize(("status", "others", "options", "vcpus", "unbilled"), AWAY)
def test_without_the_guest_karpenter_is_its_claimed_instances_or_status_if_more(
    status, others, options, vcpus, unbilled
):
    memory = Memory()
    look([], [node(pool="")], [claim()], cloud=[instance()], memory=memory)
    of = cluster(autonode_enabled=True, autonode_vcpus=status, **options.get("of", {}))
    cloud = [instance(name) for name in ("w", *others)]
    for at in (10, 20):
        assert totals(look(at=at, cloud=cloud, memory=memory, **{**options, "of": of})) == (vcpus, unbilled)


def test_an_instance_whose_claim_was_not_billed_is_not_billed_when_the_guest_goes():
    options = {"cloud": [instance()], "memory": Memory(), "of": cluster(autonode_vcpus=0)}
    assert totals(look([], [], [claim()], **options)) == (0, 4)
    assert totals(look(at=10, **options)) == (0, 4)


def test_ec2_does_not_turn_an_absent_status_into_a_known_zero():
    found = look(cloud=[instance()], of=cluster(autonode_enabled=True))
    assert (found.parts[0].vcpus, found.unbilled_vcpus) == (None, 4)


@pytest.mark.parametrize(
    ("spec", "nodes", "machines", "expected"),
    [
        (pool(0), None, [], (0, 4)),
        (pool(1), None, [machine()], (4, 4)),
        (pool(1), [node()], None, (4, 4)),
        (pool(0), None, None, (0, None)),
        (pool(1), None, [], (4, None)),
        (pool(0, has_status=False), None, [], (0, None)),
        (pool(0, labels_its_nodes=False), None, [], (0, None)),
    ],
)
def test_without_claims_an_instance_is_unbilled_only_if_it_can_be_no_pools(spec, nodes, machines, expected):
    assert totals(look([spec], nodes, None, machines=machines, cloud=[instance("x")])) == expected


def test_without_claims_an_old_instance_with_a_node_of_no_pool_is_unbilled():
    nodes = [node(pool="", ready=False, out_of_service_at=START - 2 * HOUR)]
    assert totals(look([], nodes, None, cloud=[instance()])) == (0, 4)


def test_a_claimed_instance_without_a_node_is_unbilled_once_and_as_karpenters():
    found = look([], [], [claim()], cloud=[instance(), instance("x")])
    assert totals(found) == (0, 8)
    assert {each.component: each.unbilled for each in found.balances} == {"karpenter": 4, "unattributed": 4}


def test_machines_do_not_take_over_the_count_from_a_guest_that_answers():
    assert totals(look([pool(0)], [], machines=[machine()])) == (0, 4)


def test_a_cluster_that_is_being_deleted_is_billed_by_its_machines_and_not_its_status():
    assert look([pool(3)], machines=[machine()], of=cluster(deleting_at=START)).vcpus == 4


@pytest.mark.parametrize(
    ("cloud", "machines", "unbilled"),
    [
        pytest.param([instance("x")], None, 0, id="status counts it"),
        pytest.param([instance("x"), instance("y")], None, 4, id="status counts only one"),
        pytest.param(
            [instance("s", running=False), instance("x")], None, 0, id="a stopped one takes no place"
        ),
        pytest.param([instance("x", "gpu")], None, 4, id="of another type"),
        pytest.param([instance("x", labels=KARPENTERS)], None, 4, id="Karpenter's"),
        pytest.param([instance("x")], [machine()], 4, id="the pool's Machines lack it"),
    ],
)
def test_a_replica_without_a_node_pays_only_for_an_instance_that_may_be_the_pools(cloud, machines, unbilled):
    found = look([pool(2)], [node()], cloud=cloud, machines=machines)
    assert totals(found) == (8, unbilled)
    assert [each.unbilled for each in found.balances if each.pool] == [0]


def test_two_replicas_without_nodes_pay_for_two_instances():
    assert totals(look([pool(2)], [], cloud=[instance("x"), instance("y")])) == (8, 0)


UNLABELLED = pool(0, name="bare", labels_its_nodes=False)


@pytest.mark.parametrize(
    ("label", "claims", "expected"),
    [("p", [], ("nodepools", "p")), ("", [], ("nodepools", "bare")), ("p", [claim()], ("karpenter", ""))],
)
def test_a_claim_comes_before_a_label_and_a_label_before_the_pool_without_labels(label, claims, expected):
    found = look([pool(0), UNLABELLED], [node(pool=label)], claims)
    assert (totals(found), [(each.component, each.pool) for each in found.sightings]) == ((4, 0), [expected])


def test_a_claim_matches_a_node_without_a_provider_id_through_its_instance():
    found = look([], [node(pool="", provider_id="")], [evolve(claim(), node_name="")], cloud=[instance()])
    assert (totals(found), [each.provider_id for each in found.sightings]) == ((4, 0), ["aws:///w"])


def test_of_two_claims_on_one_machine_the_newer_is_billed():
    claims = [evolve(claim(), name="a", vcpus=8, created_at=2), evolve(claim(), name="b", created_at=1)]
    assert look([], [node(pool="")], claims).vcpus == 8


@pytest.mark.parametrize(
    ("spec", "sizes", "expected"),
    [
        pytest.param(agents(2), [8, 16], (24, 8), id="its smallest sibling"),
        pytest.param(pool(1), [8], (4, 8), id="a spec that holds"),  # 4 of these are the larger Node's.
        pytest.param(pool(0, spec_may_differ=True), [], (0, 4), id="any spec"),
    ],
)
def test_an_unbilled_machine_that_no_witness_sizes_takes_the_size_of(spec, sizes, expected):
    nodes = [node(f"n{vcpus}", vcpus) for vcpus in sizes]
    assert totals(look([spec], nodes, machines=[machine(size="")])) == expected


@pytest.mark.parametrize("pools", [[agents(0)], []])
def test_a_machine_keeps_the_size_of_the_node_that_it_had(pools):
    options = {"machines": [machine(size="")], "memory": Memory()}
    look(pools, [node(vcpus=16)], **options)
    assert totals(look(pools, [], at=10, **options)) == (0, 16)


@pytest.mark.parametrize(
    ("age", "unbilled", "has_unbilled", "standing"),
    [(HOUR - 1, 0, False, "transitional"), (HOUR, None, True, "unbilled")],
)
def test_a_machine_of_unknown_size_has_the_limit_to_join(age, unbilled, has_unbilled, standing):
    found = look([agents(0)], [], machines=[machine(size="", started_at=START - age)])
    assert (found.unbilled_vcpus, found.has_unbilled) == (unbilled, has_unbilled)
    assert standings(found) == {"w": standing}


def test_what_is_known_to_be_unbilled_is_shown_beside_a_machine_of_unknown_size():
    found = look([agents(0)], [], machines=[machine(), machine("x", "")])
    assert (found.shown_unbilled(), found.balances[0].known_unbilled) == (">=4", 4)


def test_a_billed_machine_is_recorded_with_the_vcpus_of_its_claim_and_an_unbilled_one_with_its_own():
    found = look([], [node(vcpus=48, pool=""), node("x", 1, "")], [claim(vcpus=96)])
    assert [(each.standing, each.vcpus) for each in found.sightings] == [("billed", 96), ("unbilled", 1)]
    assert (totals(found), found.has_unbilled) == ((96, 1), True)


@pytest.mark.parametrize(("status", "standing"), [(4, "billed"), (3, "unbilled")])
def test_a_sum_from_status_bills_a_machine_only_if_it_covers_all_of_it(status, standing):
    found = look([], [node(pool="")], [claim()], of=cluster(autonode_vcpus=status), count_status=True)
    assert (totals(found), standings(found)) == ((status, 4 - status), {"w": standing})


def test_the_machines_of_a_pool_without_a_size_stand_as_unknown():
    found = look([agents(1)], [node(ready=False)])
    assert (found.vcpus, [(each.standing, each.vcpus) for each in found.sightings]) == (-1, [("unknown", 4)])


def test_a_bill_changes_by_itself_when_the_first_pause_ends():
    pools = [pool(0, name=f"p{ends}", paused_until=START + ends) for ends in (0, 50, 90)]
    assert look(pools, []).changes_at == START + 50


def test_a_duplicate_is_never_a_second_machine_if_a_witness_knows_of_only_one():
    nodes, memory = [node(created_at=2), node("old", provider_id="aws:///w")], Memory()
    for at in (0, HOUR):
        assert totals(look([pool(1)], nodes, at=at, machines=[machine()], memory=memory)) == (4, 0)


def test_a_ready_node_of_no_pool_is_not_unbilled_at_once_while_it_may_have_a_claim():
    found = look([], [node(pool="")], None, cloud=[instance(started_at=START - 60)])
    assert (totals(found), standings(found)) == ((0, None), {"w": "transitional"})


def test_without_the_guest_a_billed_machine_whose_pool_goes_has_its_limit():
    options = {"machines": [machine()], "memory": Memory()}
    assert look([pool(1)], **options).vcpus == 4
    assert [look(at=at, **options).unbilled_vcpus for at in (10, 10 + HOUR)] == [None, 4]


@pytest.mark.parametrize(("between", "vcpus"), [([], 8), ([pool(1, "eight", problem="malformed")], 4)])
def test_a_paused_pool_is_billed_by_its_own_last_readable_spec(between, vcpus):
    options = {"sizes": Sizes({"four": Size(4), "eight": Size(8)}), "memory": Memory()}
    for pools in ([pool(1)], between):
        look(pools, [], **options)
    assert look([pool(1, "eight", paused_until=START + DAY)], [], **options).vcpus == vcpus


def test_a_claimed_node_with_a_pools_label_is_billed_as_karpenters():
    [billed] = look([pool(0)], [node()], [claim()]).parts[0].machines
    assert (billed.machine_class.component, billed.machine_class.pool) == ("karpenter", "")


@pytest.mark.parametrize(
    ("nodes", "cloud", "enabled", "component"),
    [
        ([node(pool="")], None, False, ""),
        ([node(pool="", labels=KARPENTERS)], None, False, "karpenter"),
        ([], [instance()], False, ""),
        ([], [instance()], True, "karpenter"),
        ([], [instance(labels=KARPENTERS)], False, "karpenter"),
    ],
)
def test_an_unbilled_machine_is_classed_as_karpenters_only_on_evidence(nodes, cloud, enabled, component):
    found = look([], nodes, cloud=cloud, of=cluster(autonode_enabled=enabled))
    [(unbilled, vcpus)] = [share for each in found.balances for share in each.unbilled_nodes]
    assert (unbilled.machine_class.component, vcpus) == (component, 4)


def test_a_node_that_names_another_pool_than_its_machine_is_contradicted():
    found = look([pool(0), pool(0, name="q")], [node(pool="q")], machines=[machine()])
    assert [part.vcpus for part in found.parts] == [0, 4, 0]
    assert [each.contradictions for each in found.contradicted] == [
        ("its Machine is in pool p, but its Node's label says q",)
    ]
