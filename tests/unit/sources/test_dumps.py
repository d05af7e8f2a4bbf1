import json
import tarfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import pytest
import yaml
from structlog.testing import capture_logs

from exporter.errors import InputError
from exporter.fleet.fleet import Fleet
from exporter.fleet.settings import Settings
from exporter.model.kinds import Kind
from exporter.sources.dump.files import MAX_FILE_BYTES
from exporter.sources.dump.load import load_dumps
from tests.support.dumps import bills, write
from tests.support.fleets import SIZES
from tests.support.objects import hosted_cluster, karpenter_node, node, node_pool, pod

OBJECTS = [hosted_cluster(status_vcpus=20, karpenter=True), node_pool(replicas=2)]
YAML = yaml.safe_dump_all(OBJECTS)
AS_LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}


def typed_list(kind, api_version, *items):
    bare = [
        {key: value for key, value in item.items() if key not in ("kind", "apiVersion")} for item in items
    ]
    return {"apiVersion": api_version, "kind": f"{kind}List", "items": bare}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(YAML, id="documents"),
        pytest.param(YAML.replace("\n", "\r\n"), id="crlf"),
        pytest.param(YAML.encode("utf-8-sig"), id="bom"),
        pytest.param(YAML.replace("\n", "\r\n").encode("utf-16"), id="powershell"),
        pytest.param(YAML.encode("utf-16-be"), id="utf-16-unmarked"),
        pytest.param(f"---\n# nothing\n---\n{YAML}---\n---\n{YAML}", id="empty-and-repeated"),
        pytest.param(yaml.safe_dump(AS_LIST), id="list"),
        pytest.param(json.dumps(AS_LIST, indent="\t").encode("utf-16"), id="json"),
        pytest.param("\n".join(map(json.dumps, OBJECTS)), id="json-stream"),
        pytest.param("\n---\n".join(map(json.dumps, OBJECTS)), id="json-documents"),
        pytest.param(json.dumps(OBJECTS), id="json-array"),
        pytest.param(
            [typed_list(item["kind"], item["apiVersion"], item) for item in OBJECTS], id="typed-lists"
        ),
        pytest.param(f"{YAML}---\nkind: Other\nenum: [=, 2026-13-45]\n", id="odd-scalars"),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert bills(write(tmp_path, {"dump.txt": content}) / "dump.txt")["c1"].vcpus == 28


@pytest.fixture
def full_dump(tmp_path):
    karpenters_own = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}}
    files = {
        "namespaces/clusters/objects.yaml": OBJECTS,
        "cluster-scoped-resources/core/nodes/management.yaml": [node("management", 64)],
        "hostedcluster-c1/cluster-scoped-resources/all.yaml": [*karpenter_node("k", 8), karpenters_own],
        "external-infra-clusters/x/pools.yaml": [node_pool("foreign")],
        "namespaces/clusters/pods/p/logs/current.log": "{ not yaml",
        "namespaces/hostedcluster-tools/core/pods.yaml": [typed_list("Pod", "v1")],
        "hypershift-dump.tar.gz": b"\x1f\x8b passed over",
        "._objects.yaml": b"\x00\x05\x16\x07\xff",
    }
    return write(tmp_path / "dump", files)


def test_a_hypershift_dump_as_a_folder_or_an_archive(full_dump, tmp_path):
    with tarfile.open(tmp_path / "dump.tar.gz", "w:gz") as archive:
        archive.add(full_dump, "./dump")
    for path in (full_dump, tmp_path / "dump.tar.gz"):
        assert (bills(path)["c1"].vcpus, bills(path)["c1"].live_vcpus) == (16, 8)


def test_the_later_dump_wins(full_dump, tmp_path):
    later = write(tmp_path / "later", {"pool.yaml": [node_pool(replicas=5)]})
    assert (bills(full_dump, later)["c1"].vcpus, bills(later, full_dump)["c1"].vcpus) == (28, 16)


OWN_NOTE = {
    "apiVersion": "hypershift-exporter/v1",
    "kind": "Dump",
    "finished": True,
    "takenAt": 1_800_000_000,
    "resourceAnnotation": None,
}


def fleet_of(*paths):
    fleet = Fleet(Settings(), SIZES, lambda: None)
    load_dumps(fleet, paths)
    return fleet


def test_a_node_that_was_deleted_between_two_dumps_does_not_count(full_dump, tmp_path):
    later = write(
        tmp_path / "later", {"m.yaml": OBJECTS, "hostedcluster-c1/g.yaml": [*karpenter_node("new", 32)]}
    )
    bill = bills(full_dump, later)["c1"]
    assert (bill.vcpus, bill.live_vcpus) == (32 + 2 * 4, 32)


def test_a_later_dump_without_the_guest_keeps_the_earlier_ones(full_dump, tmp_path):
    later = write(tmp_path / "later", {"m.yaml": [*OBJECTS, hosted_cluster("c2", status_vcpus=2)]})
    assert {name: bill.vcpus for name, bill in bills(full_dump, later).items()} == {"c1": 16, "c2": 2}


def test_a_pool_that_a_later_dump_lacks_is_deleted_if_the_dump_is_whole_and_else_refused(full_dump, tmp_path):
    later = write(tmp_path / "later", {"m.yaml": [OBJECTS[0], node_pool("other", replicas=1)]})
    with pytest.raises(InputError, match="has the HostedCluster clusters/c1 but not its NodePool clusters/"):
        bills(full_dump, later)
    write(later, {"dump.json": [OWN_NOTE]})
    assert bills(full_dump, later)["c1"].vcpus == 8 + 4


@pytest.mark.parametrize(
    ("later_objects", "management", "guest"),
    [
        (OBJECTS, {"a/new", "b/old"}, {"a/new", "b/old"}),
        ([*OBJECTS, OWN_NOTE], {"a/new", "b/old"}, {"a/new"}),
        ([hosted_cluster("c2")], {"a/old", "a/new", "b/old"}, {"a/old", "b/old"}),
    ],
)
def test_a_newer_view_of_a_cluster_replaces_the_pods_of_the_namespaces_that_it_covers(
    tmp_path, later_objects, management, guest
):
    def dump(name, objects, pods):
        folder = f"hostedcluster-{objects[0]['metadata']['name']}"
        return write(tmp_path / name, {"m.yaml": [*objects, *pods], f"{folder}/g.yaml": pods})

    fleet = fleet_of(
        dump("earlier", OBJECTS, [pod("old", namespace="a"), pod("old", namespace="b")]),
        dump("later", later_objects, [pod("new", namespace="a")]),
    )
    pods = [set(plane.stores[Kind.Pod].records) for plane in fleet.planes()]
    assert pods[:2] == [management, guest]


def test_in_another_tools_dump_a_node_is_as_old_as_it_was_at_the_last_heartbeat(tmp_path):
    orphan, other = node("orphan"), node("other", pool=OBJECTS[1]["metadata"]["name"])
    orphan["metadata"]["creationTimestamp"] = "2025-03-01T10:00:00Z"
    orphan["status"]["conditions"][0]["lastHeartbeatTime"] = "2025-03-01T12:56:00Z"
    other["status"]["conditions"][0]["lastHeartbeatTime"] = "2025-03-01T13:00:00Z"
    files = {
        "m.yaml": [hosted_cluster(), node_pool(replicas=1)],
        "hostedcluster-c1/a.yaml": yaml.safe_dump(other).replace(
            "'2025-03-01T13:00:00Z'", "2025-03-01T13:00:00Z"
        ),
        "hostedcluster-c1/b.yaml": [orphan],
    }
    [billed] = fleet_of(write(tmp_path, files)).billed(time.monotonic())
    [finding] = billed.findings(time.time())
    assert "age 3h0m" in finding.message


def test_options_apply_to_dumps(full_dump):
    assert bills(full_dump, read_guests=False)["c1"].vcpus == 28
    assert bills(full_dump, namespaces=frozenset({"other"})) == {}


CLAIM_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "nodeclaims.karpenter.sh"},
}


@pytest.mark.parametrize(
    ("guest", "billed"),
    [
        ([node("n")], 28),
        ([node("n"), typed_list("NodeClaim", "karpenter.sh/v1")], 8),
        ([node("n"), CLAIM_CRD], 8),
        ([CLAIM_CRD], 28),
    ],
)
def test_a_kind_that_the_dump_lacks_is_unknown_not_empty(tmp_path, guest, billed):
    assert bills(write(tmp_path, {"m.yaml": OBJECTS, "hostedcluster-c1/g.yaml": guest}))["c1"].vcpus == billed


def test_an_orphan_is_found_in_a_cluster_that_has_no_karpenter_to_dump(tmp_path):
    dump = write(tmp_path, {"m.yaml": [hosted_cluster()], "hostedcluster-c1/g.yaml": [node("n")]})
    assert bills(dump)["c1"].unbilled_vcpus == 4


def test_a_figure_that_is_not_a_number_is_malformed_rather_than_absent(tmp_path):
    dump = write(tmp_path, {"a.yaml": YAML.replace("vcpus: 20", "vcpus: .nan")})
    assert bills(dump)["c1"].error == "malformed object"


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.yaml": "kind: x\n  bad: [indent"}, r"a\.yaml: not valid YAML at line 2"),
        ({"a.json": json.dumps(AS_LIST)[:-20]}, r"a\.json: not valid JSON"),
        ({"a.yaml": b"name: \xe9\xff"}, "not UTF-8"),
        ({"a.yaml": "!!python/object/apply:os.getcwd []"}, "not valid YAML"),
        ({"a.yaml": "".join(map(yaml.safe_dump, OBJECTS))}, "put a `---` line"),
        ({"a.yaml": yaml.safe_dump(AS_LIST).partition("\nkind: List")[0]}, "cut short"),
        ({"a.yaml": [AS_LIST | {"metadata": {"continue": "abc"}}]}, "one page"),
        ({"a.yaml": YAML.replace("kind: NodePool", "kind: nodepool")}, "is it a NodePool of hypershift"),
        (
            {"a.yaml": YAML.replace("apiVersion: hypershift", "apiVersion: HyperShift")},
            "is it a HostedCluster",
        ),
        ({"a.yaml": YAML.partition("kind: NodePool")[0]}, "cut short"),
        ({"a.yaml": yaml.safe_dump(AS_LIST).removesuffix("st\n")}, "cut short"),
        ({"a.yaml": yaml.safe_dump({"items": OBJECTS})}, "cut short"),
        ({"a.json": json.dumps(AS_LIST)[:-1] + ', "items": []}'}, "repeats the key"),
        ({"a.yaml": BOMB}, "aliases"),
        ({"a.yaml": "&a [*a]"}, "aliases"),
        ({"a.yaml": "a: " + "[" * 100_000}, "nest"),
        ({"a.yaml": "a: " + "[" * 101 + "]" * 101}, "nested"),
        ({"a.json": "[" * 100_000}, "nested"),
        ({"a.yaml": "NAME   VERSION\nc1     4.20\n"}, "found no HostedCluster"),
        ({"a.yaml": OBJECTS, "hostedcluster-c2/g.yaml": [node("n")]}, "no HostedCluster has that name"),
        (
            {
                "a.yaml": [hosted_cluster(), hosted_cluster(namespace="b")],
                "hostedcluster-c1/g.yaml": [node("n")],
            },
            "two Hosted",
        ),
    ],
)
def test_a_broken_dump_is_refused_with_its_cause(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        bills(write(tmp_path, files))


def without(item, *keys):
    return {key: value for key, value in item.items() if key not in keys}


def warned_files(logs):
    return [Path(entry["file"]).name for entry in logs]


WIDGET = "apiVersion: example.com/v1\nkind: Widget\nspec:\n  address: ***REMOVED***:80\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("w.yaml", ""),
        ("namespaces/a/core/secrets.yaml", "{ anything"),
        ("namespaces/a/core/configmaps.yaml", "{ anything"),
        ("hostedcluster-c1/cluster-scoped-resources/karpenter.sh/nodepools/a.yaml", "{ anything"),
    ],
)
def test_an_empty_file_or_a_broken_one_in_the_place_of_another_kind_is_a_warning(tmp_path, name, content):
    with capture_logs() as logs:
        assert bills(write(tmp_path, {"m.yaml": OBJECTS, name: content}))["c1"].vcpus == 28
    assert warned_files(logs) == [Path(name).name]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("w.yaml", f"{WIDGET}---\n{YAML}"),
        ("w.yaml", f"{YAML}---\n{WIDGET}"),
        # Each is cut inside another kind, and NodePools may have followed.
        ("w.yaml", "apiVersion: v1\nkind: Secret\nmetadata:\n  name: 'pull-se"),
        ("w.json", '{"apiVersion": "v1", "kind": "SecretList", "items": [{"data": '),
        ("namespaces/a/core/secrets.yaml", f"{YAML}---\n{WIDGET}"),
        ("w.yaml", "{ anything"),
        ("namespaces/hypershift/core/configmaps.yaml", "{ anything"),
        ("namespaces/a/hypershift.openshift.io/nodepools/b.yaml", "This file was removed."),
        ("namespaces/a/hypershift.openshift.io/nodepools/b.yaml", ""),
    ],
)
def test_a_broken_file_that_could_hold_our_kinds_is_refused(tmp_path, name, content):
    with pytest.raises(InputError, match=name):
        bills(write(tmp_path, {"m.yaml": OBJECTS, name: content}))


@pytest.mark.parametrize("missing", [("kind",), ("kind", "apiVersion")])
@pytest.mark.parametrize(
    "wrap", [list, lambda items: [{"items": items, "metadata": {}}], lambda items: [items]]
)
def test_objects_with_no_kind_are_known_by_their_shape(tmp_path, missing, wrap):
    files = {"m.yaml": OBJECTS, "hostedcluster-c1/g.yaml": karpenter_node("k", 8)}
    bare = {name: wrap([without(item, *missing) for item in items]) for name, items in files.items()}
    with capture_logs() as logs:
        assert bills(write(tmp_path, bare))["c1"].vcpus == 16
    assert logs == []


def test_an_object_with_no_kind_is_known_by_its_place_or_else_named(tmp_path):
    pool = without(node_pool("extra", replicas=1), "kind", "apiVersion")
    del pool["spec"]["release"]
    place = "namespaces/clusters/hypershift.openshift.io/nodepools/extra.yaml"
    assert bills(write(tmp_path / "a", {"m.yaml": OBJECTS, place: [pool]}))["c1"].vcpus == 32
    with capture_logs() as logs:
        assert bills(write(tmp_path / "b", {"m.yaml": [*OBJECTS, pool]}))["c1"].vcpus == 28
    assert [entry["such_as"] for entry in logs] == [["clusters/extra"]]


def test_a_folder_can_name_its_clusters_namespace(tmp_path):
    clusters = [hosted_cluster(namespace="a", id="1"), hosted_cluster(namespace="b", id="2")]
    fleet = Fleet(Settings(), SIZES, lambda: None)
    load_dumps(fleet, [write(tmp_path, {"m.yaml": clusters, "hostedcluster-b_c1/g.yaml": [node("n")]})])
    assert [billed.bill.live_vcpus for billed in fleet.billed(time.monotonic())] == [None, 4]


@pytest.mark.parametrize("serialise", [json.dumps, partial(yaml.dump, Dumper=yaml.CSafeDumper)])
@pytest.mark.parametrize("kind", ["List", "PodList"])
def test_memory_does_not_grow_with_a_lists_size(tmp_path, serialise, kind):
    pods = [pod(f"p{number}", metadata={"annotations": {"a": "x" * 2**16}}) for number in range(200)]
    items = pods if kind == "List" else typed_list("Pod", "v1", *pods)["items"]
    write(tmp_path, {"pods.yaml": serialise({"apiVersion": "v1", "items": items, "kind": kind})})
    fleet = Fleet(Settings(), SIZES, lambda: None)
    tracemalloc.start()
    try:
        load_dumps(fleet, [tmp_path])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(fleet.management_planes[""].stores[Kind.Pod].records) == 200
    assert peak < (tmp_path / "pods.yaml").stat().st_size / 3


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.yaml").open("wb") as sparse:
        sparse.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than"):
        bills(tmp_path)
