"""Tune the process for thousands of quiet connections."""

import asyncio
import asyncio.selector_events
import asyncio.sslproto
import contextlib
import gc
import random
import resource
import selectors
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

_OPEN_FILES = 65536
_TLS_BUFFER_BYTES = 24 * 2**10  # room for a whole TLS record
_SOCKETS_IN_A_PASS = 32
_START_UP_SECONDS = 180
_GROWTH_THAT_NEEDS_A_LOOK = 1.3  # bursts of events and scrapes alone add a fifth
_THREADS = 32
_NEVER = 2**31 - 1


def run(main: Coroutine[Any, Any, Result]) -> Result:
    _raise_open_file_limit()
    asyncio.sslproto.SSLProtocol = _SmallTls  # type: ignore[misc]
    asyncio.selector_events._SelectorSocketTransport = _TidyTransport  # type: ignore[attr-defined]
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(_ShortPasses())) as runner:
        # Names are looked up on these threads, and a few guests with a silent name server would hold the usual six.
        runner.get_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        return runner.run(main)


class _ShortPasses(selectors.DefaultSelector):
    """When hundreds of guests speak at once, timers and scrapes get their turn in between."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        ready = super().select(timeout)  # Those that we leave out are reported again next time.
        return random.sample(ready, _SOCKETS_IN_A_PASS) if len(ready) > _SOCKETS_IN_A_PASS else ready


class _SmallTls(asyncio.sslproto.SSLProtocol):
    """asyncio gives each connection a buffer of 256 KiB, which is 750 MB for 500 guests. So does uvloop.

    One small buffer serves them all, since the loop hands what it has read to OpenSSL before it reads again.
    """

    max_size = _TLS_BUFFER_BYTES
    _shared = bytearray(_TLS_BUFFER_BYTES)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._ssl_buffer, self._ssl_buffer_view = self._shared, memoryview(self._shared)


class _TidyTransport(asyncio.selector_events._SelectorSocketTransport):  # type: ignore[name-defined,misc]
    """asyncio's own keeps its bound methods when it is closed, and so waits for a full collection."""

    def _call_connection_lost(self, error: BaseException | None) -> None:
        try:
            super()._call_connection_lost(error)
        finally:
            self._read_ready_cb = self._write_ready = None


def _raise_open_file_limit() -> None:
    """Each guest takes half a dozen connections, and the usual soft limit is 1024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else hard
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


async def collect_garbage() -> None:
    """A full collection holds the loop for half a second at 500 guests and finds little, so it waits for growth."""
    gc.freeze()  # What was imported never becomes garbage.
    youngest, middle, _ = gc.get_threshold()
    gc.set_threshold(youngest, middle, _NEVER)
    for _ in range(_START_UP_SECONDS):
        await _collect_young()
    accepted_peak = _peak_memory()
    while True:
        await _collect_young()
        if _peak_memory() > accepted_peak * _GROWTH_THAT_NEEDS_A_LOOK:
            gc.collect()
            accepted_peak = _peak_memory()


async def _collect_young() -> None:
    """Left alone, this runs only when objects grow in number, and then meets minutes' worth of replaced ones."""
    await asyncio.sleep(1)
    gc.collect(1)


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
