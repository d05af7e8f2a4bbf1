"""How the installed exporter reaches guests, and that its rights go no further."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support import objects
from tests.support.alerts.rules import ROOT
from tests.support.chart import NAMESPACE, RELEASE
from tests.support.crds import crd
from tests.support.installed_chart import (
    HYPERSHIFT,
    SERVICE,
    add_private_cluster,
    assert_reads_everything,
    one_of_each_workload_kind,
    private_guest,
    release,
    start_pod,
    token_controller,
    with_service,
)
from tests.support.kube import ADMIN_TOKEN
from tests.support.objects import node, node_pool
from tests.support.processes import eventually, run_command
from tests.support.programs import program
from tests.support.proxy import HttpProxy

__all__ = ["private_guest", "release", "start_pod"]


def test_selected_namespaces_on_ibm_cloud_are_reached_without_a_right_to_their_secrets(
    world, private_guest, release, start_pod
):
    add_private_cluster(world, private_guest, platform="IBMCloud")
    world.guest.apply(*objects.karpenter_node("k1", 4))

    release.install(namespaces=["clusters"], workloads="none")

    [process] = release.pods()
    start_pod(process, command=with_service(private_guest, 2040)).expect("cluster_vcpus", 4)
    assert not release.may("get", "secrets", "clusters", "pull-secret")


@pytest.mark.parametrize(
    ("values", "readable"),
    [
        ({}, {"clusters/admin-kubeconfig", "other/admin-kubeconfig"}),
        ({"guests": {"enabled": False}}, set()),
        ({"namespaces": ["clusters"]}, {"clusters/admin-kubeconfig", "other/admin-kubeconfig"}),
        ({"namespaces": ["clusters"], "guests": {"secret": "reader"}}, {"clusters/reader"}),
        ({"guests": {"secret": "other/{id}"}}, {"other/admin-kubeconfig", "other/reader"}),
        ({"guests": {"secret": "{control_plane_namespace}/reader"}}, {"clusters/reader", "other/reader"}),
    ],
)
def test_rights_go_only_as_far_as_the_values_need(world, release, values, readable):
    for namespace in ("clusters", "other"):
        world.management.ensure_namespace(namespace)

    release.install(workloads="none", **values)

    eventually(lambda: release.may("watch", "nodepools", "clusters", group=HYPERSHIFT))
    names = ("admin-kubeconfig", "reader")
    secrets = {f"{namespace}/{name}" for namespace in ("clusters", "other") for name in names}
    assert {secret for secret in secrets if release.may("get", "secrets", *secret.split("/"))} == readable
    for verb, resource in (
        ("list", "secrets"),
        ("list", "pods"),
        ("list", "configmaps"),
        ("get", "nodes/proxy"),
    ):
        assert not release.may(verb, resource, "clusters")


def test_without_guests_the_selected_namespaces_are_billed_from_status(world, release, start_pod):
    for namespace in ("one", "two", "unselected"):
        world.add_cluster(namespace, namespace, status_vcpus=4)
    release.install(namespaces=["one", "two"], guests={"enabled": False}, shadow=True)
    [process] = release.pods()

    series = start_pod(process).scrape()

    assert series.by("name", "shadow_cluster_vcpus") == {"one": 4, "two": 4}
    assert not series.select("exporter_watch_errors_total")
    audit = json.loads(run_command("audit", "--format", "json", env=process.env).stdout)
    assert [cluster["name"] for cluster in audit["clusters"]] == ["one", "two"]


def test_the_read_only_guest_identity_is_enough(world, release, start_pod, tmp_path):
    admin = tmp_path / "guest.kubeconfig"
    admin.write_text(world.guest.kubeconfig(ADMIN_TOKEN))
    env = {
        "HOME": str(tmp_path),
        "PATH": f"{Path(program('kubectl')).parent}{os.pathsep}{os.environ['PATH']}",
    }
    with token_controller(world.guest, tmp_path):
        kubeconfig = subprocess.check_output(
            [ROOT / "deploy/guest/create-reader.sh", admin], env=env, text=True
        )
    assert ADMIN_TOKEN not in kubeconfig
    world.add_cluster(karpenter=True)
    world.management.apply(
        node_pool(replicas=0), objects.secret("clusters-c1", "readers", kubeconfig=kubeconfig)
    )
    world.guest.apply(crd("VirtualMachineInstance"))
    world.guest.apply(
        node("w1", pool="workers"), *objects.karpenter_node("k1", 8), *one_of_each_workload_kind()
    )

    release.install(
        guests={"secret": "readers/{namespace}-{name}", "nodeStats": True},
        allocationLabels=["team", "a.test/b"],
    )

    [process] = release.pods()
    exporter = start_pod(process)
    exporter.expect("cluster_vcpus", 12)
    assert_reads_everything(exporter, "guest")
    assert exporter.scrape().select("workload_labels", plane="guest", label_team="", label_a_test_b="")
    world.guest.delete(crd("VirtualMachineInstance"))
    assert not release.may("get", "secrets", "clusters", "c1-admin-kubeconfig")
    exporter.expect("exporter_kubelet_errors_total", 2, reason="forbidden")
    assert exporter.terminate() == 0

    def kubectl(*arguments):
        return subprocess.run(["kubectl", f"--kubeconfig={admin}", *arguments], env=env).returncode == 0

    assert kubectl("apply", "--filename", ROOT / "deploy/guest/node-stats.yaml")
    reader = f"--as=system:serviceaccount:{RELEASE}:reader"
    eventually(lambda: kubectl("auth", "can-i", "get", "nodes", "--subresource=proxy", reader))
    assert not kubectl("auth", "can-i", "list", "secrets", reader)


def test_a_proxy_from_a_secret_and_memory_limits_reach_the_exporter(world, private_guest, release, start_pod):
    add_private_cluster(world, private_guest, karpenter=True)
    world.guest.apply(*objects.karpenter_node("k1", 4))
    with HttpProxy(private_guest.port, login="me:pr0xy-pass") as proxy:
        world.management.apply(
            objects.secret("proxy", NAMESPACE, url=f"http://me:pr0xy-pass@{proxy.address}")
        )
        release.install(
            guests={"proxy": {"secretName": "proxy"}}, maxGuestMemory="64Mi", maxWorkloadMemory=2**28
        )
        [process] = release.pods()

        # Only the proxy knows the way to the Service's port.
        exporter = start_pod(process, command=with_service(private_guest, 1))

        series = exporter.expect("cluster_vcpus", 4)
    assert set(proxy.targets) == {f"{SERVICE}:6443"}
    assert "pr0xy-pass" not in release.helm("get", "all", RELEASE) + exporter.log + series.text
