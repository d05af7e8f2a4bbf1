"""Values from YAML's syntax tree, where a number is still text and everything has a line."""

import difflib
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.composer import Composer

from exporter.model.text import storable
from exporter.model.times import parse_time

_NUMBER = re.compile(r"[-+]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
# Much of the world writes five thousand as 5.000. No thousands start with 0, so 0.171 is safe.
_MAYBE_THOUSANDS = re.compile(r"\+?[1-9][0-9]{0,2}\.[0-9]{3}")
_MAX_DIGITS = 12  # on each side of the point
# Never a day and a month both in figures before the year: 01/02/2026 could be either.
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%Y-%m-%d %H:%M:%S UTC"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_COMMA = "has a comma; write a decimal point and no thousands separator, like 0.171 or 1000"


class MistakeError(Exception):
    def __init__(self, node: Node, cause: str) -> None:
        super().__init__(f"line {line_of(node)}: {cause}")


class _Loader(Composer, yaml.CSafeLoader):
    """libyaml's parser, but not its composer, which crashes the process on a deeply nested file."""

    def __init__(self, content: bytes) -> None:
        yaml.CSafeLoader.__init__(self, content)
        Composer.__init__(self)


def compose(content: bytes) -> Node | None:
    try:
        return _Loader(content).get_single_node()
    except yaml.scanner.ScannerError as error:
        if "cannot start any token" in str(error.problem):  # libyaml does not say which character.
            error.problem = "found a tab, or a value that starts with @, % or `"
        raise


def entries_of(node: Node, what: str) -> dict[str, tuple[Node, Node]]:
    """A mapping's key and value nodes by name, with those of any `<<` merged in."""
    if is_null(node):
        return {}
    if not isinstance(node, MappingNode):
        raise MistakeError(node, f"{what} must be a mapping of keys to values")
    merged: dict[str, tuple[Node, Node]] = {}
    entries: dict[str, tuple[Node, Node]] = {}
    for key, value in node.value:
        if key.tag == "tag:yaml.org,2002:merge":
            for source in value.value if isinstance(value, SequenceNode) else [value]:
                merged = entries_of(source, what) | merged
        elif (name := text_of(key, "a key")) in entries:
            raise MistakeError(key, f"{name!r} appears twice in {what}")
        else:
            entries[name] = key, value
    return merged | entries


def fields_of(node: Node, what: str, required: Collection[str], optional: Collection[str]) -> dict[str, Node]:
    entries = entries_of(node, what)
    allowed = [*required, *optional]
    for name, (key, value) in entries.items():
        # Between braces, YAML reads `price: 0,171` as a price of 0 and a key 171.
        if name[0].isdigit() and is_null(value):
            raise MistakeError(key, f"the number that ends in ',{name}' {_COMMA}")
        if name not in allowed:
            raise MistakeError(key, f"unknown key {name!r} in {what}; {hint(name, allowed)}")
    for name in required:
        if name not in entries:
            raise MistakeError(node, f"{what} lacks {name}")
    return {name: value for name, (_, value) in entries.items()}


def is_null(node: Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def text_of(node: Node, what: str) -> str:
    if not isinstance(node, ScalarNode):
        raise MistakeError(node, f"{what} must be a single value")
    if not node.value.strip():
        raise MistakeError(node, f"{what} is empty")
    return storable(node.value.strip())


def number_of(node: Node, what: str, *, may_be_thousands: bool = True) -> Decimal:
    try:
        return parse_number(text_of(node, what), may_be_thousands=may_be_thousands)
    except ValueError as error:
        raise MistakeError(node, f"{what} {error}") from None


def parse_number(text: str, *, may_be_thousands: bool = True) -> Decimal:
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{text!r} {_COMMA if ',' in text else 'is not a plain number, like 0.171 or 1000'}")
    if may_be_thousands and _MAYBE_THOUSANDS.fullmatch(text):
        small = text.rstrip("0").rstrip(".") if text.endswith("0") else f"{text}0"
        raise ValueError(f"{text} may have a thousands separator; write {text.replace('.', '')} or {small}")
    number = Decimal(text)
    if number < 0:
        raise ValueError(f"{text} is negative")
    plain = f"{number.copy_abs():f}"
    if any(len(digits) > _MAX_DIGITS for digits in plain.split(".")):
        raise ValueError(f"{text} has over {_MAX_DIGITS} digits before or after the point")
    return Decimal(plain)


def date_of(node: Node, what: str) -> int:
    text = text_of(node, what)
    with suppress(ValueError):
        return parse_time(text)
    for spelling in _DATE_FORMATS:
        with suppress(ValueError):
            return int(datetime.strptime(text, spelling).replace(tzinfo=UTC).timestamp())
    raise MistakeError(
        node, f"{what} {text!r} is not a date, or could be read two ways; write it like 2026-01-31"
    )


def items_of(node: Node, what: str, example: str) -> Sequence[Node]:
    if is_null(node):
        return []
    if not isinstance(node, SequenceNode):
        raise MistakeError(node, f"{what} must be a list, each entry starting like `- {example}`")
    items: Sequence[Node] = node.value
    return items


def line_of(node: Node) -> int:
    line: int = node.start_mark.line
    return line + 1


def hint(wrong: str, allowed: Collection[str]) -> str:
    close = difflib.get_close_matches(wrong.lower(), allowed, n=1)
    return f"did you mean {close[0]}?" if close else f"it takes {', '.join(allowed)}"
