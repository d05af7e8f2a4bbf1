"""Divides usage lines as FOCUS tells rows apart: by cluster, region, entry of the price list and, if asked, day."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from attrs import define

from exporter.invoicing.detail import Detail, rate_id_of
from exporter.metering.meters import METERS
from exporter.model.machines import MachineClass
from exporter.model.spans import DAY
from exporter.rating.lines import Line
from exporter.rating.matching import narrowed
from exporter.rating.money import split, trimmed
from exporter.rating.prices import Rate
from exporter.rating.tariff import Tariff
from exporter.rating.usage_lines import LIST_PRICE_DECIMALS


class Sku(NamedTuple):
    """An entry of the general price list."""

    price_id: str
    list_price: Decimal | None  # of a unit of the line


@define
class Part:
    """The usage behind one row."""

    cluster_id: str
    region: str
    sku: Sku
    start: int
    end: int
    weight: int = 0


class _Use(NamedTuple):
    cluster_id: str
    day: int
    region: str
    machine_class: MachineClass
    amount: int


class AccountUsage:
    def __init__(self, tariff: Tariff, detail: Detail, *, daily: bool) -> None:
        self._tariff = tariff
        self._daily = daily
        self._uses = defaultdict[tuple[str | None, str], list[_Use]](list)
        for cluster in detail.clusters:
            shares = [
                (day, share, detail.classes[share.class_index])
                for day in cluster.days
                for share in day.shares
            ]
            # Imported and amended usage has no class, but ran where the rest of its cluster did.
            home = next(filter(None, (machine_class.region for *_, machine_class in shares)), "")
            for day, share, machine_class in shares:
                use = _Use(cluster.id, day.start, machine_class.region or home, machine_class, share.amount)
                self._uses[share.meter, share.rate_id].append(use)

    def parts_of(self, line: Line, line_start: int) -> list[Part]:
        """Empty for a line that no usage of this month lies behind, such as a correction."""
        uses = self._uses.get((line.meter, rate_id_of(line)), ())
        general = {
            (machine_class, day): self._general_rate(line, machine_class, max(day, line_start))
            for machine_class, day in {(use.machine_class, use.day) for use in uses}
        }
        are_flat = all(rate and not rate.tiers for rate in general.values())
        skus = functools.cache(
            lambda machine_class, day: _sku(line, general[machine_class, day], machine_class, are_flat)
        )
        parts: dict[object, Part] = {}
        for use in uses:
            sku = skus(use.machine_class, use.day)
            key = use.cluster_id, use.region, sku, self._daily and use.day
            if (part := parts.get(key)) is None:
                part = parts[key] = Part(use.cluster_id, use.region, sku, use.day, use.day)
            part.end = use.day + DAY
            part.weight += use.amount
        return list(parts.values())

    def _general_rate(self, line: Line, machine_class: MachineClass, moment: int) -> Rate | None:
        chosen = self._tariff.general_rate_for(METERS[line.meter or ""], machine_class, moment)
        return chosen.rate if chosen else None


def amounts_of(parts: Sequence[Part], whole: Decimal) -> Iterator[Decimal]:
    """Each part's share of an amount. It goes to clusters first, so that a month's and its days' rows agree."""
    by_cluster = defaultdict[str, list[int]](list)
    for part in parts:
        by_cluster[part.cluster_id].append(part.weight)
    shares = split(whole, [sum(weights) for weights in by_cluster.values()])
    for share, weights in zip(shares, by_cluster.values(), strict=True):
        yield from split(share, weights)


def _sku(line: Line, general: Rate | None, machine_class: MachineClass, are_flat: bool) -> Sku:
    """The ID names the general rate's meter, match and tier, and so is the same under any contract or price."""
    if line.kind == "exempt":
        return Sku(f"{line.meter}/exempt", Decimal(0))
    assert line.rate, "only a line with a rate has usage behind it"
    # Other values of the match may name what another customer runs.
    match = narrowed(general.match or {}, [machine_class]) if general else {}
    names = [str(line.meter), *(f"{name}={min(match[name])}" for name in sorted(match))]
    list_price = line.list_price
    if line.rate.scope == "general" and (line.rate.tier or 1) > 1:
        names.append(f"tier={line.rate.tier}")
    elif line.rate.scope == "account" and general and are_flat:
        exact = Fraction(general.first_price) * Fraction(line.per or 1) / Fraction(general.per)
        list_price = trimmed(exact, LIST_PRICE_DECIMALS)
    return Sku("/".join(names), list_price)
