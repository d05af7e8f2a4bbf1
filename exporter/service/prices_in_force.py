"""The price file of a running process."""

import asyncio
import time
from pathlib import Path

import structlog
from attrs import frozen

from exporter.errors import InputError
from exporter.faults import log_fault
from exporter.rating.price_file import parse_price_file, read_price_file
from exporter.rating.prices import CostList, Prices
from exporter.rating.review import missing_pers

log = structlog.get_logger()


@frozen(eq=False)
class Loaded:
    prices: Prices
    costs: CostList
    at: float


@frozen
class PriceFailure:
    cause: str
    keeps_earlier: bool  # Otherwise there are no prices at all.


class PricesInForce:
    """Loads at once, and never raises: no price file may stop the recording of usage.

    `current` is the last good file, or None if there has been none. It is replaced whole, so take it once for each
    answer. `failure` says why the file is not what is in force.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._judged: bytes | None = None
        self._last_read: bytes | None = None
        self.current: Loaded | None = None
        self.failure: PriceFailure | None = None
        self._check(is_settled=True)

    @property
    def prices(self) -> Prices | None:
        return loaded.prices if (loaded := self.current) else None

    async def keep_current(self, every: float = 1) -> None:
        logged = None
        while True:
            if self.failure and self.failure != logged:
                event = "keeping the old prices" if self.failure.keeps_earlier else "running without prices"
                log.warning(event, error=self.failure.cause)
            logged = self.failure
            await asyncio.sleep(every)
            await asyncio.to_thread(self.check)

    def check(self) -> None:
        """The first half of a price file is often valid, so only what two checks in a row have read is loaded."""
        earlier = self.current
        self._check(is_settled=False)
        if self.current is not earlier:
            log.info("reloaded the price file")

    def _check(self, *, is_settled: bool) -> None:
        before, self._last_read = self._last_read, None
        try:
            # Contents are compared, since a swapped link or a copy that keeps its time may change nothing else.
            self._last_read = content = read_price_file(self._path)
            if (is_settled or content == before) and content != self._judged:
                self._judged = content
                self.current, self.failure = self._load(content), None
        except InputError as error:
            self._fail(str(error))
        except Exception as fault:
            self._fail(f"the price file {self._path} could not be loaded: {log_fault(fault)}")

    def _load(self, content: bytes) -> Loaded:
        prices, costs = parse_price_file(content, self._path)
        for mistake in missing_pers(prices):
            log.warning("check the price file", warning=str(mistake))
        return Loaded(prices, costs, time.time())

    def _fail(self, cause: str) -> None:
        if self._last_read is None:
            self._judged = None  # A file that comes back as it was ends the failure.
        self.failure = PriceFailure(cause, keeps_earlier=self.current is not None)
