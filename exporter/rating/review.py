"""Mistakes in a price file that show only beside its other rates, or beside what was recorded."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, combinations, product
from typing import NamedTuple

from exporter.errors import InputError
from exporter.model.machines import MachineClass
from exporter.model.spans import FOREVER
from exporter.rating.matching import covers, identity, value_fits
from exporter.rating.prices import Match, Prices, Rate
from exporter.rating.rate_list import in_force
from exporter.rating.tariff import Tariff


class MissingPer(NamedTuple):
    account: str | None  # None for a general rate
    rate: Rate
    replaced: Rate

    def __str__(self) -> str:
        unit = "a month" if self.replaced.per_month else f"{self.replaced.per:f}"
        return (
            f"the {self.rate.meter} rate on line {self.rate.line} leaves out `per`, so its price is for 1 hour; "
            f"the rate that it replaces, on line {self.replaced.line}, is for {unit}"
        )


def missing_pers(prices: Prices) -> Iterator[MissingPer]:
    """Yield the rates that omit `per` and so change the unit. A forgotten `per: 4` quadruples a bill."""
    yield from _missing_pers(None, prices.rates, ())
    for account, contract in prices.accounts.items():
        yield from _missing_pers(account, contract.rates, Tariff(prices, account).general.rates)


def _missing_pers(account: str | None, rates: Sequence[Rate], behind: Sequence[Rate]) -> Iterator[MissingPer]:
    for rate in rates:
        if rate.highest_price and not rate.per_is_stated:
            nearest_first = (
                _in_place(rate, match, among) for among in (rates, behind) for match in (rate.match, None)
            )
            if (replaced := next(filter(None, nearest_first), None)) and replaced.per != rate.per:
                yield MissingPer(account, rate, replaced)


def _in_place(new: Rate, match: Match | None, rates: Sequence[Rate]) -> Rate | None:
    """The rate with this match that applies when the new one begins."""
    alike = (
        rate
        for rate in rates
        if rate is not new
        and (rate.meter, identity(rate.match)) == (new.meter, identity(match))
        and (rate.highest_price or rate.per_is_stated)  # a free trial has no unit to speak of
        and (in_force(rate, new.since) or rate.until == new.since)
    )
    return max(alike, key=lambda rate: rate.since, default=None)


def overridden(rates: Sequence[Rate]) -> Iterator[tuple[Rate, Rate]]:
    """Each rate of a list that can never apply, with the one whose match comes first and takes all its usage."""
    by_meter: dict[str, dict[object, list[Rate]]] = {}
    for rate in sorted(rates, key=lambda rate: rate.position):
        if rate.match:
            by_meter.setdefault(rate.meter, {}).setdefault(identity(rate.match), []).append(rate)
    for by_match in by_meter.values():
        for earlier, later in combinations(by_match.values(), 2):
            if covers(earlier[0].match or {}, later[0].match or {}):
                for first, rate in product(earlier, later):
                    if first.since <= rate.since and (rate.until or FOREVER) <= (first.until or FOREVER):
                        yield rate, first


def left_behind(rates: Sequence[Rate]) -> Iterator[tuple[Rate, Rate]]:
    """Pair each widened rate with the older one that is tried first, and so keeps its own values for ever."""
    matched = sorted((rate for rate in rates if rate.match), key=lambda rate: rate.since)
    latest_of = {(rate.meter, identity(rate.match)): rate for rate in matched}
    for first, rate in combinations(sorted(latest_of.values(), key=lambda rate: rate.position), 2):
        old, new = dict(identity(first.match)), dict(identity(rate.match))
        is_widened = old.keys() == new.keys() and all(old[name] <= new[name] for name in old)
        if first.meter == rate.meter and is_widened and first.since < rate.since and first.until is None:
            yield rate, first


def near_misses(prices: Prices, classes: Collection[MachineClass]) -> Iterator[tuple[str, str, str]]:
    """Yield the dimension, pattern and a similar recorded value for each pattern that just misses every class."""

    def bare(text: str) -> str:
        return re.sub(r"[^a-z0-9*]", "", text.lower())

    rates = chain(prices.rates, *(contract.rates for contract in prices.accounts.values()))
    matches = chain(prices.exempt, (rate.match for rate in rates if rate.match))
    patterns = {(name, pattern) for match in matches for name, listed in match.items() for pattern in listed}
    dimensions = {name for name, _ in patterns}
    values = {name: sorted({known.dimension(name) for known in classes} - {""}) for name in dimensions}
    for name, pattern in sorted(patterns):
        if pattern and not any(value_fits(name, pattern, value) for value in values[name]):
            for value in values[name]:
                if bare(value) == bare(pattern) or value_fits(name, f"{pattern}.*", value):
                    yield name, pattern, value
                    break


def differing_by_case(prices: Prices, recorded: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each account in the file with a recorded one that differs only by case, and so misses the contract."""
    in_file = {name.casefold(): name for name in prices.accounts}
    for account in sorted(set(recorded) - prices.accounts.keys()):
        if (name := in_file.get(account.casefold())) is not None:
            yield name, account


def refuse_accounts_that_differ_by_case(prices: Prices, recorded: Collection[str]) -> None:
    for name, account in differing_by_case(prices, recorded):
        raise InputError(
            f"the price file has the account {name!r} on line {prices.accounts[name].line}, but the ledger has "
            f"{account!r}, which differs only by case; correct the file, or use `ledger amend --account`"
        )
