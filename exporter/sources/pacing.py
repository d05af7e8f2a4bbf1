"""Keep hundreds of readers from swamping the API servers, the event loop or each other."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator

# Short enough that a restarted API server is found at once, long enough not to be a busy loop.
_FIRST_DELAY = 0.5


def jittered(seconds: float) -> float:
    """Between half and all of that time, so that readers which failed together do not return together."""
    return seconds * random.uniform(0.5, 1)


def aligned_delay(delay: float, tick: float) -> float:
    """Stretch a delay to end on a tick that all readers share.

    Requests that go out together cost far less CPU each than ones that wake the process one by one.
    """
    return delay + -(time.monotonic() + delay) % tick


class Backoff:
    def __init__(self, longest: float) -> None:
        self._longest = longest
        self.reset()

    def reset(self) -> None:
        self._delay = min(_FIRST_DELAY, self._longest)

    def next(self) -> float:
        delay, self._delay = self._delay, min(self._delay * 2, self._longest)
        return jittered(delay)


class Gate:
    """A semaphore whose places are taken back after a lease, so that slow guests cannot hold them all."""

    def __init__(self, places: int, lease: float) -> None:
        self._places = asyncio.Semaphore(places)
        self._lease = lease

    @contextlib.asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        await self._places.acquire()
        held = True

        def release() -> None:
            nonlocal held
            if held:
                held = False
                self._places.release()

        expiry = asyncio.get_running_loop().call_later(self._lease, release)
        try:
            yield
        finally:
            expiry.cancel()
            release()


class Turns:
    """Lets one piece of heavy work run in each pass of the event loop, however many are ready."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._lock:
            await asyncio.sleep(0)
            yield
