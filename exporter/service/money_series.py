"""The metrics about money. They only format what is already known, and do no I/O."""

import time
from collections.abc import Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from exporter.faults import log_fault
from exporter.fleet.billed import BilledCluster
from exporter.fleet.fleet import Fleet
from exporter.metering.meters import Meter
from exporter.metering.observations import Reading
from exporter.metering.states import Item, State, UnbilledNode
from exporter.metrics import families as f
from exporter.metrics.clusters import cluster_labels
from exporter.metrics.text import Blocks, Samples, label_pairs
from exporter.model.spans import HOUR, Span
from exporter.rating.prices import Prices
from exporter.rating.rate import TierCounts, exact_worth
from exporter.rating.tariff import Tariff
from exporter.service.prices_in_force import Loaded, PricesInForce
from exporter.service.running_month import Current, MonthFigures, RunningMonth, short_digest
from exporter.service.watched_files import LoadFailure
from exporter.usage.billed import control_plane
from exporter.usage.tally import quantities


class Hourly(NamedTuple):
    """What an hour of a cluster costs at its present size. An amount is None if it is unknown."""

    charge: Fraction | None
    unbilled: Fraction | None
    currency: str
    price_failure: LoadFailure | None = None  # why the price file could not be loaded


def hourly_charge(
    reading: Reading, tariff: Tariff, reached: TierCounts | None, moment: int
) -> Fraction | None:
    """What an hour of this state costs, or None if any part is unknown. `reached` is None if unknown."""
    state = reading.state
    if not state.known or any(_lacks(meter, state, tariff, moment) for meter in tariff.meters):
        return None
    counts = list(state.counts)
    if reading.cluster.deleting_at is None:
        counts.append((control_plane(state.setting), 1))
    return _an_hour_of(counts, tariff, reached, moment)


def unbilled_hourly_charge(
    reading: Reading, tariff: Tariff, reached: TierCounts | None, moment: int
) -> Fraction | None:
    """What an hour of the unbilled Nodes is worth. With a partly unknown bill: a lower bound, or None for no Nodes."""
    state = reading.state
    counts: list[tuple[Item, int]] = [(node.machine, count) for node, count in state.each(UnbilledNode)]
    if not (counts or (state.nodes_were_compared and state.known)):
        return None
    return _an_hour_of(counts, tariff, reached, moment)


def _lacks(meter: Meter, state: State, tariff: Tariff, moment: int) -> bool:
    unknown = (
        machine_class
        for machine_class in meter.unknown_classes(state)
        if not tariff.is_exempt(meter, machine_class)
    )
    return next(unknown, None) is not None and tariff.may_charge(meter, moment)


def _an_hour_of(
    counts: Iterable[tuple[Item, int]], tariff: Tariff, reached: TierCounts | None, moment: int
) -> Fraction | None:
    seconds, hour = [(item, count * HOUR) for item, count in counts], Span(moment, moment + HOUR)
    return exact_worth(
        tariff, {meter.key: {hour: quantities(meter, seconds)} for meter in tariff.meters}, reached
    )


class MoneySeries:
    def __init__(self, fleet: Fleet, prices: PricesInForce, month: RunningMonth | None) -> None:
        self._fleet = fleet
        self._prices = prices
        self._month = month
        self._hourly_basis: object = None
        self._hourly: dict[BilledCluster, Blocks] = {}
        self._accounts_basis: object = None
        self._accounts: list[Blocks] = []

    def blocks(self, clusters: Iterable[BilledCluster]) -> Iterator[Blocks]:
        """Yield the series in short steps, so that the caller can pause between them."""
        loaded, current = self._prices.current, self._month.current() if self._month else None
        yield self._health(loaded, current)
        if not loaded:
            return
        if (loaded, current) != self._accounts_basis:
            accounts = []
            for blocks in self._account_blocks(loaded.prices, current):
                accounts.append(blocks)
                yield {}
            self._accounts_basis, self._accounts = (loaded, current), accounts
        yield from self._accounts
        # Without a current view of the management cluster, nobody knows a cluster's present size.
        if self._fleet.management_up(time.monotonic()):
            yield from self._cluster_blocks(
                clusters, loaded, current.figures.tiers_reached if current else None
            )

    def hourly(self, billed: BilledCluster) -> Hourly:
        """The values of the cluster's hourly series, for its page."""
        prices, current = self._prices.prices, self._month.current() if self._month else None
        reached = current.figures.tiers_reached if current else None
        found = _hourly(billed, prices, reached, int(time.time())) if prices else Hourly(None, None, "")
        return found._replace(price_failure=self._prices.failure)

    def _health(self, loaded: Loaded | None, current: Current | None) -> Blocks:
        samples = Samples()
        samples.add(f.PRICES_UP, self._prices.failure is None)
        samples.add(f.PRICES_LOADED, round(loaded.at, 3) if loaded else None)
        if self._month and self._month.is_wanted:
            samples.add(f.MONTH_UP, current is not None)
            samples.add(f.MONTH_AS_OF, round(current.as_of, 3) if current else None)
        return samples.blocks()

    def _account_blocks(self, prices: Prices, current: Current | None) -> Iterator[Blocks]:
        serves_accounts = self._fleet.settings.shard.owns_management
        if current:
            info = Samples()
            info.add(f.MONTH_INFO, 1, current.figures.ledger, short_digest(prices))
            yield info.blocks()
        for account, contract in prices.accounts.items() if serves_accounts else ():
            samples = Samples(label_pairs(f.ACCOUNT, [account]))
            samples.add(f.MONTH_BUDGET, _number(contract.budget), contract.currency or prices.currency)
            yield samples.blocks()
        if not (current and serves_accounts):
            return
        yield _month_end_blocks(current.figures)
        for month in current.figures.accounts:
            samples = Samples(label_pairs(f.ACCOUNT, [month.account]))
            samples.add(f.MONTH_CHARGE, _number(month.charge), month.currency)
            samples.add(f.MONTH_FORECAST, _number(month.forecast), month.currency)
            samples.add(f.MONTH_UNBILLED, _number(month.unbilled), month.currency)
            yield samples.blocks()
        for account, count in current.figures.exceptions.items():
            samples = Samples(label_pairs(f.ACCOUNT, [account]))
            samples.add(f.MONTH_EXCEPTIONS, count)
            yield samples.blocks()

    def _cluster_blocks(
        self, clusters: Iterable[BilledCluster], loaded: Loaded, reached: TierCounts | None
    ) -> Iterator[Blocks]:
        now = int(time.time())
        basis = (
            loaded,
            reached,
            {at for at in loaded.prices.rate_changes(loaded.prices.accounts) if at <= now},
        )
        earlier, fresh = self._hourly if basis == self._hourly_basis else {}, {}
        for billed in clusters:
            blocks = fresh[billed] = (
                earlier[billed] if billed in earlier else _hourly_blocks(billed, loaded.prices, reached, now)
            )
            yield blocks
        self._hourly_basis, self._hourly = basis, fresh


def _month_end_blocks(figures: MonthFigures) -> Blocks:
    samples = Samples()
    samples.add(f.OLDEST_OPEN, figures.oldest_open.end if figures.oldest_open else None)
    samples.add(f.LAST_BACKUP, figures.backed_up_at)
    for period, count in figures.blocking.items():
        samples.add(f.BLOCKING, count, period)
    return samples.blocks()


def _hourly(billed: BilledCluster, prices: Prices, reached: TierCounts | None, now: int) -> Hourly:
    tariff = Tariff(prices, billed.reading.state.setting.account)
    basis = billed.reading, tariff, reached, now
    return Hourly(hourly_charge(*basis), unbilled_hourly_charge(*basis), tariff.currency)


def _hourly_blocks(billed: BilledCluster, prices: Prices, reached: TierCounts | None, now: int) -> Blocks:
    samples = Samples(cluster_labels(billed.cluster))
    try:
        hourly = _hourly(billed, prices, reached, now)
        samples.add(f.HOURLY, _number(hourly.charge), hourly.currency)
        samples.add(f.UNBILLED_HOURLY, _number(hourly.unbilled), hourly.currency)
    except Exception as fault:  # One cluster's price must not cost the others their series.
        log_fault(fault, cluster=billed.cluster.full_name)
    return samples.blocks()


def _number(amount: Decimal | Fraction | None) -> float | None:
    return None if amount is None else float(amount)
