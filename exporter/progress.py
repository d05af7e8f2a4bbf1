"""Tells a person at a terminal how far a long command has come."""

import time
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from typing import TextIO, TypeVar

Item = TypeVar("Item")

_ERASE_LINE = "\r\x1b[K"


class ProgressLine:
    """One line that is overwritten. A command that is quick never shows it."""

    def __init__(self, terminal: TextIO, *, after: float = 1, every: float = 0.2) -> None:
        self._terminal = terminal
        self._due_at = time.monotonic() + after
        self._every = every
        self._is_shown = False

    def update(self, doing: str, done: int, total: int) -> None:
        if (now := time.monotonic()) >= self._due_at:
            self._due_at, self._is_shown = now + self._every, True
            print(f"{_ERASE_LINE}{doing}: {done:,} of {total:,}", end="", file=self._terminal, flush=True)

    def erase(self) -> None:
        if self._is_shown:
            self._is_shown = False
            print(_ERASE_LINE, end="", file=self._terminal, flush=True)


LINE: ContextVar[ProgressLine | None] = ContextVar("progress", default=None)


def tracked(items: Collection[Item], doing: str) -> Iterator[Item]:
    line = LINE.get()
    for done, item in enumerate(items):
        if line:
            line.update(doing, done, len(items))
        yield item
    erase()


def erase() -> None:
    if line := LINE.get():
        line.erase()
