"""Devices and allocation labels on real API servers, also for an identity that lacks the rights to them."""

import asyncio
import json
import time
from decimal import Decimal

import pytest
from aiohttp import web

from exporter.fleet.settings import Settings
from exporter.fleet.store import Origin, ReadCounts, Store
from exporter.model.kinds import Kind
from exporter.sources.live.api import Api
from exporter.sources.live.credentials.management import management_endpoint
from exporter.sources.live.reader import Reader
from tests.support import objects
from tests.support.kube import ADMIN_TOKEN, may_read
from tests.support.objects import container, namespace, pod, resource_claim, using_claim
from tests.support.processes import eventually, run_command
from tests.support.standin import StandIn, reply
from tests.support.this_month import ledger_says

REQUESTS = "workload_resource_requests"
DEVICES = ".deviceclass.resource.k8s.io/devices"
# All that the first release's deploy/guest/reader.yaml grants.
FIRST_READER = (
    "nodes nodeclaims pods persistentvolumeclaims services replicationcontrollers replicasets jobs "
    "virtualmachineinstances"
)


def claim_requests(front):
    return [r.query.get("watch", "list") for r in front.requests if r.path.endswith("/resourceclaims")]


def test_claims_are_watched_from_when_a_pod_names_one_and_count_once(world, serve):
    choices = [
        {"name": "whole", "deviceClassName": "gpu.nvidia.com"},
        {"name": "slice", "deviceClassName": "mig.nvidia.com", "count": 2},
    ]
    requests = [
        {"name": "gpu", "firstAvailable": choices},
        {"name": "nic", "exactly": {"deviceClassName": "net.example"}},
    ]
    slices = [{"request": "gpu/slice", "device": f"gpu-0-mig-1g5gb-19-{start}"} for start in (0, 1)]
    nic = {"request": "nic", "driver": "net.example", "device": "eth1"}
    claim = resource_claim("shared", *slices, nic, requests=requests)
    with StandIn(world.guest) as front:
        world.add_cluster(kubeconfig=front.kubeconfig())
        exporter = serve()
        eventually(lambda: any(r.path.endswith("/services") and "watch" in r.query for r in front.requests))
        assert claim_requests(front) == ["list"]

        world.guest.apply(claim, *(pod(name, spec=using_claim("shared")) for name in "ab"))
        series = exporter.expect(REQUESTS, 2, resource=f"mig.nvidia.com{DEVICES}")
        assert series.by("resource", REQUESTS, workload_kind="ResourceClaim", workload="shared") == {
            f"mig.nvidia.com{DEVICES}": 2,
            f"net.example{DEVICES}": 1,
        }
        world.guest.delete(claim)
        exporter.expect(REQUESTS, None, resource=f"mig.nvidia.com{DEVICES}")
        assert claim_requests(front)[:3] == ["list", "list", "true"]


async def test_a_claim_that_no_pod_names_is_found_once_the_server_has_the_api(world, monkeypatch):
    monkeypatch.setattr("exporter.sources.live.reader._WORKLOAD_WATCHES_LONGER_BY", 1)
    world.management.apply(resource_claim("alone", "gpu-0"))
    store = Store(Kind.ResourceClaim, Origin("management", "", ReadCounts()))
    with StandIn(world.management) as front:
        front.handlers["/resourceclaims"] = reply(status=404)
        path = world.write_kubeconfig("front", ADMIN_TOKEN, front.url)
        async with Api(await management_endpoint(str(path), None)) as api:
            following = asyncio.create_task(Reader(Settings(stale_after=2), once=False).follow(api, store))
            await asyncio.to_thread(eventually, lambda: store.tried)
            assert (store.confirmed_at is not None, store.records, store.failure) == (True, {}, None)
            front.handlers.clear()
            await asyncio.to_thread(eventually, lambda: "true" in claim_requests(front))
            following.cancel()
            await asyncio.wait([following])
    assert list(store.records) == ["default/alone"]


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_claims_that_are_served_only_in_a_beta_version_count_live_and_in_a_dump(
    world, serve, tmp_path, version
):
    requests = [{"name": "gpu", "deviceClassName": "gpu.nvidia.com"}] if version == "v1beta1" else None
    claim = resource_claim("old", "gpu-0", "gpu-1", requests=requests)
    claim["apiVersion"] = f"resource.k8s.io/{version}"

    async def only_the_beta(request):
        if f"/{version}/" not in request.path:
            return web.Response(status=404)
        if "watch" in request.query:
            await asyncio.Future()
        return web.json_response({"metadata": {"resourceVersion": "1"}, "items": [claim]})

    with StandIn(world.guest) as front:
        front.handlers["/resourceclaims"] = only_the_beta
        world.add_cluster(kubeconfig=front.kubeconfig())
        serve().expect(REQUESTS, 2, resource=f"gpu.nvidia.com{DEVICES}")
        eventually(lambda: any(f"/{version}/" in r.path and "watch" in r.query for r in front.requests))
        run_command("dump", tmp_path / "dump", "--kubeconfig", world.kubeconfig)

    listed = json.loads(run_command("workloads", "--from", tmp_path / "dump", "--format", "json").stdout)
    assert (listed["total"]["requests"], listed["unknown"]) == ({f"gpu.nvidia.com{DEVICES}": 2}, [])


def test_an_identity_without_the_rights_loses_only_devices_and_inherited_labels(world, serve):
    token = world.guest.account("first-reader", may_read(*FIRST_READER.split()))
    world.add_cluster(kubeconfig=world.guest.kubeconfig(token))
    world.guest.apply(*objects.karpenter_node("k", 8), pod("web", container(requests={"cpu": "2"})))
    plain, labelled = serve(wait=False), serve("--allocation-label", "team", "--no-ledger", wait=False)

    series = plain.wait_ready(timeout=25).scrape()  # Unread workloads would hold readiness up for 30 s.
    assert (series.value("cluster_vcpus"), series.value(REQUESTS)) == (8, 2)
    assert not series.select("exporter_watch_failing")
    assert series.value("exporter_watch_errors_total", kind="ResourceClaim", reason="forbidden") == 1
    assert "a kind that no pod uses" in plain.log
    assert plain.log.count("warning") == plain.log.count("there was no ledger") == 1
    listed = run_command("workloads", "--kubeconfig", world.kubeconfig, "--format", "json")
    assert (listed.stderr, json.loads(listed.stdout)["total"]["complete"]) == ("", True)

    series = labelled.wait_ready(timeout=25).scrape()
    assert series.by("kind", "exporter_watch_failing") == {"Namespace": 1}
    assert series.by("label_team", "workload_labels") == {"(unknown)": 1}

    world.guest.apply(pod("model", spec=using_claim("gpu")))
    series = plain.expect("exporter_watch_failing", 1, kind="ResourceClaim", reason="forbidden")
    assert series.value(REQUESTS) == 2
    eventually(lambda: "warning" in plain.log)


@pytest.mark.usefixtures("within_one_month")
def test_that_identity_keeps_its_meters_and_showback_and_no_gpu_is_called_idle(world, serve, tmp_path):
    token = world.guest.account("first-reader-2", may_read(*FIRST_READER.split()))
    world.add_cluster(kubeconfig=world.guest.kubeconfig(token))
    world.management.apply(objects.node_pool(replicas=1, size="g4dn.xlarge"))
    world.guest.apply(
        objects.node("a", pool="workers"),
        objects.volume_claim("data", "5Gi", "gp3"),
        objects.service("web", ips=["192.0.2.1"]),
        pod("model", container(requests={"cpu": "2"}), node="a", spec=using_claim("gpu")),
        resource_claim("gpu", "gpu-0", node="a"),
    )
    rate = "from: 2025-01-01, gpu: {price: 1, per: 0.0001}, storage: {price: 2}, load_balancer: {price: 9}"
    (prices := tmp_path / "prices.yaml").write_text(f"{{currency: USD, rates: [{{{rate}}}]}}")
    ledger = tmp_path / "ledger.db"
    exporter = serve("--ledger", ledger, "--prices", prices, "--allocation-label", "team")

    series = exporter.expect("cluster_hourly_charge", 10_000 + 5 * 2 + 9)
    assert series.by("kind", "exporter_watch_failing") == {"Namespace": 1, "ResourceClaim": 1}
    time.sleep(2)  # Showback counts whole seconds.
    assert exporter.terminate() == 0

    def rows_by_kind():
        report = ledger_says(ledger, "showback", "--prices", prices, "--by", "label:team")
        return {row["kind"]: row for row in report["rows"]}

    rows = rows_by_kind()
    assert rows["workload"]["label:team"] == "(unknown)"
    # Storage and the balancer round up to an hour each. Seconds before showback began are unallocated.
    assert 2 < float(rows["workload"]["amount"]) <= 2 + 9
    assert (rows["idle"]["amount"], float(rows["unallocated"]["amount"]) > 0) == ("0.00", True)
    for meter, price in (("storage", 2), ("load_balancer", 9)):
        prices.write_text(f"{{currency: USD, rates: [{{from: 2025-01-01, {meter}: {{price: {price}}}}}]}}")
        amounts = {kind: Decimal(row["amount"]) for kind, row in rows_by_kind().items()}
        assert amounts["workload"] > 0
        assert amounts["workload"] + amounts.get("unallocated", 0) == price


def test_labels_follow_namespaces_in_both_planes_and_into_a_dump(world, serve, tmp_path):
    world.add_cluster("c1", "teams")
    for server, name in ((world.management, "teams-c1"), (world.guest, "shop"), (world.management, "teams")):
        server.ensure_namespace(name)
        server.patch(namespace(name), namespace(name, team=name, other="private"))
    app = container(requests={"cpu": "1"})
    world.management.apply(pod("etcd", app, namespace="teams-c1"))
    world.guest.apply(
        pod("web", app, namespace="shop"),
        pod("job", app, namespace="shop", metadata={"labels": {"team": "data", "other": "private"}}),
        resource_claim("gpu", "gpu-0", namespace="shop"),
    )
    options = "--namespace", "teams", "--allocation-label", "team"
    exporter = serve(*options)
    teams = {
        s.labels["workload"]: s.labels["label_team"] for s in exporter.scrape().select("workload_labels")
    }
    assert teams == {"etcd": "teams-c1", "web": "shop", "job": "data", "gpu": "shop"}
    world.management.patch(namespace("teams-c1"), namespace("teams-c1", team="hosting"))
    exporter.expect("workload_labels", 1, workload="etcd", label_team="hosting")

    path = tmp_path / "dump"
    assert run_command("dump", path, "--kubeconfig", world.kubeconfig, *options).stderr == ""
    assert not any("private" in file.read_text() for file in path.rglob("*.json"))
    saved = run_command("workloads", "--from", path, *options, "--by", "label:team", "--format", "json")
    assert {group["label:team"]: group["requests"] for group in json.loads(saved.stdout)["groups"]} == {
        "hosting": {"cpu": 1},
        "data": {"cpu": 1},
        "shop": {"cpu": 1, f"gpu.nvidia.com{DEVICES}": 1},
    }
    assert (
        "has not kept the label other"
        in run_command("workloads", "--from", path, "--by", "label:other").stderr
    )
