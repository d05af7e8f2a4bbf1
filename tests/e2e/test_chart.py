"""The chart, installed by Helm in a real API server, and the exporter run as its pods would be."""

import base64
import json
import os
import subprocess
import sys
import time
import urllib.error
from functools import partial
from pathlib import Path

import pytest
import trustme
import yaml

from exporter.model.kinds import MACHINE_KINDS
from tests.support import objects
from tests.support.alerts.rules import ROOT
from tests.support.chart import (
    CHART,
    NAMESPACE,
    RELEASE,
    ROUTABLE_GROUPS,
    Release,
    helm,
    job_pod_of,
    secret_data,
)
from tests.support.clock import clock_from
from tests.support.crds import crd, open_crd
from tests.support.exporter import Console
from tests.support.kube import ADMIN_TOKEN, ApiServer, KubeError
from tests.support.objects import node, node_pool, owned_by, pod
from tests.support.postgres import Postgres
from tests.support.processes import Process, eventually, run_command
from tests.support.programs import program
from tests.support.prometheus import Prometheus
from tests.support.proxy import HttpProxy
from tests.support.releases import tree_of
from tests.unit.ledger.helpers import APRIL, DAY, JUNE, MAY, Ledger, reading

MONITORING = [
    open_crd("monitoring.coreos.com", "v1", kind, f"{kind.lower()}s")
    for kind in ("ServiceMonitor", "PrometheusRule")
]
CLAIM = f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims/{RELEASE}-ledger"
HYPERSHIFT = "hypershift.openshift.io"
SAMPLE_LIMIT = 300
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


def test_usage_is_recorded_while_the_price_config_map_is_missing(world, release, start_pod):
    world.add_cluster(status_vcpus=4)
    release.install(prices={"configMapName": "mine"}, guests={"enabled": False}, workloads="none")
    [process] = release.pods()

    exporter = start_pod(process)

    exporter.expect("exporter_prices_up", 0)
    eventually(lambda: exporter.scrape().value("exporter_ledger_writes_total") > 0)
    prices = {"prices.yaml": "{currency: EUR, rates: [{from: 2025-01-01, cluster: {price: 0.10}}]}"}
    metadata = {"name": "mine", "namespace": NAMESPACE}
    world.management.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": prices})
    process.sync_volumes()
    exporter.expect("cluster_hourly_charge", 0.1)


def test_selected_namespaces_on_ibm_cloud_are_reached_without_a_right_to_their_secrets(
    world, private_guest, release, start_pod
):
    add_private_cluster(world, private_guest, platform="IBMCloud")
    world.guest.apply(*objects.karpenter_node("k1", 4))

    release.install(namespaces=["clusters"], workloads="none")

    [process] = release.pods()
    start_pod(process, command=with_service(private_guest, 2040)).expect("cluster_vcpus", 4)
    assert not release.may("get", "secrets", "clusters", "pull-secret")


def test_the_restricted_pod_security_standard_admits_the_pod(world, release):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    world.management.patch(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
        {"metadata": {"labels": labels}},
    )
    release.install(extraContainers=[{"name": "sidecar", "image": "localhost/sidecar"}], **MONTH_END)
    [deployment] = release.items("apps/v1", "deployments")
    spec = deployment["spec"]["template"]["spec"]

    def create(**changes):
        body = {"metadata": {"name": "exporter"}, "spec": spec | changes}
        return world.management.request("POST", f"/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All", body)

    assert create()["kind"] == "Pod"
    jobs = [job_pod_of(each)["spec"] for each in release.items("batch/v1", "cronjobs")]
    assert [create(**job)["kind"] for job in jobs] == ["Pod"] * 2
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        create(securityContext={})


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

    release.helm("upgrade", RELEASE, CHART, "--reuse-values", "--set=transitionLimit=1s")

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


@pytest.mark.usefixtures("within_one_month")
def test_prices_reach_the_exporter_and_a_console_that_can_read_no_cluster_and_change_without_a_restart(
    world, release, start_exporter, tmp_path
):
    world.add_cluster(status_vcpus=4)
    prices = "currency: EUR\nrates: [{from: 2025-01-01, cluster: {price: 0.10}}]  # {{ not a template }}\n"
    values = {
        "ledger": {"postgresql": {"secretName": "ledger"}},
        "guests": {"enabled": False},
        "workloads": "none",
        "console": {
            "enabled": True,
            "postgresql": {"secretName": "ledger", "secretKey": "reader"},
            "ingress": {"enabled": True, "host": "billing.example", "tlsSecretName": "billing"},
        },
    }

    def generations():
        return [each["metadata"]["generation"] for each in release.items("apps/v1", "deployments")]

    with Postgres("fsync=off") as postgres:
        url = postgres.fresh_database()
        read_only = f"{url}?options=-cdefault_transaction_read_only%3Don"
        world.management.apply(objects.secret("ledger", NAMESPACE, url=url, reader=read_only))
        release.install(prices={"content": prices}, **values)
        serving, showing = release.pods()
        assert showing.env["HYPERSHIFT_EXPORTER_LEDGER"] == read_only
        assert not release.may("list", "hostedclusters", group=HYPERSHIFT, account=f"{RELEASE}-console")
        exporter = serving.start(start_exporter, wait=False)
        with showing.start(partial(Console, tmp_path), "console") as console:

            def shown():
                path = f"/api/v1/report?period={time.strftime('%Y-%m', time.gmtime())}"
                report = json.loads(console.get(path))
                return [each["total"] for each in report["accounts"]]

            exporter.wait_ready().expect("account_month_charge", 0.1, currency="EUR")
            eventually(lambda: shown() == ["0.10"])
            with pytest.raises(urllib.error.HTTPError, match="401"):
                console.get("/accounts", headers={})

            before = generations()
            release.install(prices={"content": prices.replace("0.10", "0.30")}, **values)
            serving.sync_volumes()
            showing.sync_volumes()

            exporter.expect("cluster_hourly_charge", 0.3)
            eventually(lambda: shown() == ["0.30"])
            assert generations() == before
    [ingress] = release.items("networking.k8s.io/v1", "ingresses")
    backend = ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]
    service = world.management.request("GET", f"/api/v1/namespaces/{NAMESPACE}/services/{backend['name']}")
    [port] = service["spec"]["ports"]
    assert backend["port"]["name"] == port["name"]
    assert port["targetPort"] == showing.container["ports"][0]["name"]


@pytest.fixture
def monitoring_crds(world, release):
    world.management.apply(*MONITORING)
    yield
    release.helm("uninstall", RELEASE)
    world.management.delete(*MONITORING)
    eventually(lambda: "monitoring.coreos.com" not in json.dumps(world.management.request("GET", "/apis")))


def prometheus_for(world, release, exporter, folder):
    """Configured as the Prometheus Operator would do it from the release's ServiceMonitor and PrometheusRule."""

    def resolve(reference):
        return eventually(lambda: secret_data(world.management, reference["name"])[reference["key"]])

    [rule] = release.items("monitoring.coreos.com/v1", "prometheusrules")
    [monitor] = release.items("monitoring.coreos.com/v1", "servicemonitors")
    [service] = world.management.items(f"/api/v1/namespaces/{NAMESPACE}/services")
    assert rule["spec"]["groups"] == ROUTABLE_GROUPS
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    (folder / "rules.json").write_text(json.dumps(rule["spec"]))
    jobs = []
    for endpoint in monitor["spec"]["endpoints"]:
        assert endpoint["port"] == service["spec"]["ports"][0]["name"]
        tls = endpoint["tlsConfig"]
        (folder / "ca.crt").write_text(resolve(tls["ca"]["secret"]))
        target_labels = {"job": service["metadata"]["name"], "namespace": NAMESPACE}
        job = {
            "job_name": endpoint["path"],
            "metrics_path": endpoint["path"],
            "scheme": endpoint["scheme"],
            "honor_labels": endpoint["honorLabels"],
            "tls_config": {"ca_file": str(folder / "ca.crt"), "server_name": tls["serverName"]},
            "authorization": {"credentials": resolve(endpoint["authorization"]["credentials"])},
            "relabel_configs": [
                {"source_labels": step["sourceLabels"], "target_label": step["targetLabel"]}
                for step in endpoint["relabelings"]
            ],
            "sample_limit": SAMPLE_LIMIT,
            "static_configs": [{"targets": [exporter.address], "labels": target_labels}],
        }
        jobs.append(job)
    config = {"scrape_configs": jobs, "rule_files": [str(folder / "rules.json")]}
    return Prometheus(folder / "prometheus", config=config)


def status_of(exporter, path, token):
    try:
        exporter.get(path, {"Authorization": f"Bearer {token}"} if token else {})
    except urllib.error.HTTPError as error:
        with error:
            return error.code
    return 200


def values_of(prometheus, query, label=None):
    return {labels.get(label): value for labels, value in prometheus.query(query)}


@pytest.mark.usefixtures("monitoring_crds", "within_one_month")
def test_the_defaults_bill_a_live_fleet_for_prometheus_and_staff_and_let_nobody_else_in(
    world, private_guest, release, start_pod, tmp_path
):
    api = world.management
    add_private_cluster(world, private_guest, karpenter=True)
    api.apply(node_pool(replicas=2))
    world.guest.apply(node("w1", pool="workers"), node("w2", pool="workers"), pod("web"))
    world.guest.apply(*objects.karpenter_node("k1", 16))
    vcpus = 2 * 4 + 16
    undecided = helm(tmp_path, "--kubeconfig", world.kubeconfig, "install", RELEASE, CHART)
    assert "set shadow to true or false" in undecided.stderr

    with token_controller(api, tmp_path):
        notes = release.install(shadow=True)
        scraper = eventually(lambda: secret_data(api, f"{RELEASE}-scraper")["token"])
    [process] = release.pods()
    exporter = start_pod(process, command=with_service(private_guest, 6443))

    with prometheus_for(world, release, exporter, tmp_path) as prometheus:
        total = "fleet:hypershift_cluster_vcpus:sum"
        eventually(lambda: values_of(prometheus, total) == {None: vcpus})
        eventually(lambda: bool(prometheus.query('hypershift_workload_pods{plane="guest"}')))
        assert values_of(prometheus, "hypershift_shadow_cluster_vcpus", "namespace") == {"clusters": vcpus}
        assert not prometheus.query("hypershift_cluster_vcpus")

        # A tenant's workloads trip the sample limit, and its bill still follows.
        sized = objects.container(requests={"cpu": "1", "memory": "1Gi"})
        world.guest.apply(*(pod(f"flood-{number}", sized) for number in range(SAMPLE_LIMIT // 3)))
        scraped = {"/metrics/billing": 1, "/metrics/workloads": 0}
        eventually(lambda: values_of(prometheus, "up", "metrics_path") == scraped)
        world.guest.apply(*objects.karpenter_node("k2", 8))
        eventually(lambda: values_of(prometheus, total) == {None: vcpus + 8})
        failing = 'ALERTS{alertname="HyperShiftWorkloadScrapeFailing"}'
        eventually(lambda: values_of(prometheus, failing, "namespace") == {NAMESPACE: 1})

    staff_role = f"{NAMESPACE}:{RELEASE}:accounts"
    assert f"--clusterrole {staff_role}" in notes
    callers = {
        "anonymous": None,
        "mistyped": "no-such-token",
        "any pod": api.account("any-pod", []),
        "the exporter": api.token(NAMESPACE, RELEASE),
        "prometheus": scraper,
        "staff": api.account("staff", []),
    }
    binding = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "billing-staff"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": staff_role},
        "subjects": [{"kind": "ServiceAccount", "name": "staff", "namespace": "default"}],
    }
    api.apply(binding)
    month = time.strftime("%Y-%m", time.gmtime())
    report = f"/api/v1/report?period={month}"
    eventually(lambda: status_of(exporter, report, callers["staff"]) == 200)
    paths = ("/metrics", "/metrics/billing", "/metrics/workloads", "/", report)
    assert {
        name: [status_of(exporter, path, token) for path in paths] for name, token in callers.items()
    } == {
        "anonymous": [401] * 5,
        "mistyped": [401] * 5,
        "any pod": [403] * 5,
        "the exporter": [403] * 5,
        "prometheus": [200, 200, 200, 403, 403],
        "staff": [403, 403, 403, 200, 200],
    }
    with pytest.raises(KubeError, match="HTTP 403"):
        api.request("GET", f"/apis/{HYPERSHIFT}/v1beta1/hostedclusters", token=scraper)

    assert exporter.terminate() == 0
    recorded = run_command("report", f"--period={month}", "--format=json", env=process.env)
    [usage] = json.loads(recorded.stdout)["clusters"]
    seconds = usage["observed_seconds"]
    assert 0 < vcpus * seconds <= usage["vcpu_seconds"] <= (vcpus + 8) * usage["cluster_seconds"]
    assert scraper not in exporter.log


@pytest.mark.usefixtures("monitoring_crds")
def test_prometheus_can_scrape_with_a_given_certificate_and_token(world, release, start_pod, tmp_path):
    world.add_cluster()
    authority = trustme.CA()
    issued = authority.issue_cert(f"{RELEASE}.{NAMESPACE}.svc", "127.0.0.1")
    pems = {
        "tls.crt": issued.cert_chain_pems[0],
        "tls.key": issued.private_key_pem,
        "ca.crt": authority.cert_pem,
    }
    world.management.apply(
        objects.secret("tls", NAMESPACE, **{key: pem.bytes().decode() for key, pem in pems.items()}),
        objects.secret("scraper", NAMESPACE, bearer="open-sesame"),
    )
    token = {"secretName": "scraper", "secretKey": "bearer"}
    notes = release.install(shadow=False, openshift=True, tls={"secretName": "tls"}, authToken=token)
    assert "until user-workload monitoring is on" in notes
    [process] = release.pods()
    exporter = start_pod(process)

    with prometheus_for(world, release, exporter, tmp_path) as prometheus:
        eventually(lambda: bool(prometheus.query('hypershift_cluster_vcpus{namespace="clusters"}')))

    probe = process.container["livenessProbe"]["httpGet"]
    assert (probe["scheme"], status_of(exporter, probe["path"], None)) == ("HTTPS", 200)
    assert [status_of(exporter, "/metrics", token) for token in (None, ADMIN_TOKEN)] == [401, 401]
    assert not release.may("create", "tokenreviews", group="authentication.k8s.io")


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


def record_april(job, until=APRIL.end):
    ledger = Ledger(job.env["HYPERSHIFT_EXPORTER_LEDGER"])
    ledger.write(reading(), APRIL.start, until)
    ledger.write(reading(), MAY.start, MAY.start + DAY, departed=True)
    ledger.database.close()


def run_job(job, moment):
    with clock_from(moment):
        result = job.run()
    assert "Traceback" not in result.stderr, result.stderr
    return result


def test_a_release_upgraded_with_its_old_values_closes_and_backs_up_a_month(world, release, tmp_path):
    kept, due = tmp_path / "claims/kept", APRIL.end + 3 * DAY + 600
    values = {"guests": {"enabled": False}, "workloads": "none"}
    release.helm("install", RELEASE, tree_of("0.2.0") / "deploy/chart", values=values)
    release.helm("upgrade", RELEASE, CHART, "--reuse-values", values=MONTH_END)
    close, backup = map(release.jobs().get, ("close", "backup"))
    record_april(close)

    early = run_job(close, due - DAY)
    assert (early.returncode, json.loads(early.stdout)["status"], list(kept.iterdir())) == (0, "not_due", [])

    assert [run_job(job, due).returncode for job in (close, backup)] == [0, 0]
    [file] = (kept / "statements").iterdir()
    written = file.read_text()
    assert (json.loads(written)["status"], json.loads(written)["accounts"][0]["total"]) == (
        "closed",
        "720.00",
    )
    assert len(list((kept / "backups").iterdir())) == 1
    assert "--keep=1" in backup.container["args"]
    file.unlink()
    assert run_job(close, due + DAY).returncode == 0
    assert file.read_text() == written

    passing_over = run_job(close, JUNE.end + 4 * DAY)
    assert (passing_over.returncode, list((kept / "statements").iterdir())) == (1, [file])
    assert "2025-05 is still open" in passing_over.stderr


def test_on_postgresql_a_month_is_closed_with_its_gap_deferred_and_backed_up(world, release, tmp_path):
    kept, due = tmp_path / "claims/kept", APRIL.end + 4 * DAY
    with Postgres() as postgres:
        world.management.apply(objects.secret("ledger", NAMESPACE, url=postgres.fresh_database()))
        deferring = {"close": {"enabled": True, "deferGaps": True}}
        release.install(**MONTH_END | deferring, ledger={"postgresql": {"secretName": "ledger"}})
        jobs = release.jobs()
        record_april(jobs["close"], until=APRIL.end - DAY)

        assert [run_job(job, due).returncode for job in jobs.values()] == [0, 0]
    assert sorted(file.parent.name for file in kept.glob("*/*")) == ["backups"]
