"""API servers that throttle, forget, vanish and come back."""

import asyncio
import json
import time
import urllib.error

import pytest
from aiohttp import web

from tests.support.crds import crd
from tests.support.fleets import altered
from tests.support.kube import ADMIN_TOKEN, may_read
from tests.support.objects import karpenter_node, node, node_pool, pod
from tests.support.processes import eventually
from tests.support.proxy import FaultyProxy
from tests.support.standin import StandIn, reply
from tests.support.world import World

QUICK = ("--stale-after", "3s")


def test_a_throttled_guest_is_waited_for_as_long_as_it_asks(world, serve):
    asked_at = []

    async def throttle(_request):
        asked_at.append(time.monotonic())
        return web.Response(status=429, headers={"Retry-After": "2"}) if len(asked_at) == 1 else None

    with StandIn(world.guest) as front:
        front.handlers["/nodeclaims"] = throttle
        world.add_cluster(status_vcpus=20, kubeconfig=front.kubeconfig())
        world.guest.apply(*karpenter_node("k", 8))
        assert serve().scrape().value("cluster_vcpus") == 8
    assert asked_at[1] - asked_at[0] >= 2


def test_an_expired_watch_or_page_starts_the_list_again(world, serve):
    gone = {"kind": "Status", "code": 410, "message": "too old"}
    pages = iter(
        [
            {"metadata": {"continue": "a"}, "items": [node("ghost")]},
            {"metadata": {"continue": "b"}, "items": []},
        ]
    )
    failures = {"page": 1, "watch": 1}

    async def expire(request):
        what = "watch" if "watch" in request.query else "page"
        if what == "page" and (page := next(pages, None)):
            return web.json_response(page)
        if not failures[what]:
            return None
        failures[what] -= 1
        if what == "page":
            return web.json_response(gone, status=410)
        return web.Response(text=json.dumps({"type": "ERROR", "object": gone}) + "\n")

    with StandIn(world.guest) as front:
        front.handlers["/nodes"] = expire
        world.add_cluster(kubeconfig=front.kubeconfig())
        exporter = serve()
        exporter.expect("exporter_watch_errors_total", 2, kind="Node", reason="expired")
        world.guest.apply(*karpenter_node("k", 8))
        assert exporter.expect("cluster_vcpus", 8).total("cluster_live_vcpus") == 8


@pytest.mark.parametrize(
    "answer", [reply(status=404), reply(status=503), reply({}), reply(status=302, Location="/api/v1/pods")]
)
def test_a_guest_that_answers_nonsense_falls_back_to_status_and_is_not_hammered(world, serve, answer):
    with StandIn(world.guest) as front:
        front.handlers["/nodes"] = answer
        world.add_cluster(status_vcpus=20, kubeconfig=front.kubeconfig())
        exporter = serve("--workloads", "none")
        eventually(lambda: exporter.scrape().total("exporter_watch_errors_total") >= 3)
        assert exporter.scrape().value("cluster_vcpus") == 20
    paths = [request.path for request in front.requests]
    assert (paths.count("/api/v1/nodes") < 8, "/api/v1/pods" in paths) == (True, False)


def test_forbidden_claims_leave_the_pools_joined_until_the_right_returns(world, serve):
    world.add_cluster(
        status_vcpus=20, kubeconfig=world.guest.kubeconfig(world.guest.account("g", may_read("nodes")))
    )
    world.management.apply(node_pool(replicas=0))
    world.guest.apply(node("w", pool="workers"), *karpenter_node("k", 8))
    exporter = serve(*QUICK)
    assert exporter.expect("cluster_vcpus", 24).by("component", "cluster_live_vcpus") == {"nodepools": 4}

    world.guest.account("g", may_read("nodes", "nodeclaims"))

    exporter.expect("cluster_vcpus", 12)


def test_a_half_open_watch_is_noticed_though_new_connections_work(world, serve):
    with FaultyProxy(world.guest.port) as proxy:
        world.add_cluster(kubeconfig=world.guest.kubeconfig(server=proxy.url))
        doomed = karpenter_node("k", 8)
        world.guest.apply(*doomed)
        exporter = serve(*QUICK)
        exporter.expect("cluster_vcpus", 8)

        proxy.black_hole(new_connections=False)
        world.guest.delete(*doomed)
        world.guest.apply(*karpenter_node("other", 2))

        exporter.expect("cluster_vcpus", 2)


def test_a_silent_management_cluster_is_flagged_while_the_last_values_are_served(world, start_exporter):
    world.add_cluster(status_vcpus=4)
    world.management.apply(node_pool())
    with FaultyProxy(world.management.port) as proxy:
        exporter = start_exporter(
            "--kubeconfig", world.write_kubeconfig("proxied", ADMIN_TOKEN, proxy.url), *QUICK
        )
        proxy.black_hole()
        assert exporter.expect("exporter_management_up", 0).value("cluster_vcpus") == 8
        assert b"last known values" in exporter.get("/")
        assert exporter.terminate() == 0


def test_late_crds_restarts_and_malformed_objects(tmp_path, start_exporter):
    with World(tmp_path, real_crds=False) as world:
        world.guest.delete(crd("NodeClaim"))
        world.management.delete(crd("NodePool"))
        world.add_cluster(status_vcpus=20, karpenter=True)
        exporter = start_exporter("--kubeconfig", world.kubeconfig, *QUICK, wait=False)
        assert not exporter.expect("exporter_watch_failing", 1, kind="NodePool").select("cluster_vcpus")
        with pytest.raises(urllib.error.HTTPError, match="503"):
            exporter.get("/readyz")
        assert exporter.get("/healthz") == b"ok\n"

        world.management.apply(crd("NodePool", real=False), node_pool())
        exporter.expect("cluster_vcpus", 28)
        world.guest.apply(crd("NodeClaim", real=False), *karpenter_node("k", 8), pod("p"))
        exporter.expect("cluster_vcpus", 16)

        world.guest.kill()
        assert exporter.expect("cluster_guest_up", 0).value("cluster_vcpus") == 28
        exporter.expect("workload_pods", None)
        world.guest.start()
        exporter.expect("cluster_vcpus", 16)
        exporter.expect("workload_pods", 1)

        for count in range(2):
            world.management.apply(
                altered(node_pool(replicas="two"), "metadata.labels", {"edit": str(count)})
            )
        series = exporter.expect("cluster_vcpus_computation_error", 1, reason="malformed object")
        assert (series.value("exporter_objects_skipped_total"), exporter.log.count("malformed object")) == (
            1,
            1,
        )


def test_watches_get_shorter_where_idle_connections_are_cut(world, serve):
    asked_for = []

    async def cut_when_idle(request):
        seconds = int(request.query.get("timeoutSeconds", 0))
        asked_for.append(seconds)
        if seconds < 2:
            return None
        await asyncio.sleep(1.2)
        return web.Response(status=504)

    with StandIn(world.guest) as front:
        front.handlers["/pods"] = cut_when_idle
        world.add_cluster(kubeconfig=front.kubeconfig())
        world.guest.apply(pod("p"))
        exporter = serve(*QUICK)
        eventually(lambda: asked_for[-4:] == [1] * 4)
        series = exporter.scrape()
    assert (series.value("workload_pods"), series.total("exporter_watch_errors_total", kind="Pod")) == (1, 2)
