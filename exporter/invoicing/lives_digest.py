"""When each cluster lived, which is all that a month's charges depend on besides intervals and amendments."""

import hashlib
from collections.abc import Sequence

import msgspec

from exporter.usage.life import Life
from exporter.usage.timeline import Window

_Stay = tuple[str, str, int, int, int]


def of(lives: Sequence[Life], window: Window) -> str:
    """A JSON object with a digest for each cluster that lived in the window."""
    return msgspec.json.encode(
        {life.id: digest for life in lives if (digest := _of_one(life, window))}
    ).decode()


def differing(stored: str, lives: Sequence[Life], window: Window) -> set[str]:
    """The IDs of those among `lives` that the stored digest does not vouch for."""
    try:
        digests = msgspec.json.decode(stored, type=dict[str, str])
    except msgspec.DecodeError:
        # Format 1 stored one digest for all clusters.
        is_same = stored == _digest(sorted(stay for life in lives for stay in _stays(life, window)))
        return set() if is_same else {life.id for life in lives}
    return {life.id for life in lives if digests.get(life.id) != _of_one(life, window)}


def _of_one(life: Life, window: Window) -> str | None:
    stays = _stays(life, window)
    return _digest(stays)[:16] if stays else None


def _stays(life: Life, window: Window) -> list[_Stay]:
    since, until = window.reach
    return [
        (life.id, life.first_account, max(each.start, since), end, min(each.meter_end, end))
        for each in life.existences
        if each.overlaps(window.start, window.end)
        for end in [min(each.end, until)]
    ]


def _digest(stays: Sequence[_Stay]) -> str:
    return hashlib.sha256(msgspec.json.encode(stays)).hexdigest()
