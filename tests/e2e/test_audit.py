"""What `audit` selects, and how it says that it could not check."""

import csv
import io
import json

import pytest

from exporter.model.times import parse_time
from exporter.sources.dump.contents import Dump, write_notes
from tests.support.fleets import altered
from tests.support.objects import cluster_id, container, hosted_cluster, karpenter_node, node, node_pool, pod
from tests.support.processes import run_command
from tests.support.proxy import HttpProxy


@pytest.fixture
def source(tmp_path):
    """`good` can be checked in full. `half` has Nodes but unknown claims, and `blind` has no guest."""
    clusters = [hosted_cluster("good"), hosted_cluster("half", status_vcpus=8), hosted_cluster("blind")]
    pools = [node_pool(name, name, replicas=1) for name in ("good", "half")]
    (tmp_path / "dump").mkdir()
    (tmp_path / "dump/clusters.json").write_text(json.dumps(clusters + pools))
    for name in ("good", "half"):
        (tmp_path / f"dump/hostedcluster-{name}").mkdir()
        (tmp_path / f"dump/hostedcluster-{name}/nodes.json").write_text(json.dumps(node("n", pool=name)))
    return "audit", "--from", tmp_path / "dump"


def test_no_format_says_zero_where_the_table_has_a_question_mark(source):
    table = {line.split()[0]: line.split()[-2] for line in run_command(*source).stdout.splitlines()[2:5]}
    assert table == {"clusters/blind": "?", "clusters/good": "0", "clusters/half": "?"}
    clusters = json.loads(run_command(*source, "--format", "json").stdout)["clusters"]
    assert [(c["unbilled_vcpus"], c["checked"]) for c in clusters] == [
        (None, False),
        (0, True),
        (None, False),
    ]
    rows = csv.DictReader(io.StringIO(run_command(*source, "--format", "csv").stdout))
    assert [row["unbilled_vcpus"] for row in rows] == ["", "0", ""]
    assert rows.fieldnames[8] == "findings"


@pytest.mark.parametrize(("cluster", "status"), [("good", 0), ("clusters/half", 1), (cluster_id("blind"), 1)])
def test_strict_fails_for_a_selected_cluster_that_could_not_be_checked(source, cluster, status):
    assert run_command(*source, "--cluster", cluster).returncode == 0
    result = run_command(*source, "--cluster", cluster, "--strict", "--format", "json")
    assert (result.returncode, len(json.loads(result.stdout)["clusters"])) == (status, 1)


def test_a_mistyped_cluster_is_refused(source):
    result = run_command(*source, "--cluster", "goood")
    assert (result.returncode, "'goood'" in result.stderr) == (2, True)


def test_a_mistyped_namespace_does_not_pass_for_a_clean_one(source):
    result = run_command(*source, "--namespace", "clusters", "--namespace", "clustrs")
    [warning] = result.stderr.splitlines()
    assert (result.returncode, "no HostedCluster" in warning, "clustrs" in warning) == (0, True, True)


@pytest.mark.parametrize("command", ["audit", "workloads"])
def test_only_the_selected_clusters_guests_are_connected_to(world, command):
    for name, port in (("asked", 1), ("other", 2)):
        world.add_cluster(name, kubeconfig=world.guest.kubeconfig(server=f"https://localhost:{port}"))
    world.guest.apply(*karpenter_node("k", 8), pod("p", container(requests={"cpu": "3"})))
    with HttpProxy(world.guest.port) as proxy:
        options = "--kubeconfig", world.kubeconfig, "--guest-proxy", f"http://{proxy.address}"
        result = run_command(command, *options, "--cluster", "clusters/asked", "--format", "csv")
    assert set(proxy.targets) == {"localhost:1"}
    [row] = csv.DictReader(io.StringIO(result.stdout))
    column, value = {"audit": ("vcpus", "8"), "workloads": ("requests_cpu", "3")}[command]
    assert (row["id"], row[column]) == (cluster_id("asked"), value)


def test_nodes_are_as_old_as_they_were_when_the_dump_was_taken(source):
    folder = source[-1]
    orphan = altered(node("orphan"), "metadata.creationTimestamp", "2020-01-01T00:00:00Z")
    (folder / "hostedcluster-good/orphan.json").write_text(json.dumps(orphan))
    taken_at = parse_time("2020-01-01T02:00:00Z")
    write_notes(folder / "dump.json", [Dump(finished=True, taken_at=taken_at, resource_annotation=None)])
    [cluster] = json.loads(run_command(*source, "--cluster", "good", "--format", "json").stdout)["clusters"]
    assert [each["age_seconds"] for each in cluster["findings"][0]["node_details"]] == [7200]
