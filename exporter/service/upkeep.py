"""The part of `serve` that finishes a migration and rolls usage up, in a worker so that watches never wait."""

import asyncio
import contextlib
import time
from functools import partial

import structlog

from exporter.errors import InputError
from exporter.ledger.database import Database, migration_progress
from exporter.ledger.recorder import Recorder
from exporter.migrations import finish
from exporter.service.workers import Workers, cause_of

_LOOK_EVERY = 1
_TELL_EVERY = 15

log = structlog.get_logger()


async def keep_up(recorder: Recorder, location: str | None, workers: Workers) -> None:
    while True:
        while not (recorder.is_migrating or recorder.clusters_due):
            await asyncio.sleep(_LOOK_EVERY)
        try:
            if recorder.is_migrating:
                async with asyncio.TaskGroup() as tasks:
                    telling = tasks.create_task(_tell_progress(location))
                    await workers.run(partial(_migrate, location))
                    telling.cancel()
                log.info("the ledger is migrated")
            await workers.run(partial(_settle, location))
        except* Exception as failures:
            log.warning(
                "cannot migrate or roll up the ledger; recording goes on",
                error=cause_of(failures.exceptions[0]),
            )
        # The recorder looks again within a minute.
        recorder.is_migrating, recorder.clusters_due = False, 0


async def _tell_progress(location: str | None) -> None:
    def read() -> str | None:
        with Database(location, "read_unchecked", as_stored=True) as database, database.reading() as reader:
            return migration_progress(reader)

    while True:
        with contextlib.suppress(InputError):  # The migration reports its own failure.
            if progress := await asyncio.to_thread(read):
                log.info("migrating the ledger; recording goes on", progress=progress)
        await asyncio.sleep(_TELL_EVERY)


def _migrate(location: str | None) -> None:
    with Database(location, "write", as_stored=True) as database:
        finish(database)


def _settle(location: str | None) -> None:
    from exporter.usage.rolling_up import settle  # Only the worker needs the resolver.

    with Database(location, "write") as database:
        settle(database, int(time.time()))
