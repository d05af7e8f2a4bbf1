"""The chart takes values as people write them, or says which one YAML has spoilt."""

import json

import pytest
import yaml

from tests.support.chart import CHART, RELEASE, container_of, environment_of, helm, of_kind, pod_of, render

# The same values for each of Helm's three ways in, which do not give a number the same type.
NUMBERS_AND_BOOLEANS = {
    "image.tag": 20261225,
    "fullnameOverride": "exporter",
    "namespaces[0]": 20261225,
    "podLabels.cost-centre": 123456789012,
    "podLabels.billed": True,
    "podAnnotations.zero": 0,
    "podAnnotations.scrape": False,
    "nodeSelector.generation": 7,
    "tolerations[0].value": True,
    "tolerations[0].tolerationSeconds": 31536000,
    "serviceAccount.annotations.account": 123456789012,
    "dashboards.labels.grafana_dashboard": 1,
    "ledger.volume.size": 10737418240,
    "authToken.secretName": 20261225,
    "imagePullSecrets[0]": "registry",
    "imagePullSecrets[1].name": 20261225,
    "resources.limits.memory": 2147483648,
    "extraArgs[0]": "--max-guest-objects",
    "extraArgs[1]": 1000000,
    "extraEnv[0].name": "LIMIT",
    "extraEnv[0].value": 9007199254740991,
    "extraEnv[1].name": "SWITCH",
    "extraEnv[1].value": False,
}
AS_A_FILE = """
image: {tag: 20261225}
fullnameOverride: exporter
namespaces: [20261225]
podLabels: {cost-centre: 123456789012, billed: true}
podAnnotations: {zero: 0, scrape: false}
nodeSelector: {generation: 7}
tolerations: [{value: true, tolerationSeconds: 31536000}]
serviceAccount: {annotations: {account: 123456789012}}
dashboards: {labels: {grafana_dashboard: 1}}
ledger: {volume: {size: 10737418240}}
authToken: {secretName: 20261225}
imagePullSecrets: [registry, {name: 20261225}]
resources: {limits: {memory: 2147483648}}
extraArgs: [--max-guest-objects, 1000000]
extraEnv: [{name: LIMIT, value: 9007199254740991}, {name: SWITCH, value: false}]
"""


def from_file(folder, text):
    (folder / "written.yaml").write_text(text)
    return "--values", folder / "written.yaml"


def test_numbers_and_booleans_become_the_text_that_was_written(tmp_path):
    items = render(tmp_path, *from_file(tmp_path, AS_A_FILE))

    pod, container, environment = pod_of(items), container_of(items), environment_of(items)
    assert container["image"] == "localhost/hypershift-exporter:20261225"
    assert container["args"][-2:] == ["--max-guest-objects", "1000000"]
    assert container["resources"]["limits"] == {"memory": 2147483648}
    assert [environment[name] for name in ("NAMESPACE", "LIMIT", "SWITCH")] == [
        "20261225",
        "9007199254740991",
        "false",
    ]
    assert pod["metadata"]["labels"].items() >= {"cost-centre": "123456789012", "billed": "true"}.items()
    assert pod["metadata"]["annotations"] == {"zero": "0", "scrape": "false"}
    assert pod["spec"]["nodeSelector"] == {"generation": "7"}
    assert pod["spec"]["tolerations"] == [{"value": "true", "tolerationSeconds": 31536000}]
    assert pod["spec"]["imagePullSecrets"] == [{"name": "registry"}, {"name": "20261225"}]
    assert pod["spec"]["volumes"][-1]["secret"]["secretName"] == "20261225"
    assert of_kind("Role", items)[0]["metadata"]["namespace"] == "20261225"
    assert of_kind("ServiceAccount", items)[0]["metadata"]["annotations"] == {"account": "123456789012"}
    assert of_kind("ConfigMap", items)[0]["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert (
        of_kind("PersistentVolumeClaim", items)[0]["spec"]["resources"]["requests"]["storage"]
        == "10737418240"
    )
    for flag, spell in (("--set", lambda value: json.dumps(value).strip('"')), ("--set-json", json.dumps)):
        settings = [f"{flag}={path}={spell(value)}" for path, value in NUMBERS_AND_BOOLEANS.items()]
        assert render(tmp_path, *settings) == items


@pytest.mark.parametrize("tag", ["1.10", "0", "0123", "1234e56", "9007199254740993"])
def test_a_tag_from_the_command_line_keeps_its_text(tmp_path, tag):
    assert container_of(render(tmp_path, f"--set=image.tag={tag}"))["image"].endswith(f":{tag}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image: {tag: 1.10}", "image.tag was read as the number 1.1, which may not be what was written"),
        ("image: {tag: 1234e56}", "image.tag was read as the number 1.234e+59"),
        ("podLabels: {id: 9007199254740993}", "podLabels.id was read as the number"),
        ("podAnnotations: {id: -9007199254740993}", "podAnnotations.id was read as the number"),
        ("extraEnv: [{name: V, value: 4.20}]", "extraEnv[0].value was read as the number 4.2"),
        ("extraArgs: [--stale-after, 2.50]", "extraArgs[1] was read as the number 2.5"),
        ("affinity: {a: [{values: [4.20]}]}", "affinity.a[0].values[0] was read as the number"),
        ("affinity: {a: [~]}", "affinity.a[0] is null"),
        ("namespaces: [no]", "/namespaces/0"),
        ("namespaces: [~]", "/namespaces/0"),
        ("image: {tag: on}", "/image/tag"),
    ],
)
def test_text_that_yaml_has_lost_is_refused(tmp_path, text, message):
    result = helm(tmp_path, "template", RELEASE, CHART, *from_file(tmp_path, text))

    assert result.returncode == 1
    assert message in result.stderr


def test_null_removes_a_label_or_resources(tmp_path):
    text = """
    resources: {limits: ~, requests: {cpu: 0.5}}
    dashboards: {labels: {grafana_dashboard: ~, mine: x}}
    podLabels: {gone: ~}
    extraEnv: [{name: EMPTY, value: ~}]
    """
    items = render(tmp_path, *from_file(tmp_path, text))

    assert container_of(items)["resources"] == {"requests": {"cpu": 0.5, "memory": "256Mi"}}
    assert container_of(items)["env"][-1] == {"name": "EMPTY"}
    assert "gone" not in pod_of(items)["metadata"]["labels"]
    assert of_kind("ConfigMap", items)[0]["metadata"]["labels"].keys() & {"grafana_dashboard", "mine"} == {
        "mine"
    }
    assert container_of(render(tmp_path, resources=None))["resources"] is None


def test_any_other_null_is_refused_and_so_takes_no_guard_away(tmp_path):
    result = helm(
        tmp_path, "template", RELEASE, CHART, values={"tls": {"enabled": None}, "networkPolicy": None}
    )

    assert result.returncode == 1
    assert "at '/tls': missing property 'enabled'" in result.stderr
    assert "missing property 'networkPolicy'" in result.stderr


def test_every_value_is_in_the_schema_and_any_that_may_be_a_number_becomes_text():
    schema = json.loads((CHART / "values.schema.json").read_text())
    tidying = (CHART / "templates/_values.tpl").read_text()

    def check(values, section):
        assert values.keys() == section["properties"].keys()
        assert values.keys() - set(section["required"]) <= {"shadow", "resources"}
        for key, value in values.items():
            rule = section["properties"][key]
            rule = schema["definitions"].get(rule.get("$ref", "").rpartition("/")[2], rule)
            if "properties" in rule:
                check(value, rule)
            elif "number" in rule.get("items", rule).get("type", ""):
                assert f'"{key}"' in tidying

    for without_default in ("global", "enabled"):
        del schema["properties"][without_default]
    check(yaml.safe_load((CHART / "values.yaml").read_text()), schema)


def test_each_meter_label_becomes_an_option(tmp_path):
    items = render(tmp_path, *from_file(tmp_path, "ledger: {meterLabels: [team, example.com/tier]}"))
    options = [word for word in container_of(items)["args"] if word.startswith("--meter-label")]
    assert options == ["--meter-label=team", "--meter-label=example.com/tier"]


def test_showback_is_on_unless_it_is_turned_off(tmp_path):
    for value in (True, False):
        arguments = container_of(render(tmp_path, ledger={"noShowback": value}))["args"]
        assert ("--no-showback" in arguments) == bool(value)
