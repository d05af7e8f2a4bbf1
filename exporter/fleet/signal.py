"""Lets tasks wait for a condition without polling it."""

import asyncio
from collections.abc import Callable


class Signal:
    """Whoever changes something that a condition depends on calls `send`. The parent's waiters wake too."""

    def __init__(self, parent: "Signal | None" = None) -> None:
        self._parent = parent
        self._next: asyncio.Event | None = None

    def send(self) -> None:
        if self._next:
            self._next.set()
            self._next = None
        if self._parent:
            self._parent.send()

    async def until(self, condition: Callable[[], object], *, gather_for: float = 0) -> None:
        """Wait until the condition holds. A costly one can `gather_for` some seconds, to be checked once a burst."""
        while not condition():
            self._next = self._next or asyncio.Event()
            await self._next.wait()
            await asyncio.sleep(gather_for)
