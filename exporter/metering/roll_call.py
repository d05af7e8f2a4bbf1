"""Turns each cluster's sightings into rolls, and holds them until they are written."""

from collections import deque
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from attrs import Factory, define, evolve
from msgspec.structs import astuple

from exporter.metering.history import PageKey, Roll
from exporter.metering.limits import ROLLS_ALWAYS_KEPT, WAITING_SIGHTINGS
from exporter.metering.observations import Reading
from exporter.model.text import storable
from exporter.model.witnesses import Sighting

_WEIGHT_OF_A_ROLL = 20  # in sightings


class _Called(NamedTuple):
    as_seen: Sequence[Sighting]
    roll: Roll


@define
class _Queue:
    rolls: deque[Roll] = Factory(deque)
    weight: int = 0
    # Without these, the last roll that was written would hold for the time of the dropped ones.
    dropped: dict[PageKey, Roll] = Factory(dict)

    def add(self, roll: Roll) -> None:
        self.rolls.append(roll)
        self.weight += _weight(roll)
        while self.weight > WAITING_SIGHTINGS and len(self.rolls) > ROLLS_ALWAYS_KEPT:
            oldest = self.rolls.popleft()
            self.weight -= _weight(oldest)
            self.dropped.setdefault(oldest.page, evolve(oldest, sightings=None))

    def remove(self, written: Container[Roll]) -> None:
        self.rolls = deque(roll for roll in self.rolls if roll not in written)
        self.weight = sum(map(_weight, self.rolls))
        self.dropped = {key: roll for key, roll in self.dropped.items() if roll not in written}


class RollCall:
    def __init__(self) -> None:
        self._called: dict[str, _Called] = {}  # by uid
        self._waiting: dict[str, _Queue] = {}  # by uid

    def call(self, at: int, reading: Reading, sightings: Sequence[Sighting] | None) -> None:
        """Make a roll, unless the last one still holds. Nothing is said of a cluster without `sightings`."""
        cluster = reading.cluster
        last = self._called.get(cluster.uid)
        if sightings is None:
            if not last:
                return
            sightings = ()
        if last and (last.as_seen is sightings or last.as_seen == sightings):
            if last.roll.source == reading.source and last.roll.cluster_id == cluster.id:
                return
            kept = last.roll.sightings
        else:
            # Rolls that wait share the sightings that did not change.
            known = {sighting: sighting for sighting in last.roll.sightings or ()} if last else {}
            kept = tuple(known.get(sighting) or _storable(sighting) for sighting in sightings)
        self._add(sightings, Roll(cluster.id, cluster.uid, reading.source, at, kept))

    def repeat(self, at: int) -> None:
        for as_seen, roll in list(self._called.values()):
            self._add(as_seen, evolve(roll, at=at))

    def forget(self, uid: str) -> None:
        """Forget a cluster's last roll, so that its next `call` makes a new one."""
        self._called.pop(uid, None)

    def waiting(self) -> list[Roll]:
        return [roll for queue in self._waiting.values() for roll in (*queue.dropped.values(), *queue.rolls)]

    def acknowledge(self, rolls: Iterable[Roll]) -> None:
        written = set(rolls)
        for uid in {roll.uid for roll in written} & self._waiting.keys():
            self._waiting[uid].remove(written)
            if not (self._waiting[uid].rolls or self._waiting[uid].dropped):
                del self._waiting[uid]

    def _add(self, as_seen: Sequence[Sighting], roll: Roll) -> None:
        self._called[roll.uid] = _Called(as_seen, roll)
        self._waiting.setdefault(roll.uid, _Queue()).add(roll)


def _weight(roll: Roll) -> int:
    return _WEIGHT_OF_A_ROLL + len(roll.sightings or ())


def _storable(sighting: Sighting) -> Sighting:
    """The sighting with storable names. One that cannot be encoded would fail the commit of every cluster."""
    fields = astuple(sighting)
    if "".join(map(str, fields)).isascii():
        return sighting
    return Sighting(*(storable(field) if isinstance(field, str) else field for field in fields))  # type: ignore[arg-type]
