"""The part of `serve` that finishes a migration and rolls usage up, in a worker so that watches never wait."""

import asyncio
import time
from functools import partial

import structlog

from exporter.ledger.database import Database
from exporter.ledger.recorder import Recorder
from exporter.migrations import finish
from exporter.service.workers import Workers, cause_of
from exporter.usage.settling import settle

_LOOK_EVERY = 1
_TELL_EVERY = 60

log = structlog.get_logger()


async def keep_up(recorder: Recorder, location: str | None) -> None:
    workers = Workers()
    while True:
        while not (recorder.is_migrating or recorder.clusters_due):
            await asyncio.sleep(_LOOK_EVERY)
        try:
            async with asyncio.TaskGroup() as tasks:
                telling = tasks.create_task(_tell(recorder))
                was_migrated = await workers.run(partial(_work, location))
                telling.cancel()
            if was_migrated:
                log.info("the ledger is migrated")
        except* Exception as failures:
            log.warning(
                "cannot migrate or roll up the ledger; recording goes on",
                error=cause_of(failures.exceptions[0]),
            )
        # The recorder looks again within a minute.
        recorder.is_migrating, recorder.clusters_due = False, 0


async def _tell(recorder: Recorder) -> None:
    while recorder.is_migrating:
        log.info("migrating the ledger; recording goes on", clusters_left=recorder.clusters_due)
        await asyncio.sleep(_TELL_EVERY)


def _work(location: str | None) -> bool:
    with Database(location, "write", as_stored=True) as database:
        was_migrated = finish(database)
        settle(database, int(time.time()))
    return was_migrated
