"""Tells a person at a terminal how far a long command has come."""

import functools
import math
import time
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console

Item = TypeVar("Item")

SHOWN_AFTER = ContextVar("progress", default=math.inf)  # seconds, so that a quick step shows nothing


def tracked(items: Collection[Item], doing: str) -> Iterator[Item]:
    remaining, due_at = iter(items), time.monotonic() + SHOWN_AFTER.get()
    for done, item in enumerate(remaining, 1):
        yield item
        if done < len(items) and time.monotonic() >= due_at:
            from rich.progress import Progress

            with Progress(console=_console(), transient=True, redirect_stdout=False) as bar:
                yield from bar.track(remaining, len(items), completed=done, description=doing)


@functools.cache
def _console() -> "Console":
    """The one console, which nested bars must share."""
    from rich.console import Console  # Most commands end before they need it.

    return Console(stderr=True)
