"""Tune the process for thousands of quiet connections."""

import asyncio
import asyncio.sslproto
import contextlib
import gc
import resource
import selectors
import sys
import time
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from exporter.service.tls import TlsLoop

Result = TypeVar("Result")

_OPEN_FILES = 65536
_CLIENT_BUFFER_BYTES = 8 * 2**10  # Otherwise each client of the HTTPS port takes 256 KiB.
_SOCKETS_IN_A_PASS = 16
_GATHER_SECONDS = 0.002
_SWITCH_SECONDS = 0.001  # While the ledger's threads work, the loop waits this long after each system call.
_START_UP_SECONDS = 180
_GROWTH_BEFORE_COLLECTING = 1.3  # bursts of events and scrapes alone add a fifth
_THREADS = 32
_NEVER = 2**31 - 1


def run(main: Coroutine[Any, Any, Result]) -> Result:
    _raise_open_file_limit()
    sys.setswitchinterval(_SWITCH_SECONDS)
    asyncio.sslproto.SSLProtocol.max_size = _CLIENT_BUFFER_BYTES
    with asyncio.Runner(loop_factory=lambda: TlsLoop(_EvenPasses())) as runner:
        # Names are looked up on these threads, and a few guests with a silent name server would hold the usual six.
        runner.get_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        return runner.run(main)


class _EvenPasses(selectors.DefaultSelector):
    """Keeps the passes of the loop from being very long or very short.

    When hundreds of guests speak at once, timers and scrapes get their turn in between. When data trickles in, it
    is left to gather, since a pass for each packet costs more than what it brings.
    """

    def __init__(self) -> None:
        super().__init__()
        self._waiting: list[tuple[selectors.SelectorKey, int]] = []
        self._was_busy = False

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if self._waiting:
            served, self._waiting = self._waiting[:_SOCKETS_IN_A_PASS], self._waiting[_SOCKETS_IN_A_PASS:]
            registered = self.get_map()  # A socket may have been closed or paused since.
            return [(key, events) for key, events in served if registered.get(key.fd) is key]
        ready = super().select(0 if self._was_busy else timeout)
        if self._was_busy and not ready and timeout != 0:
            time.sleep(min(timeout or _GATHER_SECONDS, _GATHER_SECONDS))
            ready = super().select(0)
        self._was_busy = bool(ready) or (self._was_busy and timeout == 0)
        self._waiting = ready[_SOCKETS_IN_A_PASS:]
        return ready[:_SOCKETS_IN_A_PASS]


def _raise_open_file_limit() -> None:
    """Each guest takes half a dozen connections, and the usual soft limit is 1024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else hard
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


async def collect_garbage() -> None:
    """Collect in full only when memory has grown: at 500 guests that stalls the loop 0.5 s and finds little."""
    gc.freeze()  # What was imported never becomes garbage.
    youngest, middle, _ = gc.get_threshold()
    gc.set_threshold(youngest, middle, _NEVER)
    for _ in range(_START_UP_SECONDS):
        await _collect_young()
    accepted_peak = _peak_memory()
    while True:
        await _collect_young()
        if _peak_memory() > accepted_peak * _GROWTH_BEFORE_COLLECTING:
            gc.collect()
            accepted_peak = _peak_memory()


async def _collect_young() -> None:
    """Collect the young generations after a second.

    Python would wait until objects grow in number, and then meet minutes' worth of replaced ones.
    """
    await asyncio.sleep(1)
    gc.collect(1)


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
