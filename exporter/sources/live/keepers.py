"""Read a guest's Nodes and workloads until the memory limits drop them, and again when there is room."""

import asyncio
from collections.abc import Callable
from typing import Any

import structlog

from exporter.fleet.budget import GuestAllowance
from exporter.fleet.guest import Guest
from exporter.fleet.store import Store
from exporter.sources.live.api import Api, ApiError
from exporter.sources.live.kubelets import KubeletPoller
from exporter.sources.live.reader import Reader
from exporter.sources.live.supervision import TidyTaskGroup, run_apart, run_until
from exporter.sources.pacing import jittered

log = structlog.get_logger()

# After some looks a guest is read even without room, because it may have shrunk, which only a new list can tell.
_FEWEST_LOOKS_BEFORE_A_TRY = 2
_MOST_LOOKS_BEFORE_A_TRY = 16
_LOOKS_TO_SETTLE = 5


async def _closing(share: GuestAllowance) -> None:
    closed = asyncio.Event()
    share.on_close.add(closed.set)
    try:
        if not share.closed:
            await closed.wait()
    finally:
        share.on_close.discard(closed.set)


class RoomWait:
    def __init__(self, look_every: float) -> None:
        self._look_every = look_every
        self._looks_before_a_try = _FEWEST_LOOKS_BEFORE_A_TRY

    async def wait(self, share: GuestAllowance) -> None:
        for _ in range(self._looks_before_a_try):
            await asyncio.sleep(jittered(self._look_every))
            if share.has_room:
                return
        self._looks_before_a_try = min(2 * self._looks_before_a_try, _MOST_LOOKS_BEFORE_A_TRY)

    async def settle(self, share: GuestAllowance) -> None:
        """Forget the guest's earlier size, once it has had time to grow as large again."""
        if share.earlier_need:
            await asyncio.sleep(_LOOKS_TO_SETTLE * self._look_every)
            share.earlier_need, self._looks_before_a_try = 0, _FEWEST_LOOKS_BEFORE_A_TRY


class NodeKeeper:
    def __init__(self, guest: Guest, store: Store[Any], reader: Reader) -> None:
        self._guest = guest
        self._store = store
        self._reader = reader
        self._room = RoomWait(reader.settings.stale_after)

    async def run(self, api: Api, on_failure: Callable[[ApiError], object]) -> None:
        guest, store = self._guest, self._store
        while not guest.discarded:
            share = guest.node_shares[store.kind]
            if share.closed:
                await self._room.wait(share)
                guest.reopen(store)
            else:
                feed = self._reader.follow(api, store, on_failure=on_failure)
                await run_until(_closing(share), feed, self._room.settle(share))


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
            work.append(self._reader.follow_plane(api, guest.plane, on_failure=feed_failed))
        if self._kubelets:
            work.append(self._kubelets.poll(api, guest))
        await run_until(_closing(share), *work)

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
            await run_until(_closing(share), close_on_return(), *feeds)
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
