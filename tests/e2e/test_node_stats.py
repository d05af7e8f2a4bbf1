"""Kubelet polling. A stand-in answers the API server's proxy paths, and tests/node has a real kubelet."""

import asyncio

import pytest

from tests.support.kubelet import configz, filesystem, pod_stats, summary
from tests.support.objects import karpenter_node, node, of_deployment, pod
from tests.support.processes import eventually
from tests.support.standin import StandIn, reply

POLLING = ("--node-stats", "--node-stats-interval", "1s")
INODES = {"signal": "nodefs.inodesFree"}


@pytest.fixture
def kubelets(world):
    with StandIn(world.guest) as front:
        front.handlers["/stats/summary"] = reply(summary())
        front.handlers["/configz"] = reply(status=403)
        world.add_cluster(kubeconfig=front.kubeconfig())
        world.guest.apply(*karpenter_node("node-1"))
        yield front


def test_a_node_that_runs_out_of_inodes_names_the_workload(world, kubelets, serve):
    volumes = [{"name": "scratch", "emptyDir": {}}, {"name": "ram", "emptyDir": {"medium": "Memory"}}]
    world.guest.apply(
        *(pod(name, metadata=of_deployment("builder"), spec={"volumes": volumes}) for name in "ab")
    )
    kubelets.handlers["/configz"] = reply(configz(evictionHard={"nodefs.inodesFree": "5%"}))
    exporter = serve(*POLLING, "--eviction-hard", "nodefs.inodesFree<50%")
    series = exporter.expect("node_eviction_threshold_met", 0, severity="hard", **INODES)
    assert series.value("node_eviction_threshold", node="node-1", cluster_name="c1", **INODES) == 50_000

    pods = [pod_stats(name, rootfs=1000, logs=10, scratch=400_000, ram=7) for name in "ab"]
    kubelets.handlers["/stats/summary"] = reply(summary(*pods, nodefs=filesystem(inodes_free=100)))

    series = exporter.expect("node_eviction_threshold_met", 1, **INODES)
    assert series.value("node_signal_available", **INODES) == 100
    assert series.by("workload", "node_top_consumer", **INODES) == {"builder": 802_020}

    world.guest.delete(node("node-1"))
    exporter.expect("node_signal_available", None, **INODES)


def test_without_configz_thresholds_come_from_flags_or_are_absent(kubelets, serve):
    assert (
        not serve(*POLLING)
        .expect("node_signal_available", 600_000, **INODES)
        .select("node_eviction_threshold")
    )

    soft = (
        "--eviction-soft",
        "nodefs.inodesFree<70%",
        "--eviction-soft-grace-period",
        "nodefs.inodesFree=1s",
    )
    serve(*POLLING, *soft).expect("node_eviction_threshold_met", 1, severity="soft", **INODES)


def test_a_failing_kubelet_loses_its_series_and_is_counted(kubelets, serve):
    exporter = serve(*POLLING)
    exporter.expect("node_signal_available", 600_000, **INODES)

    kubelets.handlers["/stats/summary"] = reply({"node": "nonsense"})

    series = exporter.expect("node_signal_available", None, **INODES)
    assert series.value("exporter_kubelet_errors_total", endpoint="stats/summary", reason="garbled") >= 1


def test_hanging_kubelets_are_polled_a_few_at_a_time_and_delay_no_bill(world, kubelets, serve):
    hanging = []

    async def hang(request):
        hanging.append(request.path)
        await asyncio.Future()

    kubelets.handlers["/stats/summary"] = hang
    world.guest.apply(*(node(f"n{number}") for number in range(10)))
    exporter = serve(*POLLING)
    eventually(lambda: len(hanging) >= 4)

    world.guest.apply(*karpenter_node("new", 8))

    exporter.expect("cluster_vcpus", 12)
    assert len(hanging) == 4


def test_kubelets_are_left_alone_by_default(kubelets, serve):
    serve().expect("cluster_vcpus", 4)
    assert not [request for request in kubelets.requests if "/proxy/" in request.path]
