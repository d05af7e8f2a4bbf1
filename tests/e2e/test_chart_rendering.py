"""What Helm makes of the chart, without a cluster."""

import json

import pytest
import yaml

from exporter import __version__
from tests.support.alerts.rules import ALERTS, GROUPS, ROOT
from tests.support.chart import CHART, RELEASE, helm, of_kind, render
from tests.support.dashboards import DASHBOARDS

POSTGRES = {"postgresql": {"secretName": "ledger"}}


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
        ({"serviceMonitor": {"tlsConfig": {"serverName": "x"}}}, "without tls.secretName"),
        ({"serviceAccount": {"create": False}}, "needs serviceAccount.name"),
        ({"extraArgs": ["--shard=1/2"]}, "use the value shards"),
        ({"prometheusRule": {"enabled": True, "disabledAlerts": ["Typo"]}}, "there is no alert Typo"),
        ({"replicaCount": 2}, "replicaCount"),
        ({"shards": 0}, "shards"),
    ],
)
def test_contradictory_or_unknown_values_are_refused(tmp_path, values, message):
    result = helm(tmp_path, "template", RELEASE, CHART, values=values)

    assert result.returncode == 1
    assert message in result.stderr


def test_replicas_without_a_ledger_need_no_database_and_no_volume(tmp_path):
    items = render(tmp_path, replicas=2, ledger={"enabled": False})

    [deployment], [budget] = of_kind("Deployment", items), of_kind("PodDisruptionBudget", items)
    assert "--no-ledger" in deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    assert budget["spec"]["selector"] == deployment["spec"]["selector"]
    assert not of_kind("PersistentVolumeClaim", items)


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
        assert values.keys() == schema["properties"].keys() - {"global"}, prefix
        for key, value in values.items():
            if "properties" in (inner := schema["properties"][key]):
                yield from paths(value, inner, f"{prefix}{key}.")
            else:
                yield prefix + key

    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    schema = json.loads((CHART / "values.schema.json").read_text())
    page = (ROOT / "docs/deploy.md").read_text()
    assert [path for path in paths(defaults, schema) if f"`{path}`" not in page] == []
