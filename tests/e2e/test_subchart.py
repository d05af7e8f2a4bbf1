"""The chart as a dependency of another."""

import pytest
import yaml

from exporter import __version__
from tests.support.chart import CHART, ROUTABLE_GROUPS, container_of, helm, of_kind, pod_of, render
from tests.support.dashboards import DASHBOARDS

NAME = "hypershift-exporter"


def parent(folder, *dependencies, values=None, name="platform"):
    """Made by `helm create` for its helpers, with the dependencies built in. It renders nothing of its own."""
    chart = folder / name
    assert helm(folder, "create", chart).returncode == 0
    for template in [*chart.glob("templates/**/*.yaml"), chart / "templates/NOTES.txt"]:
        template.unlink()
    ours = {"name": NAME, "version": __version__, "repository": f"file://{CHART}"}
    listed = [ours | dependency for dependency in dependencies]
    (chart / "Chart.yaml").write_text(
        yaml.safe_dump({"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": listed})
    )
    (chart / "values.yaml").write_text(yaml.safe_dump(values or {}))
    result = helm(folder, "dependency", "build", chart)
    assert result.returncode == 0, result.stderr
    return chart


def deployments(items):
    return sorted(item["metadata"]["name"] for item in of_kind("Deployment", items))


def test_a_packaged_wrapper_of_the_same_name_renders_what_the_chart_does(tmp_path):
    own = {
        "prometheusRule": {"enabled": True},
        "image": {"tag": 20261225},
        "podLabels": {"a": None},
    }
    shared = {"region": "eu", "ratio": 1.5, "list": [None]}
    chart = parent(tmp_path, {}, name=NAME, values={"global": shared, NAME: own})
    assert helm(tmp_path, "lint", "--strict", "--with-subcharts", chart).returncode == 0
    assert helm(tmp_path, "package", chart, "--destination", tmp_path).returncode == 0

    items = render(tmp_path, chart=tmp_path / f"{NAME}-1.0.0.tgz")

    assert items == render(tmp_path, **own)
    assert [rule["spec"]["groups"] for rule in of_kind("PrometheusRule", items)] == [ROUTABLE_GROUPS]
    assert len(of_kind("ConfigMap", items)) == len(DASHBOARDS)


def test_a_condition_and_tags_switch_it(tmp_path):
    chart = parent(tmp_path, {"condition": f"{NAME}.enabled", "tags": ["billing"]})

    for setting, installed in (
        (f"{NAME}.enabled=true", True),
        (f"{NAME}.enabled=false", False),
        ("tags.billing=true", True),
        ("tags.billing=false", False),
        (f"tags.billing=false,{NAME}.enabled=true", True),
    ):
        assert bool(render(tmp_path, "--set", setting, chart=chart)) == installed, setting


def test_enabled_false_needs_no_condition(tmp_path):
    assert (
        render(tmp_path, enabled=False, serviceMonitor={"enabled": True}, prometheusRule={"enabled": True})
        == []
    )


@pytest.fixture(scope="module")
def two_aliases(tmp_path_factory):
    return parent(tmp_path_factory.mktemp("parent"), {"alias": "east"}, {"alias": "Far_West"})


def test_two_aliases_share_no_object_pod_or_value(tmp_path, two_aliases):
    items = render(tmp_path, chart=two_aliases, release="prod", east={"image": {"tag": 7}})

    keys = [(item["kind"], item["metadata"]["name"]) for item in items]
    assert len(set(keys)) == len(keys) == 2 * len(render(tmp_path))
    pods = {item["metadata"]["name"]: [item] for item in of_kind("Deployment", items)}
    assert {name: container_of(own)["image"].rpartition(":")[2] for name, own in pods.items()} == {
        "prod-east": "7",
        "prod-far-west": __version__,
    }
    for service in of_kind("Service", items):
        selector = service["spec"]["selector"].items()
        selected = [
            name for name, own in pods.items() if selector <= pod_of(own)["metadata"]["labels"].items()
        ]
        assert selected == [service["metadata"]["name"]]


def test_each_alias_can_be_renamed(tmp_path, two_aliases):
    values = {"east": {"nameOverride": "meter"}, "Far_West": {"fullnameOverride": "bills"}}

    items = render(tmp_path, chart=two_aliases, release="prod", **values)

    assert deployments(items) == ["bills", "prod-meter"]
    names = {service["spec"]["selector"]["app.kubernetes.io/name"] for service in of_kind("Service", items)}
    assert names == {"meter", "Far_West"}


@pytest.mark.parametrize(
    ("release", "values", "remedy"),
    [
        ("east-and-far-west", {}, "fullnameOverride"),
        ("r" * 53, {}, "fullnameOverride"),
        ("prod", {"Far_West": {"nameOverride": "east", "fullnameOverride": "west"}}, "nameOverride"),
    ],
)
def test_aliases_whose_names_would_collide_are_refused(tmp_path, two_aliases, release, values, remedy):
    result = helm(tmp_path, "template", release, two_aliases, values=values)

    assert result.returncode == 1
    assert f"give each its own {remedy}" in result.stderr
