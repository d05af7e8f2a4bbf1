"""What Helm makes of the chart, without a cluster."""

import json

import pytest
import yaml

from exporter import __version__
from exporter.cli.money import WORKER_MIB
from exporter.web.ledger_reader import DEFAULT_MEMORY, WORKERS
from tests.support.alerts.rules import ALERTS, GROUPS, ROOT
from tests.support.chart import CHART, RELEASE, container_of, environment_of, helm, of_kind, pod_of, render
from tests.support.dashboards import DASHBOARDS

POSTGRES = {"postgresql": {"secretName": "ledger"}}
CONSOLE = {"enabled": True}
ROUTE = {"route": {"enabled": True}}


def test_the_chart_passes_lint_and_has_the_exporters_version(tmp_path):
    result = helm(tmp_path, "lint", "--strict", CHART)

    assert result.returncode == 0, result.stdout
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__


def test_the_memory_limits_hold_the_server_with_all_its_workers_at_their_own_limits():
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    exporter, console = (
        1024 * int(each["resources"]["limits"]["memory"].removesuffix("Gi"))
        for each in (values, values["console"])
    )
    for_requests = 512 + WORKERS * DEFAULT_MEMORY // 2**20

    assert 768 + for_requests + WORKER_MIB <= exporter
    assert 128 + for_requests <= console


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicas": 2}, "set ledger.postgresql.secretName"),
        ({"shards": 2}, "set ledger.postgresql.secretName"),
        ({"ledger": POSTGRES | {"enabled": False}}, "ledger.enabled=false records nothing"),
        ({"ledger": POSTGRES | {"volume": {"existingClaim": "old"}}}, "in PostgreSQL or on a volume"),
        ({"guests": {"enabled": False, "nodeStats": True}}, "guests.enabled=false rules out"),
        ({"guests": {"enabled": False}, "workloads": "guests"}, "guests.enabled=false rules out"),
        ({"guests": {"enabled": False, "proxy": {"secretName": "p"}}}, "rules out guests.proxy"),
        ({"guests": {"proxy": {"url": "http://p.test", "secretName": "p"}}}, "only one of guests.proxy.url"),
        ({"guests": {"proxy": {"url": "me:s3cr3t@p.test"}}}, "put the URL in a Secret"),
        ({"guests": {"proxy": {"url": "https://p.test:3128"}}}, "must begin with http://"),
        ({"serviceMonitor": {"tlsConfig": {"serverName": "x"}}}, "without tls.secretName"),
        ({"serviceAccount": {"create": False}}, "needs serviceAccount.name"),
        ({"extraArgs": ["--shard=1/2"]}, "use the value shards"),
        ({"prometheusRule": {"enabled": True, "disabledAlerts": ["Typo"]}}, "there is no alert Typo"),
        ({"extraArgs": ["--allocation-label=team"]}, "use the value allocationLabels"),
        ({"allocationLabels": ["team"], "workloads": "none"}, "no effect with workloads=none"),
        ({"allocationLabels": ["team app"]}, "allocationLabels"),
        ({"prices": {"content": "a", "configMapName": "b"}}, "only one of prices.content"),
        ({"prices": {"content": {"currency": "USD"}}}, "must be the file's text"),
        ({"prices": {"configMapName": "b"}, "extraArgs": ["--prices=/p"]}, "use the value prices"),
        ({"console": CONSOLE}, "the console needs a ledger in PostgreSQL"),
        ({"console": CONSOLE | POSTGRES}, "would not show the exporter's ledger"),
        ({"console": ROUTE}, "no effect without console.enabled"),
        ({"console": CONSOLE | ROUTE, "ledger": POSTGRES}, "anybody could read every account's charges"),
        (
            {"console": CONSOLE | {"allowAnonymous": True, "ingress": {"enabled": True}}, "ledger": POSTGRES},
            "needs console.ingress.host",
        ),
        ({"console": {"route": {"destinationCACertificate": "pem"}}}, "without console.tls.secretName"),
        ({"replicaCount": 2}, "replicaCount"),
        ({"shards": 0}, "shards"),
    ],
)
def test_contradictory_or_unknown_values_are_refused(tmp_path, values, message):
    result = helm(tmp_path, "template", RELEASE, CHART, values=values)

    assert result.returncode == 1
    assert message in result.stderr
    assert "s3cr3t" not in result.stderr


ADMIN = "{control_plane_namespace}/admin-kubeconfig"
SERVICE = "https://kube-apiserver.{control_plane_namespace}.svc:{service_port}"
OTHER = "https://api.{name}.example"
ANY_SECRET_ANYWHERE = {None: None}


def guest_access(items):
    """The Secret's and server's templates, and the names of the readable Secrets by namespace. None is any."""
    environment = environment_of(items)
    rights = {
        role["metadata"].get("namespace"): rule.get("resourceNames")
        for role in of_kind("ClusterRole", items) + of_kind("Role", items)
        for rule in role["rules"]
        if "secrets" in rule["resources"]
    }
    return environment.get("GUEST_SECRET"), environment.get("GUEST_SERVER"), rights


@pytest.mark.parametrize(
    ("values", "access"),
    [
        ({}, (ADMIN, SERVICE, {None: ["admin-kubeconfig"]})),
        ({"namespaces": ["a", "b"]}, (None, SERVICE, {"a": None, "b": None})),
        ({"guests": {"enabled": False}}, (None, None, {})),
    ],
)
def test_by_default_guests_are_reached_through_their_control_planes(tmp_path, values, access):
    assert guest_access(render(tmp_path, **values)) == access


@pytest.mark.parametrize(
    ("values", "access"),
    [
        ({"guests": {"secret": "readers/{id}"}}, ("readers/{id}", None, {"readers": None})),
        ({"guests": {"secret": "reader"}, "namespaces": ["a"]}, ("reader", None, {"a": ["reader"]})),
        ({"guests": {"server": OTHER}}, (None, OTHER, ANY_SECRET_ANYWHERE)),
        ({"guests": {"server": SERVICE}}, (None, SERVICE, ANY_SECRET_ANYWHERE)),
        ({"guests": {"server": OTHER}, "namespaces": ["a"]}, (None, OTHER, {"a": None})),
        ({"guests": {"secret": ADMIN, "server": OTHER}}, (ADMIN, OTHER, {None: ["admin-kubeconfig"]})),
        ({"extraArgs": ["--guest-server", OTHER]}, (None, None, ANY_SECRET_ANYWHERE)),
        (
            {"extraEnv": [{"name": "HYPERSHIFT_EXPORTER_GUEST_SECRET", "value": "reader"}]},
            ("reader", None, ANY_SECRET_ANYWHERE),
        ),
    ],
)
def test_a_release_that_sets_the_secret_or_the_server_gets_no_default_for_the_other(tmp_path, values, access):
    assert guest_access(render(tmp_path, **values)) == access


def test_the_proxy_and_the_memory_limits_are_passed_only_when_set(tmp_path):
    def passed(**values):
        items = render(tmp_path, **values)
        limits = [argument for argument in container_of(items)["args"] if "memory" in argument]
        return environment_of(items).get("GUEST_PROXY"), limits

    assert passed() == (None, [])
    assert passed(guests={"proxy": {"url": "http://p.test:3128"}}, maxGuestMemory="64Mi") == (
        "http://p.test:3128",
        ["--max-guest-memory=64Mi"],
    )
    assert passed(guests={"proxy": {"secretName": "proxy"}}, maxWorkloadMemory=2**30) == (
        {"secretKeyRef": {"name": "proxy", "key": "url"}},
        ["--max-workload-memory=1073741824"],
    )


def test_replicas_without_a_ledger_need_no_database_and_no_volume(tmp_path):
    items = render(tmp_path, replicas=2, ledger={"enabled": False})

    [deployment], [budget] = of_kind("Deployment", items), of_kind("PodDisruptionBudget", items)
    assert "--no-ledger" in deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    assert budget["spec"]["selector"] == deployment["spec"]["selector"]
    assert not of_kind("PersistentVolumeClaim", items)


def test_the_console_has_no_credentials_and_is_neither_scraped_nor_behind_the_exporters_service(tmp_path):
    items = render(
        tmp_path,
        ledger=POSTGRES,
        authToken={"secretName": "token"},
        guests={"proxy": {"secretName": "proxy"}},
        extraEnv=[{"name": "AWS_SECRET_ACCESS_KEY", "value": "private"}],
        extraVolumes=[{"name": "private", "secret": {"secretName": "private"}}],
        prices={"configMapName": "mine", "configMapKey": "2026.yaml"},
        serviceMonitor={"enabled": True},
        console=CONSOLE | ROUTE | {"replicas": 2, "tls": {"secretName": "serving"}},
    )
    own = [item for item in items if item["metadata"]["name"] == f"{RELEASE}-console"]
    pod = pod_of(own)

    def picked(selector, candidates):
        return [each for each in candidates if selector.items() <= each["metadata"]["labels"].items()]

    assert sorted(item["kind"] for item in own) == ["Deployment", "PodDisruptionBudget", "Route", "Service"]
    assert (pod["spec"]["automountServiceAccountToken"], pod["spec"].get("serviceAccountName")) == (
        False,
        None,
    )
    assert environment_of(own).keys() == {"LEDGER", "PRICES"}
    volumes = {volume.pop("name"): volume for volume in pod["spec"]["volumes"]}
    assert volumes.keys() == {"tmp", "tls", "auth", "price-file"}
    assert volumes["price-file"]["configMap"] == {
        "name": "mine",
        "items": [{"key": "2026.yaml", "path": "prices.yaml"}],
    }
    assert not any("subPath" in mount for mount in container_of(own)["volumeMounts"])
    assert container_of(own)["readinessProbe"]["httpGet"]["scheme"] == "HTTPS"
    route = of_kind("Route", own)[0]["spec"]
    assert (route["tls"]["termination"], route["port"]["targetPort"]) == ("reencrypt", "https")
    pods = [each["spec"]["template"] for each in of_kind("Deployment", items)]
    for service in of_kind("Service", items):
        [backend] = picked(service["spec"]["selector"], pods)
        assert (backend is pod) == (service in own)
    scraped = picked(
        of_kind("ServiceMonitor", items)[0]["spec"]["selector"]["matchLabels"], of_kind("Service", items)
    )
    assert [each["metadata"]["name"] for each in scraped] == [RELEASE]


def test_a_packaged_chart_holds_the_repositorys_rules_and_dashboards(tmp_path):
    assert helm(tmp_path, "package", CHART, "--destination", tmp_path).returncode == 0
    [package] = tmp_path.glob("*.tgz")

    output = helm(tmp_path, "template", RELEASE, package, "--set", "prometheusRule.enabled=true").stdout

    items = list(yaml.load_all(output, yaml.CSafeLoader))
    assert [rule["spec"]["groups"] for rule in of_kind("PrometheusRule", items)] == [GROUPS]
    files = {name: text for item in of_kind("ConfigMap", items) for name, text in item["data"].items()}
    assert {name: json.loads(text) for name, text in files.items()} == {
        f"hypershift-{name}.json": board for name, board in DASHBOARDS.items()
    }


def test_alerts_can_be_disabled_and_linked_to_a_published_runbook(tmp_path):
    settings = {
        "enabled": True,
        "disabledAlerts": ["HyperShiftGuestDown"],
        "runbookUrl": "https://wiki.example/a",
    }

    [rule] = of_kind("PrometheusRule", render(tmp_path, prometheusRule=settings))

    rules = [rule for group in rule["spec"]["groups"] for rule in group["rules"]]
    assert {rule["alert"]: rule["annotations"]["runbook_url"] for rule in rules if "alert" in rule} == {
        name: f"https://wiki.example/a#{name.lower()}" for name in ALERTS if name != "HyperShiftGuestDown"
    }


def test_on_openshift_the_pod_asks_for_no_user_or_group(tmp_path):
    def ids(*flags):
        [deployment] = of_kind("Deployment", render(tmp_path, *flags))
        pod = deployment["spec"]["template"]["spec"]
        settings = pod["securityContext"] | pod["containers"][0]["securityContext"]
        return settings.keys() & {"runAsUser", "runAsGroup", "fsGroup"}

    assert ids() == {"fsGroup"}
    assert ids("--api-versions", "security.openshift.io/v1") == set()


def test_every_value_is_in_the_schema_and_the_docs():
    def paths(values, schema, prefix=""):
        assert values.keys() == schema["properties"].keys(), prefix
        for key, value in values.items():
            if "properties" in (inner := schema["properties"][key]):
                yield from paths(value, inner, f"{prefix}{key}.")
            else:
                yield prefix + key

    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    schema = json.loads((CHART / "values.schema.json").read_text())
    for without_default in ("global", "enabled"):
        del schema["properties"][without_default]
    page = (ROOT / "docs/deploy.md").read_text()
    assert [path for path in paths(defaults, schema) if f"`{path}`" not in page] == []
