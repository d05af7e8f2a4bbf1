"""Lets a few requests do costly work at once, has a few more wait, and turns the rest away."""

import asyncio

from exporter.web.errors import RequestError


class BusyError(RequestError):
    is_passing = True

    def __init__(self, what: str) -> None:
        super().__init__(503, f"too many {what} at once", "Try again in a few seconds.")


class RequestQueue:
    def __init__(self, what: str, *, at_once: int, waiting: int, longest_wait: float = 10) -> None:
        self._longest_wait = longest_wait
        self._what = what
        self._places = asyncio.Semaphore(at_once)
        self._room = waiting

    async def __aenter__(self) -> None:
        if self._places.locked() and not self._room:
            raise BusyError(self._what)
        self._room -= 1
        try:
            async with asyncio.timeout(self._longest_wait):
                await self._places.acquire()
        except TimeoutError:
            raise BusyError(self._what) from None
        finally:
            self._room += 1

    async def __aexit__(self, *_: object) -> None:
        self._places.release()
