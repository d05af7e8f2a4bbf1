import gzip
import io
import json
import tarfile
import time

import pytest
import yaml

from exporter.errors import InputError
from exporter.fleet.fleet import Fleet
from exporter.fleet.settings import Settings
from exporter.sources import dump_files
from exporter.sources.dumps import load_dumps
from tests.support.fleets import SIZES
from tests.support.objects import hosted_cluster, karpenter_node, node, node_pool

OBJECTS = [hosted_cluster(status_vcpus=20, karpenter=True), node_pool(replicas=2)]
YAML = yaml.safe_dump_all(OBJECTS)
AS_LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}


def typed_list(kind, api_version, *items):
    bare = [
        {key: value for key, value in item.items() if key not in ("kind", "apiVersion")} for item in items
    ]
    return {"apiVersion": api_version, "kind": f"{kind}List", "items": bare}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        content = yaml.safe_dump_all(content) if isinstance(content, list) else content
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def bills(*paths, **settings):
    fleet = Fleet(Settings(**settings), SIZES, lambda: None)
    load_dumps(fleet, paths)
    return {billed.cluster.name: billed.bill for billed in fleet.billed(time.monotonic())}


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
        ({"a.yaml": YAML.replace("kind: NodePool", "")}, "and kind ''"),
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


def archive_of(name, content):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return gzip.compress(packed.getvalue())


@pytest.mark.parametrize(
    ("pack", "cause"),
    [
        (lambda: archive_of("a.yaml", YAML.encode())[:-10], "not a readable"),
        (lambda: gzip.compress(b"no tar" * 200), "not a readable"),
        (lambda: archive_of("huge.log", bytes(80 * 2**20)), "expands to more than"),
    ],
)
def test_a_broken_or_exploding_archive_is_refused(tmp_path, pack, cause):
    with pytest.raises(InputError, match=cause):
        bills(write(tmp_path, {"d.tar.gz": pack()}) / "d.tar.gz")


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.yaml").open("wb") as sparse:
        sparse.truncate(dump_files.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than"):
        bills(tmp_path)
