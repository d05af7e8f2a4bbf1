"""What Helm makes of the chart, without a cluster."""

import json
import re
from itertools import product

import click
import pytest
import yaml

from exporter import __version__
from exporter.cli.main import cli
from exporter.model.kinds import MACHINE_KINDS
from tests.support.alerts.rules import ALERTS
from tests.support.chart import (
    CHART,
    NAMESPACE,
    POSTGRES,
    RELEASE,
    ROUTABLE_GROUPS,
    container_of,
    environment_of,
    helm,
    job_pod_of,
    of_console,
    of_kind,
    pod_of,
    render,
    with_console,
)
from tests.support.dashboards import DASHBOARDS

CONSOLE = {"enabled": True}
ROUTE = {"route": {"enabled": True}}
INGRESS = {"enabled": True, "host": "billing.example", "tlsSecretName": "billing"}
MONITORED = {"serviceMonitor": {"enabled": True}, "shadow": True}
SIDECAR = {"name": "proxy", "image": "localhost/proxy", "ports": [{"name": "proxy", "containerPort": 4180}]}
PRICED = {"prices": {"configMapName": "prices"}}
ON = {"enabled": True}
BACKUP = ON | {"existingClaim": "kept"}


def scraped(**settings):
    return MONITORED | {"serviceMonitor": {"enabled": True, **settings}}


def test_the_chart_passes_lint_and_has_the_exporters_version(tmp_path):
    result = helm(tmp_path, "lint", "--strict", CHART)

    assert result.returncode == 0, result.stdout
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__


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
        ({"guests": {"secret": "{name}-admin-kubeconfig"}}, "every Secret in the cluster"),
        ({"guests": {"secret": "{control_plane_namespace}/{name}"}}, "every Secret in the cluster"),
        ({"guests": {"secret": "{name}-reader"}, "namespaces": ["a", "b"]}, "every Secret in a, b"),
        ({"guests": {"secret": "a/{name}"}, "namespaces": ["a"]}, "every Secret in a"),
        ({"guests": {"secret": "clusters/{name}"}}, "every Secret in clusters"),
        ({"guests": {"secret": NAMESPACE + "/{name}"}}, f"every Secret in {NAMESPACE}"),
        ({"guests": {"server": "https://{cluster}.example"}}, "guests.server must be a template over"),
        ({"extraArgs": ["--guest-server", "https://a.example"]}, "use the value guests.server"),
        ({"extraEnv": [{"name": "HYPERSHIFT_EXPORTER_GUEST_SECRET"}]}, "use the value guests.secret"),
        ({"extraArgs": ["--allow-anonymous"]}, "use the value allowAnonymous"),
        ({"allowAnonymous": True, "authToken": {"secretName": "t"}}, "only one of allowAnonymous"),
        ({"tls": {"enabled": False, "secretName": "tls"}}, "tls.enabled=false rules out"),
        ({"serviceMonitor": {"enabled": True}}, "set shadow to true or false"),
        (scraped(interval="1m", scrapeTimeout="1m1s"), "scrapeTimeout is longer than"),
        (scraped(interval="5m"), "under 5m"),
        (scraped(interval="30s1m"), "/serviceMonitor/interval"),
        ({"service": {"targetPort": "proxy"}}, "must be the name of a port in extraContainers"),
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
        (with_console(ingress={"enabled": True}), "needs console.ingress.host"),
        (with_console(ingress=INGRESS | {"tlsSecretName": ""}), "in the clear"),
        (with_console(ingress=INGRESS, allowAnonymous=True), "any pod could go around the proxy"),
        (with_console(**ROUTE, allowAnonymous=True), "anybody could read every account's charges"),
        (with_console(**ROUTE) | {"fullnameOverride": "n" * 50}, "set console.route.host"),
        ({"console": {"route": {"destinationCACertificate": "pem"}}}, "without console.tls.secretName"),
        ({"ec2Role": "arn:aws:iam::{aws_account}:role/reader"}, "no effect without ec2Inventory"),
        ({"ec2Inventory": True, "ec2Role": "arn:aws:iam::{account}:role/reader"}, "/ec2Role"),
        ({"transitionLimit": "90"}, "/transitionLimit"),
        ({"extraArgs": ["--no-machines"]}, "use the value noMachines"),
        ({"delivery": ON}, "delivery.enabled needs the price file"),
        ({"delivery": ON, "ledger": {"enabled": False}} | PRICED, "delivery.enabled needs a ledger"),
        ({"delivery": ON, "shadow": True} | PRICED, "would charge them twice"),
        ({"extraArgs": ["--deliver"]}, "use the value delivery.enabled"),
        ({"close": ON}, "close.enabled needs the price file"),
        ({"close": {"after": "27d1h"}}, "at most 27d"),
        ({"close": {"schedule": "daily"}}, "/close/schedule"),
        ({"close": {"statements": {"existingClaim": f"{RELEASE}-ledger"}}}, "the ledger's own claim"),
        ({"backup": ON}, "needs backup.existingClaim"),
        ({"backup": BACKUP, "ledger": {"volume": {"existingClaim": "kept"}}}, "would be lost with it"),
        ({"jobs": {"extraEnv": [{"name": "HYPERSHIFT_EXPORTER_LEDGER"}]}}, "jobs.extraEnv cannot hold"),
        ({"prometheusRule": {"backupWithin": "2d"}}, "need a ledger and prices"),
        ({"close": ON, "prometheusRule": {"closeWithin": "72h"}} | PRICED, "longer than close.after"),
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
ONLY_ADMIN = {None: ["admin-kubeconfig"]}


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
        ({}, (ADMIN, SERVICE, ONLY_ADMIN)),
        ({"namespaces": ["a", "b"]}, (ADMIN, SERVICE, ONLY_ADMIN)),
        ({"guests": {"enabled": False}}, (None, None, {})),
        ({"guests": {"server": OTHER}}, (ADMIN, OTHER, ONLY_ADMIN)),
        ({"guests": {"server": OTHER}, "namespaces": ["a"]}, (ADMIN, OTHER, ONLY_ADMIN)),
        ({"guests": {"secret": "readers/{id}"}}, ("readers/{id}", None, {"readers": None})),
        ({"guests": {"secret": "reader"}, "namespaces": ["a"]}, ("reader", None, {"a": ["reader"]})),
    ],
)
def test_the_right_to_secrets_is_for_one_name_or_for_a_namespace_of_their_own(tmp_path, values, access):
    assert guest_access(render(tmp_path, **values)) == access


REVIEWS = {"tokenreviews", "subjectaccessreviews"}
TOKEN = {"authToken": {"secretName": "token"}}


@pytest.mark.parametrize(
    ("values", "flags", "rights"),
    [
        ({}, ["--auth-kubernetes"], {RELEASE: REVIEWS, None: {"metrics", "accounts"}}),
        (
            with_console() | MONITORED,
            ["--auth-kubernetes"] * 2,
            {
                RELEASE: REVIEWS,
                f"{RELEASE}-console": REVIEWS,
                f"{RELEASE}-scraper": {"metrics"},
                None: {"accounts"},
            },
        ),
        (with_console() | MONITORED | TOKEN, ["--auth-token-file"] * 2, {}),
        (
            with_console() | MONITORED | {"allowAnonymous": True},
            ["--auth-kubernetes", "--allow-anonymous"],
            {f"{RELEASE}-console": REVIEWS, None: {"accounts"}},
        ),
    ],
)
def test_each_pod_has_one_way_to_sign_in_and_only_the_rights_for_that(tmp_path, values, flags, rights):
    items = render(tmp_path, **values)

    arguments = [word for pod in of_kind("Deployment", items) for word in container_of([pod])["args"]]
    assert [word.split("=")[0] for word in arguments if word.startswith(("--auth", "--allow"))] == flags
    holders = {
        binding["roleRef"]["name"]: binding["subjects"][0]["name"]
        for binding in of_kind("ClusterRoleBinding", items)
    }
    held = {}
    for role in of_kind("ClusterRole", items):
        holder = holders.get(role["metadata"]["name"])
        resources = {resource for rule in role["rules"] for resource in rule["resources"]}
        if holder == RELEASE:
            resources &= REVIEWS | {"metrics", "accounts"}
        if resources:
            held.setdefault(holder, set()).update(resources)
    assert held == rights
    accounts = {account["metadata"]["name"] for account in of_kind("ServiceAccount", items)}
    assert accounts == set(holders.values())


@pytest.mark.parametrize(("interval", "timeout"), [("30s", "20s"), ("15s", "15s"), ("1m30s", "20s")])
def test_the_default_timeout_of_a_scrape_fits_its_interval(tmp_path, interval, timeout):
    [monitor] = of_kind("ServiceMonitor", render(tmp_path, **scraped(interval=interval)))

    assert {endpoint["path"]: endpoint["scrapeTimeout"] for endpoint in monitor["spec"]["endpoints"]} == {
        "/metrics/billing": timeout,
        "/metrics/workloads": timeout,
    }


def test_the_monitoring_api_group_is_a_value(tmp_path):
    served = [f"--api-versions=monitoring.rhobs/v1/{kind}" for kind in ("ServiceMonitor", "PrometheusRule")]

    def monitoring(**values):
        items = render(tmp_path, *served, shadow=True, **values)
        return {item["kind"]: item["apiVersion"] for item in items if "monitoring" in item["apiVersion"]}

    assert monitoring() == {}
    assert monitoring(monitoringApiGroup="monitoring.rhobs") == {
        "ServiceMonitor": "monitoring.rhobs/v1",
        "PrometheusRule": "monitoring.rhobs/v1",
    }


@pytest.mark.parametrize("release", ["metering.eu", "1st", "9" + ".r" * 26])
def test_any_release_name_gives_names_that_a_service_can_have(tmp_path, release):
    services = of_kind("Service", render(tmp_path, release=release, **with_console()))

    names = {service["metadata"]["name"] for service in services}
    assert len(names) == 2
    assert all(re.fullmatch("[a-z]([a-z0-9-]{0,61}[a-z0-9])?", name) for name in names), names


def test_on_openshift_the_service_ca_signs_and_the_route_waits_for_the_slowest_answer(tmp_path):
    items = render(tmp_path, openshift=True, **MONITORED, **with_console(**ROUTE))

    for service in of_kind("Service", items):
        own = [item for item in items if item["metadata"]["name"] == service["metadata"]["name"]]
        secret = service["metadata"]["annotations"]["service.beta.openshift.io/serving-cert-secret-name"]
        assert {"name": "tls", "secret": {"secretName": secret, "optional": True}} in pod_of(own)["spec"][
            "volumes"
        ]
    assert [secret["type"] for secret in of_kind("Secret", items)] == ["kubernetes.io/service-account-token"]
    for endpoint in of_kind("ServiceMonitor", items)[0]["spec"]["endpoints"]:
        assert endpoint["tlsConfig"] == {
            "ca": {"configMap": {"name": "openshift-service-ca.crt", "key": "service-ca.crt"}},
            "serverName": f"{RELEASE}.{NAMESPACE}.svc",
        }
    [route] = of_kind("Route", items)
    assert route["spec"]["tls"]["termination"] == "reencrypt"
    assert route["metadata"]["annotations"] == {"haproxy.router.openshift.io/timeout": "200s"}


def test_a_network_policy_with_no_peers_admits_nobody(tmp_path):
    items = render(tmp_path, networkPolicy={"from": []}, **with_console())

    policies = [policy["spec"] for policy in of_kind("NetworkPolicy", items)]
    assert [(policy["policyTypes"], policy.get("ingress")) for policy in policies] == [
        (["Ingress"], None)
    ] * 2
    assert [policy["podSelector"]["matchLabels"] for policy in policies] == [
        service["spec"]["selector"] for service in of_kind("Service", items)
    ]


def test_a_sidecar_can_be_the_only_way_in(tmp_path):
    behind = {"extraContainers": [SIDECAR], "service": {"targetPort": "proxy"}, "allowAnonymous": True}

    own = of_console(render(tmp_path, **with_console(**ROUTE, **behind)))

    console, sidecar = pod_of(own)["spec"]["containers"]
    assert sidecar == SIDECAR | {"securityContext": console["securityContext"]}
    assert of_kind("Service", own)[0]["spec"]["ports"][0]["targetPort"] == "proxy"
    routers = {"namespaceSelector": {"matchLabels": {"policy-group.network.openshift.io/ingress": ""}}}
    assert of_kind("NetworkPolicy", own)[0]["spec"]["ingress"] == [
        {"from": [routers], "ports": [{"protocol": "TCP", "port": "proxy"}]}
    ]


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


def test_serve_and_audit_get_the_witnesses_and_the_right_to_machines_goes_with_them(tmp_path, monkeypatch):
    def rights(items):
        return {
            (group, resource, verb)
            for role in of_kind("ClusterRole", items)
            for rule in role["rules"]
            for group, resource, verb in product(rule["apiGroups"], rule["resources"], rule["verbs"])
        }

    role = "arn:aws:iam::{aws_account}:role/reader"
    plain = render(tmp_path)
    items = render(tmp_path, noMachines=True, ec2Inventory=True, ec2Role=role, transitionLimit="1h30m")

    assert rights(plain) - rights(items) == {
        (kind.group, kind.plural, verb) for kind in MACHINE_KINDS for verb in ("list", "watch")
    }
    for name in environment_of(items).keys() - environment_of(plain).keys():
        monkeypatch.setenv(f"HYPERSHIFT_EXPORTER_{name}", environment_of(items)[name])
    expected = {"no_machines": True, "ec2_inventory": True, "ec2_role": role, "transition_limit": 5400}
    for name in ("serve", "audit"):
        options = cli.get_command(click.Context(cli), name).make_context(name, []).params
        assert options.items() >= expected.items()


def test_replicas_without_a_ledger_need_no_database_and_no_volume(tmp_path):
    items = render(tmp_path, replicas=2, ledger={"enabled": False})

    [deployment], [budget] = of_kind("Deployment", items), of_kind("PodDisruptionBudget", items)
    assert "--no-ledger" in deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    assert budget["spec"]["selector"] == deployment["spec"]["selector"]
    assert not of_kind("PersistentVolumeClaim", items)


def test_with_a_token_the_console_has_no_credentials_and_is_neither_scraped_nor_behind_the_exporters_service(
    tmp_path,
):
    items = render(
        tmp_path,
        ledger=POSTGRES,
        authToken={"secretName": "token"},
        guests={"proxy": {"secretName": "proxy"}},
        extraEnv=[{"name": "AWS_SECRET_ACCESS_KEY", "value": "private"}],
        extraVolumes=[{"name": "private", "secret": {"secretName": "private"}}],
        prices={"configMapName": "mine", "configMapKey": "2026.yaml"},
        console=CONSOLE | ROUTE | {"replicas": 2, "tls": {"secretName": "serving"}},
        **MONITORED,
    )
    own = of_console(items)
    pod = pod_of(own)

    def picked(selector, candidates):
        return [item for item in candidates if selector.items() <= item["metadata"]["labels"].items()]

    assert {item["kind"] for item in own} == {
        "Deployment",
        "NetworkPolicy",
        "PodDisruptionBudget",
        "Route",
        "Service",
    }
    assert (pod["spec"]["automountServiceAccountToken"], pod["spec"].get("serviceAccountName")) == (
        False,
        None,
    )
    assert environment_of(own).keys() == {"LEDGER", "MAX_MEMORY", "PRICES"}
    volumes = {volume.pop("name"): volume for volume in pod["spec"]["volumes"]}
    assert volumes.keys() == {"tmp", "tls", "auth", "price-file"}
    assert volumes["price-file"]["configMap"] == {
        "name": "mine",
        "items": [{"key": "2026.yaml", "path": "prices.yaml"}],
        "optional": True,
    }
    assert not any("subPath" in mount for mount in container_of(own)["volumeMounts"])
    assert container_of(own)["readinessProbe"]["httpGet"]["scheme"] == "HTTPS"
    route = of_kind("Route", own)[0]["spec"]
    assert (route["tls"]["termination"], route["port"]["targetPort"]) == ("reencrypt", "https")
    pods = [deployment["spec"]["template"] for deployment in of_kind("Deployment", items)]
    for service in of_kind("Service", items):
        [backend] = picked(service["spec"]["selector"], pods)
        assert (backend is pod) == (service in own)
    monitored = picked(
        of_kind("ServiceMonitor", items)[0]["spec"]["selector"]["matchLabels"], of_kind("Service", items)
    )
    assert [service["metadata"]["name"] for service in monitored] == [RELEASE]


@pytest.mark.parametrize("ledger", [{}, POSTGRES], ids=["SQLite", "PostgreSQL"])
def test_jobs_get_no_traffic_and_no_credentials_and_follow_a_volume_to_its_node(tmp_path, ledger):
    own = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}}
    items = render(
        tmp_path,
        **PRICED,
        ledger=ledger,
        shards=1 + bool(ledger),
        console={"enabled": bool(ledger)},
        fullnameOverride="n" * 52,
        affinity=own,
        extraEnv=[{"name": "AWS_SECRET_ACCESS_KEY", "value": "private"}],
        delivery=ON | {"secretName": "sellers"},
        close=ON,
        backup=BACKUP,
        jobs={"podLabels": {"app.kubernetes.io/name": RELEASE}},
    )

    exporter, *others = sorted(of_kind("Deployment", items), key=lambda item: item["metadata"]["name"])
    assert "--deliver" in container_of([exporter])["args"]
    assert container_of([exporter])["envFrom"] == [{"secretRef": {"name": "sellers", "optional": True}}]
    jobs = of_kind("CronJob", items)
    assert [len(job["metadata"]["name"]) for job in jobs] == [51, 52]
    assert not re.search("sellers|--deliver", json.dumps([others, jobs]))
    assert "private" not in json.dumps(jobs)
    for pod in map(job_pod_of, jobs):
        for service in of_kind("Service", items):
            assert not service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        assert pod["spec"]["automountServiceAccountToken"] is False
        assert pod["spec"]["containers"][0]["resources"]["limits"]
        if ledger:
            assert pod["spec"]["affinity"] == own
        else:
            [term] = pod["spec"]["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
            assert term["topologyKey"] == "kubernetes.io/hostname"
            assert term["labelSelector"]["matchLabels"].items() <= pod_of(items)["metadata"]["labels"].items()


@pytest.mark.parametrize(
    ("values", "settings", "days"),
    [
        ({"close": ON | {"after": "1d24h"}, "backup": BACKUP}, {}, [4, 2]),
        ({"backup": BACKUP}, {"closeWithin": "10d", "backupWithin": "8d"}, [10, 8]),
    ],
)
def test_the_alerts_about_the_months_end_get_their_limits_from_the_values(tmp_path, values, settings, days):
    [rule] = of_kind("PrometheusRule", render(tmp_path, **PRICED, **values, prometheusRule=ON | settings))

    rules = [rule for group in rule["spec"]["groups"] for rule in group["rules"]]
    limits = [rule["expr"] for rule in rules if rule.get("record", "").startswith("limit:")]
    assert limits == [f"vector({count * 86400})" for count in days]


def test_a_packaged_chart_holds_the_repositorys_rules_and_dashboards(tmp_path):
    assert helm(tmp_path, "package", CHART, "--destination", tmp_path).returncode == 0
    [package] = tmp_path.glob("*.tgz")

    output = helm(tmp_path, "template", RELEASE, package, "--set", "prometheusRule.enabled=true").stdout

    items = list(yaml.load_all(output, yaml.CSafeLoader))
    assert [rule["spec"]["groups"] for rule in of_kind("PrometheusRule", items)] == [ROUTABLE_GROUPS]
    files = {name: text for item in of_kind("ConfigMap", items) for name, text in item["data"].items()}
    assert {name: json.loads(text) for name, text in files.items()} == {
        f"hypershift-{name}.json": board for name, board in DASHBOARDS.items()
    }


def test_the_management_clusters_name_is_a_label_of_both_targets(tmp_path):
    [monitor] = of_kind("ServiceMonitor", render(tmp_path, **MONITORED, managementCluster=7))

    named = {"action": "replace", "replacement": "7", "targetLabel": "management_cluster"}
    assert [endpoint["relabelings"][-1] for endpoint in monitor["spec"]["endpoints"]] == [named] * 2


@pytest.mark.parametrize(
    ("values", "url"),
    [
        (with_console(**ROUTE), None),
        (with_console(route=ON | {"host": "b.example"}), "https://b.example/history/{id}"),
        (with_console(ingress=INGRESS | {"path": "/a/"}), "https://billing.example/a/history/{id}"),
        (with_console(ingress=INGRESS | {"path": "/a(/|$)(.*)"}), None),
        (with_console(ingress=INGRESS) | {"clusterUrl": "https://x/{name}"}, "https://x/{name}"),
    ],
)
def test_alerts_link_to_the_given_page_or_else_to_the_console(tmp_path, values, url):
    items = render(tmp_path, **values)

    exporters = [item for item in items if item not in of_console(items)]
    assert environment_of(exporters).get("CLUSTER_URL") == url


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
