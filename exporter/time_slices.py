"""Long work on the event loop, in slices."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

Item = TypeVar("Item")
_SLICE = 0.01


class TimeSlicer:
    """Yields to the event loop now and then. Nested loops share one, so that short inner loops still add up."""

    def __init__(self) -> None:
        self._pause_at = time.monotonic() + _SLICE

    async def over(self, items: Iterable[Item]) -> AsyncIterator[Item]:
        for item in items:
            yield item
            if time.monotonic() > self._pause_at:
                await asyncio.sleep(0)
                self._pause_at = time.monotonic() + _SLICE
