"""Durations and instants as people write them. Instants are seconds since the epoch, in UTC."""

import re
from datetime import UTC, datetime

_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_TERM = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h|d)")
_DURATION = re.compile(f"0|(?:{_TERM.pattern})+")


def parse_duration(text: str) -> float:
    """Return the seconds in `30s`, `5m` or `1h30m`."""
    if not _DURATION.fullmatch(text.strip()):
        raise ValueError(f"{text!r} is not a duration; write it like 30s, 5m or 6h")
    return sum((float(number) * _UNIT_SECONDS[unit] for number, unit in _TERM.findall(text)), 0.0)


def parse_time(text: str) -> int:
    """Read RFC 3339 or a date. Without an offset it is UTC."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return int(moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).timestamp())
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is not a time; write it like 2026-11-01 or 2026-11-01T08:30:00Z"
        ) from None


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
