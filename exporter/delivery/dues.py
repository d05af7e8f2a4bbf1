"""How many units of each dimension an account owes for a month, up to given moments."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction

import msgspec
from attrs import evolve

from exporter.delivery.config import AccountDelivery, Outlet
from exporter.metering.states import Item
from exporter.model.accounts import Accounts
from exporter.model.period import Period
from exporter.model.spans import HOUR, Span, within
from exporter.rating.prices import Prices
from exporter.rating.rate_list import RateList
from exporter.rating.tariff import Tariff
from exporter.rating.usage_lines import charged_seconds
from exporter.usage.billed import BilledSpan, Window
from exporter.usage.query import digests, timelines
from exporter.usage.records import Records
from exporter.usage.tally import amounts, quantities

Units = Mapping[str, int]  # by dimension


class UndeliverableError(Exception):
    """One account's usage cannot be delivered. Other accounts are not affected."""


def units_due(
    records: Records,
    month: Window,
    prices: Prices,
    arrangements: Mapping[str, AccountDelivery],
    moments: Mapping[str, Sequence[int]],
) -> Iterator[tuple[str, dict[int, Units] | UndeliverableError]]:
    """Yield each account's units from the month's start to each of its `moments`, which are sorted and in the month."""
    if not moments:
        return

    def cuts(accounts: Iterable[str]) -> set[int]:
        accounts = list(accounts)
        return prices.rate_changes(accounts).union(*(moments.get(account, ()) for account in accounts))

    general, spans = RateList("general", prices.rates), defaultdict[str, list[Sequence[BilledSpan]]](list)
    window = evolve(month, end=max(ends[-1] for ends in moments.values()))
    for timeline in timelines(records, window, Accounts.named(moments), cuts=cuts):
        spans[timeline.account].append(timeline.spans)
    for account, ends in moments.items():
        tariff, outlet = Tariff(prices, account, general), arrangements[account].outlet
        sums = {time: Counter[Item]() for time in tariff.rate_spans(month.start, month.end)}
        found, start = {}, month.start
        try:
            for moment in ends:
                for time, counts in sums.items():
                    for of_cluster in spans[account]:
                        counts.update(
                            amounts(within(of_cluster, max(start, time.start), min(moment, time.end)))
                        )
                found[moment], start = _units(tariff, outlet, sums, has_ended=moment == month.end), moment
        except UndeliverableError as error:
            yield account, error
        else:
            yield account, found


def _units(tariff: Tariff, outlet: Outlet, sums: Mapping[Span, Counter[Item]], *, has_ended: bool) -> Units:
    exact = {dimension.name: defaultdict[object, Fraction](Fraction) for dimension in outlet.dimensions}
    for meter in tariff.meters:
        usage = {time: quantities(meter, counts.items()) for time, counts in sums.items()}
        for chosen, machine_class, seconds in charged_seconds(tariff, meter, usage):
            if (dimension := outlet.dimension_for(meter, machine_class)) is None:
                raise UndeliverableError(f"it pays for {meter.key}, for which {outlet.name} has no dimension")
            exact[dimension.name][chosen.count_key] += seconds / (Fraction(dimension.per) * HOUR)
    # An invoice rounds up once for each rate, so an ended month does the same.
    return {
        name: sum(map(math.ceil, by_rate.values())) if has_ended else math.floor(sum(by_rate.values()))
        for name, by_rate in exact.items()
    }


def bases(records: Records, month: Window, prices: Prices, accounts: Collection[str]) -> dict[str, str]:
    """For each account, a digest of the prices and usage that decide what it owes for an ended month."""
    of_accounts = defaultdict[str, list[str]](list)
    for cluster_id, digest in sorted(digests(records, month, Accounts.named(accounts)).items()):
        for account in records.accounts_of([cluster_id]):
            of_accounts[account].append(digest)
    general = hashlib.blake2s(msgspec.json.encode(prices.of(()))).hexdigest()
    return {
        account: hashlib.blake2s(
            msgspec.json.encode((general, prices.accounts.get(account), of_accounts[account])), digest_size=10
        ).hexdigest()
        for account in accounts
    }


def months_between(first: Period, last: Period) -> Iterator[Period]:
    while first <= last:
        yield first
        first = first.next
