"""`serve`: start its parts, and stop them cleanly."""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from functools import partial

import structlog
from attrs import frozen

from exporter.cli.listening import Listener, listening
from exporter.cli.source import Source
from exporter.fleet.fleet import Fleet
from exporter.metrics.collector import Collector
from exporter.metrics.exposition import Exposition
from exporter.service.jobs import Job, running, stop_signal
from exporter.service.prices_in_force import PricesInForce
from exporter.service.recording import Recording
from exporter.service.runtime import collect_garbage
from exporter.web.ledger_reader import LedgerReader
from exporter.web.ledger_sections import ledger_sections
from exporter.web.live.freshness import awaited
from exporter.web.live.pages import LivePages
from exporter.web.scrapes import metrics_section

log = structlog.get_logger()


@frozen
class LedgerChoice:
    location: str | None
    throw_away: bool
    with_sample_history: bool


async def run_service(
    source: Source,
    listener: Listener,
    metering: LedgerChoice | None,
    prices: PricesInForce | None,
    *,
    shadow: bool,
    money_interval: float,
) -> None:
    stop = stop_signal()
    fleet, live, ec2 = await source.open(once=False)

    async with contextlib.AsyncExitStack() as stack:
        recording = stack.enter_context(_open_recording(fleet, metering)) if metering else None
        money = None
        if prices:
            # These need SQLAlchemy, a third of the start-up time.
            from exporter.service.money_series import MoneySeries
            from exporter.service.running_month import RunningMonth

            is_first, month = fleet.settings.shard.owns_management, None
            if recording:
                month = RunningMonth(recording.location, prices, money_interval, serves_accounts=is_first)
            money = MoneySeries(fleet, prices, month)
        exposition = Exposition(
            Collector(
                fleet,
                recording.recorder if recording else None,
                shadow=shadow,
                others=[recording.showback_health] if recording else (),
                money=money.blocks if money else None,
            )
        )

        ledger = LedgerReader(recording.location, memory=listener.query_memory) if recording else None
        sections = [
            *LivePages(fleet, ledger, money.hourly if money else None).sections(),
            *ledger_sections(ledger, prices, fleet),
            metrics_section(exposition),
        ]
        # Reviews share the fleet's login, since a second one could spend its refresh token.
        management = live.endpoint if live else None
        await stack.enter_async_context(listening(sections, listener, partial(awaited, fleet), management))

        vital: list[Job] = [part.run for part in (live, recording) if part]
        side: list[Job] = [exposition.measure_loop_lag, collect_garbage]
        side += [files.keep_current for files in (*listener.files, prices) if files]
        if recording:
            from exporter.service.upkeep import keep_up

            side += [recording.run_showback, partial(keep_up, recording.recorder, recording.location)]
        if ec2:
            side.append(ec2.run)
        if recording and money and money.month:
            side.append(partial(money.month.keep_current, recording.has_recorded))
        async with running(vital=vital, side=side):
            await stop.wait()
            log.info("stopping")
            if recording:
                await recording.finish()


@contextlib.contextmanager
def _open_recording(fleet: Fleet, metering: LedgerChoice) -> Iterator[Recording]:
    with contextlib.ExitStack() as stack:
        location = metering.location
        if metering.throw_away:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hypershift-exporter-"))
            location = f"{folder}/ledger.db"
            if metering.with_sample_history:
                from exporter.demo.history import seed_sample_ledger

                seed_sample_ledger(location, int(time.time()))
        recording = Recording(fleet, location)
        stack.callback(recording.close)
        yield recording
