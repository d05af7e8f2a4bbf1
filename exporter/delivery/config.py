"""Where each account is collected: the price file's `destinations`, and each account's `deliver`."""

import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import pairwise, starmap
from pathlib import Path

from attrs import frozen
from yaml import Node, SequenceNode

from exporter.delivery.destinations import Destination, Fields, adapter_of, kinds
from exporter.errors import InputError
from exporter.metering.meters import METERS, Meter
from exporter.model.machines import MachineClass
from exporter.model.period import Period
from exporter.model.spans import FOREVER, HOUR, Span
from exporter.rating.match_values import match_of
from exporter.rating.matching import covers, fits, identity
from exporter.rating.price_file import parse_price_file, read_price_file
from exporter.rating.prices import Match, Prices, Rate
from exporter.rating.tariff import Tariff
from exporter.rating.yaml_values import (
    MistakeError,
    compose,
    date_of,
    entries_of,
    fields_of,
    hint,
    number_of,
    text_of,
)


@frozen
class Dimension:
    """What a marketplace counts."""

    name: str
    meter: Meter
    per: Decimal  # hours of the meter in one unit
    match: Match | None

    @property
    def definition(self) -> str:
        """What one unit is, as text. Units of different definitions cannot be set against each other."""
        narrowed = sorted((name, sorted(values)) for name, values in identity(self.match))
        return f"{self.meter.key} per {self.per.normalize():f}" + (
            f" for {dict(narrowed)}" if narrowed else ""
        )


@frozen(eq=False)
class Outlet:
    """One entry of `destinations`."""

    name: str
    adapter: Destination
    dimensions: Sequence[Dimension]  # in the order in which they are tried: as in the file, and no match last

    def dimension_for(self, meter: Meter, machine_class: MachineClass) -> Dimension | None:
        for dimension in self.dimensions:
            if dimension.meter is meter and (dimension.match is None or fits(dimension.match, machine_class)):
                return dimension
        return None


@frozen
class AccountDelivery:
    """One account's `deliver`."""

    account: str
    outlet: Outlet
    customer: Fields
    since: Period | None


@frozen
class DeliveryConfig:
    prices: Prices
    arrangements: Mapping[str, AccountDelivery]  # by account

    def warnings(self) -> Iterator[str]:
        """Warn of contract terms that are on our invoice, but that a marketplace cannot apply."""
        for account, arrangement in self.arrangements.items():
            if arrangement.outlet.adapter.takes == "units":
                tariff = Tariff(self.prices, account)
                rates, terms = list(_paid_rates(tariff, arrangement)), tariff.contract.terms
                unseen = {
                    "own prices": any(rate in tariff.contract.rates for rate in rates),
                    "tiers": any(rate.tiers for rate in rates),
                    "discount": any(entry.discount_percent for entry in terms),
                    "minimum": any(entry.minimum for entry in terms),
                    "units of another size": any(
                        rate.meter == dimension.meter.key and rate.per != dimension.per
                        for rate in rates
                        for dimension in arrangement.outlet.dimensions
                    ),
                }
                if found := [what for what, applies in unseen.items() if applies]:
                    yield (
                        f"account {account!r} is collected by {arrangement.outlet.name}, which sets its own price "
                        f"and cannot see its {', '.join(found)}"
                    )


def load_plan(path: Path) -> DeliveryConfig:
    content = read_price_file(path)
    return parse_plan(content, path, parse_price_file(content, path)[0], int(time.time()))


def parse_plan(content: bytes, path: Path, prices: Prices, now: int) -> DeliveryConfig:
    """`prices` must be parsed from the same content. A mistake found here stops delivery, but not reports."""
    root = compose(content)
    assert root is not None
    try:
        return DeliveryConfig(prices, _arrangements(root, prices, now))
    except MistakeError as error:
        raise InputError(f"{path}, {error}") from None


def _arrangements(root: Node, prices: Prices, now: int) -> dict[str, AccountDelivery]:
    def section(name: str) -> dict[str, tuple[Node, Node]]:
        entry = entries_of(root, "the price file").get(name)
        return entries_of(entry[1], name) if entry else {}

    outlets = {name: _outlet(name, node) for name, (_, node) in section("destinations").items()}
    found, payers = {}, defaultdict[tuple[object, str], list[tuple[Span, str]]](list)
    for account, (_, contract) in section("accounts").items():
        if (entry := entries_of(contract, account).get("deliver")) is None:
            continue
        key, node = entry
        nodes = node.value if isinstance(node, SequenceNode) else [node]
        entries = _from_now_on(key, [_arrangement(account, key, item, outlets) for item in nodes], now)
        found[account] = entries[0]
        edges = [*(entry.since.start if entry.since else 0 for entry in entries), FOREVER]
        for upcoming, span in zip(entries, starmap(Span, pairwise(edges)), strict=True):
            if (adapter := upcoming.outlet.adapter).takes == "units":
                sharing = payers[type(adapter), adapter.payer(upcoming.customer)]
                for other in (name for theirs, name in sharing if theirs.overlaps(span.start, span.end)):
                    cause = f"the accounts {other!r} and {account!r} are one customer of {adapter.title}"
                    raise MistakeError(
                        key, f"{cause}, which takes one record an hour from it; make them one account"
                    )
                sharing.append((span, account))
                _require_dimensions(key, Tariff(prices, account), upcoming)
    return found


def _from_now_on(key: Node, entries: Sequence[AccountDelivery], now: int) -> Sequence[AccountDelivery]:
    """The entry in force and all later ones. An entry lasts an hour into the next, when its last hour is sent."""
    starts = [entry.since.start if entry.since else 0 for entry in entries]
    if not entries or starts != sorted(set(starts)):
        raise MistakeError(
            key, "each further entry of deliver needs a from that is later than the one before"
        )
    return entries[max(bisect_right(starts, now - HOUR) - 1, 0) :]


def _outlet(name: str, node: Node) -> Outlet:
    what = f"destination {name!r}"
    if (kind_entry := entries_of(node, what).get("kind")) is None:
        raise MistakeError(node, f"{what} lacks kind; it takes {', '.join(kinds())}")
    if (kind := text_of(kind_entry[1], "kind")) not in kinds():
        raise MistakeError(kind_entry[1], f"unknown kind {kind!r}; {hint(kind, kinds())}")
    adapter = adapter_of(kind)
    fields = fields_of(node, what, ("kind", *["dimensions"] * (adapter.takes == "units")), adapter.settings)
    try:
        destination = adapter({key: text_of(fields[key], key) for key in adapter.settings if key in fields})
    except ValueError as error:
        raise MistakeError(node, f"{what}: {error}") from None
    dimensions: dict[object, Dimension] = {}
    entries = entries_of(fields["dimensions"], "dimensions") if "dimensions" in fields else {}
    for label, (key, value) in entries.items():
        new = _dimension(label, value)
        if (other := dimensions.setdefault((new.meter, identity(new.match)), new)) is not new:
            raise MistakeError(key, f"the dimensions {other.name} and {label} count the same usage")
    return Outlet(
        name, destination, sorted(dimensions.values(), key=lambda dimension: dimension.match is None)
    )


def _dimension(name: str, node: Node) -> Dimension:
    fields = fields_of(node, f"dimension {name!r}", ("meter",), ("per", "match"))
    if (key := text_of(fields["meter"], "meter")) not in METERS:
        raise MistakeError(fields["meter"], f"unknown meter {key!r}; {hint(key, METERS)}")
    per = number_of(fields["per"], "per") if "per" in fields else Decimal(1)
    if not per:
        raise MistakeError(fields["per"], "per must be above 0")
    match = match_of(fields["match"], "its match", [METERS[key]]) if "match" in fields else None
    return Dimension(name, METERS[key], per, match)


def _arrangement(account: str, key: Node, node: Node, outlets: Mapping[str, Outlet]) -> AccountDelivery:
    what = f"deliver of account {account!r}"
    if (to := entries_of(node, what).get("to")) is None:
        raise MistakeError(key, f"{what} lacks to")
    if (name := text_of(to[1], "to")) not in outlets:
        choices = hint(name, outlets) if outlets else "the file has no destinations"
        raise MistakeError(to[1], f"unknown destination {name!r}; {choices}")
    keys = outlets[name].adapter.customer_keys
    fields = fields_of(node, what, ("to",), ("from", *keys))
    since = None
    if "from" in fields:
        since = Period.containing(moment := date_of(fields["from"], "from"))
        if moment != since.start:
            raise MistakeError(fields["from"], f"delivery begins with a whole month; write from: {since}")
    customer = {field: text_of(fields[field], field) for field in keys if field in fields}
    try:
        outlets[name].adapter.payer(customer)
    except ValueError as error:
        raise MistakeError(key, f"account {account!r}: {error}") from None
    return AccountDelivery(account, outlets[name], customer, since)


def _paid_rates(tariff: Tariff, arrangement: AccountDelivery) -> Iterator[Rate]:
    """The rates above 0 that last into the first month of delivery, or that never end if no month is named."""
    since = arrangement.since.start if arrangement.since else FOREVER - 1
    rates = (*tariff.contract.rates, *tariff.general.rates)
    return (rate for rate in rates if rate.highest_price and (rate.until or FOREVER) > since)


def _require_dimensions(key: Node, tariff: Tariff, arrangement: AccountDelivery) -> None:
    outlet = arrangement.outlet
    for rate in _paid_rates(tariff, arrangement):
        matches = [
            dimension.match or {} for dimension in outlet.dimensions if dimension.meter.key == rate.meter
        ]
        if not any(covers(match, rate.match or {}) for match in matches) and tariff.may_charge(
            METERS[rate.meter], (rate.until or FOREVER) - 1
        ):
            cause = (
                f"account {tariff.account!r} pays for {rate.meter} (line {rate.line}), but the destination"
            )
            lack = "no dimension for all of it; add one without a match" if matches else "no dimension for it"
            raise MistakeError(key, f"{cause} {outlet.name!r} has {lack}")
