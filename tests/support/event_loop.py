"""Waiting for other tasks without a timer, which a busy machine may fire before they have run."""

import asyncio


async def let_tasks_run():
    for _ in range(50):
        await asyncio.sleep(0)
