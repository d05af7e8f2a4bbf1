"""The running month's figures in `serve`, kept current with the functions of `report` and `unbilled`."""

import asyncio
import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial

import msgspec
import structlog
from attrs import frozen
from msgspec import Struct

from exporter.invoicing.months import Months
from exporter.invoicing.report import Report
from exporter.invoicing.statement import statements
from exporter.invoicing.unclosed import oldest_open
from exporter.ledger.database import Database, backed_up_at
from exporter.model.period import Period
from exporter.rating.money import total
from exporter.rating.prices import Prices
from exporter.rating.rate import TierCounts, tier_counts
from exporter.rating.tariff import Tariff
from exporter.reports.unbilled import unbilled_episodes
from exporter.service.prices_in_force import PricesInForce
from exporter.service.workers import Workers, cause_of
from exporter.usage.billed import DEFAULT_MAX_GAP
from exporter.usage.episodes import DEFAULT_MIN_DURATION
from exporter.usage.records import Records

log = structlog.get_logger()

_GIVE_UP_AFTER = 1800
_GRACE = 60
_PAUSE_PER_WORK = 10  # The work takes at most a tenth of the time, however large the ledger grows.
_FIRST_RECORDS_WAIT = 30
_LOOK_EVERY = 0.25


class AccountFigures(Struct, frozen=True):
    """An amount is None where it is unknown."""

    account: str
    currency: str
    charge: Decimal | None
    forecast: Decimal | None
    unbilled: Decimal | None


class MonthFigures(Struct, frozen=True):
    period: Period
    ledger: str  # tells one ledger from another
    accounts: Sequence[AccountFigures]
    exceptions: dict[str, int]  # by account
    tiers_reached: TierCounts
    oldest_open: Period | None = None
    blocking: dict[str, int] = {}  # exceptions, by month
    backed_up_at: int | None = None


def short_digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:12]


def read_figures(location: str | None, prices: Prices) -> MonthFigures:
    with Database(location, "read_unchecked") as database, database.reading() as connection:
        return month_figures(Months(connection, int(time.time())), prices)


def month_figures(months: Months, prices: Prices) -> MonthFigures:
    period = Period.containing(months.records.now)
    so_far = months.report(period, prices, DEFAULT_MAX_GAP)
    forecast = months.report(period, prices, DEFAULT_MAX_GAP, forecast=True)
    reached = tier_counts(so_far.charges())

    open_amounts = defaultdict[str, list[Decimal | None]](list)
    for episode in unbilled_episodes(months, period, prices, DEFAULT_MAX_GAP, DEFAULT_MIN_DURATION, reached):
        if episode.state == "open":
            open_amounts[episode.account].append(episode.amount)
    own_parts = statements(so_far)
    silent = months.records.accounts_of(lifetime.id for lifetime in months.records.silent(DEFAULT_MAX_GAP))
    unbilled = {
        (account, Tariff(prices, account).currency): _unbilled(
            open_amounts[account], own_parts.get(account), is_recorded=account not in silent
        )
        for account in own_parts.keys() | open_amounts.keys()
    }
    charges, forecasts = _totals(so_far), _totals(forecast)
    waiting = oldest_open(months)
    return MonthFigures(
        period,
        _ledger_name(months.records),
        [
            AccountFigures(*key, charges.get(key), forecasts.get(key), unbilled.get(key))
            for key in sorted(charges.keys() | forecasts.keys() | unbilled.keys())
        ],
        {account: len(own.exceptions) for account, own in statements(forecast).items()},
        reached,
        waiting,
        _blocking_in_ended(months, prices, waiting) | {str(period): _blocking_at_end(so_far, forecast)},
        backed_up_at(months.records.connection),
    )


def _blocking_in_ended(months: Months, prices: Prices, oldest: Period | None) -> dict[str, int]:
    """The number of exceptions in the oldest open month and in last month. Any months between cost too much."""
    periods = {oldest, Period.containing(months.records.now).previous} if oldest else set()
    reports = (months.report(period, prices, DEFAULT_MAX_GAP, checked=False) for period in sorted(periods))
    return {report.period: len(report.exceptions) for report in reports}


def _blocking_at_end(so_far: Report, forecast: Report) -> int:
    """The number of exceptions that the month will end with. A stopped record is only a warning until then."""
    stopped = {warning.id for warning in so_far.warnings if warning.kind == "record_stopped"}
    counted = {problem.id for problem in forecast.exceptions if problem.cause == "abandoned"}
    return len(forecast.exceptions) + len(stopped - counted)


def _totals(report: Report) -> dict[tuple[str, str], Decimal | None]:
    return {
        (invoice.account, invoice.currency): invoice.total for invoice in report.accounts if invoice.currency
    }


def _unbilled(
    open_amounts: Sequence[Decimal | None], statement: Report | None, *, is_recorded: bool
) -> Decimal | None:
    """The worth of the open episodes. With none it is 0 if the account's Nodes were checked, and else None."""
    was_checked = is_recorded and all(
        row.unbilled_vcpu_seconds is not None
        and row.unverified_seconds + row.incomplete_seconds <= DEFAULT_MAX_GAP
        for row in (statement.clusters if statement else ())
    )
    return total(open_amounts) if open_amounts or was_checked else None


def _ledger_name(records: Records) -> str:
    """A digest of the first recorded HostedCluster, which names a ledger whatever its URL or path."""
    first = min(
        (record for objects in records.objects.values() for record in objects),
        key=lambda record: record.id,
        default=None,
    )
    return short_digest([first.management_id, first.cluster_id, first.uid]) if first else "empty"


@frozen(eq=False)
class Current:
    figures: MonthFigures
    as_of: float
    prices: Prices
    expires_at: float  # on the monotonic clock


class RunningMonth:
    """Keeps the figures current. The first shard serves them; the others need them only for the tiers reached."""

    def __init__(
        self,
        location: str | None,
        workers: Workers,
        prices: PricesInForce,
        interval: float,
        *,
        serves_accounts: bool,
    ) -> None:
        self._workers = workers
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
        """The latest figures, or None if they are overdue, of another month, or at other prices."""
        latest = self._latest
        if latest and self._holds(latest.prices, latest.figures.period, latest.expires_at):
            return latest
        return None

    async def keep_current(self, has_recorded: Callable[[], bool]) -> None:
        """Refresh for ever. First wait a while for a commit, or the figures would lack this exporter's clusters."""
        patience = time.monotonic() + _FIRST_RECORDS_WAIT
        while not has_recorded() and time.monotonic() < patience:
            await asyncio.sleep(_LOOK_EVERY)
        while True:
            prices, period = self._prices.prices, Period.containing(time.time())
            pause = await self._refresh(prices) if prices and self.is_wanted else self._interval
            until = time.monotonic() + pause
            while self._holds(prices, period, until):
                await asyncio.sleep(_LOOK_EVERY)

    def _holds(self, prices: Prices | None, period: Period, until: float) -> bool:
        return (
            prices is self._prices.prices
            and period == Period.containing(time.time())
            and time.monotonic() < until
        )

    async def _refresh(self, prices: Prices) -> float:
        """Work out the figures, and return the seconds to wait until the next refresh."""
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
        self._latest = Current(figures, as_of, prices, expires_at) if figures else None
        self._failure = failure
        return pause
