"""For tests that install the chart in a real API server, and run the exporter as its pods would be."""

import base64
import sys

import pytest
import trustme
import yaml

from tests.support import objects
from tests.support.alerts.rules import ROOT
from tests.support.chart import (
    NAMESPACE,
    RELEASE,
    Release,
)
from tests.support.kube import ADMIN_TOKEN, ApiServer
from tests.support.objects import owned_by, pod
from tests.support.processes import Process, eventually
from tests.support.programs import program

CLAIM = f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims/{RELEASE}-ledger"
HYPERSHIFT = "hypershift.openshift.io"
SERVICE = "kube-apiserver.clusters-c1.svc"
MONTH_END = {
    "prices": {"content": "{currency: USD, rates: [{from: 2025-01-01, cluster: {price: 1}}]}"},
    "close": {"enabled": True, "statements": {"existingClaim": "kept", "formats": ["json"]}},
    "backup": {"enabled": True, "existingClaim": "kept", "keep": 1},
}


@pytest.fixture
def release(world, tmp_path):
    world.management.ensure_namespace(NAMESPACE)
    release = Release(world, tmp_path)
    yield release
    release.helm("uninstall", "--ignore-not-found", RELEASE)
    world.management.delete(objects.volume_claim(f"{RELEASE}-ledger", "1Gi", namespace=NAMESPACE))


@pytest.fixture
def start_pod(start_exporter):
    """Start a pod's container, and wait until it is ready."""
    return lambda process, **options: process.start(start_exporter, wait=False, **options).wait_ready()


def token_controller(server, folder):
    """Fills in the Secrets of ServiceAccounts."""
    (folder / "controller.kubeconfig").write_text(server.kubeconfig(ADMIN_TOKEN))
    command = [
        program("kube-controller-manager"),
        f"--kubeconfig={folder / 'controller.kubeconfig'}",
        f"--service-account-private-key-file={server.folder / 'key.pem'}",
        "--controllers=serviceaccount-token",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    return Process(command, folder / "controller.log")


@pytest.fixture(scope="module")
def private_guest(shared_world, tmp_path_factory):
    """A second API server for the guest's data. As in HyperShift, the Service's name selects a certificate."""
    folder = tmp_path_factory.mktemp("private")
    root, pair = trustme.CA(), folder / "service.pem"
    root.issue_cert(SERVICE).private_key_and_cert_chain_pem.write_to_path(pair)
    with ApiServer(folder, shared_world.etcd, "guest", [f"--tls-sni-cert-key={pair},{pair}"]) as server:
        config = yaml.safe_load(server.kubeconfig(server="https://api.c1.hypershift.local:6443"))
        authority = base64.b64encode(root.cert_pem.bytes()).decode()
        config["clusters"][0]["cluster"]["certificate-authority-data"] = authority
        server.admin_kubeconfig = yaml.safe_dump(config)
        yield server.wait_ready()


def add_private_cluster(world, guest, **options):
    world.add_cluster(kubeconfig=guest.admin_kubeconfig, **options)
    world.management.apply(
        objects.secret("admin-kubeconfig", "clusters-c1", kubeconfig=guest.admin_kubeconfig)
    )


def with_service(guest, port):
    """The exporter's command, where the guest's Service is the only name that resolves."""
    return [sys.executable, "-P", ROOT / "tests/support/cluster_dns.py", f"{SERVICE}:{port}", guest.port]


def one_of_each_workload_kind(namespace="default"):
    kinds = ("ReplicaSet", "ReplicationController", "Job", "VirtualMachineInstance")
    return [pod(kind.lower(), namespace=namespace, metadata=owned_by(kind, "owner")) for kind in kinds]


def assert_reads_everything(exporter, plane):
    exporter.expect("exporter_objects", 0, plane=plane, kind="VirtualMachineInstance")
    for kind in (
        "ReplicaSet",
        "ReplicationController",
        "Job",
        "Service",
        "PersistentVolumeClaim",
        "ResourceClaim",
        "Pod",
    ):
        eventually(
            lambda kind=kind: bool(exporter.scrape().select("exporter_objects", plane=plane, kind=kind))
        )
    assert not exporter.scrape().select("exporter_watch_errors_total")
