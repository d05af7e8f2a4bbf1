"""One tenant cannot hurt the others."""

import asyncio
import itertools
import json
import sys

import pytest
from aiohttp import web

from tests.support.exporter import Exporter
from tests.support.greedy import greedy_pod, list_pages
from tests.support.objects import karpenter_node, node, pod, service, volume_claim
from tests.support.processes import eventually, run_command
from tests.support.standin import StandIn, reply, stream


@pytest.fixture
def hostile(world):
    """The front of the guest `hostile`, beside the guest `honest`. Both have 8 vCPUs and one pod."""
    with StandIn(world.guest) as front:
        world.add_cluster("hostile", status_vcpus=20, kubeconfig=front.kubeconfig())
        world.add_cluster("honest")
        world.guest.apply(*karpenter_node("k", 8), pod("p"))
        yield front


async def flood():
    while True:
        yield b"x" * 2**20
        await asyncio.sleep(0)


def endless_workloads():
    numbers = itertools.count()

    async def page(_request):
        items = [pod(f"p{next(numbers)}") for _ in range(500)]
        return web.json_response({"metadata": {"continue": "more"}, "items": items})

    return page


def lists_that_break_off():
    """Each attempt stays under the limit, and leaves new pods behind."""
    page = endless_workloads()

    async def first_page_only(request):
        return web.Response(status=500) if "continue" in request.query else await page(request)

    return first_page_only


async def endless_body(request):
    return await stream(request, flood())


async def dense_event(request):
    event = {"type": "ADDED", "object": pod("p", status={"conditions": [{}] * 1_000_001})}
    return web.json_response(event) if "watch" in request.query else None


async def endless_line(request):
    return await stream(request, flood()) if "watch" in request.query else None


@pytest.mark.parametrize(
    ("handler", "reason"),
    [
        (endless_workloads(), "too_many"),
        (lists_that_break_off(), "too_many"),
        (endless_body, "too_large"),
        (endless_line, "too_large"),
        (reply({"metadata": {}, "items": [{}] * 20_001}), "too_large"),
        (dense_event, "too_large"),
    ],
)
def test_a_flood_meets_a_limit_and_every_bill_is_still_served(hostile, serve, handler, reason):
    hostile.handlers["/pods"] = handler

    exporter = serve("--max-guest-objects", "900")

    series = exporter.expect("exporter_watch_failing", 1, cluster_name="hostile", kind="Pod", reason=reason)
    assert series.by("name", "cluster_vcpus") == {"hostile": 8, "honest": 8}
    assert series.value("workload_pods", cluster_name="honest") == 1
    assert series.value("exporter_objects", plane="guest", kind="Pod") <= 2
    assert reason in exporter.log


def test_large_objects_are_read_in_smaller_pages(hostile, serve):
    async def too_large_in_bulk(request):
        return await endless_body(request) if int(request.query.get("limit", 0)) > 20 else None

    hostile.handlers["/pods"] = too_large_in_bulk

    assert serve().scrape().by("cluster_name", "workload_pods") == {"hostile": 1, "honest": 1}


def test_a_guest_that_never_finishes_delays_only_its_own_bill(hostile, serve):
    async def drip():
        while True:
            yield b" "
            await asyncio.sleep(0.2)

    hostile.handlers["/nodes"] = lambda request: stream(request, drip())

    exporter = serve(wait=False)

    assert exporter.expect("cluster_vcpus", 8, name="honest").value("cluster_vcpus", name="hostile") is None
    series = exporter.expect("cluster_vcpus", 20, name="hostile", timeout=60)
    assert series.value("exporter_watch_failing", cluster_name="hostile", kind="Node", reason="timeout") == 1


def assert_only_its_workloads_are_gone(series):
    assert series.by("name", "cluster_vcpus") == {"hostile": 8, "honest": 8}
    assert series.by("cluster_name", "workload_pods") == {"honest": 1}
    assert series.value("exporter_objects", plane="guest", kind="Pod") == 1


@pytest.mark.parametrize(
    ("option", "reason"), [("--max-guest-memory", "guest_memory"), ("--max-workload-memory", "fleet_memory")]
)
def test_large_pods_cost_a_guest_its_workloads_until_they_are_gone(hostile, serve, option, reason):
    hostile.handlers["/pods"] = list_pages(greedy_pod, 300)

    exporter = serve(option, "2Mi", "--stale-after", "3s")

    assert_only_its_workloads_are_gone(
        exporter.expect("exporter_workloads_dropped", 1, cluster_name="hostile", reason=reason)
    )
    assert f"{option}, 2Mi" in exporter.log

    del hostile.handlers["/pods"]

    exporter.expect("workload_pods", 1, cluster_name="hostile")
    series = exporter.expect("exporter_workloads_dropped", None)
    assert series.by("cluster_name", "workload_pods") == {"hostile": 1, "honest": 1}
    assert not series.select("exporter_watch_failing", reason=reason)


def test_volumes_and_balancers_are_billed_while_the_workloads_are_dropped(world, hostile, serve, tmp_path):
    hostile.handlers["/pods"] = list_pages(greedy_pod, 300)
    world.guest.apply(volume_claim("data", "5Gi"), service("web", ips=["192.0.2.1"]))
    rate = "from: 2025-01-01, vcpu: {price: 100}, storage: {price: 2}, load_balancer: {price: 9}"
    (prices := tmp_path / "prices.yaml").write_text(f"{{currency: USD, rates: [{{{rate}}}]}}")

    exporter = serve("--max-guest-memory", "2Mi", "--stale-after", "3s", "--prices", prices)

    def billed_while_dropped(gibibytes):
        series = exporter.scrape()
        assert_only_its_workloads_are_gone(series)
        return series.value("cluster_hourly_charge", name="hostile") == 8 * 100 + gibibytes * 2 + 9

    exporter.expect("exporter_workloads_dropped", 1, cluster_name="hostile")
    eventually(lambda: billed_while_dropped(5))
    world.guest.apply(volume_claim("more", "3Gi"))
    eventually(lambda: billed_while_dropped(8))

    del hostile.handlers["/pods"]

    events = {"plane": "guest", "kind": "PersistentVolumeClaim"}
    before = exporter.expect("exporter_workloads_dropped", None).total(
        "exporter_watch_events_total", **events
    )
    world.guest.apply(volume_claim("last", "2Gi"))
    for name in ("hostile", "honest"):
        series = exporter.expect("cluster_hourly_charge", 8 * 100 + 10 * 2 + 9, name=name)
    # The claim and then its status reach each guest through one watch.
    assert series.total("exporter_watch_events_total", **events) == before + 2 * 2


def test_of_two_guests_that_do_not_both_fit_the_smaller_is_served_and_the_larger_gets_its_room(world, serve):
    with StandIn(world.guest) as larger, StandIn(world.guest) as smaller:
        for name, front, pods in (("larger", larger, 80), ("smaller", smaller, 70)):
            front.handlers["/pods"] = list_pages(greedy_pod, pods)
            cluster = world.add_cluster(name, kubeconfig=front.kubeconfig())
        exporter = serve("--max-workload-memory", "6Mi", "--stale-after", "3s")

        def served():
            series = exporter.scrape()
            return [series.total("workload_pods", cluster_name=name) for name in ("larger", "smaller")]

        eventually(lambda: served() == [0, 70], interval=0.5)
        world.management.delete(cluster)
        eventually(lambda: served() == [80, 0], interval=0.5)


def test_large_nodes_meet_a_limit_of_their_own_and_the_bill_falls_back(hostile, serve):
    wide = "😀" * 500
    hostile.handlers["/nodes"] = list_pages(lambda n: node(f"{wide}{n}", pool=wide, provider_id=wide), 8000)

    series = serve().expect(
        "exporter_watch_failing", 1, cluster_name="hostile", kind="Node", reason="too_many"
    )

    assert series.by("name", "cluster_vcpus") == {"hostile": 20, "honest": 8}
    assert series.by("cluster_name", "workload_pods").get("honest") == 1


def test_nodes_past_the_limit_for_all_guests_cost_only_their_own_guest_its_join_until_they_are_gone(
    world, hostile, serve
):
    wide = "😀" * 500
    hostile.handlers["/nodes"] = list_pages(lambda n: node(f"{wide}{n}", pool=wide, provider_id=wide), 600)
    limit = ("--max-workload-memory", "2Mi")

    audit = run_command("audit", "--kubeconfig", world.kubeconfig, "--format", "json", *limit)
    assert {row["name"]: row["vcpus"] for row in json.loads(audit.stdout)["clusters"]} == {
        "hostile": 20,
        "honest": 8,
    }
    assert "--max-workload-memory, 2Mi" in audit.stdout

    exporter = serve(*limit, "--stale-after", "3s")

    series = exporter.expect(
        "exporter_watch_failing", 1, cluster_name="hostile", kind="Node", reason="fleet_memory"
    )
    assert series.by("name", "cluster_vcpus") == {"hostile": 20, "honest": 8}
    exporter.expect("workload_pods", 1, cluster_name="honest")
    exporter.expect("exporter_workload_drops_total", None)

    del hostile.handlers["/nodes"]

    exporter.expect("cluster_vcpus", 8, name="hostile")
    exporter.expect("exporter_watch_failing", None, reason="fleet_memory")


# No known input sets off a bug, so this puts one in. It strikes the guest `hostile` while a file exists.
WITH_A_BUG = """
import os, pkgutil, sys
from exporter.cli.main import main

owner, name, switch = pkgutil.resolve_name(sys.argv.pop(1)), sys.argv.pop(1), sys.argv.pop(1)
sound, secret = getattr(owner, name), "s3" + "cret"

def broken(*arguments):
    origins = [getattr(a, "origin", None) or getattr(a, "_origin", None) for a in arguments]
    names = [getattr(a, "name", "") for a in arguments] + [origin.cluster for origin in origins if origin]
    if os.path.exists(switch) and any(name.endswith("hostile") for name in names):
        raise KeyError(secret)
    return sound(*arguments)

setattr(owner, name, broken)
main()
"""


@pytest.mark.parametrize(
    ("owner", "name", "kind", "bill"),
    [
        ("exporter.sources.live.guest_link", "endpoint_from", "Secret", 20),
        ("exporter.fleet.plane:Plane", "_apply", "Pod", 8),
        ("exporter.sources.live.kubelets:KubeletPoller", "_poll_node", "Pod", 8),
    ],
)
def test_a_bug_fails_one_guest_and_is_retried(world, hostile, tmp_path, owner, name, kind, bill):
    switch = tmp_path / "broken"
    switch.touch()
    command = [sys.executable, "-c", WITH_A_BUG, owner, name, switch]
    options = ("--kubeconfig", world.kubeconfig, "--no-ledger", "--node-stats", "--stale-after", "3s")
    hostile.handlers["/stats/summary"] = reply(status=403)
    world.set_credentials("honest", hostile.kubeconfig())  # No request for stats may reach the real server.
    with Exporter(tmp_path, *options, command=command) as exporter:
        series = exporter.wait_ready().expect(
            "exporter_watch_failing", 1, cluster_name="hostile", kind=kind, reason="internal"
        )
        assert series.by("name", "cluster_vcpus") == {"hostile": bill, "honest": 8}
        assert series.by("cluster_name", "workload_pods") == {"honest": 1}

        switch.unlink()

        exporter.expect("workload_pods", 1, cluster_name="hostile")
        exporter.expect("cluster_vcpus", 8, name="hostile")
        assert "KeyError" in exporter.log
        assert "s3cret" not in exporter.log + series.text
