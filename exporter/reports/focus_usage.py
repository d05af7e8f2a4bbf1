"""Divides usage lines as FOCUS tells rows apart: by cluster, region, entry of the price list and, if asked, day."""

from bisect import bisect_right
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
from exporter.model.times import parse_time
from exporter.rating.lines import Line
from exporter.rating.matching import narrowed
from exporter.rating.money import split, trimmed
from exporter.rating.prices import Match, Rate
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


@define
class _Use:
    """Of one cluster and class, in one day or between two changes of the general rates."""

    cluster_id: str
    region: str
    machine_class: MachineClass
    start: int
    end: int = 0
    amount: int = 0


class AccountUsage:
    def __init__(self, tariff: Tariff, detail: Detail, *, daily: bool) -> None:
        self._tariff = tariff
        self._daily = daily
        self._uses = defaultdict[tuple[str | None, str], list[_Use]](list)  # by meter and rate
        changes = sorted(tariff.general.changes)
        for cluster in detail.clusters:
            uses: dict[tuple[str, str, int, int], _Use] = {}
            for day in cluster.days:
                when = day.start if daily else bisect_right(changes, day.start)
                for share in day.shares:
                    key = share.meter, share.rate_id, share.class_index, when
                    if (use := uses.get(key)) is None:
                        machine_class = detail.classes[share.class_index]
                        use = uses[key] = _Use(cluster.id, machine_class.region, machine_class, day.start)
                    use.end = day.start + DAY
                    use.amount += share.amount
            # Imported and amended usage has no class, but ran where the rest of its cluster did.
            home = next((use.region for use in uses.values() if use.region), "")
            for (meter, rate_id, *_), use in uses.items():
                use.region = use.region or home
                self._uses[meter, rate_id].append(use)

    def parts_of(self, line: Line) -> list[Part]:
        """Empty for a line that no usage of this month lies behind, such as a correction."""
        uses = self._uses.get((line.meter, rate_id_of(line)), [])
        parts: dict[object, Part] = {}
        for use, sku in zip(uses, self._skus(line, uses), strict=True):
            key = use.cluster_id, use.region, sku, self._daily and use.start
            part = parts.setdefault(key, Part(use.cluster_id, use.region, sku, use.start, use.end))
            part.end = max(part.end, use.end)
            part.weight += use.amount
        return list(parts.values())

    def _skus(self, line: Line, uses: Sequence[_Use]) -> Iterator[Sku]:
        """For each use, the general rate that it has or would have had."""
        meter, rate = line.meter or "", line.rate
        if rate is None:
            yield from (Sku(f"{meter}/exempt", Decimal(0)) for _ in uses)
        elif rate.scope == "general":
            yield from (Sku(_price_id(meter, rate.match, use, rate.tier), line.list_price) for use in uses)
        else:
            start = parse_time(line.start)
            general = [
                self._tariff.general_rate_for(METERS[meter], use.machine_class, max(use.start, start))
                for use in uses
            ]
            are_flat = all(chosen and not chosen.rate.tiers for chosen in general)
            for use, chosen in zip(uses, general, strict=True):
                price = _converted(chosen.rate, line) if chosen and are_flat else line.list_price
                yield Sku(_price_id(meter, chosen.rate.match if chosen else None, use), price)


def amounts_of(parts: Sequence[Part], whole: Decimal) -> Iterator[Decimal]:
    """Each part's share of an amount. It goes to clusters first, so that a month's and its days' rows agree."""
    by_cluster = defaultdict[str, list[int]](list)
    for part in parts:
        by_cluster[part.cluster_id].append(part.weight)
    shares = split(whole, [sum(weights) for weights in by_cluster.values()])
    for share, weights in zip(shares, by_cluster.values(), strict=True):
        yield from split(share, weights)


def _price_id(meter: str, match: Match | None, use: _Use, tier: int | None = None) -> str:
    """It holds no price and no date, and so is the same under any contract."""
    # Other values of the match may name what another customer runs.
    values = narrowed(match or {}, [use.machine_class])
    names = [meter, *(f"{name}={min(values[name], default='')}" for name in sorted(values))]
    return "/".join([*names, f"tier={tier}"] if tier and tier > 1 else names)


def _converted(general: Rate, line: Line) -> Decimal:
    """A flat rate's price for the line's unit."""
    return trimmed(
        Fraction(general.first_price) * Fraction(line.per or 1) / Fraction(general.per), LIST_PRICE_DECIMALS
    )
