"""Stop reading what the memory limits drop, and tell when to read it again."""

import asyncio
from collections.abc import Coroutine

from exporter.fleet.budget import GuestAllowance
from exporter.sources.live.supervision import TidyTaskGroup
from exporter.sources.pacing import jittered

# After some looks a guest is read even without room, because it may have shrunk, which only a new list can tell.
_FEWEST_LOOKS_BEFORE_A_TRY = 2
_MOST_LOOKS_BEFORE_A_TRY = 16
_LOOKS_TO_SETTLE = 5


async def run_until_closed(share: GuestAllowance, *work: Coroutine[None, None, None]) -> None:
    closed = asyncio.Event()
    share.on_close.add(closed.set)
    try:
        async with TidyTaskGroup() as group:
            tasks = list(map(group.create_task, work))
            if not share.closed:
                await closed.wait()
            for task in tasks:
                task.cancel()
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
