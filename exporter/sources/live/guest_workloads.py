"""Read a guest's workloads and node stats until they are dropped, and bring them back when there is room."""

import asyncio

import structlog

from exporter.fleet.budget import GuestAllowance
from exporter.fleet.guest import Guest
from exporter.sources.live.api import Api, ApiError
from exporter.sources.live.kubelets import KubeletPoller
from exporter.sources.live.reader import Reader
from exporter.sources.live.room import RoomWait
from exporter.sources.live.supervision import TidyTaskGroup, run_apart

log = structlog.get_logger()


class WorkloadKeeper:
    def __init__(self, guest: Guest, reader: Reader, kubelets: KubeletPoller | None) -> None:
        self._guest = guest
        self._reader = reader
        self._kubelets = kubelets
        self._room = RoomWait(reader.settings.stale_after)

    async def run(self, api: Api) -> None:
        guest = self._guest
        while not guest.discarded:
            if guest.dropped:
                await self._room.wait(guest.share)
            if fault := await run_apart(self._read_until_dropped(api)):
                guest.drop_workloads_after(fault)

    async def _read_until_dropped(self, api: Api) -> None:
        guest, share, dropped = self._guest, self._guest.share, asyncio.Event()

        def feed_failed(error: ApiError) -> None:
            # The index may now differ from the records, and a new list of equal records would not mend it.
            if error.reason == "internal" and not share.closed:
                guest.drop_workloads(*error.failure)

        share.on_close.add(dropped.set)
        try:
            async with TidyTaskGroup() as group:
                tasks = (
                    [group.create_task(self._note_return(share))]
                    if guest.dropped or share.earlier_need
                    else []
                )
                if plane := guest.plane:
                    tasks.append(group.create_task(self._reader.follow_plane(api, plane, "", feed_failed)))
                if self._kubelets:
                    tasks.append(group.create_task(self._kubelets.poll(api, guest)))
                if not share.closed:
                    await dropped.wait()
                for task in tasks:
                    task.cancel()
        finally:
            share.on_close.discard(dropped.set)

    async def _note_return(self, share: GuestAllowance) -> None:
        guest = self._guest
        stores = guest.plane.stores.values() if guest.plane else ()
        if dropped := guest.dropped:
            await guest.origin.progress.until(
                lambda: all(store.tried and store.failure is not dropped for store in stores)
            )
            if share.closed:
                return
            guest.dropped = None
            log.info("reading a guest's workloads again", cluster=guest.origin.cluster)
        await self._room.settle(share)
