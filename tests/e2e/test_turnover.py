"""A removed cluster leaves nothing for the garbage collector, whose full runs are rare."""

import asyncio
import gc
import time
import weakref

from exporter.fleet.fleet import Fleet
from exporter.fleet.settings import Settings
from exporter.metrics.collector import Collector
from exporter.showback.tracker import ShowbackTracker
from exporter.sources.live.credentials.guest import GuestAccess
from exporter.sources.live.credentials.management import management_endpoint
from exporter.sources.live.management import LiveSource
from tests.support.fleets import SIZES
from tests.support.objects import hosted_cluster, node, pod


async def test_a_removed_guest_and_its_tasks_are_freed_without_a_collection(world):
    world.add_cluster("c1")
    world.guest.apply(node("n"), pod("p"))
    fleet = Fleet(Settings(records_showback=True), SIZES, time.time)
    source = LiveSource(fleet, await management_endpoint(str(world.kubeconfig), None), GuestAccess())
    collector, showback = Collector(fleet), ShowbackTracker(fleet)

    async def read_until(condition):
        async with asyncio.timeout(30):
            while not condition():
                await asyncio.sleep(0.05)
                await collector.collect()
                await showback.observe()

    reading = asyncio.create_task(source.run())
    try:
        await read_until(lambda: fleet.ready and fleet.last_billed())
        [held] = [
            [weakref.ref(each) for each in (guest, guest.plane, guest.journals, *guest.stores())]
            for guest in fleet.guests.values()
        ]
        gc.disable()
        await asyncio.to_thread(world.management.delete, hosted_cluster("c1"))
        await read_until(lambda: not any(each() for each in held))
        assert not fleet.guests
    finally:
        gc.enable()
        reading.cancel()
        await asyncio.wait([reading])
