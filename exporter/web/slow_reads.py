"""Reads that go through every cluster, and so can take longer than a browser should wait.

Each runs once for all who ask, and outlasts the request that began it. Its result is shown while it is renewed.
"""

import asyncio
import pickle
import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from attrs import define

from exporter.web.errors import PendingError
from exporter.web.ledger_reader import LedgerReader, TooMuchError
from exporter.web.request_queue import BusyError

if TYPE_CHECKING:
    from sqlalchemy import Connection

Result = TypeVar("Result")

_DEADLINE = 300
_KEPT_FOR = 900
_FAILURE_KEPT_FOR = 10
_MOST_KEPT = 8
# The limit for all kept results, pickled. In memory they take about six times as much.
_MOST_BYTES = 16 * 2**20
_QUICK = 3  # A read that takes fewer seconds is made anew for each request.
# A slower read is reused for this many times as long as it took, so open tabs never keep a core busy.
_REST_FACTOR = 10


@define
class _Read:
    task: asyncio.Task[None] | None = None  # while it runs
    result: Any = None
    size: int = 0
    error: Exception | None = None
    due_at: float = 0
    is_slow: bool = False
    expiry: asyncio.TimerHandle | None = None


class SlowReads:
    def __init__(self, reader: LedgerReader) -> None:
        self.reader = reader
        self._reads: dict[Hashable, _Read] = {}  # the most recently asked for last
        self._turn = asyncio.Lock()  # One at a time leaves the reader a place for the quick pages.

    async def get(self, key: Hashable, job: Callable[["Connection"], Result], patience: float) -> Result:
        """The job's result, shared by all who give `key`. It may be minutes old, so it should hold its own time.

        If there is none after `patience` seconds, this raises PendingError.
        """
        read = self._reads.pop(key) if key in self._reads else self._make_room()
        self._reads[key] = read
        if not read.task and time.monotonic() >= read.due_at:
            read.task, read.error = asyncio.create_task(self._run(read, job)), None
        if read.task and not (read.is_slow and read.result is not None):
            await asyncio.wait([read.task], timeout=patience)
        if read.error:
            raise read.error.with_traceback(None)
        if read.result is None:
            raise PendingError
        result: Result = read.result
        return result

    def _make_room(self) -> _Read:
        if len(self._reads) >= _MOST_KEPT:
            idle = next((key for key, read in self._reads.items() if not read.task), None)
            if idle is None:
                raise BusyError("months are being worked out")
            _forget(self._reads.pop(idle))
        return _Read()

    def _free(self, size: int) -> None:
        """Forget the results that were asked for longest ago, until one of this size fits."""
        for read in self._reads.values():
            if read.size and sum(kept.size for kept in self._reads.values()) + size > _MOST_BYTES:
                _forget(read)

    async def _run(self, read: _Read, job: Callable[["Connection"], object]) -> None:
        async with self._turn:
            started, result, size, error = time.monotonic(), None, 0, None
            try:
                result, took, size = await self.reader.read(partial(_measured, job), deadline=_DEADLINE)
            except Exception as failure:  # Whoever asks next is told.
                error, took = failure, time.monotonic() - started
        _forget(read)
        self._free(size)
        now = time.monotonic()
        read.task, read.result, read.size, read.error = None, result, size, error
        read.is_slow = took > _QUICK
        is_passing = error is not None and not isinstance(error, TooMuchError)
        # A failure that came late is kept for a moment, since its request may have left.
        rest = _FAILURE_KEPT_FOR if is_passing else _REST_FACTOR * took
        read.due_at = now + rest if read.is_slow else 0
        read.expiry = asyncio.get_running_loop().call_later(_KEPT_FOR, _forget, read)


def _measured(job: Callable[["Connection"], Result], connection: "Connection") -> tuple[Result, float, int]:
    """The job's result, duration and pickled size. Timing it in the worker leaves out the worker's start."""
    started = time.monotonic()
    result = job(connection)
    if (size := len(pickle.dumps(result))) > _MOST_BYTES:
        advice = "Split it by fewer keys, or run the command, which has no limit."
        raise TooMuchError(
            400, f"this page would need more than {_MOST_BYTES // 2**20} MiB of figures", advice
        )
    return result, time.monotonic() - started, size


def _forget(read: _Read) -> None:
    if read.expiry:
        read.expiry.cancel()
    read.result, read.size, read.error, read.due_at = None, 0, None, 0
