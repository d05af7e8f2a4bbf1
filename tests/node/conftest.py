import contextlib
import tempfile

import pytest

from tests.node import downloads, sandbox
from tests.node.cluster import NODE, Cluster
from tests.node.images import Builder
from tests.node.release import RunningRelease
from tests.support import objects
from tests.support.alerts.rules import ROOT

collect_ignore_glob = [] if sandbox.is_inside() else ["test_*.py"]


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path_factory.mktemp("cluster", numbered=False), stack)
        with Builder() as builder:
            cluster.load(builder.busybox())
            cluster.load(builder.exporter(ROOT, "current"))
            cluster.load(builder.exporter(downloads.released_source(), "released"))
        yield cluster


@pytest.fixture(scope="session")
def vcpus(cluster):
    """Makes the node a Karpenter node of the hosted cluster c1, and gives the size that its kubelet reports."""
    vcpus = int(cluster.node()["status"]["capacity"]["cpu"])
    kubeconfig = cluster.guest.wait_ready().kubeconfig()
    cluster.management.apply(
        objects.secret("c1-admin-kubeconfig", "clusters", kubeconfig=kubeconfig),
        objects.secret("admin-kubeconfig", "clusters-c1", kubeconfig=kubeconfig),
        objects.node_claim("claim-1", vcpus, node=NODE),
        objects.hosted_cluster(karpenter=True),
    )
    return vcpus


@pytest.fixture
def release(cluster, vcpus):
    """With an empty volume for its claim. Only root may write there until the kubelet applies `fsGroup`."""
    on_the_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}
    volume = {
        "capacity": {"storage": "10Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": tempfile.mkdtemp(dir="/var/lib")},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_the_node]}]}},
    }
    body = {"metadata": {"generateName": "ledger-"}, "spec": volume}
    cluster.management.request("POST", "/api/v1/persistentvolumes", body)
    release = RunningRelease(cluster)
    yield release
    release.uninstall()
