"""The part of `serve` that writes to the ledger."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from functools import partial

from exporter.faults import log_fault
from exporter.fleet.fleet import Fleet
from exporter.metering.observations import DUMP_MANAGEMENT_ID
from exporter.metrics import families
from exporter.metrics.text import Blocks, Samples
from exporter.showback.tracker import ShowbackTracker
from exporter.sources.pacing import aligned_delay

_LAST_CONFIRMATION_WAIT = 2.5  # a little more than one watch of the roster
_LAST_SHOWBACK_WAIT = 5
_SHOWBACK_STUCK_AFTER = 60


class Recording:
    def __init__(self, fleet: Fleet, location: str | None) -> None:
        # These are imported here because SQLAlchemy is a third of the start-up time.
        from exporter.ledger.recorder import Recorder
        from exporter.migrations import open_for_recording
        from exporter.showback.writer import ShowbackWriter

        self.location = location
        self.recorder = Recorder(
            location, of_dump=fleet.management_id == DUMP_MANAGEMENT_ID, opener=open_for_recording
        )
        self._fleet = fleet
        self._recall()
        self._showback = ShowbackTracker(fleet) if fleet.settings.records_showback else None
        self._showback_writer = ShowbackWriter(location)
        self._showback_due_at = time.monotonic()

    def showback_health(self) -> Blocks:
        if self._showback is None:
            return {}
        is_stuck = time.monotonic() > self._showback_due_at + _SHOWBACK_STUCK_AFTER
        samples = Samples()
        samples.add(families.SHOWBACK_UP, not (is_stuck or self._showback_writer.failure))
        samples.add(families.SHOWBACK_DROPPED, self._showback.dropped_seconds)
        return samples.blocks()

    def has_recorded(self) -> bool:
        """Whether the ledger has heard of this exporter's clusters."""
        return self._fleet.ready and self.recorder.health().writes > 0

    async def run(self) -> None:
        await _each_second(self._observe)

    async def run_showback(self) -> None:
        if self._showback:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_each_second(partial(self._observe_showback, self._showback)))
                tasks.create_task(self._keep_writing_showback(self._showback))

    async def finish(self) -> None:
        """Record the last seconds. Call it while `run` and the watches still run."""
        await self._observe()  # What changed in the last second needs confirming too.
        await self._await_confirmation()
        await self._observe()
        if self._showback:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LAST_SHOWBACK_WAIT):
                    await self._write_showback(self._showback, final=True)

    def close(self) -> None:
        self._showback_writer.close()
        self.recorder.close()

    def _recall(self) -> None:
        if marks := self.recorder.take_recalled():
            self._fleet.recall(marks)

    async def _observe(self) -> None:
        self._recall()  # The ledger may have been away at the start.
        if snapshot := await self._fleet.snapshot():
            self.recorder.observe(snapshot)

    async def _observe_showback(self, showback: ShowbackTracker) -> None:
        try:
            await showback.observe()
        except Exception as fault:  # A fault in showback must not stop the bills.
            log_fault(fault)

    async def _keep_writing_showback(self, showback: ShowbackTracker) -> None:
        """Write showback now and then: less often in a large fleet, since each write rewrites a row per cluster."""
        while True:
            pause = min(max(len(self._fleet.roster.clusters) / 8, 5), 60)
            self._showback_due_at = time.monotonic() + pause
            await asyncio.sleep(pause)
            await self._write_showback(showback)

    async def _write_showback(self, showback: ShowbackTracker, *, final: bool = False) -> None:
        # The bills go first. Only their writer checks that these clusters belong in this ledger.
        health = self.recorder.health()
        if health.up and (health.writes or final):
            batch = showback.batch(final=final)
            if (spans := batch.spans) and await self._showback_writer.write(spans):
                showback.acknowledge(batch)

    async def _await_confirmation(self) -> None:
        """Wait briefly for the management cluster to confirm the present, since only confirmed time is committed."""
        fleet, asked_at = self._fleet, time.monotonic()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_CONFIRMATION_WAIT):
                while fleet.management_up(asked_at) and (fleet.confirmed_at or 0) < asked_at:
                    await asyncio.sleep(0.02)


async def _each_second(step: Callable[[], Awaitable[None]]) -> None:
    """Run `step` once a second, which is the ledger's resolution."""
    while True:
        await step()
        await asyncio.sleep(aligned_delay(0.1, tick=1))
