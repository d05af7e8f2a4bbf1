"""Installing, upgrading and uninstalling the chart in a real API server."""

import json

import pytest
import trustme

from exporter.model.kinds import MACHINE_KINDS
from tests.support import objects
from tests.support.chart import CHART, NAMESPACE, OIDC, RELEASE, helm, job_pod_of, secret_data
from tests.support.crds import crd
from tests.support.installed_chart import (
    CLAIM,
    HYPERSHIFT,
    MONTH_END,
    add_private_cluster,
    assert_reads_everything,
    one_of_each_workload_kind,
    private_guest,
    release,
    start_pod,
    with_service,
)
from tests.support.kube import KubeError
from tests.support.objects import node_pool
from tests.support.postgres import Postgres
from tests.support.processes import eventually, run_command
from tests.support.releases import tree_of

__all__ = ["private_guest", "release", "start_pod"]


def test_a_plain_install_bills_a_private_cluster_and_keeps_its_ledger_when_uninstalled(
    world, private_guest, release, start_pod
):
    add_private_cluster(world, private_guest, karpenter=True)
    world.management.apply(objects.secret("etcd-client-tls", "clusters-c1", key="private"))
    world.management.apply(
        node_pool(size="i3.metal"), objects.size_config({"i3.metal": "72"}), *one_of_each_workload_kind()
    )
    world.guest.apply(*objects.karpenter_node("k1", 4))

    notes = release.install()

    assert "No ServiceMonitor was made" in notes
    assert "ADMIN kubeconfig" in notes
    [process] = release.pods()
    exporter = start_pod(process, command=with_service(private_guest, 6443))
    exporter.expect("cluster_vcpus", 148)
    token = world.management.token(NAMESPACE, RELEASE)
    for path in (
        "clusters-c1/secrets/etcd-client-tls",
        "clusters/secrets/c1-admin-kubeconfig",
        "clusters-c1/secrets",
    ):
        with pytest.raises(KubeError, match="HTTP 403"):
            world.management.request("GET", f"/api/v1/namespaces/{path}", token=token)
    assert_reads_everything(exporter, "management")
    assert release.may("get", "namespaces", "kube-system", "kube-system")
    assert not release.may("list", "namespaces")
    for probe in ("livenessProbe", "readinessProbe"):
        assert exporter.get(process.container[probe]["httpGet"]["path"]) == b"ok\n"
    assert exporter.terminate() == 0
    assert run_command("ledger", "verify", env=process.env).returncode == 0

    uid = world.management.request("GET", CLAIM)["metadata"]["uid"]
    release.helm("uninstall", RELEASE)
    release.install()
    assert world.management.request("GET", CLAIM)["metadata"]["uid"] == uid


def test_an_upgrade_keeps_the_certificate_and_refuses_a_name_that_would_leave_the_ledger_behind(
    world, release, tmp_path
):
    release.install()
    certificate = secret_data(world.management, f"{RELEASE}-self-signed")
    release.install(logLevel="debug")
    assert secret_data(world.management, f"{RELEASE}-self-signed") == certificate

    upgrade = ("--kubeconfig", world.kubeconfig, "upgrade", RELEASE, CHART)
    refused = helm(tmp_path, *upgrade, values={"fullnameOverride": "meter"})

    assert f"set ledger.volume.existingClaim={RELEASE}-ledger" in refused.stderr
    release.install(fullnameOverride="1st.meter", ledger={"volume": {"existingClaim": f"{RELEASE}-ledger"}})
    [service] = world.management.items(f"/api/v1/namespaces/{NAMESPACE}/services")
    assert service["metadata"]["name"] == "x1st-meter"


def test_the_restricted_pod_security_standard_admits_the_pod(world, release):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    world.management.patch(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
        {"metadata": {"labels": labels}},
    )
    oidc = OIDC | {"ca": trustme.CA().cert_pem.bytes().decode()}
    release.install(
        extraContainers=[{"name": "sidecar", "image": "localhost/sidecar"}], oidc=oidc, **MONTH_END
    )
    [deployment] = release.items("apps/v1", "deployments")
    spec = deployment["spec"]["template"]["spec"]

    def create(**changes):
        body = {"metadata": {"name": "exporter"}, "spec": spec | changes}
        return world.management.request("POST", f"/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All", body)

    assert create()["kind"] == "Pod"
    jobs = [job_pod_of(job)["spec"] for job in release.items("batch/v1", "cronjobs")]
    assert [create(**job)["kind"] for job in jobs] == ["Pod"] * 2
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        create(securityContext={})


@pytest.fixture
def machine_crds(world):
    definitions = [crd("Machine"), crd("AWSMachine")]
    world.management.apply(*definitions)
    yield
    world.management.delete(*definitions)
    eventually(lambda: "cluster.x-k8s.io" not in json.dumps(world.management.request("GET", "/apis")))


def machine_without_node(name):
    metadata = {"name": name, "namespace": "clusters-c1"}
    infrastructure = {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "AWSMachine", "name": name}
    yield {
        "apiVersion": "cluster.x-k8s.io/v1beta2",
        "kind": "Machine",
        "metadata": metadata | {"annotations": {f"{HYPERSHIFT}/nodePool": "clusters/workers"}},
        "spec": {
            "clusterName": "c1",
            "bootstrap": {"dataSecretName": "user-data"},
            "infrastructureRef": infrastructure,
            "providerID": f"aws:///us-east-1a/{name}",
        },
        "status": {"phase": "Provisioned"},
    }
    yield {
        "apiVersion": f"{infrastructure['apiGroup']}/v1beta2",
        "kind": "AWSMachine",
        "metadata": metadata,
        "spec": {"instanceType": "m5.4xlarge"},
        "status": {"instanceState": "running"},
    }


@pytest.mark.usefixtures("machine_crds")
def test_a_release_that_is_upgraded_with_its_old_values_is_checked_against_machines(
    world, release, start_pod
):
    world.add_cluster()
    world.management.apply(node_pool(replicas=0), *machine_without_node("i-1"))
    values = {"namespaces": ["clusters"], "guests": {"enabled": False}, "workloads": "none"}
    release.helm("install", RELEASE, tree_of("0.2.0") / "deploy/chart", values=values)

    release.helm("upgrade", RELEASE, CHART, "--reset-then-reuse-values", "--set=transitionLimit=1s")

    for kind in MACHINE_KINDS:
        verbs = ("list", "watch", "get", "patch", "delete")
        assert [verb for verb in verbs if release.may(verb, kind.plural, group=kind.group)] == [
            "list",
            "watch",
        ]
    [process] = release.pods()
    series = start_pod(process).expect("cluster_unbilled_vcpus", 16, component="nodepools")
    assert series.by("witness", "cluster_witness_up") == {"machines": 1}
    assert not series.select("exporter_watch_errors_total")


def test_an_upgrade_to_shards_and_replicas_serves_and_records_every_cluster(world, release, start_exporter):
    names = [f"c{number}" for number in range(6)]
    for name in names:
        world.add_cluster(name, status_vcpus=4)
    release.install()
    with Postgres() as postgres:
        world.management.apply(objects.secret("ledger", NAMESPACE, url=postgres.fresh_database()))
        ledger = {"postgresql": {"secretName": "ledger"}}

        release.install(shards=2, replicas=2, ledger=ledger, guests={"enabled": False}, workloads="none")

        processes = release.pods()
        exporters = [process.start(start_exporter, wait=False) for process in processes]
        first, its_twin, second, seconds_twin = (
            exporter.wait_ready().scrape().by("name", "cluster_vcpus") for exporter in exporters
        )
        assert (first, second) == (its_twin, seconds_twin)
        assert first
        assert second
        assert sorted([*first, *second]) == names
        for exporter in exporters:
            eventually(lambda exporter=exporter: exporter.scrape().value("exporter_ledger_writes_total") > 0)
        assert run_command("ledger", "verify", env=processes[0].env).returncode == 0
    assert world.management.request("GET", CLAIM)
