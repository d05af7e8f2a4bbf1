"""One tenant cannot hurt the others."""

import asyncio
import itertools

import pytest
from aiohttp import web

from tests.support.objects import karpenter_node, pod
from tests.support.standin import StandIn, stream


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


async def endless_line(request):
    return await stream(request, flood()) if "watch" in request.query else None


@pytest.mark.parametrize(
    ("handler", "reason"),
    [
        (endless_workloads(), "too_many"),
        (lists_that_break_off(), "too_many"),
        (endless_body, "too_large"),
        (endless_line, "too_large"),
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
