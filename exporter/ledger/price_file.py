"""Reads a price file. It works on YAML's syntax tree, where a number is still text and has a line."""

import difflib
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import yaml
from iso4217 import Currency
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from exporter.errors import InputError
from exporter.ledger.rules.observations import storable
from exporter.ledger.rules.prices import METERS, Meter, Prices, Rate, Terms
from exporter.model.times import format_time, parse_time

EXAMPLE = Path(__file__).with_name("prices.example.yaml")

_NUMBER = re.compile(r"[-+]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_MAX_DIGITS = 12  # on each side of the point
# Never a day and a month both in figures before the year: 01/02/2026 could be either.
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%Y-%m-%d %H:%M:%S UTC"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_COMMA = "has a comma; write a decimal point and no thousands separator, like 0.171 or 1000"


class _MistakeError(Exception):
    def __init__(self, node: Node, cause: str) -> None:
        super().__init__(f"line {node.start_mark.line + 1}: {cause}")


def load_prices(path: Path) -> Prices:
    try:
        root = yaml.compose(path.read_bytes(), Loader=yaml.SafeLoader)
        if root is None:
            raise InputError(f"the price file {path} is empty")
        return _prices(root)
    except OSError as error:
        raise InputError(f"cannot read the price file {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{path}, line {line}: not valid YAML: {cause}") from None
    except yaml.YAMLError:
        raise InputError(f"the price file {path} is not text; save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"the price file {path} is nested too deeply, or includes itself") from None
    except _MistakeError as error:
        raise InputError(f"{path}, {error}") from None


def _prices(root: Node) -> Prices:
    fields = _fields(root, "the price file", ("currency", "rates"), ("provider", "accounts"))
    code = _text(fields["currency"], "currency").upper()
    decimals = next((currency.exponent for currency in Currency if currency.code == code), None)
    if decimals is None:
        raise _MistakeError(fields["currency"], f"{code!r} is not an ISO 4217 currency, like USD or EUR")
    rates = _rates(fields["rates"])
    if not rates:
        raise _MistakeError(fields["rates"], "rates is empty")
    accounts = _entries(fields["accounts"], "accounts") if "accounts" in fields else {}
    return Prices(
        currency=code,
        decimals=decimals,
        provider=_text(fields["provider"], "provider") if "provider" in fields else "HyperShift",
        rates=rates,
        accounts={name: _terms(name, node) for name, (_, node) in accounts.items()},
    )


def _terms(account: str, node: Node) -> Terms:
    fields = _fields(node, f"account {account!r}", (), ("prepaid_vcpu_hours", "rates"))
    prepaid = fields.get("prepaid_vcpu_hours")
    return Terms(
        prepaid_vcpu_hours=Decimal(0) if prepaid is None else _number(prepaid, "prepaid_vcpu_hours"),
        rates=_rates(fields["rates"]) if "rates" in fields else [],
    )


def _rates(node: Node) -> list[Rate]:
    if _is_null(node):
        return []
    if not isinstance(node, SequenceNode):
        raise _MistakeError(node, "rates must be a list, each entry starting with `- from:`")
    rates = []
    lines: dict[int, int] = {}
    for entry in node.value:
        fields = _fields(entry, "a rate", ("from",), METERS)
        since = _date(fields["from"])
        if since in lines:
            raise _MistakeError(
                entry, f"two rates start at {format_time(since)}; the other is on line {lines[since]}"
            )
        lines[since] = entry.start_mark.line + 1
        if len(fields) == 1:
            raise _MistakeError(entry, "a rate needs vcpu, cluster or both")
        rates += [_rate(meter, since, fields[meter]) for meter in METERS if meter in fields]
    return sorted(rates, key=lambda rate: rate.since)


def _rate(meter: Meter, since: int, node: Node) -> Rate:
    fields = _fields(node, meter, ("price",), ("per",))
    per = _number(fields["per"], "per") if "per" in fields else Decimal(1)
    if not per:
        raise _MistakeError(fields["per"], "per must be above 0")
    return Rate(meter, since, _number(fields["price"], "price"), per)


def _entries(node: Node, what: str) -> dict[str, tuple[Node, Node]]:
    """A mapping's key and value nodes by name, with those of any `<<` merged in."""
    if _is_null(node):
        return {}
    if not isinstance(node, MappingNode):
        raise _MistakeError(node, f"{what} must be a mapping of keys to values")
    merged: dict[str, tuple[Node, Node]] = {}
    entries: dict[str, tuple[Node, Node]] = {}
    for key, value in node.value:
        if key.tag == "tag:yaml.org,2002:merge":
            for source in value.value if isinstance(value, SequenceNode) else [value]:
                merged = _entries(source, what) | merged
        elif (name := _text(key, "a key")) in entries:
            raise _MistakeError(key, f"{name!r} appears twice in {what}")
        else:
            entries[name] = key, value
    return merged | entries


def _fields(node: Node, what: str, required: Collection[str], optional: Collection[str]) -> dict[str, Node]:
    entries = _entries(node, what)
    allowed = [*required, *optional]
    for name, (key, value) in entries.items():
        # Between braces, YAML reads `price: 0,171` as a price of 0 and a key 171.
        if name[0].isdigit() and _is_null(value):
            raise _MistakeError(key, f"the number that ends in ',{name}' {_COMMA}")
        if name not in allowed:
            close = difflib.get_close_matches(name.lower(), allowed, n=1)
            hint = f"did you mean {close[0]}?" if close else f"it takes {', '.join(allowed)}"
            raise _MistakeError(key, f"unknown key {name!r} in {what}; {hint}")
    for name in required:
        if name not in entries:
            raise _MistakeError(node, f"{what} lacks {name}")
    return {name: value for name, (_, value) in entries.items()}


def _is_null(node: Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def _text(node: Node, what: str) -> str:
    if not isinstance(node, ScalarNode):
        raise _MistakeError(node, f"{what} must be a single value")
    if not node.value.strip():
        raise _MistakeError(node, f"{what} is empty")
    return storable(node.value.strip())


def _number(node: Node, what: str) -> Decimal:
    text = _text(node, what)
    if not _NUMBER.fullmatch(text):
        cause = _COMMA if "," in text else "is not a plain number, like 0.171 or 1000"
        raise _MistakeError(node, f"{what} {text!r} {cause}")
    number = Decimal(text)
    if number < 0:
        raise _MistakeError(node, f"{what} {text} is negative")
    plain = f"{number.copy_abs():f}"
    if any(len(digits) > _MAX_DIGITS for digits in plain.split(".")):
        raise _MistakeError(node, f"{what} {text} has over {_MAX_DIGITS} digits before or after the point")
    return Decimal(plain)


def _date(node: Node) -> int:
    text = _text(node, "from")
    with suppress(ValueError):
        return parse_time(text)
    for spelling in _DATE_FORMATS:
        with suppress(ValueError):
            return int(datetime.strptime(text, spelling).replace(tzinfo=UTC).timestamp())
    raise _MistakeError(
        node, f"from {text!r} is not a date, or could be read two ways; write it like 2026-01-31"
    )
