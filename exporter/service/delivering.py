"""The part of `serve` that makes a delivery pass now and then, in a worker so that metering never waits for it."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import structlog

from exporter.delivery.config import load_plan
from exporter.delivery.passes import make_pass
from exporter.invoicing.collection import balances
from exporter.ledger import outbox
from exporter.ledger.database import Database
from exporter.metrics import families as f
from exporter.metrics.text import Blocks, Samples
from exporter.model.spans import HOUR
from exporter.reports.deliveries import describe_line, pass_notes
from exporter.service.workers import Workers, cause_of

log = structlog.get_logger()

_RETRY_SECONDS = 300
_INTO_THE_HOUR = 120  # seconds, by when every shard has recorded the previous hour
_DEADLINE = 50 * 60


class _PassResult(NamedTuple):
    """The state of delivery after a pass. Each mapping is by destination."""

    usable: Mapping[str, bool]
    in_doubt: Mapping[str, int]
    needs_person: Mapping[str, int]
    oldest_waiting: Mapping[str, int]  # the hour of the oldest record that is still being sent
    outstanding: Mapping[tuple[str, str], int]  # and by dimension
    stopped: Sequence[tuple[str, str, str]]  # account, destination and reason
    is_clean: bool


class Delivering:
    def __init__(self, location: str | None, prices_path: Path, workers: Workers) -> None:
        self._pass = partial(_make_pass, location, prices_path)
        self._workers = workers
        self._last_result: _PassResult | None = None
        self._passed_at: float | None = None
        self._has_failed = False

    async def run(self, has_recorded: Callable[[], bool]) -> None:
        while not has_recorded():  # Until then, the time since the last stop is a gap that has not ended.
            await asyncio.sleep(1)
        while True:
            try:
                async with asyncio.timeout(_DEADLINE):
                    self._last_result = await self._workers.run(self._pass)
                self._passed_at, self._has_failed = time.time(), False
            except Exception as error:
                self._has_failed = True
                cause = "it took too long" if isinstance(error, TimeoutError) else cause_of(error)
                log.warning("a delivery pass failed; recording goes on", error=cause)
            until_next = (_INTO_THE_HOUR - time.time()) % HOUR
            is_done = self._last_result and self._last_result.is_clean and not self._has_failed
            await asyncio.sleep(until_next if is_done else min(until_next, _RETRY_SECONDS))

    def blocks(self) -> Blocks:
        samples, result = Samples(), self._last_result
        samples.add(f.DELIVERY_UP, not self._has_failed and (result is None or all(result.usable.values())))
        samples.add(f.DELIVERY_LAST_PASS, self._passed_at)
        if result:
            for name in {*result.usable, *result.in_doubt}:
                samples.add(f.DELIVERY_IN_DOUBT, result.in_doubt.get(name, 0), name)
                samples.add(f.DELIVERY_NEEDS_PERSON, result.needs_person.get(name, 0), name)
                samples.add(f.DELIVERY_OLDEST, result.oldest_waiting.get(name), name)
            for labels, units in result.outstanding.items():
                samples.add(f.DELIVERY_OUTSTANDING, units, *labels)
            for account, destination, reason in result.stopped:
                samples.add(f.DELIVERY_STOPPED, 1, destination, account, reason)
        return samples.blocks()


def _make_pass(location: str | None, prices_path: Path) -> _PassResult:
    """Make one pass. The price file is read afresh, so a mistake in it stops delivery and old terms never apply."""
    plan = load_plan(prices_path)
    with Database(location, "write") as database:
        passed = asyncio.run(make_pass(database, plan, describe_line))
        with database.reading() as connection:
            in_doubt, progress = outbox.in_doubt(connection), outbox.read_progress(connection)
            totals = outbox.read_totals(connection)
    found = [balance for balance in balances(totals) if balance.account in plan.arrangements]
    for note in (*pass_notes(passed), *(f"{name}: {why}" for name, why in passed.unusable.items())):
        log.warning("delivery is stopped", cause=note)
    if passed.deliveries:
        log.info("made a delivery pass", **Counter[str](delivery.state for delivery in passed.deliveries))

    outstanding, stopped = Counter[tuple[str, str]](), set[tuple[str, str, str]]()
    for balance in found:
        outstanding[balance.destination, balance.dimension] += balance.outstanding
        # All that is due becomes a record at once, so units are left over only where one was refused.
        entry = progress[balance.account]
        if balance.outstanding and balance.period >= entry.since and not entry.trouble:
            stopped.add((balance.account, balance.destination, "refused"))
    for account in passed.troubles:
        stopped.add(
            (account, progress[account].destination, "held" if progress[account].is_held else "blocked")
        )
    waiting = sorted(
        (delivery for delivery in in_doubt if not delivery.needs_person), key=lambda delivery: -delivery.hour
    )
    outlets = (arrangement.outlet.name for arrangement in plan.arrangements.values())
    return _PassResult(
        usable={name: name not in passed.unusable for name in outlets},
        in_doubt=Counter(delivery.route.destination for delivery in in_doubt),
        needs_person=Counter(delivery.route.destination for delivery in in_doubt if delivery.needs_person),
        oldest_waiting={delivery.route.destination: delivery.hour for delivery in waiting},
        outstanding=outstanding,
        stopped=sorted(stopped),
        is_clean=not (waiting or passed.troubles or passed.unusable),
    )
