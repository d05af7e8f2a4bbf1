"""Keeps the running month's figures current in `serve`."""

import asyncio
import contextlib
import os
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Callable

import msgspec
import structlog
from attrs import frozen

from exporter.ledger.shared_work import pause_after
from exporter.model.period import Period
from exporter.money.month import Answer, Failure, MonthFigures, Question
from exporter.money.prices_in_force import PricesInForce
from exporter.rating.prices import Prices
from exporter.rating.rate import TierPrices

_GIVE_UP_AFTER = 1800
_GRACE = 60
_FIRST_RECORDS_WAIT = 30
_LOOK_EVERY = 0.25

log = structlog.get_logger()


@frozen(eq=False)
class Current:
    figures: MonthFigures
    tiers_reached: TierPrices
    as_of: float
    prices: Prices
    expires_at: float  # on the monotonic clock


class RunningMonth:
    """Only the first shard serves accounts. The others need the figures only to know which tiers were reached."""

    def __init__(
        self, location: str | None, prices: PricesInForce, interval: float, *, serves_accounts: bool
    ) -> None:
        self._location = location
        self._prices = prices
        self._interval = interval
        self._serves_accounts = serves_accounts
        self._latest: Current | None = None
        self._failure: str | None = None

    @property
    def is_wanted(self) -> bool:
        return self._serves_accounts or self._prices.current.prices.has_tiers()

    def current(self) -> Current | None:
        """None rather than figures that are overdue, of another month, or at other prices."""
        latest = self._latest
        if latest and self._holds(latest.prices, latest.figures.period, latest.expires_at):
            return latest
        return None

    async def keep_current(self, has_recorded: Callable[[], bool]) -> None:
        """Figures from before the first commit would lack this exporter's clusters, so it is given some time."""
        patience = time.monotonic() + _FIRST_RECORDS_WAIT
        while not has_recorded() and time.monotonic() < patience:
            await asyncio.sleep(_LOOK_EVERY)
        while True:
            prices, period = self._prices.current.prices, str(Period.containing(time.time()))
            pause = await self._refresh(prices) if self.is_wanted else self._interval
            until = time.monotonic() + pause
            while self._holds(prices, period, until):
                await asyncio.sleep(_LOOK_EVERY)

    def _holds(self, prices: Prices, period: str, until: float) -> bool:
        return (
            prices is self._prices.current.prices
            and period == str(Period.containing(time.time()))
            and time.monotonic() < until
        )

    async def _refresh(self, prices: Prices) -> float:
        """Return how long to wait until the next time."""
        started = time.monotonic()
        try:
            reply = await ask(Question(self._location, prices, self._interval))
        except Exception as fault:  # No fault here may stop the recording of usage.
            reply = Failure.of(fault)
        if isinstance(reply, Failure):
            if reply.cause != self._failure:
                details = {"exception": reply.traceback} if reply.traceback else {}
                log.warning(
                    "cannot work out the month's charges; billing goes on", error=reply.cause, **details
                )
            self._latest, self._failure = None, reply.cause
            return min(pause_after(time.monotonic() - started, self._interval), _GIVE_UP_AFTER)
        if self._failure:
            log.info("working out the month's charges again")
        pause = max(reply.due_at - time.time(), _LOOK_EVERY)
        expires_at = time.monotonic() + pause + (reply.due_at - reply.as_of) + _GRACE
        reached = dict(reply.figures.tiers_reached)
        self._latest, self._failure = Current(reply.figures, reached, reply.as_of, prices, expires_at), None
        return pause


async def ask(question: Question, timeout: float = _GIVE_UP_AFTER) -> Answer | Failure:  # noqa: ASYNC109
    try:
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "exporter.money.worker"),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # so that it runs this very code
            start_new_session=True,  # Ctrl-C is for `serve` to handle
        )
    except OSError as error:
        return Failure(f"cannot start a process for it: {error.strerror}")
    assert worker.stdin
    assert worker.stdout
    try:
        async with asyncio.timeout(timeout):
            worker.stdin.write(msgspec.json.encode(question) + b"\n")
            output = await worker.stdout.read()
            status = await worker.wait()
        reply: Answer | Failure = msgspec.json.decode(output, type=Answer | Failure)
    except TimeoutError:
        return Failure(f"it took more than {timeout:g} s")
    except msgspec.DecodeError:
        return Failure(f"its process ended with the status {status}; -9 is usually a lack of memory")
    finally:
        worker.stdin.close()
        with contextlib.suppress(ProcessLookupError):
            worker.kill()
        await worker.wait()
    return reply
