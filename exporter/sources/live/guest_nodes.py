"""Read a guest's Nodes or NodeClaims until they are dropped, and bring them back when there is room."""

from collections.abc import Callable
from typing import Any

from exporter.fleet.guest import Guest
from exporter.fleet.store import Store
from exporter.sources.live.api import Api, ApiError
from exporter.sources.live.reader import Reader
from exporter.sources.live.room import RoomWait, run_until_closed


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
                await run_until_closed(share, feed, self._room.settle(share))
