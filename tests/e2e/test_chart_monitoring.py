"""A real Prometheus scrapes the installed exporter, and nobody else gets in."""

import json
import time
import urllib.error

import pytest
import trustme

from tests.support import objects
from tests.support.chart import CHART, NAMESPACE, RELEASE, ROUTABLE_GROUPS, helm, secret_data
from tests.support.crds import open_crd
from tests.support.installed_chart import (
    HYPERSHIFT,
    add_private_cluster,
    private_guest,
    release,
    start_pod,
    token_controller,
    with_service,
)
from tests.support.kube import ADMIN_TOKEN, KubeError
from tests.support.objects import node, node_pool, pod
from tests.support.processes import eventually, run_command
from tests.support.prometheus import Prometheus

__all__ = ["private_guest", "release", "start_pod"]

MONITORING = [
    open_crd("monitoring.coreos.com", "v1", kind, f"{kind.lower()}s")
    for kind in ("ServiceMonitor", "PrometheusRule")
]
SAMPLE_LIMIT = 300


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
