"""Waiting for other tasks without a timer, which a busy machine may fire before they have run."""

import asyncio


async def let_tasks_run(passes=10):
    for _ in range(passes):
        await asyncio.sleep(0)
