"""`serve`: start its parts, and stop them cleanly."""

import asyncio
import contextlib
import os
import signal
import tempfile
import time
from collections.abc import AsyncIterator, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any

import structlog
from aiohttp import web
from attrs import frozen

from exporter import __version__
from exporter.cli.runtime import collect_garbage
from exporter.cli.source import Source
from exporter.errors import InputError
from exporter.fleet.fleet import Fleet
from exporter.metering.observations import DUMP_MANAGEMENT_ID
from exporter.metrics.collector import Collector
from exporter.metrics.exposition import Exposition
from exporter.sources.pacing import on_the_beat
from exporter.web.app import build_app
from exporter.web.security import BearerToken, Certificate
from exporter.web.status import StatusPages

if TYPE_CHECKING:
    from exporter.ledger.recorder import Recorder
    from exporter.usage.history import History

log = structlog.get_logger()

_LAST_CONFIRMATION_WAIT = 2.5  # a little more than one watch of the roster
_REQUESTS_FINISH_WITHIN = 2


@frozen
class Listener:
    host: str
    port: int
    certificate: Certificate | None
    token: BearerToken | None


@frozen
class Metering:
    location: str | None
    throw_away: bool
    with_sample_history: bool


async def run_service(source: Source, listener: Listener, metering: Metering | None, *, shadow: bool) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    fleet, live, ec2 = await source.open(once=False)

    async with contextlib.AsyncExitStack() as stack:
        recorder, location = await _open_ledger(stack, fleet, metering) if metering else (None, None)
        exposition = Exposition(Collector(fleet, recorder, shadow=shadow))
        pages = StatusPages(fleet, partial(_read_history, location) if recorder else None)
        await stack.enter_async_context(
            _listening(build_app(fleet, exposition, pages, listener.token), listener)
        )

        jobs: list[Coroutine[Any, Any, None]] = [exposition.measure_loop_lag(), collect_garbage()]
        jobs += [reader.run() for reader in (ec2, live) if reader]
        jobs += [secret.keep_current() for secret in (listener.certificate, listener.token) if secret]
        if recorder:
            jobs.append(_meter(fleet, recorder))
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
            await stop.wait()
            log.info("stopping")
            if recorder:
                await _observe(fleet, recorder)  # what changed in the last second needs confirming too
                await _await_confirmation(fleet)
                await _observe(fleet, recorder)
            for task in tasks:
                task.cancel()


async def _open_ledger(
    stack: contextlib.AsyncExitStack, fleet: Fleet, metering: Metering
) -> "tuple[Recorder, str | None]":
    from exporter.ledger.recorder import Recorder  # SQLAlchemy is a third of the start-up time

    location = metering.location
    if metering.throw_away:
        location = (
            stack.enter_context(tempfile.TemporaryDirectory(prefix="hypershift-exporter-")) + "/ledger.db"
        )
        if metering.with_sample_history:
            from exporter.demo.history import sample_fleet, seed_history

            seed_history(location, sample_fleet(), int(time.time()))
    recorder = Recorder(location, of_dump=fleet.management_id == DUMP_MANAGEMENT_ID)
    stack.callback(recorder.close)
    return recorder, location


def _read_history(location: str | None, cluster_id: str, now: float) -> "History":
    from exporter.usage.history import cluster_history

    return cluster_history(location, cluster_id, now)


@contextlib.asynccontextmanager
async def _listening(app: web.Application, listener: Listener) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_REQUESTS_FINISH_WITHIN)
    await runner.setup()
    try:
        tls = listener.certificate.context if listener.certificate else None
        try:
            await web.TCPSite(runner, listener.host or None, listener.port, ssl_context=tls).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise InputError(f"cannot listen on {listener.host}:{listener.port}: {cause}") from None
        host, port = runner.addresses[0][:2]
        url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}/"
        log.info("serving", url=url, version=__version__)
        yield
    finally:
        await runner.cleanup()


async def _meter(fleet: Fleet, recorder: "Recorder") -> None:
    while True:
        await _observe(fleet, recorder)
        await asyncio.sleep(on_the_beat(0.1, beat=1))  # the ledger counts whole seconds


async def _observe(fleet: Fleet, recorder: "Recorder") -> None:
    if snapshot := await fleet.snapshot():
        recorder.observe(snapshot)


async def _await_confirmation(fleet: Fleet) -> None:
    """Only confirmed time is committed, so the last seconds need one more word from the management cluster."""
    asked_at = time.monotonic()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_LAST_CONFIRMATION_WAIT):
            while fleet.management_up(asked_at) and (fleet.confirmed_at or 0) < asked_at:
                await asyncio.sleep(0.02)
