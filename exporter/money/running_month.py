"""Keeps the running month's figures current in `serve`."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

import structlog
from attrs import frozen

from exporter.errors import InputError
from exporter.faults import log_fault
from exporter.ledger.shared_work import pause_after
from exporter.model.period import Period
from exporter.money.month import MonthFigures, WorkedOutMonth
from exporter.money.prices_in_force import PricesInForce
from exporter.money.reckoning import shared_figures
from exporter.rating.prices import Prices
from exporter.rating.rate import TierCounts

_GIVE_UP_AFTER = 1800
_GRACE = 60
_FIRST_RECORDS_WAIT = 30
_LOOK_EVERY = 0.25

log = structlog.get_logger()


@frozen(eq=False)
class Current:
    figures: MonthFigures
    tiers_reached: TierCounts
    as_of: float
    prices: Prices
    expires_at: float  # on the monotonic clock


class RunningMonth:
    """Only the first shard serves accounts. The others need the figures only to know which tiers were reached."""

    def __init__(
        self,
        location: str | None,
        prices: PricesInForce,
        interval: float,
        run: Callable[[Callable[[], WorkedOutMonth]], Awaitable[WorkedOutMonth]],
        *,
        serves_accounts: bool,
    ) -> None:
        """`run` does a job in another process. A thread would slow the event loop for as long as a report takes."""
        self._run = run
        self._location = location
        self._prices = prices
        self._interval = interval
        self._serves_accounts = serves_accounts
        self._latest: Current | None = None
        self._failure: str | None = None

    @property
    def is_wanted(self) -> bool:
        prices = self._prices.prices
        return prices is not None and (self._serves_accounts or prices.has_tiers())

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
            prices, period = self._prices.prices, str(Period.containing(time.time()))
            pause = await self._refresh(prices) if prices and self.is_wanted else self._interval
            until = time.monotonic() + pause
            while self._holds(prices, period, until):
                await asyncio.sleep(_LOOK_EVERY)

    def _holds(self, prices: Prices | None, period: str, until: float) -> bool:
        return (
            prices is self._prices.prices
            and period == str(Period.containing(time.time()))
            and time.monotonic() < until
        )

    async def _refresh(self, prices: Prices) -> float:
        """Return how long to wait until the next time."""
        started = time.monotonic()
        try:
            async with asyncio.timeout(_GIVE_UP_AFTER):
                reply = await self._run(partial(shared_figures, self._location, prices, self._interval))
        except Exception as error:  # Nothing here may stop the recording of usage.
            if (cause := _cause_of(error)) != self._failure:
                log.warning("cannot work out the month's charges; billing goes on", error=cause)
            self._latest, self._failure = None, cause
            return min(pause_after(time.monotonic() - started, self._interval), _GIVE_UP_AFTER)
        if self._failure:
            log.info("working out the month's charges again")
        pause = max(reply.due_at - time.time(), _LOOK_EVERY)
        expires_at = time.monotonic() + pause + (reply.due_at - reply.as_of) + _GRACE
        reached = dict(reply.figures.tiers_reached)
        self._latest, self._failure = Current(reply.figures, reached, reply.as_of, prices, expires_at), None
        return pause


def _cause_of(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"it took more than {_GIVE_UP_AFTER} s"
    return str(error) if isinstance(error, InputError) else f"an unexpected {log_fault(error)}"
