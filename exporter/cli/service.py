"""`serve`: start its parts, and stop them cleanly."""

import contextlib
from functools import partial

import structlog

from exporter.cli.jobs import Job, running, stop_signal
from exporter.cli.listening import Listener, listening
from exporter.cli.recording import LedgerChoice, open_recording
from exporter.cli.runtime import collect_garbage
from exporter.cli.source import Source
from exporter.metrics.collector import Collector
from exporter.metrics.exposition import Exposition
from exporter.money.prices_in_force import PricesInForce
from exporter.web.ledger_reader import LedgerReader
from exporter.web.ledger_sections import ledger_sections
from exporter.web.live.freshness import awaited
from exporter.web.live.pages import LivePages
from exporter.web.scrapes import metrics_section

log = structlog.get_logger()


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
        recording = stack.enter_context(open_recording(fleet, metering)) if metering else None
        money = None
        if prices:
            from exporter.cli.money import money_series  # It needs SQLAlchemy, a third of the start-up time.

            money = money_series(fleet, prices, recording, money_interval)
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
            from exporter.cli.upkeep import keep_up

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
