"""The price file of a running process."""

import time
from pathlib import Path

import structlog
from attrs import frozen

from exporter.rating.price_file import parse_price_file
from exporter.rating.prices import CostList, Prices
from exporter.rating.review import missing_pers
from exporter.service.watched_files import WatchedFiles

log = structlog.get_logger()


@frozen(eq=False)
class Loaded:
    prices: Prices
    costs: CostList
    at: float


class PricesInForce(WatchedFiles):
    """`current` is the last good price file, if any. A reload replaces it, so read it once for each answer."""

    _reloads_on_thread = True  # Parsing thousands of contracts would block the loop.

    def __init__(self, path: Path) -> None:
        self.current: Loaded | None = None
        super().__init__("price file", path)

    @property
    def prices(self) -> Prices | None:
        return loaded.prices if (loaded := self.current) else None

    def _load(self, content: bytes) -> None:
        prices, costs = parse_price_file(content, self._paths[0])
        for mistake in missing_pers(prices):
            log.warning("check the price file", warning=str(mistake))
        self.current = Loaded(prices, costs, time.time())
