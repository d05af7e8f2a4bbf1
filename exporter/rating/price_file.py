"""Reads a price file."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import get_args

import yaml
from iso4217 import Currency
from msgspec.structs import replace
from yaml import Node

from exporter.errors import InputError
from exporter.metering.meters import METERS, VCPU
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.rating.match_values import match_of
from exporter.rating.matching import identity
from exporter.rating.prices import (
    AVERAGE_MONTH_HOURS,
    Contract,
    CostList,
    Costs,
    Mode,
    Prices,
    Rate,
    Terms,
    Tier,
)
from exporter.rating.rate_list import latest, latest_at
from exporter.rating.review import left_behind, overridden
from exporter.rating.yaml_values import (
    MistakeError,
    compose,
    date_of,
    entries_of,
    fields_of,
    hint,
    items_of,
    line_of,
    number_of,
    text_of,
)

EXAMPLE = Path(__file__).with_name("prices.example.yaml")
SCHEMA = Path(__file__).with_name("prices.schema.json")

_TIER_MODES: Mapping[str, Mode] = {mode: mode for mode in get_args(Mode) if mode != "flat"}


def load_prices(path: Path) -> Prices:
    return load_price_file(path)[0]


def load_price_file(path: Path) -> tuple[Prices, CostList]:
    return parse_price_file(read_price_file(path), path)


def read_price_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the price file {path}: {error.strerror}") from None


def parse_price_file(content: bytes, path: Path) -> tuple[Prices, CostList]:
    with _document(content, path) as root:
        prices = _prices(root)
        return prices, _cost_list(root, prices)


def parse_viewers(content: bytes, path: Path) -> dict[str, list[str]]:
    """The OIDC groups that may see each account. They are not part of `Prices`, so no report holds them.

    An account with a mistake gets no viewers and raises nothing, so that it cannot block the removal of another
    account's viewer.
    """
    viewers = {}
    with _document(content, path) as root:
        _, accounts = entries_of(root, "the price file").get("accounts", (None, None))
        for name, (_, contract) in entries_of(accounts, "accounts").items() if accounts else ():
            with contextlib.suppress(MistakeError, KeyError):
                viewers[name] = _groups(entries_of(contract, name)["viewers"][1])
    return viewers


def _groups(node: Node) -> list[str]:
    return [text_of(group, "a viewer") for group in items_of(node, "viewers", "acme-finance")]


@contextlib.contextmanager
def _document(content: bytes, path: Path) -> Iterator[Node]:
    """Yield the file's root node. A mistake raised inside the block becomes an InputError with its line."""
    try:
        if (root := compose(content)) is None:
            raise InputError(f"the price file {path} is empty")
        yield root
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        if "alias" in cause:
            cause += "; put a value that starts with * in quotes"
        raise InputError(f"{path}, line {line}: not valid YAML: {cause}") from None
    except yaml.YAMLError:
        raise InputError(f"the price file {path} is not text; save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"the price file {path} is nested too deeply, or includes itself") from None
    except MistakeError as error:
        raise InputError(f"{path}, {error}") from None


@functools.cache
def decimals_of(code: str) -> int:
    """The number of decimal places of a currency."""
    decimals: int | None = next((currency.exponent for currency in Currency if currency.code == code), None)
    if decimals is None:
        raise ValueError(f"{code!r} is not an ISO 4217 currency, like USD or EUR")
    return decimals


def _prices(root: Node) -> Prices:
    fields = fields_of(
        root,
        "the price file",
        ("currency", "rates"),
        ("provider", "exempt", "accounts", "costs", "destinations"),
    )
    currency, decimals = _currency(fields["currency"])
    rates = _rates(fields["rates"])
    if not rates:
        raise MistakeError(fields["rates"], "rates is empty")
    accounts = entries_of(fields["accounts"], "accounts") if "accounts" in fields else {}
    exempt = items_of(fields["exempt"], "exempt", "{pool: infra}") if "exempt" in fields else ()
    return Prices(
        currency=currency,
        decimals=decimals,
        provider=text_of(fields["provider"], "provider") if "provider" in fields else "HyperShift",
        rates=rates,
        accounts={name: _contract(name, key, node, decimals) for name, (key, node) in accounts.items()},
        exempt=[match_of(node, "an exemption", [VCPU]) for node in exempt],
    )


def _cost_list(root: Node, prices: Prices) -> CostList:
    def costs_in(node: Node, currency: str) -> Costs | None:
        if (entry := entries_of(node, "costs").get("costs")) is None:
            return None
        if not (fields := fields_of(entry[1], "costs", (), ("cpu", "memory", "storage"))):
            raise MistakeError(entry[0], "costs is empty; give cpu, memory or storage")
        return Costs(
            currency, decimals_of(currency), {name: number_of(cost, name) for name, cost in fields.items()}
        )

    accounts = (
        entries_of(entries_of(root, "the price file")["accounts"][1], "accounts") if prices.accounts else {}
    )
    of_accounts = {
        name: costs
        for name, (_, node) in accounts.items()
        if (costs := costs_in(node, prices.accounts[name].currency or prices.currency))
    }
    return CostList(costs_in(root, prices.currency), of_accounts)


def _currency(node: Node) -> tuple[str, int]:
    code = text_of(node, "currency").upper()
    try:
        return code, decimals_of(code)
    except ValueError as error:
        raise MistakeError(node, str(error)) from None


def _contract(account: str, key: Node, node: Node, general_decimals: int) -> Contract:
    keys = (
        "name",
        "currency",
        "budget",
        "prepaid_vcpu_hours",
        "rates",
        "terms",
        "costs",
        "deliver",
        "viewers",
    )
    fields = fields_of(node, f"account {account!r}", (), keys)
    if "viewers" in fields:
        _groups(fields["viewers"])
    currency, decimals = _currency(fields["currency"]) if "currency" in fields else (None, None)
    minor = general_decimals if decimals is None else decimals
    return Contract(
        prepaid_vcpu_hours=_number_or_0(fields, "prepaid_vcpu_hours"),
        rates=_rates(fields["rates"]) if "rates" in fields else [],
        name=text_of(fields["name"], "name") if "name" in fields else None,
        currency=currency,
        decimals=decimals,
        budget=_amount(fields["budget"], "budget", minor) if "budget" in fields else None,
        terms=_all_terms(fields["terms"], minor) if "terms" in fields else [],
        line=line_of(key),
    )


def _all_terms(node: Node, decimals: int) -> list[Terms]:
    found: dict[tuple[int, int | None], tuple[Node, Terms]] = {}
    for entry in items_of(node, "terms", "from:"):
        fields = fields_of(entry, "terms", ("from",), ("until", "discount_percent", "minimum"))
        dates = _dates(fields)
        for what, moment in zip(("from", "until"), dates, strict=True):
            if moment is not None and Period.containing(moment).start != moment:
                cause = f"{what} {format_time(moment)} is in mid-month; terms hold for whole months, so give a 1st"
                raise MistakeError(fields[what], cause)
        if dates in found:
            other = line_of(found[dates][0])
            raise MistakeError(
                entry, f"two terms start at {format_time(dates[0])}; the other is on line {other}"
            )
        discount = _number_or_0(fields, "discount_percent", may_be_thousands=False)
        if discount > 100:
            raise MistakeError(fields["discount_percent"], f"discount_percent {discount} is over 100")
        minimum = _amount(fields["minimum"], "minimum", decimals) if "minimum" in fields else Decimal(0)
        found[dates] = entry, Terms(*dates, discount, minimum)
    all_terms = [terms for _, terms in found.values()]
    for entry, new in found.values():
        # New terms replace only the terms that would otherwise be in force.
        old = latest_at((terms for terms in all_terms if terms is not new), new.since)
        if old and latest([old, new]) is new:
            for key in ("discount_percent", "minimum"):
                if getattr(old, key) and key not in entries_of(entry, "terms"):
                    line = line_of(found[old.since, old.until][0])
                    cause = f"these terms replace those on line {line}, but leave out their {key}"
                    raise MistakeError(entry, f"{cause}; repeat it, or write {key}: 0")
    return all_terms


def _dates(fields: Mapping[str, Node]) -> tuple[int, int | None]:
    since = date_of(fields["from"], "from")
    until = date_of(fields["until"], "until") if "until" in fields else None
    if until is not None and until <= since:
        raise MistakeError(
            fields["until"], f"until {format_time(until)} is not after from {format_time(since)}"
        )
    return since, until


def _rates(node: Node) -> list[Rate]:
    rates: dict[object, Rate] = {}
    entries = items_of(node, "rates", "from:")
    for position, entry in enumerate(entries):
        fields = fields_of(entry, "a rate", ("from",), ("until", "match", *METERS))
        since, until = _dates(fields)
        meters = [meter for meter in METERS.values() if meter.key in fields]
        match = match_of(fields["match"], "match", meters) if "match" in fields else None
        if not meters:
            raise MistakeError(entry, f"a rate needs at least one of {', '.join(METERS)}")
        for meter in (meter.key for meter in meters):
            key = meter, since, until, identity(match)
            if key in rates:
                cause = f"two rates start at {format_time(since)}; the other is on line {rates[key].line}"
                raise MistakeError(entry, cause)
            rates[key] = _rate(
                Rate(meter, since, None, Decimal(1), until, match, position=position), fields[meter]
            )
    for rate, first in overridden(list(rates.values())):
        cause = (
            f"this {rate.meter} rate would never apply: the one on line {first.line} comes first and fits all"
        )
        raise MistakeError(entries[rate.position], f"{cause} that it does; put the narrower match first")
    for rate, first in left_behind(list(rates.values())):
        cause = f"this {rate.meter} rate would never apply to the values that the one on line {first.line} lists too"
        raise MistakeError(
            entries[rate.position], f"{cause}; give that one an `until`, or leave them out here"
        )
    return sorted(rates.values(), key=lambda rate: rate.since)


def _rate(dated: Rate, node: Node) -> Rate:
    """Complete a rate with its price."""
    has_tiers = "tiers" in entries_of(node, dated.meter)
    fields = fields_of(node, dated.meter, () if has_tiers else ("price",), ("per", "tiers", "mode", "price"))
    rate = replace(dated, per_is_stated="per" in fields, line=line_of(node))
    if "per" in fields:
        rate = _with_unit(rate, fields["per"])
    if not has_tiers:
        if "mode" in fields:
            raise MistakeError(fields["mode"], "mode needs tiers")
        return replace(rate, price=number_of(fields["price"], "price"))
    if "price" in fields:
        raise MistakeError(fields["price"], "give a price or tiers, not both")
    mode = text_of(fields["mode"], "mode").lower() if "mode" in fields else "graduated"
    if mode not in _TIER_MODES:
        raise MistakeError(fields["mode"], f"unknown mode {mode!r}; {hint(mode, _TIER_MODES)}")
    return replace(rate, mode=_TIER_MODES[mode], tiers=_tiers(fields["tiers"]))


def _with_unit(rate: Rate, node: Node) -> Rate:
    text = text_of(node, "per")
    if text.lower() == "month":
        return replace(rate, per=AVERAGE_MONTH_HOURS, per_month=True)
    if text[-1].isalpha():
        raise MistakeError(node, f"per {text!r} must be a number of hours, like 4, or the word month")
    per = number_of(node, "per")
    if not per:
        raise MistakeError(node, "per must be above 0")
    if _stands_for_months(per):
        raise MistakeError(
            node,
            f"per {per} looks like months in hours, but months differ in length and such a unit is rounded up; "
            f"write `per: month`, with the price of one {METERS[rate.meter].unit} for one month",
        )
    return replace(rate, per=per)


def _stands_for_months(hours: Decimal) -> bool:
    """Whether the hours look like one month, a month of 2, 4 or 8 vCPUs, a quarter or a year."""
    return hours in (28 * 24, 29 * 24) or any(720 <= hours / months <= 744 for months in (1, 2, 3, 4, 8, 12))


def _tiers(node: Node) -> list[Tier]:
    entries, tiers, below = items_of(node, "tiers", "{up_to: 1000, price: 0.171}"), [], 0
    if not entries:
        raise MistakeError(node, "tiers is empty")
    for number, entry in enumerate(entries, 1):
        fields = fields_of(entry, "a tier", ("price",), ("up_to",))
        up_to = number_of(fields["up_to"], "up_to") if "up_to" in fields else None
        if up_to is None and number < len(entries):
            raise MistakeError(entry, "only the last tier may be open-ended; this one lacks up_to")
        if up_to is not None and up_to != int(up_to):
            raise MistakeError(fields["up_to"], f"up_to {up_to} must be a whole number of units, like 1000")
        if up_to is not None and up_to <= below:
            raise MistakeError(
                fields["up_to"], f"tiers must be in rising order, but up_to {up_to} is not above {below}"
            )
        below = int(up_to or 0)
        tiers.append(Tier(below or None, number_of(fields["price"], "price")))
    if tiers[-1].up_to is not None:
        raise MistakeError(
            entries[-1], "the last tier must have no up_to, or units beyond it would have no price"
        )
    return tiers


def _number_or_0(fields: Mapping[str, Node], key: str, *, may_be_thousands: bool = True) -> Decimal:
    return number_of(fields[key], key, may_be_thousands=may_be_thousands) if key in fields else Decimal(0)


def _amount(node: Node, what: str, decimals: int) -> Decimal:
    amount = number_of(node, what)
    if (Fraction(amount) * 10**decimals).denominator > 1:
        raise MistakeError(node, f"{what} {amount} has more decimal places than its currency")
    return amount
