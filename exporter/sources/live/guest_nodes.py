"""Read a guest's Nodes or NodeClaims until they are dropped, and bring them back when there is room."""

import asyncio
from collections.abc import Callable
from typing import Any

from exporter.fleet.guest import Guest
from exporter.fleet.store import Store
from exporter.sources.live.api import Api, ApiError
from exporter.sources.live.reader import Reader
from exporter.sources.live.room import RoomWait
from exporter.sources.live.supervision import TidyTaskGroup


class NodeKeeper:
    def __init__(self, guest: Guest, store: Store[Any], reader: Reader) -> None:
        self._guest = guest
        self._store = store
        self._reader = reader
        self._room = RoomWait(reader.settings.stale_after)

    async def run(self, api: Api, on_failure: Callable[[ApiError], object]) -> None:
        guest, store = self._guest, self._store
        while not guest.discarded:
            if store.account.closed:
                await self._room.wait(guest.node_shares[store.kind])
                guest.reopen(store)
            else:
                await self._read_until_dropped(api, on_failure)

    async def _read_until_dropped(self, api: Api, on_failure: Callable[[ApiError], object]) -> None:
        share, dropped = self._guest.node_shares[self._store.kind], asyncio.Event()
        share.on_close.add(dropped.set)
        try:
            async with TidyTaskGroup() as group:
                feed = group.create_task(self._reader.follow(api, self._store, on_failure=on_failure))
                settling = group.create_task(self._room.settle(share))
                await dropped.wait()
                feed.cancel()
                settling.cancel()
        finally:
            share.on_close.discard(dropped.set)
