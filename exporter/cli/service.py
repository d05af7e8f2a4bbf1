"""`serve`: start its parts, and stop them cleanly."""

import asyncio
import contextlib
import os
import signal
from collections.abc import AsyncIterator, Coroutine
from functools import partial
from typing import Any

import structlog
from aiohttp import web
from attrs import frozen

from exporter import __version__
from exporter.cli.recording import Metering, open_recording
from exporter.cli.runtime import collect_garbage
from exporter.cli.source import Source
from exporter.errors import InputError
from exporter.metrics.collector import Collector
from exporter.metrics.exposition import Exposition
from exporter.money.prices_in_force import PricesInForce
from exporter.web.app import build_app
from exporter.web.ledger_reader import LedgerReader
from exporter.web.live.freshness import awaited
from exporter.web.live.pages import LivePages
from exporter.web.scrapes import metrics_section
from exporter.web.security import BearerToken, Certificate

log = structlog.get_logger()

_REQUESTS_FINISH_WITHIN = 2


@frozen
class Listener:
    host: str
    port: int
    certificate: Certificate | None
    token: BearerToken | None


async def run_service(
    source: Source,
    listener: Listener,
    metering: Metering | None,
    prices: PricesInForce | None,
    *,
    shadow: bool,
) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    fleet, live, ec2 = await source.open(once=False)

    async with contextlib.AsyncExitStack() as stack:
        recording = stack.enter_context(open_recording(fleet, metering)) if metering else None
        exposition = Exposition(
            Collector(
                fleet,
                recording.recorder if recording else None,
                shadow=shadow,
                others=[recording.showback_health] if recording else (),
            )
        )

        ledger = LedgerReader(recording.location) if recording else None
        sections = [*LivePages(fleet, ledger).sections(), metrics_section(exposition)]
        app = build_app(sections, listener.token, partial(awaited, fleet))
        await stack.enter_async_context(listening(app, listener))

        jobs: list[Coroutine[Any, Any, None]] = [exposition.measure_loop_lag(), collect_garbage()]
        jobs += [reader.run() for reader in (ec2, live) if reader]
        jobs += [file.keep_current() for file in (listener.certificate, listener.token, prices) if file]
        if recording:
            jobs.append(recording.run())
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
            await stop.wait()
            log.info("stopping")
            if recording:
                await recording.finish()
            for task in tasks:
                task.cancel()


@contextlib.asynccontextmanager
async def listening(app: web.Application, listener: Listener) -> AsyncIterator[None]:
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
