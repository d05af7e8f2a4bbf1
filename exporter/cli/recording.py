"""The part of `serve` that writes to the ledger."""

import asyncio
import contextlib
import tempfile
import time
from collections.abc import Iterator

from attrs import frozen

from exporter.fleet.fleet import Fleet
from exporter.metering.observations import DUMP_MANAGEMENT_ID
from exporter.sources.pacing import on_the_beat

_LAST_CONFIRMATION_WAIT = 2.5  # a little more than one watch of the roster


@frozen
class Metering:
    location: str | None
    throw_away: bool
    with_sample_history: bool


class Recording:
    def __init__(self, fleet: Fleet, location: str | None) -> None:
        from exporter.ledger.recorder import Recorder  # SQLAlchemy is a third of the start-up time

        self.location = location
        self.recorder = Recorder(location, of_dump=fleet.management_id == DUMP_MANAGEMENT_ID)
        self._fleet = fleet

    async def run(self) -> None:
        while True:
            await self._observe()
            await asyncio.sleep(on_the_beat(0.1, beat=1))  # the ledger counts whole seconds

    async def finish(self) -> None:
        """Call it while the watches still run."""
        await self._observe()  # what changed in the last second needs confirming too
        await self._await_confirmation()
        await self._observe()

    async def _observe(self) -> None:
        if snapshot := await self._fleet.snapshot():
            self.recorder.observe(snapshot)

    async def _await_confirmation(self) -> None:
        """Only confirmed time is committed, so the last seconds need one more word from the management cluster."""
        fleet, asked_at = self._fleet, time.monotonic()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_CONFIRMATION_WAIT):
                while fleet.management_up(asked_at) and (fleet.confirmed_at or 0) < asked_at:
                    await asyncio.sleep(0.02)


@contextlib.contextmanager
def open_recording(fleet: Fleet, metering: Metering) -> Iterator[Recording]:
    with contextlib.ExitStack() as stack:
        location = metering.location
        if metering.throw_away:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hypershift-exporter-"))
            location = f"{folder}/ledger.db"
            if metering.with_sample_history:
                from exporter.demo.history import sample_fleet, seed_history

                seed_history(location, sample_fleet(), int(time.time()))
        recording = Recording(fleet, location)
        stack.callback(recording.recorder.close)
        yield recording
