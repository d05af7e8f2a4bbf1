"""Ask a service again after a failure that may pass."""

import time
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from math import ceil
from typing import TypeVar

from exporter import progress
from exporter.errors import InputError
from exporter.model.display import format_age
from exporter.sources.pacing import Backoff

Answer = TypeVar("Answer")

# Together these outlast the restart of a store, and a rate limit that is counted by the minute.
_MOST_TRIES = 12
_LONGEST_BACKOFF = 60
_PATIENCE_SECONDS = 600


class TransientError(InputError):
    """The same request may succeed later, though not before `retry_after` seconds."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def with_retries(ask: Callable[[], Answer], notify: Callable[[str], object]) -> Answer:
    """Call `ask` until it raises no TransientError. `notify` is told of each wait."""
    backoff, deadline, tries = Backoff(_LONGEST_BACKOFF), time.monotonic() + _PATIENCE_SECONDS, 0
    while True:
        tries += 1
        try:
            return ask()
        except TransientError as error:
            if error.retry_after >= _PATIENCE_SECONDS:
                limit = format_age(_PATIENCE_SECONDS)
                raise InputError(f"{error}; it asks for a wait of {limit} or more") from None
            delay = error.retry_after + backoff.next()
            if tries == _MOST_TRIES or time.monotonic() + error.retry_after > deadline:
                raise InputError(f"{error}; gave up after {tries} tries") from None
            progress.erase()
            notify(f"{error}; trying again in {ceil(delay)}s")
            time.sleep(delay)


def seconds_to_wait(retry_after: str) -> float:
    """The header Retry-After holds seconds or a date. Anything else asks for no wait."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    date = parsedate_tz(retry_after)
    try:
        return max(mktime_tz(date) - time.time(), 0) if date else 0
    except (ValueError, OverflowError):
        return 0
