"""`dump` on real API servers: reading it must give what the live commands give."""

import json
import re
import resource
import signal
import socket
import subprocess
import time

import pytest

from exporter.fleet.settings import Settings
from exporter.model.times import format_time
from exporter.sources.dump.capture import Capture
from exporter.sources.live.credentials.guest import GuestAccess
from exporter.sources.live.credentials.management import management_endpoint
from tests.support import objects
from tests.support.dumps import bills
from tests.support.kube import may_read
from tests.support.objects import container, karpenter_node, node, node_pool, oom_status, owned_by, pod
from tests.support.processes import COMMAND, eventually, free_port, run_command

AGE = re.compile(r'\bage [^)]+|"age_seconds": \d+')
PASSWORD = "hunter2"
ANNOTATION = "example.test/resources"
VM_PATCH = "hypershift.openshift.io/kubevirt-vm-jsonpatch"
LAST_APPLIED = {"kubectl.kubernetes.io/last-applied-configuration": PASSWORD}


def dump(world, path, *options, status=0):
    result = run_command("dump", path, "--kubeconfig", world.kubeconfig, *options)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def same_as_live(world, path, *command):
    live, saved = (
        run_command(*command, "--format", "json", *source)
        for source in (("--kubeconfig", world.kubeconfig), ("--from", path))
    )
    # Nodes grow older between the two commands.
    assert (saved.returncode, AGE.sub("", saved.stdout)) == (live.returncode, AGE.sub("", live.stdout))
    return json.loads(saved.stdout)


def killed_pod(name, hours_ago):
    status = oom_status("app", format_time(time.time() - hours_ago * 3600))
    return pod(name, container(requests={"memory": "1Gi"}), status={"containerStatuses": [status]})


def secretive_pod():
    app = container(requests={"cpu": "2"}) | {
        "env": [{"name": "PASSWORD", "value": PASSWORD}],
        "command": ["login", PASSWORD],
        "args": [PASSWORD],
        "readinessProbe": {"httpGet": {"port": 80, "httpHeaders": [{"name": "Key", "value": PASSWORD}]}},
    }
    annotations = LAST_APPLIED | {ANNOTATION: '{"cpu": "7"}'}
    return pod("nightly-1-a", app, metadata=owned_by("Job", "nightly-1") | {"annotations": annotations})


def test_a_dump_equals_the_live_fleet_and_holds_no_secret(world, tmp_path):
    guest = world.guest
    no_pods = guest.account("no-pods", may_read("nodes", "nodeclaims", "services", "persistentvolumeclaims"))
    no_claims = guest.account("no-claims", may_read("nodes", "pods"))
    cluster = world.add_cluster("twin", "a", id=objects.cluster_id("a"), karpenter=True, status_vcpus=2)
    world.add_cluster("twin", "b", kubeconfig=guest.kubeconfig(no_pods), labels={"account": "acme"})
    world.add_cluster("no-claims", kubeconfig=guest.kubeconfig(no_claims))
    world.add_cluster("down", kubeconfig=guest.kubeconfig(server=f"https://127.0.0.1:{free_port()}"))
    world.add_cluster("refused", kubeconfig="[")
    # The management server has no NodeClaim CRD, and so serves as a guest without Karpenter.
    world.add_cluster("plain", kubeconfig=world.management.kubeconfig())
    world.add_cluster("awaiting", kubeconfig=world.management.kubeconfig(), karpenter=True, status_vcpus=6)
    world.management.patch(
        cluster, {"spec": {"configuration": {"proxy": {"httpProxy": f"http://u:{PASSWORD}@p"}}}}
    )
    other_map = objects.size_config({"key": PASSWORD})
    other_map["metadata"]["name"] = "other"
    world.management.apply(
        objects.hosted_cluster("no-secret"),
        node_pool("w", "twin", "a", size="custom", annotations=LAST_APPLIED | {VM_PATCH: PASSWORD}),
        objects.size_config({"custom": "3"}),
        other_map,
        pod("etcd", container(requests={"cpu": "1"}), namespace="a-twin"),
    )
    guest.apply(
        *karpenter_node("k", 8),
        node("orphan", 16),
        secretive_pod(),
        killed_pod("today", 1),
        killed_pod("last-week", 170),
        objects.job("nightly-1", metadata=owned_by("CronJob", "nightly") | {"annotations": LAST_APPLIED}),
        objects.volume_claim("data", "5Gi", "fast"),
        objects.service("web", ips=["192.0.2.1"], annotations={"metallb.io/ip-allocated-from-pool": "p"}),
    )

    result = dump(world, path := tmp_path / "dump", "--resource-annotation", ANNOTATION)
    for name in ("b/twin", "clusters/down", "clusters/no-claims", "clusters/no-secret", "clusters/refused"):
        assert name in result.stderr
    assert "plain" not in result.stderr

    audit = {
        (each["namespace"], each["name"]): each for each in same_as_live(world, path, "audit")["clusters"]
    }
    assert (audit["a", "twin"]["vcpus"], audit["a", "twin"]["live_vcpus"]) == (14, 24)
    assert (audit["clusters", "down"]["live_vcpus"], audit["clusters", "plain"]["live_vcpus"]) == (None, 0)
    assert audit["clusters", "awaiting"]["vcpus"] == 6
    rows = same_as_live(world, path, "workloads", "--resource-annotation", ANNOTATION)["workloads"]
    assert {row["name"] for row in rows if row["oom"]} == {"today"}
    assert [row["requests"] for row in rows if row["kind"] == "CronJob"] == [{"cpu": 7}]

    text = "".join(file.read_text() for file in path.rglob("*") if file.is_file())
    for private in (PASSWORD, no_pods, "client-key", "managedFields", '"env"'):
        assert private not in text
    for kept in (VM_PATCH, '"account":"acme"', "creationTimestamp", "subnet-0123"):
        assert kept in text
    assert "has not kept" in run_command("workloads", "--from", path, "--resource-annotation", "other").stderr


def test_a_dump_of_one_namespace_in_an_archive(world, tmp_path):
    world.add_cluster(namespace="a")
    world.add_cluster("other", "b")
    world.management.apply(
        node_pool(namespace="a"), pod("etcd", namespace="a-c1"), pod("etcd", namespace="b-other")
    )
    dump(world, path := tmp_path / "out" / "a.tar.gz", status=2)
    path.parent.mkdir()
    dump(world, path, "--namespace", "a")
    assert list(path.parent.iterdir()) == [path]
    assert path.stat().st_mode & 0o077 == 0
    assert {name: bill.vcpus for name, bill in bills(path).items()} == {"c1": 8}
    rows = same_as_live(world, path, "workloads", "--namespace", "a")["workloads"]
    assert [row["namespace"] for row in rows if row["name"] == "etcd"] == ["a-c1"]


async def test_a_list_of_several_pages_is_saved_whole(world, tmp_path, monkeypatch):
    monkeypatch.setattr("exporter.sources.live.feed._PAGE_SIZE", 2)
    world.add_cluster()
    world.guest.apply(*(node(f"n{number}") for number in range(5)))
    endpoint = await management_endpoint(str(world.kubeconfig), None)
    await Capture(Settings(), GuestAccess(), tmp_path).run(endpoint)
    assert bills(tmp_path)["c1"].live_vcpus == 20


def test_a_dump_that_fails_leaves_nothing(world, tmp_path):
    world.add_cluster()
    world.guest.apply(*(node(f"n{number}") for number in range(20)))
    (out := tmp_path / "out").mkdir()
    nobody = world.write_kubeconfig("nobody", world.management.account("nobody", may_read("pods")))
    assert "cannot list hostedclusters" in dump(world, out / "a.zip", "--kubeconfig", nobody, status=2).stderr
    full = subprocess.run(
        [*COMMAND, "dump", out / "b", "--kubeconfig", world.kubeconfig],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
        text=True,
    )
    assert (full.returncode, full.stderr) == (2, f"error: cannot write {out / 'b'}: File too large\n")
    assert list(out.iterdir()) == []


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_dump_does_not_look_complete(world, tmp_path, stop):
    path = tmp_path / "dump"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        world.add_cluster(
            kubeconfig=world.guest.kubeconfig(server=f"https://127.0.0.1:{silent.getsockname()[1]}")
        )
        with subprocess.Popen([*COMMAND, "dump", path, "--kubeconfig", world.kubeconfig]) as process:
            eventually((path / "pods.json").exists)
            process.send_signal(stop)
    assert process.returncode != 0
    assert path.exists() == (stop == signal.SIGKILL)
    assert run_command("audit", "--from", path).returncode == 2
