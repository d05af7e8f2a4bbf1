"""What a server does in the background."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from typing import Any

from exporter.faults import log_fault
from exporter.sources.live.supervision import run_apart
from exporter.sources.pacing import Backoff

Job = Callable[[], Coroutine[Any, Any, None]]
_LONGEST_PAUSE = 60


def stop_signal() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


@contextlib.asynccontextmanager
async def running(*, vital: Sequence[Job] = (), side: Sequence[Job] = ()) -> AsyncIterator[None]:
    """Run the jobs. A fault in a vital job ends the process, and one in a side job starts that job again."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(job()) for job in vital]
        tasks += [group.create_task(_restarting(job)) for job in side]
        yield
        for task in tasks:
            task.cancel()


async def _restarting(job: Job) -> None:
    backoff = Backoff(_LONGEST_PAUSE)
    while fault := await run_apart(job()):
        log_fault(fault)
        await asyncio.sleep(backoff.next())
