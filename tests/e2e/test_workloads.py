"""Workload totals from real API servers."""

import json
import time

from exporter.model.times import format_time
from tests.support import objects
from tests.support.kube import may_read
from tests.support.objects import (
    cluster_id,
    container,
    job,
    of_deployment,
    owned_by,
    pod,
    service,
    volume_claim,
)
from tests.support.processes import eventually, run_command
from tests.support.prometheus import Prometheus

REQUESTS = "workload_resource_requests"


def web(name, cpu="250m"):
    return pod(name, container("app", {"cpu": cpu, "memory": "64Mi"}), metadata=of_deployment("web"))


def test_prometheus_follows_a_deployment_until_it_is_gone(world, serve, tmp_path):
    world.add_cluster()
    world.guest.apply(web("a"))
    exporter = serve()
    with Prometheus(tmp_path / "prometheus", [exporter.address]) as prometheus:

        def cpu():
            selector = (
                'plane="guest",cluster_name="c1",workload_kind="Deployment",workload="web",resource="cpu"'
            )
            return [value for _, value in prometheus.query(f"hypershift_{REQUESTS}{{{selector}}}")]

        eventually(lambda: cpu() == [0.25])
        world.guest.apply(web("b", "100m"))
        eventually(lambda: cpu() == [0.35])
        world.guest.delete(web("a"), web("b"))
        eventually(lambda: cpu() == [])


def test_owners_are_resolved_from_metadata_in_both_planes(world, serve):
    world.add_cluster()
    requests = container("compute", {"cpu": "2"})
    world.management.apply(
        pod(
            "virt-launcher-vm-x",
            requests,
            namespace="clusters-c1",
            metadata=owned_by("VirtualMachineInstance", "vm"),
        ),
        objects.virtual_machine_instance("vm", "clusters-c1"),
        pod("operator", requests, namespace="hypershift"),
    )
    exporter = serve()
    where = {"plane": "management", "workload_kind": "VirtualMachine", "workload": "vm"}
    series = exporter.expect(REQUESTS, 2, _id=cluster_id("c1"), cluster_name="c1", **where)
    assert series.value(REQUESTS, workload="operator", _id="", cluster_name="") == 2

    world.guest.apply(pod("run", requests, metadata=owned_by("Job", "backup-1")))
    exporter.expect(REQUESTS, 2, workload_kind="Job", workload="backup-1")
    world.guest.apply(job("backup-1", metadata=owned_by("CronJob", "backup")))
    assert not exporter.expect(REQUESTS, 2, workload_kind="CronJob").select(REQUESTS, workload_kind="Job")


def test_volumes_addresses_gpus_and_trouble(world, serve):
    world.add_cluster()
    annotated = {"annotations": {"example.test/resources": '{"cpu": "3"}'}}
    slices = [container("a", {"mig.das.com/3g.20gb": "1"}), container("b", {"nvidia.com/mig-1g.5gb": "2"})]
    world.guest.apply(
        pod("pvc-a", container("app", {"cpu": "1"}), metadata=annotated),
        pod("bad", container("app", {"cpu": "1"}), metadata={"annotations": {"example.test/resources": "{"}}),
        volume_claim("a", "1Gi"),
        service("lb", ips=["192.0.2.1"], annotations={"metallb.io/ip-allocated-from-pool": "public"}),
        pod("gpu", *slices),
        pod("builder", status=objects.evicted("The node was low on resource: inodes. ")),
    )
    exporter = serve("--resource-annotation", "example.test/resources")
    series = exporter.scrape()
    assert series.by("workload", REQUESTS, resource="cpu") == {"pvc-a": 3, "bad": 1}
    assert series.value("exporter_bad_annotations_total") == 1
    assert series.by("resource", REQUESTS, workload="a") == {"requests.storage": 2**30}
    assert series.value(REQUESTS, resource="public.ipaddresspool.metallb.io/requests.ipaddresses") == 1
    assert series.by("profile", "workload_mig_instances") == {"3g.20gb": 1, "1g.5gb": 2}
    assert (
        series.value("workload_mig_compute_slices"),
        series.value("workload_mig_unmapped_containers"),
    ) == (5, 1)
    assert series.by("resource", "workload_evicted_pods") == {"inodes": 1}
    assert series.value("cluster_vcpus") == 0

    listed = run_command("workloads", "--kubeconfig", world.kubeconfig, "--trouble", "--format", "json")
    assert {row["name"] for row in json.loads(listed.stdout)["workloads"]} == {"gpu", "builder"}


def test_a_crash_loop_counts_each_kill_once_across_a_relist(world, serve):
    def crashed(run, finished_at, field):
        status = {"containerStatuses": [objects.oom_status("app", finished_at, run=run, field=field)]}
        return pod("p", container("app", {"memory": "1Mi"}, {"memory": "20Mi"}), status=status)

    first, second = format_time(time.time() - 60), format_time(time.time())
    world.add_cluster()
    world.guest.apply(crashed(1, first, "lastState"))
    exporter = serve("--stale-after", "3s")
    assert exporter.scrape().value("workload_memory_recommendation_bytes") == 120 * 2**20

    world.guest.apply(crashed(2, second, "state"), crashed(2, second, "lastState"))
    world.set_credentials("c1", world.guest.kubeconfig())
    exporter.expect("exporter_lists_total", 2, plane="guest", kind="Pod")
    world.guest.delete(pod("p"))

    assert exporter.expect("workload_pods", None).value("workload_oom_kills_total") == 2


def test_a_forbidden_kind_loses_only_its_own_series(world, serve):
    token = world.guest.account("no-volumes", may_read("nodes", "nodeclaims", "pods", "services"))
    world.add_cluster(kubeconfig=world.guest.kubeconfig(token))
    world.guest.apply(web("a"), volume_claim("data", "1Gi"), service("lb"), *objects.karpenter_node("k", 8))

    series = serve().scrape()

    assert {sample.labels["workload"] for sample in series.select(REQUESTS)} == {"web", "lb"}
    assert series.by("kind", "exporter_watch_failing", reason="forbidden") == {"PersistentVolumeClaim": 1}
    assert series.value("cluster_vcpus") == 8


def test_workloads_and_namespace_choose_what_is_read(world, serve):
    world.add_cluster()
    world.guest.apply(pod("in-guest"))
    world.management.apply(pod("etcd", namespace="clusters-c1"), pod("operator", namespace="hypershift"))

    def read(*arguments):
        return set(serve(*arguments).scrape().by("workload", "workload_pods"))

    assert read("--workloads", "guests") == {"in-guest"}
    assert read("--workloads", "management", "--namespace", "clusters") == {"etcd"}
