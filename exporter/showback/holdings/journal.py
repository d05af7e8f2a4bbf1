"""Who holds how much of which meter, and the second in which that changed, until it is written.

With the changes at hand, any part of the time can be summed exactly. So a replica can add just the seconds that
another has not written. The ledger stores the names of parts, holders and meters, which released formats therefore fix.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec.structs import replace

from exporter.metering.meters import LOAD_BALANCER, STORAGE
from exporter.model.machines import MachineClass
from exporter.model.memory import small_cache
from exporter.model.spans import Span
from exporter.model.workloads import Labels

# Each of these is known or unknown by itself, since it has a watch of its own.
Part = Literal["pods", "volumes", "services", "control_plane_pods", "control_plane_volumes"]
_PARTS: Mapping[str, Part] = {STORAGE.key: "volumes", LOAD_BALANCER.key: "services"}

Holder = tuple[str, ...]  # a namespace, and then KEY=VALUE for each label that is known
Key = tuple[MachineClass, Holder, str]  # the last is a meter

# No namespace or label value can have these names.
OTHER = "(other)"
UNKNOWN = "(unknown)"

FOLDED: Holder = (OTHER,)
CAPACITY: Holder = ()  # stands for the machines themselves, which tells how much of them ran in view


def in_doubt(meter: str) -> str:
    """The name for a meter's capacity at times when not all that holds some of it could be read."""
    return f"{meter}?"


def unbilled(meter: str) -> str:
    """The name for a meter's capacity and requests on unbilled Nodes, which may be recovered later."""
    return f"{meter}+"


def transitional(meter: str) -> str:
    """The name for a meter's requests on Nodes that come or go outside the bill, and are never recovered."""
    return f"{meter}~"


class Subject(NamedTuple):
    cluster_id: str
    part: Part
    account: str


def part_of(meter: str) -> Part:
    """The part of a guest that holds this meter."""
    return _PARTS.get(meter, "pods")


@small_cache
def holder_of(namespace: str, keys: tuple[str, ...], own: Labels, inherited: Labels | None) -> Holder:
    """`inherited` has the Namespace's labels, and is None if they cannot be read."""
    labels = dict(own) if inherited is None else dict.fromkeys(keys, "") | dict(inherited) | dict(own)
    return namespace, *(f"{key}={labels[key]}" for key in keys if key in labels)


def labels_of(holder: Holder) -> dict[str, str]:
    return {key: value for key, _, value in (label.partition("=") for label in holder[1:])}


def within_cluster(machine_class: MachineClass) -> MachineClass:
    """A class without the dimensions that hold for its whole cluster."""
    return replace(machine_class, platform="", region="")


class HeldSpan(Span, frozen=True):
    subject: Subject
    levels: Mapping[Key, int]  # after all the changes
    changes: Mapping[tuple[int, Key], int]  # each counts from its second on

    def sums(self, start: int, end: int) -> dict[Key, int]:
        """Level-seconds in a part of this span, worked out backwards from the last levels."""
        sums = {key: level * (end - start) for key, level in self.levels.items()}
        for (second, key), change in self.changes.items():
            if second > start:
                sums[key] = sums.get(key, 0) - change * (min(second, end) - start)
        return sums


class Journal:
    """The present levels and, while the journal is open, their changes."""

    def __init__(self) -> None:
        self.levels: dict[Key, int] = {}
        self.changes: dict[tuple[int, Key], int] = {}
        self.subject: Subject | None = None  # None while it is closed
        self.start = 0  # the first second that is not written yet

    @property
    def is_idle(self) -> bool:
        return not (self.levels or self.subject)

    def add(self, key: Key, change: int, second: int) -> None:
        if level := self.levels.get(key, 0) + change:
            self.levels[key] = level
        else:
            self.levels.pop(key, None)
        if self.subject:
            self.changes[second, key] = self.changes.get((second, key), 0) + change

    def open(self, subject: Subject, second: int) -> None:
        self.subject = subject
        self.start = second

    def until(self, end: int) -> HeldSpan | None:
        """What is not written yet, as a copy that another thread may read."""
        if self.subject is None or end <= self.start:
            return None
        return HeldSpan(self.start, end, self.subject, dict(self.levels), dict(self.changes))

    def close(self) -> None:
        self.subject, self.changes = None, {}

    def forget_before(self, second: int) -> None:
        self.start = max(self.start, second)
        self.changes = {at: change for at, change in self.changes.items() if at[0] > self.start}
