"""Sample lines, which are the same in the Prometheus text format and in OpenMetrics.

prometheus-client would format every series on every scrape, which takes seconds for a full fleet.
We format a series when it changes and keep the bytes.
"""

import sys
from collections.abc import Iterable
from typing import Literal

from attrs import frozen

from exporter.model.memory import ENTRY_BYTES

Blocks = dict["Family", bytes]


def label_pairs(names: Iterable[str], values: Iterable[str]) -> str:
    return ",".join([f'{name}="{_escape(value)}"' for name, value in zip(names, values, strict=True)])


def block_size(block: bytes) -> int:
    """The memory that keeping a block of lines takes."""
    return sys.getsizeof(block) + ENTRY_BYTES


def _escape(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


@frozen(eq=False)
class Family:
    name: str
    type: Literal["gauge", "counter", "histogram"]
    help: str
    subject: tuple[str, ...] = ()  # the labels that say what a series is about
    more: tuple[str, ...] = ()

    def header(self, *, openmetrics: bool) -> bytes:
        name = self.name.removesuffix("_total") if openmetrics else self.name
        return f"# HELP {name} {self.help}\n# TYPE {name} {self.type}\n".encode()


class Samples:
    """Collects the lines about one subject, by family."""

    def __init__(self, subject: str = "") -> None:
        self.subject = subject  # label pairs
        self._lines: dict[Family, list[bytes]] = {}

    def add(self, family: Family, value: float | None, *more: str) -> None:
        """Add a line, unless the value is unknown."""
        if value is None:
            return
        labels = self.subject
        if family.more:
            pairs = label_pairs(family.more, more)
            labels = f"{labels},{pairs}" if labels else pairs
        number = int(value) if isinstance(value, bool) else value
        line = f"{family.name}{{{labels}}} {number}\n" if labels else f"{family.name} {number}\n"
        self._lines.setdefault(family, []).append(line.encode(errors="replace"))

    def blocks(self) -> Blocks:
        return {family: b"".join(lines) for family, lines in self._lines.items()}
