"""Stop tasks tidily, and keep an exception in one guest's tasks from reaching another's."""

import asyncio
import contextlib
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")


class TidyTaskGroup(asyncio.TaskGroup):
    """A task group whose cancelled tasks are freed at once, with all that their frames held.

    Before Python 3.13, such a task is in a reference cycle through its traceback, and full collections are rare here.
    """

    def create_task(self, coro: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:  # type: ignore[override]
        task = super().create_task(coro)
        task.add_done_callback(_drop_cancellation)
        return task


def _drop_cancellation(task: asyncio.Task[Any]) -> None:
    try:
        task.exception()
    except asyncio.CancelledError as cancellation:
        link: BaseException | None = cancellation
        while link:
            link.__traceback__, link = None, link.__context__


async def run_until(end: Awaitable[object], *work: Coroutine[Any, Any, None]) -> None:
    """Run all of `work`, and cancel what is left of it when `end` comes."""
    async with TidyTaskGroup() as group:
        tasks = list(map(group.create_task, work))
        await end
        for task in tasks:
            task.cancel()


async def wait_at_most(seconds: float, end: Awaitable[object]) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await end


async def run_apart(work: Coroutine[Any, Any, None]) -> Exception | None:
    """Run `work` to its end, and return the exception that ended it, if any.

    It gets a task of its own. A task group that fails while it is being cancelled raises the failure in
    place of the cancellation, so a plain `except` in a loop could keep a removed guest running.
    """

    async def outcome() -> Exception | None:
        try:
            await work
        except Exception as fault:
            return fault
        return None

    try:
        async with TidyTaskGroup() as group:
            task = group.create_task(outcome())
    finally:
        work.close()  # It has not started if we were cancelled at once.
    return None if task.cancelled() else task.result()
