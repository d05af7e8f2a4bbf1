"""Keep an exception in one guest's tasks from reaching those of the others."""

import asyncio
from collections.abc import Coroutine
from typing import Any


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
        async with asyncio.TaskGroup() as group:
            task = group.create_task(outcome())
    finally:
        work.close()  # It has not started if we were cancelled at once.
    return None if task.cancelled() else task.result()
