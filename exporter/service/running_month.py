"""Keeps the running month's figures current in `serve`."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

import structlog
from attrs import frozen

from exporter.model.period import Period
from exporter.rating.prices import Prices
from exporter.rating.rate import TierCounts
from exporter.service.month_figures import MonthFigures, read_figures
from exporter.service.prices_in_force import PricesInForce
from exporter.service.workers import Workers, cause_of

_GIVE_UP_AFTER = 1800
_GRACE = 60
_PAUSE_PER_WORK = 10  # The work takes at most a tenth of the time, however large the ledger grows.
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
        *,
        serves_accounts: bool,
    ) -> None:
        self._workers = Workers()  # Requests have their own, so neither waits for the other.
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
        as_of, started, figures, failure = time.time(), time.monotonic(), None, None
        try:
            async with asyncio.timeout(_GIVE_UP_AFTER):
                figures = await self._workers.run(partial(read_figures, self._location, prices))
        except TimeoutError:
            failure = f"it took more than {_GIVE_UP_AFTER} s"
        except Exception as error:  # Nothing here may stop the recording of usage.
            failure = cause_of(error)
        if failure and failure != self._failure:
            log.warning("cannot work out the month's charges; billing goes on", error=failure)
        elif self._failure and not failure:
            log.info("working out the month's charges again")
        pause = max(self._interval, min(_PAUSE_PER_WORK * (time.monotonic() - started), _GIVE_UP_AFTER))
        expires_at = time.monotonic() + 2 * pause + _GRACE
        self._latest = (
            Current(figures, dict(figures.tiers_reached), as_of, prices, expires_at) if figures else None
        )
        self._failure = failure
        return pause
