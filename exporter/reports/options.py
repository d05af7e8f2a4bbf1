"""A question's options are the fields of its class. The command line and the API are both made from them."""

import re
import sys
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

import attrs
from attrs import frozen

from exporter.model.period import Period
from exporter.model.spans import HOUR
from exporter.model.text import storable
from exporter.model.times import parse_duration, parse_time
from exporter.usage.billed import DEFAULT_MAX_GAP

_ROW_LIMIT = "[1-9][0-9]{0,17}"


@frozen
class Syntax:
    """How a value is written. `parse` raises ValueError with a message for the user."""

    name: str
    parse: Callable[[str], object]
    schema: Mapping[str, Any]  # JSON Schema of what `parse` takes


@frozen
class Option:
    syntax: Syntax
    help: str
    default: str | None = None  # as a user would write it

    def field(self) -> Any:
        value = None if self.default is None else self.syntax.parse(self.default)
        return attrs.field(default=value, metadata={Option: self})


def options_of(question: type) -> dict[str, Option]:
    """A question's options, by the name that users write, such as `max-gap`."""
    return {field.name.replace("_", "-"): field.metadata[Option] for field in attrs.fields(question)}


def one_of(choices: Collection[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError(f"{text!r} is not one of {', '.join(choices)}")
        return text

    return parse


def choice(choices: Collection[str]) -> Syntax:
    return Syntax("choice", one_of(choices), {"type": "string", "enum": list(choices)})


def keys(parse: Callable[[str], object], example: str) -> Syntax:
    return Syntax("key,...", parse, {"type": "string", "examples": [example]})


def nonblank(text: str) -> str:
    if not text.strip():
        raise ValueError("it must not be empty")
    return storable(text.strip())


def _flag(text: str) -> bool:
    """An empty value is true, so `?forecast` works like `--forecast`."""
    if text.lower() not in ("", "true", "1", "false", "0"):
        raise ValueError(f"{text!r} is neither true nor false")
    return text.lower() in ("", "true", "1")


def row_limit(text: str) -> int:
    if text == "all":
        return sys.maxsize
    if not re.fullmatch(_ROW_LIMIT, text):
        raise ValueError(f"{text!r} is neither a whole number from 1 up nor `all`")
    return int(text)


TEXT = Syntax("text", nonblank, {"type": "string", "minLength": 1})
FLAG = Syntax("flag", _flag, {"type": "boolean"})
ROW_LIMIT = Syntax("n|all", row_limit, {"type": "string", "pattern": f"^(all|{_ROW_LIMIT})$"})
MONTH = Syntax(
    "month", lambda text: Period.named(text, time.time()), {"type": "string", "examples": ["2026-11", "last"]}
)
TIME = Syntax("time", parse_time, {"type": "string", "examples": ["2026-11-02T08:30:00Z"]})
SECONDS = Syntax(
    "duration", lambda text: int(parse_duration(text)), {"type": "string", "examples": ["1h30m"]}
)

PERIOD = Option(MONTH, "The month, in UTC, or `last` or `current`.")
ACCOUNT = Option(TEXT, "Only this account.")
CLUSTER = Option(TEXT, "Only this cluster: an ID, NAME or NAMESPACE/NAME.")
FORMAT = Option(choice(["table", "json", "csv"]), "How to print the result.", "table")
MAX_GAP = Option(
    SECONDS,
    "The longest unknown span that is estimated. A longer one is incomplete.",
    f"{DEFAULT_MAX_GAP // HOUR}h",
)
