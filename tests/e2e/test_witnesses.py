"""A tenant hides machines from real API servers, with the real CRDs, and moto as EC2."""

import json
import os
import time

import pytest

from tests.support.crds import crd
from tests.support.ec2 import Ec2, start_moto
from tests.support.fleets import altered
from tests.support.kube import may_read, object_path
from tests.support.machines import TYPE_LABEL, aws_machine, infrastructure, machine
from tests.support.objects import hosted_cluster, node, node_claim, node_pool
from tests.support.processes import free_port, run_command
from tests.support.proxy import FaultyProxy
from tests.support.this_month import ledger_says
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("within_one_month")
REAL_SPECS = {
    "Azure": ("AzureMachine", {"vmSize": "Standard_D32s_v5", "osDisk": {"osType": "Linux"}}, 32),
    "GCP": ("GCPMachine", {"instanceType": "n2-standard-8", "provisioningModel": "Spot"}, 8),
    "KubeVirt": (
        "KubevirtMachine",
        {
            "virtualMachineTemplate": {
                "spec": {"template": {"spec": {"domain": {"cpu": {"cores": 6}, "devices": {}}}}}
            }
        },
        6,
    ),
}


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory):
    """One of its own, since the other tests' management cluster has no Machines."""
    with World(tmp_path_factory.mktemp("world")) as world:
        world.management.apply(crd("Machine"), crd("AWSMachine"))
        yield world


def pool(replicas):
    return altered(node_pool(replicas=replicas), "spec.replicas", 3)


def audit(*arguments):
    result = run_command("audit", "--format", "json", *arguments)
    [cluster] = json.loads(result.stdout)["clusters"]
    return cluster["vcpus"], cluster["unbilled_vcpus"], cluster["witnesses"]


def test_a_tenant_hides_machines_and_its_api_server_and_the_provider_recovers_them(world, serve, tmp_path):
    ledger, port = tmp_path / "ledger.db", free_port()
    with start_moto(tmp_path, port), Ec2(port) as ec2, FaultyProxy(world.guest.port) as way_in:
        name = ec2.launch("c1", "m5.24xlarge")
        labels = {TYPE_LABEL: "m5.large"}
        shrunk = [node(name, 2, labels=labels), node_claim("k", 2, node=name, labels=labels)]
        nodes = [node(f"w{n}", pool="workers") for n in range(3)]
        world.add_cluster(
            karpenter=True, status_vcpus=2, kubeconfig=world.guest.kubeconfig(server=way_in.url)
        )
        world.management.apply(
            pool(3), *(item for n in range(3) for item in aws_machine(f"w{n}", created_at=None))
        )
        world.guest.apply(*nodes, *shrunk)
        options = (
            "--ledger",
            ledger,
            "--ec2-inventory",
            "--transition-limit",
            "2s",
            "--stale-after",
            "3s",
            "--workloads",
            "none",
        )
        exporter = serve(*options, env=os.environ | ec2.environment)
        series = exporter.expect("cluster_vcpus", 12 + 96)
        assert series.by("witness", "cluster_witness_up") == {"cloud": 1, "machines": 1, "guest": 1}
        assert series.value("cluster_contradictions") == 1

        world.guest.delete(*nodes[1:], *shrunk)
        world.management.apply(pool(1))
        ec2.client().delete_tags(Resources=[name], Tags=[{"Key": "kubernetes.io/cluster/c1-infra"}])
        exporter.expect("cluster_unbilled_vcpus", 96, component="unattributed")
        exporter.expect("cluster_unbilled_vcpus", 8, component="nodepools")

        # Only the ledger now ties the instance to the cluster.
        assert exporter.terminate() == 0
        exporter.start()
        exporter.wait_ready().expect("cluster_unbilled_vcpus", 96, component="unattributed")

        way_in.black_hole()
        world.management.apply(pool(0), hosted_cluster(karpenter=True, status_vcpus=0))
        exporter.expect("cluster_witness_up", 0, witness="guest")
        assert exporter.expect("cluster_vcpus", 12).value("cluster_reported_vcpus") == 0
        exporter.expect("cluster_unbilled_vcpus", 96, component="unattributed")
        time.sleep(2)
        assert exporter.terminate() == 0

    episodes = ledger_says(ledger, "unbilled", "--min-duration", "1s")["episodes"]
    hidden = {each["provider_id"].rpartition("/")[2] for episode in episodes for each in episode["nodes"]}
    assert hidden == {name, "w1", "w2"}
    start, end = min(e["start"] for e in episodes), max(e["end"] for e in episodes)
    run_command(
        "ledger", "recover", "c1", "--start", start, "--end", end, "--reason", "hidden", "--ledger", ledger
    )
    levels = {interval["vcpus"] for interval in ledger_says(ledger, "explain", "c1")["intervals"]}
    assert max(levels) == 108, "recovering charges nothing twice"
    ran = ledger_says(ledger, "machines")["machines"]
    assert {each["provider_id"].rpartition("/")[2] for each in ran} == {name, "w0", "w1", "w2"}


def test_audit_and_its_dump_agree_and_say_what_they_could_not_read(world, tmp_path):
    world.add_cluster()
    world.management.apply(
        pool(1), *(item for n in range(3) for item in aws_machine(f"w{n}", created_at=None))
    )
    world.guest.apply(node("w0", pool="workers"))
    time.sleep(2)
    short, live = ("--transition-limit", "1s"), ("--kubeconfig", world.kubeconfig)
    run_command("dump", tmp_path / "dump", *live, "--namespace", "clusters", "--workloads", "none")
    assert audit(*live, *short) == audit("--from", tmp_path / "dump", *short) == (4, 8, ["machines", "guest"])
    assert audit(*live, *short, "--no-guests") == (4, 8, ["machines"])

    rights = [*may_read("hostedclusters", "nodepools", "configmaps"), *may_read("secrets", verbs=["get"])]
    limited = world.write_kubeconfig("limited", world.management.account("limited", rights))
    result = run_command("audit", "--kubeconfig", limited, *short)
    assert "Not checked against their Machines" in result.stdout
    assert "cannot read machines" in result.stderr


def test_the_real_infrastructure_objects_of_the_other_platforms_give_sizes(world, tmp_path):
    """The API server prunes what its CRD does not know, so a misspelt field would lose the size."""
    world.management.apply(*(crd(kind) for kind, _, _ in REAL_SPECS.values()))
    for platform, (kind, spec, vcpus) in REAL_SPECS.items():
        world.management.apply(machine("w0", kind=kind, created_at=None), infrastructure("w0", kind, **spec))
        stored = [
            world.management.request("GET", object_path(item))
            for item in (machine("w0"), infrastructure("w0", kind))
        ]
        # The default CRDs of HyperShift lack some platforms, so these two come from a file.
        roster = [hosted_cluster(platform=platform), node_pool(replicas=0, platform={"type": platform})]
        (tmp_path / "dump.json").write_text(json.dumps([*roster, *stored]))
        assert audit("--from", tmp_path / "dump.json")[0] == vcpus
