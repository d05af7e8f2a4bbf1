"""From watch events to stored days."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from exporter.fleet.store import Failure
from exporter.model.kinds import Kind
from exporter.showback.holdings import days
from exporter.showback.holdings.journal import unbilled
from tests.support import objects
from tests.support.fleets import altered
from tests.unit.contracts.helpers import prices
from tests.unit.ledger.helpers import MAY, T0
from tests.unit.showback.helpers import Replica, amounts, asking, split, stored

MANAGEMENT = [objects.hosted_cluster(), objects.node_pool(replicas=1)]
NODE = objects.node("a", pool="workers")


@pytest.fixture
def start(clock, ledger):
    return lambda *guest, management=MANAGEMENT, **options: Replica(
        clock, ledger, management, [NODE, *guest], **options
    )


def wait(clock, seconds, *replicas, **options):
    for _ in range(seconds):
        clock.now += 1
        for replica in replicas:
            replica.tick(**options)


def labelled_namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def test_a_pod_counts_from_its_scheduling_to_its_end(clock, ledger, start):
    replica = start(asking("job", "batch", 2, node=None))
    wait(clock, 7, replica)
    replica.to_guest(job := asking("job", "batch", 2, memory="1Gi"))
    wait(clock, 20, replica)
    replica.to_guest(altered(job, "status.phase", "Succeeded"))
    wait(clock, 5, replica)
    replica.write()
    assert (stored(ledger), stored(ledger, meter="memory")) == ((32, {"batch": 40}), (32, {"batch": 20}))


def test_init_containers_reserve_but_do_not_hold(clock, ledger, start):
    large = objects.container("setup", {"cpu": "4"})
    replica = start(objects.pod("p", objects.container(requests={"cpu": "250m"}), init=[large], node="a"))
    wait(clock, 8, replica)
    replica.write()
    assert stored(ledger) == (8, {"default": 2})


@pytest.mark.parametrize("seed", range(6))
def test_each_second_counts_once_whatever_replicas_do(clock, ledger, start, seed):
    chance, pods, truth = random.Random(seed), {}, {False: Counter(), True: Counter()}
    clock.now = MAY.start - 60
    replicas = [start(), start()]
    for _ in range(120):
        name, namespace = f"p{chance.randrange(6)}", chance.choice(["x", "y"])
        if (namespace, name) in pods and chance.random() < 0.5:
            event, changed = "DELETED", pods.pop((namespace, name))
        else:
            event, changed = "MODIFIED", asking(name, namespace, chance.randint(1, 4))
            pods[namespace, name] = changed
        for replica in replicas:
            replica.to_guest(changed, event=event)
        for (namespace, _), each in pods.items():
            truth[clock.now >= MAY.start][namespace] += int(
                each["spec"]["containers"][0]["resources"]["requests"]["cpu"]
            )
        wait(clock, 1, *replicas)
        if chance.random() < 0.2:
            chance.choice(replicas).write()
        if chance.random() < 0.05:  # One is killed, and its successor lists the pods afresh.
            replicas[1] = start(*pods.values())
    for replica in reversed(replicas):
        replica.write(final=True)
    assert stored(ledger, end=MAY.start) == (60, truth[False])
    assert stored(ledger, start=MAY.start) == (60, truth[True])


def test_a_silent_watch_does_not_beat_a_replica_that_saw_the_change(clock, ledger, start):
    blind, seeing = start(web := asking("web", "shop")), start(web)
    wait(clock, 10, blind, seeing)
    seeing.to_guest(web, event="DELETED")
    for _ in range(30):
        wait(clock, 1, seeing)
        blind.tick(confirmed=False)
        blind.write()
    blind.guest_store(Kind.Pod).fail(Failure("timeout", ""), clock.now + 60)
    wait(clock, 5, blind, seeing)
    blind.write(final=True)
    assert stored(ledger) == (10, {"shop": 10})
    seeing.write()
    assert stored(ledger) == (45, {"shop": 10})


def test_dropped_workloads_and_made_up_time_are_not_covered(clock, ledger, start):
    replica = start(asking("web", "shop"))
    wait(clock, 10, replica)
    clock.stepped_by = 3600
    wait(clock, 6, replica)
    replica.guest.drop_workloads("guest_memory", "too large")
    wait(clock, 10, replica)
    replica.write(final=True)
    assert stored(ledger) == (15, {"shop": 15})


def test_a_pod_follows_its_node_into_another_class(clock, ledger, start):
    replica = start(objects.node("k", 8), asking("web", "shop", node="k"))
    wait(clock, 4, replica)
    replica.to_guest(objects.node_claim("k", 8, node="k", labels={"karpenter.sh/capacity-type": "spot"}))
    replica.tick()
    wait(clock, 6, replica)
    replica.write()
    by_class = {"by": lambda machine_class, _: machine_class.capacity_type}
    assert stored(ledger, **by_class) == (10, {"spot": 6})
    assert stored(ledger, meter=unbilled("vcpu"), **by_class) == (10, {"": 4})  # before it had a claim


def test_a_label_comes_from_the_pod_and_else_from_its_namespace(clock, ledger, start):
    pods = asking("a", "shop"), asking("b", "shop", 2, labels={"team": "own"}), asking("c", "plain", 4)
    replica = start(labelled_namespace("shop", team="red"), *pods, allocation_labels=("team",))
    wait(clock, 3, replica)
    replica.to_guest(labelled_namespace("shop", team="blue"))
    replica.tick()
    wait(clock, 7, replica)
    replica.write()
    assert stored(ledger) == (
        10,
        {"shop team=red": 3, "shop team=blue": 7, "shop team=own": 20, "plain team=": 40},
    )


def test_labels_become_unknown_when_the_right_to_namespaces_is_withdrawn(clock, ledger, start):
    replica = start(labelled_namespace("shop", team="red"), asking("a", "shop"), allocation_labels=("team",))
    replica.guest_store(Kind.Namespace).fail(Failure("forbidden", ""), clock.now + 4)
    wait(clock, 5, replica)
    replica.to_guest(asking("b", "new"))
    wait(clock, 5, replica)
    replica.write()
    assert stored(ledger) == (10, {"shop team=red": 4, "shop": 6, "new": 5})


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("forbidden", (5, {"shop": 5, "shop team=own": 10})),
        ("too_many", (5, {"shop": 5, "shop team=own": 10})),
        ("timeout", (0, {})),
    ],
)
def test_namespaces_that_cannot_be_read_leave_labels_unknown(clock, ledger, start, reason, expected):
    replica = start(
        asking("a", "shop"), asking("b", "shop", 2, labels={"team": "own"}), allocation_labels=("team",)
    )
    store = replica.guest_store(Kind.Namespace)
    store.confirmed_at, store.failure = None, Failure(reason, "")
    replica.tick()
    wait(clock, 5, replica)
    replica.write()
    assert stored(ledger) == expected


def test_gpus_count_as_parts_of_a_physical_card(clock, ledger, start):
    labels = {"node.kubernetes.io/instance-type": "g4dn.xlarge"}
    sliced = altered(objects.node("g", labels=labels), "status.capacity", {"cpu": "4", "nvidia.com/gpu": "4"})
    replica = start(
        sliced,
        objects.node_claim("g", node="g", labels=labels),
        asking("a", "sliced", node="g", **{"nvidia.com/gpu": "1"}),
        asking("b", "whole", **{"amd.com/gpu": "2"}),
        asking("c", "a100", **{"nvidia.com/mig-3g.20gb": "1"}),
        asking("d", "a30", **{"nvidia.com/mig-2g.12gb": "1"}),
    )
    wait(clock, 28, replica)
    replica.write()
    assert stored(ledger, meter="gpu") == (28, {"sliced": 7, "whole": 56, "a100": 12, "a30": 14})


def test_a_pod_on_an_unbilled_node_takes_no_cost_from_a_billed_node_of_its_class(clock, ledger, start):
    management = [objects.hosted_cluster(karpenter=True)]
    pods = asking("web", "shop", 3, node="billed"), asking("job", "stowaway", 3, node="orphan")
    nodes = *objects.karpenter_node("billed"), objects.node("orphan")
    replica = Replica(clock, ledger, management, [*nodes, *pods])
    wait(clock, 900, replica)
    replica.write()
    [billed] = replica.billed
    found = replace(billed.reading, cluster=replace(billed.reading.cluster, created_at=T0))
    ledger.write(found, T0, T0 + 900, departed=True)
    price_list = prices("currency: USD\nrates: [{from: 2025-01-01, vcpu: {price: 40}}]")

    assert amounts(split(ledger, price_list), "clusters") == {"shop": 30, "stowaway": 0, "idle": 10}
    ledger.amend(T0, T0 + 900, id=found.cluster.id, kind="recover")
    assert amounts(split(ledger, price_list), "clusters") == {"shop": 30, "stowaway": 30, "idle": 20}


def test_a_gpu_is_not_idle_while_a_pods_claim_cannot_be_read(clock, ledger, start):
    management = [objects.hosted_cluster(), objects.node_pool(replicas=1, size="g4dn.xlarge")]
    replica = start(management=management)
    wait(clock, 30, replica)
    replica.to_guest(objects.pod("model", node="a", spec=objects.using_claim("gpu")))
    replica.guest_store(Kind.ResourceClaim).fail(Failure("forbidden", ""), -1)
    replica.tick()
    wait(clock, 10, replica)
    replica.write()
    [billed] = replica.billed
    found = replace(billed.reading, cluster=replace(billed.reading.cluster, created_at=T0))
    ledger.write(found, T0, T0 + 40, departed=True)

    result = split(ledger, prices("currency: USD\nrates: [{from: 2025-01-01, gpu: {price: 40}}]"))

    assert amounts(result, "clusters") == {"idle": 30, "unallocated": 10}


def test_keys_past_the_limit_are_folded_and_keep_the_sum(clock, ledger, start, monkeypatch):
    monkeypatch.setattr(days, "MAX_HOLDERS", 3)
    replica = start(*(asking("p", f"n{cpu}", cpu) for cpu in range(1, 7)))
    for _ in range(2):
        wait(clock, 5, replica)
        replica.write()
    assert stored(ledger) == (10, {"n6": 60, "n5": 50, "n4": 40, "(other)": 60})


def test_a_backlog_gives_up_the_busiest_part_and_counts_it(clock, ledger, start):
    replica = start(objects.volume_claim("data", "1Gi"), max_backlog=5)
    for number in range(8):
        replica.to_guest(asking(f"p{number}", "shop"))
        wait(clock, 1, replica)
    replica.write()
    assert stored(ledger, "volumes", "storage") == (8, {"default": 8})
    assert (replica.tracker.dropped_seconds, stored(ledger)) == (6, (2, {"shop": 7 + 8}))


def test_the_control_plane_is_recorded_for_its_cluster_alone(clock, ledger, start):
    own = asking("etcd", "clusters-c1", 2), objects.volume_claim("etcd", "8Gi", "gp3", "clusters-c1")
    replica = start(management=[*MANAGEMENT, *own, asking("operator", "hypershift")])
    wait(clock, 5, replica)
    replica.write()
    assert stored(ledger, "control_plane_pods") == (5, {"clusters-c1": 10})
    assert stored(ledger, "control_plane_volumes", "storage") == (5, {"clusters-c1": 40})


def test_absurd_requests_still_fit_the_ledger(clock, ledger, start):
    replica = start(asking("p", "shop", "9E", memory="7Ei"))
    wait(clock, 2, replica)
    replica.write()
    assert stored(ledger)[1]["shop"] > 10**6
