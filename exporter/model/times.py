"""Durations and instants as people write them. Instants are seconds since the epoch, in UTC."""

import functools
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_TERM = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h|d)")
_DURATION = re.compile(f"0|(?:{_TERM.pattern})+")

_DAY = timedelta(days=1)
_CLOCK = "[0-9]{2}(?:(?::[0-5][0-9]){1,2}|(?:[0-5][0-9]){1,2})?"
_WHOLE_CLOCK = "[0-9]{2}:?[0-9]{2}:?[0-9]{2}"
# datetime.fromisoformat takes any character for the T and any fraction for one of a second, so it misreads.
_INSTANT = re.compile(
    rf"""
    (?P<date> [0-9]{{4}} (?: -[0-9]{{2}}-[0-9]{{2}} | [0-9]{{4}} | -W[0-9]{{2}}(?:-[0-9])? | W[0-9]{{2,3}} ) )
    (?:
        (?: [T\s_@:]
          | [/.,;|] (?= [0-9]{{2}}:?[0-9]{{2}} )  # Two digits alone could be a day or a fraction.
          | [/.,;|+-] (?= {_WHOLE_CLOCK} | {_CLOCK} \s?[Z+-] )  # After a sign, less could be an offset.
        )
        (?= {_WHOLE_CLOCK} | [0-9:]+ (?:[.,]0+)? (?![0-9:.,]) )  # Only seconds may have a fraction.
        (?P<clock> {_CLOCK} )
        (?: [.,][0-9]* | (?<=:[0-9]{{2}}:[0-9]{{2}}):[0-9]{{3,}} | (?<=[0-9]{{6}})[0-9]{{3,}} )?
      | (?! -[0-9] )  # Minus and a clock could be the time of day.
    )
    (?: \s? (?: Z | (?P<sign>[+-]) (?P<offset>{_CLOCK}) (?:\.0+)? ) )?
    """,
    re.VERBOSE,
)


def parse_duration(text: str) -> float:
    """Return the seconds in `30s`, `5m` or `1h30m`."""
    if not _DURATION.fullmatch(text.strip()):
        raise ValueError(f"{text!r} is not a duration; write it like 30s, 5m or 6h")
    return sum((float(number) * _UNIT_SECONDS[unit] for number, unit in _TERM.findall(text)), 0.0)


def parse_time(text: str) -> int:
    """Read an ISO 8601 date or time, dropping any fraction of a second. Without an offset it is UTC."""
    match = _INSTANT.fullmatch(text.strip().upper())
    if match:
        with suppress(ValueError, OverflowError):
            midnight = datetime.combine(date.fromisoformat(match["date"]), datetime.min.time(), UTC)
            clock, offset = _duration_of(match["clock"]), _duration_of(match["offset"])
            if clock <= _DAY and offset < _DAY:
                return int(
                    (midnight + (clock + offset if match["sign"] == "-" else clock - offset)).timestamp()
                )
    raise ValueError(f"{text!r} is not a time; write it like 2026-11-01 or 2026-11-01T08:30:00Z")


def _duration_of(clock: str | None) -> timedelta:
    digits = (clock or "").replace(":", "").ljust(6, "0")
    return timedelta(hours=int(digits[:2]), minutes=int(digits[2:4]), seconds=int(digits[4:]))


@functools.lru_cache(1024)  # The lines of a month share a few moments.
def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
