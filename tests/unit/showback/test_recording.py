"""From watch events to stored days."""

import random
from collections import Counter
from fractions import Fraction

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


RTX = "gpu.product=NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition"
A100 = "gpu.product=NVIDIA-A100-SXM4-40GB"


@pytest.mark.parametrize(
    ("instance_type", "labels", "devices", "asked", "share"),
    [
        ("new", "gpu.count=2 gpu.replicas=1", "gpu=2", "gpu=2", "2"),
        ("new", "gpu.count=1 gpu.replicas=4", "gpu=0 gpu.shared=4", "gpu.shared=1", "1/4"),
        ("new", "gpu.count=2 gpu.replicas=4", "gpu=8", "gpu=1", "1/4"),
        ("g4dn.xlarge", "", "gpu.shared=4", "gpu.shared=1", "1/4"),
        ("g6f.4xlarge", "gpu.count=1 gpu.replicas=2 vgpu.present=true", "gpu=2", "gpu=1", "1/4"),
        # One card is time-sliced, and the other in MIG.
        ("new", f"{A100} gpu.count=2 gpu.replicas=4", "gpu=4 mig-1g.5gb=7", "gpu=1", "1/4"),
        ("new", f"{A100} gpu.count=2 gpu.replicas=4", "gpu=4 mig-1g.5gb=7", "mig-1g.5gb=1", "1/7"),
        ("new", f"{A100} mig-1g.5gb.replicas=2", "mig-1g.5gb=14", "mig-1g.5gb=1", "1/14"),
        ("new", f"{A100} mig-1g.5gb.replicas=2", "mig-1g.5gb.shared=14", "mig-1g.5gb.shared=1", "1/14"),
        ("p4d.24xlarge", f"{A100}-MIG-3g.20gb gpu.count=16", "gpu=16", "gpu=1", "3/7"),
        ("new", f"{A100}-MIG-1g.5gb-SHARED gpu.count=7 gpu.replicas=2", "gpu=14", "gpu=1", "1/14"),
        ("new", f"{RTX}-MIG-1g.24gb gpu.count=4", "gpu=4", "gpu=1", "1/4"),
        ("new", RTX, "mig-1g.24gb=4", "mig-1g.24gb=1", "1/4"),
        ("g7e.2xlarge", "", "mig-1g.24gb=4", "mig-1g.24gb=1", "1/4"),
        ("new", "", "mig-4g.96gb=1", "mig-4g.96gb=1", "1"),
        ("new", "gpu.product=NVIDIA-H100-NVL", "mig-1g.24gb=4", "mig-1g.24gb=1", "1/7"),
        ("new", "gpu.product=NVIDIA-RTX-PRO-5000-Blackwell", "mig-1g.24gb=2", "mig-1g.24gb=1", "1/2"),
    ],
)
def test_a_pod_holds_its_share_of_a_card(clock, ledger, start, instance_type, labels, devices, asked, share):
    replica = start(
        *gpu_node(instance_type, labels, devices), asking("p", "ml", node="g", **objects.nvidia(asked))
    )
    wait(clock, 28, replica)
    replica.write()
    assert stored(ledger, meter="gpu") == (28, {"ml": 28 * Fraction(share)})


@pytest.mark.parametrize(
    ("labels", "device", "share"),
    [
        (f"{A100} gpu.replicas=4", "gpu-0", "1"),
        (A100, "gpu-0-mig-3g20gb-9-4", "3/7"),
        ("", "gpu-0-mig-2g12gb-5-0", "1/2"),
        ("gpu.product=NVIDIA-A30", "gpu-0-mig-14-0-1", "1/4"),
        ("gpu.product=NVIDIA-A30", "gpu-0-mig-0-0-4", "1"),
        (RTX, "gpu-0-mig-1g24gb-14-0", "1/4"),
    ],
)
def test_a_claim_holds_its_share_of_a_card(clock, ledger, start, labels, device, share):
    replica = start(*gpu_node("new", labels, ""), objects.resource_claim("c", device, node="g"))
    wait(clock, 28, replica)
    replica.write()
    assert stored(ledger, meter="gpu") == (28, {"default": 28 * Fraction(share)})


def test_a_share_follows_its_node(clock, ledger, start):
    pod = asking("p", "ml", node="g", **objects.nvidia("gpu=1"))
    replica = start(*gpu_node("new", "gpu.count=1 gpu.replicas=2", "gpu=2"), pod)
    wait(clock, 20, replica)
    replica.to_guest(*gpu_node("new", "gpu.count=1 gpu.replicas=4", "gpu=4"))
    replica.tick()
    wait(clock, 20, replica)
    replica.write()
    assert stored(ledger, meter="gpu") == (40, {"ml": 10 + 5})


def gpu_node(instance_type, labels, devices):
    of_type = {"node.kubernetes.io/instance-type": instance_type}
    node = objects.node("g", labels=of_type | objects.nvidia(labels), devices=objects.nvidia(devices))
    return node, objects.node_claim("g", node="g", labels=of_type)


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


def owned_by(account):
    return objects.hosted_cluster(labels={"account": account})


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("confirmed", [("acme", 0, 31), ("globex", 31, 36)]),
        ("stopped", [("acme", 0, 31), ("globex", 31, 35)]),
        ("silent", [("acme", 0, 10)]),
        ("lost", [("acme", 0, 10)]),
    ],
)
def test_time_before_a_change_of_account_waits_for_its_confirmation(clock, start, then, expected):
    began = int(clock.now)
    replica = start(asking("web", "shop"), management=[owned_by("acme")], account_label="account")
    wait(clock, 10, replica)
    wait(clock, 20, replica, confirmed=False)
    replica.to_management(owned_by("globex"))
    wait(clock, 5, replica, confirmed=False)
    if then == "lost":
        replica.guest_store(Kind.Pod).fail(Failure("timeout", ""), clock.now + 60)
    if then in ("confirmed", "lost"):
        wait(clock, 1, replica)

    spans = replica.tracker.batch(final=then in ("stopped", "lost")).spans

    of_pods = [span for span in spans if span.subject.part == "pods"]
    assert [(span.subject.account, span.start - began, span.end - began) for span in of_pods] == expected


def test_a_control_plane_follows_its_account_its_watch_and_its_end(clock, ledger, start):
    etcd = asking("etcd", "clusters-c1", 2)
    replica = start(management=[owned_by("acme"), etcd], account_label="account")
    pods = replica.fleet.management_planes[""].stores[Kind.Pod]
    for change in (
        lambda: replica.to_management(owned_by("globex")),
        lambda: pods.fail(Failure("timeout", ""), clock.now),
        lambda: pods.confirm(clock.now, 60),
        lambda: replica.to_management(owned_by("globex"), event="DELETED"),
    ):
        wait(clock, 5, replica)
        change()
    wait(clock, 5, replica)

    spans = [
        span for span in replica.tracker.batch(final=True).spans if span.subject.part == "control_plane_pods"
    ]
    began = spans[0].start
    seen = [(span.subject.account, span.start - began, span.end - began) for span in spans]
    assert seen == [("acme", 0, 6), ("globex", 6, 10), ("globex", 16, 20)]


def test_absurd_requests_still_fit_the_ledger(clock, ledger, start):
    replica = start(asking("p", "shop", "9E", memory="7Ei"))
    wait(clock, 2, replica)
    replica.write()
    assert stored(ledger)[1]["shop"] > 10**6
