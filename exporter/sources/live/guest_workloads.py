"""Read a guest's workloads and node stats until they are dropped, and bring them back when there is room."""

import structlog

from exporter.fleet.budget import GuestAllowance
from exporter.fleet.guest import Guest
from exporter.sources.live.api import Api, ApiError
from exporter.sources.live.kubelets import KubeletPoller
from exporter.sources.live.reader import Reader
from exporter.sources.live.room import RoomWait, run_until_closed
from exporter.sources.live.supervision import TidyTaskGroup, run_apart

log = structlog.get_logger()


class WorkloadKeeper:
    def __init__(self, guest: Guest, reader: Reader, kubelets: KubeletPoller | None) -> None:
        self._guest = guest
        self._reader = reader
        self._kubelets = kubelets
        self._room = RoomWait(reader.settings.stale_after)

    async def run(self, api: Api) -> None:
        async with TidyTaskGroup() as tasks:
            if self._guest.plane:
                tasks.create_task(self._meter_while_dropped(api))
            await self._keep_workloads(api)

    async def _keep_workloads(self, api: Api) -> None:
        guest = self._guest
        while not guest.discarded:
            if guest.dropped:
                await self._room.wait(guest.share)
            if fault := await run_apart(self._read_until_dropped(api)):
                guest.drop_workloads_after(fault)

    async def _read_until_dropped(self, api: Api) -> None:
        guest, share = self._guest, self._guest.share

        def feed_failed(error: ApiError) -> None:
            # The index may now differ from the records, and a new list of equal records would not mend it.
            if error.reason == "internal" and not share.closed:
                guest.drop_workloads(*error.failure)

        work = [self._note_return(share)] if guest.dropped or share.earlier_need else []
        if guest.plane:
            work.append(self._reader.follow_plane(api, guest.plane, "", feed_failed))
        if self._kubelets:
            work.append(self._kubelets.poll(api, guest))
        await run_until_closed(share, *work)

    async def _meter_while_dropped(self, api: Api) -> None:
        """Volumes and load balancers are billed, so a guest must not be rid of them by having many pods."""
        guest, room, need = self._guest, RoomWait(self._reader.settings.stale_after), 0
        while not guest.discarded:
            await guest.origin.progress.until(lambda: guest.dropped)
            share = await self._read_provisions(api, need)
            need = share.need if guest.dropped else 0
            if guest.dropped:
                await room.wait(share)

    async def _read_provisions(self, api: Api, earlier_need: int) -> GuestAllowance:
        """Return their share once the workloads are back, or it is dropped as well."""
        guest = self._guest
        share, stores = guest.count_provisions_apart(earlier_need)

        def feed_failed(error: ApiError) -> None:
            if error.reason == "internal":
                share.close()

        async def close_on_return() -> None:
            await guest.origin.progress.until(lambda: not guest.dropped)
            share.close()

        feeds = [self._reader.follow(api, store, on_failure=feed_failed) for store in stores]
        try:
            await run_until_closed(share, close_on_return(), *feeds)
        finally:
            share.close()
        return share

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
            guest.origin.progress.send()
            log.info("reading a guest's workloads again", cluster=guest.origin.cluster)
        await self._room.settle(share)
