"""What the real `oc` and `kubectl` save must give what the live commands give."""

import json
import subprocess

import pytest

from tests.support import objects
from tests.support.dumps import bills, write
from tests.support.objects import container, karpenter_node, node, node_pool, pod
from tests.support.processes import run_command
from tests.support.programs import program


@pytest.fixture
def save(world, tmp_path):
    """Runs a client against the management cluster or the guest of a small fleet, and gives its output."""
    world.add_cluster(karpenter=True, status_vcpus=2)
    world.management.apply(
        node_pool(), pod("etcd", container(requests={"cpu": "1"}), namespace="clusters-c1")
    )
    world.guest.apply(
        *karpenter_node("k", 8),
        node("orphan", 16),
        objects.secret("key", "shop", value="not for the dump"),
        pod(
            "web",
            container(requests={"cpu": "2"}),
            namespace="shop",
            metadata={"annotations": {"note": "é€"}},
        ),
    )

    def run(client, server, *arguments):
        (kubeconfig := tmp_path / "kubeconfig").write_text(server.kubeconfig())
        options = (f"--kubeconfig={kubeconfig}", f"--cache-dir={tmp_path / 'cache'}")
        result = subprocess.run([program(client), *arguments, *options], capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode()

    return run


def requests_in(*source):
    rows = json.loads(run_command("workloads", "--format=json", *source).stdout)["workloads"]
    return {(row["namespace"], row["name"]): row["requests"] for row in rows}


def test_what_oc_adm_inspect_writes_as_hypershift_dump_cluster_calls_it(world, save, tmp_path):
    dump = tmp_path / "dump"
    guest = dump / "hostedcluster-c1"
    for server, folder, *what in (
        (world.management, dump, "--namespace=clusters", "hostedclusters,nodepools"),
        (world.management, dump, "--namespace=clusters-c1", "pods,secrets,configmaps"),
        (world.guest, guest, "--all-namespaces", "nodes,nodeclaims,pods,secrets"),
    ):
        save("oc", server, "adm", "inspect", f"--dest-dir={folder}", *what)

    assert bills(dump)["c1"].vcpus == 16
    [cluster] = json.loads(run_command("audit", "--format=json", "--from", dump).stdout)["clusters"]
    assert cluster["live_vcpus"] == 24
    expected = {("clusters-c1", "etcd"): {"cpu": 1}, ("shop", "web"): {"cpu": 2}}
    assert requests_in("--from", dump) == requests_in("--kubeconfig", world.kubeconfig) == expected


def test_what_kubectl_get_prints_as_shells_and_editors_save_it(world, save, tmp_path):
    for form in ("yaml", "json"):
        management = save("kubectl", world.management, "get", "hostedclusters,nodepools", "-A", f"-o{form}")
        guest = save("kubectl", world.guest, "get", "nodes,nodeclaims,pods", "-A", f"-o{form}")
        # A Unix shell, Notepad, and the > of Windows PowerShell.
        for encoding, newline in (("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")):
            texts = {f"clusters.{form}": management, f"hostedcluster-c1/guest.{form}": guest}
            files = {name: text.replace("\n", newline).encode(encoding) for name, text in texts.items()}
            assert bills(write(tmp_path / f"{form}-{encoding}", files))["c1"].vcpus == 16
