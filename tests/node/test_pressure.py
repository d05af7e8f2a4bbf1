"""A real kubelet runs out of inodes."""

import os

import pytest

from tests.node.cluster import KUBELET_ROOT, NODE, conditions
from tests.node.images import BUSYBOX
from tests.support.chart import CHART
from tests.support.processes import eventually

SIGNAL = {"signal": "nodefs.inodesFree", "node": NODE}
# A pod also has the folder of its emptyDir, its log and the files of its token.
OTHER_INODES_OF_A_POD = 20


def deployment(name):
    container = {
        "name": "app",
        "image": BUSYBOX,
        "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
    }
    spec = {"hostNetwork": True, "containers": [container], "volumes": [{"name": "scratch", "emptyDir": {}}]}
    labels = {"app": name}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        },
    }


@pytest.fixture
def add_files(cluster):
    """Starts two workloads, and gives a function that makes one of them create files in its emptyDir."""

    def add_files(workload, count):
        script = f"cd $(mktemp -d -p /scratch) && seq {count - 1} | xargs touch"
        result = cluster.kubectl("exec", f"deployment/{workload}", "--", "busybox", "sh", "-c", script)
        assert result.returncode == 0, result.stderr

    workloads = [deployment("builder"), deployment("bystander")]
    cluster.management.apply(*workloads)
    assert cluster.kubectl("wait", "--for=condition=Available", "deployments", "--all").returncode == 0
    yield add_files
    cluster.management.delete(*workloads)


def test_the_threshold_the_culprit_and_the_eviction_reach_the_metrics(cluster, release, add_files):
    release.install(CHART, "current", guests={"nodeStats": True}, extraArgs=["--node-stats-interval=1s"])

    def expect_inodes(**created):
        def check():
            series = release.scrape()
            used = series.by("workload", "node_top_consumer", workload_kind="Deployment", **SIGNAL)
            for workload, count in created.items():
                assert count <= used[workload] <= count + OTHER_INODES_OF_A_POD, used
            assert series.value("node_signal_available", **SIGNAL) == os.statvfs(KUBELET_ROOT).f_ffree
            return series

        return eventually(check, interval=0.5)

    add_files("bystander", 500)
    add_files("builder", 9000)
    series = expect_inodes(builder=9000, bystander=500)
    assert series.value("node_signal_capacity", **SIGNAL) == 20_000
    assert series.by("severity", "node_eviction_threshold", **SIGNAL) == {"hard": 1000, "soft": 6000}
    assert series.by("severity", "node_eviction_threshold_met", **SIGNAL) == {"hard": 0, "soft": 0}
    assert not series.total("workload_evicted_pods")
    assert conditions(cluster.node())["DiskPressure"] == "False"

    add_files("builder", 7000)
    series = release.expect("node_eviction_threshold_met", 1, severity="soft", **SIGNAL)
    assert series.value("node_eviction_threshold_met", severity="hard", **SIGNAL) == 0
    expect_inodes(builder=16_000, bystander=500)
    eventually(lambda: conditions(cluster.node())["DiskPressure"] == "True")

    evictions = {"plane": "guest", "resource": "inodes"}
    release.expect("workload_evicted_pods", 1, timeout=90, workload="builder", **evictions)
    series = release.expect("node_eviction_threshold_met", 0, severity="soft", **SIGNAL)
    assert series.by("workload", "workload_evicted_pods", **evictions) == {"builder": 1}
    [evicted] = cluster.management.items("/api/v1/pods?fieldSelector=status.phase=Failed")
    assert (evicted["metadata"]["labels"]["app"], evicted["status"]["reason"]) == ("builder", "Evicted")
    assert not series.select("exporter_kubelet_errors_total")
