"""How long a machine may run unbilled while it comes or goes, and what must be remembered to tell."""

import heapq
import math
from collections.abc import Container, Iterable

from attrs import Factory, define

from exporter.counting.parts import KARPENTER
from exporter.counting.workers import Worker
from exporter.model.clusters import NodePool
from exporter.model.spans import DAY, HOUR
from exporter.model.witnesses import Sighting, Witness

DEFAULT_LIMIT = HOUR
_UNPAID = ("transitional", "unbilled")
_MOST_ABSENT = 1000  # A tenant can invent any number of Nodes.


@define(weakref_slot=False)
class Past:
    """What is remembered of one machine."""

    last: Sighting
    since: float  # when it got the standing of `last`
    unpaid: float = 0  # seconds unpaid before `since`
    absent_since: float | None = None
    has_ended: bool = False  # Its witness was read, and lacked it.
    was_billed: bool = False
    was_leaving: bool = False
    was_down: bool = False  # It was stopped, or its Node was not Ready, when that could last be told.
    node_lost_at: float | None = -math.inf  # None while it has a Node

    @property
    def is_claimed(self) -> bool:
        return self.last.component == KARPENTER and self.last.standing == "billed"

    def unpaid_seconds(self, now: float, *, leaving: bool = False) -> float:
        """The machine's unpaid time, summed so that a moment in service now and then cannot keep it free.

        A machine starts afresh after its boot, after a day of being billed, and for its deletion.
        """
        if self.last.standing in _UNPAID:
            return self.unpaid + max(now - self.since, 0)
        is_forgiven = now - self.since >= DAY or (leaving and not self.was_leaving)
        return 0 if self.last.standing == "billed" and is_forgiven else self.unpaid


@define
class Memory:
    """What one cluster's earlier bills have shown. Times are on the wall clock."""

    limit: float = DEFAULT_LIMIT
    machines: dict[str, Past] = Factory(dict)  # by key
    applied_specs: dict[str, NodePool] = Factory(dict)  # each pool when its controller last acted on it

    def transitional_until(self, worker: Worker, since: float | None, now: float, *, leaving: bool) -> float:
        """When the machine's grace ends. `since` is its start by the objects, which can only shorten it."""
        past = self.machines.get(worker.key)
        by_memory = now - (past.unpaid_seconds(now, leaving=leaving) if past else 0)
        return min(by_memory, math.inf if since is None else since) + self.limit

    def note(self, sighting: Sighting, now: float, key: str = "", *, leaving: bool = False) -> Past:
        past = self.machines.setdefault(key or sighting.key, Past(sighting, now))
        if past.last.standing != sighting.standing:
            # Time out of sight counts only if the machine is unpaid on both sides of it.
            is_unbroken = past.absent_since is None or sighting.standing in _UNPAID
            past.unpaid = past.unpaid_seconds(
                now if is_unbroken else past.absent_since or now, leaving=leaving
            )
            past.since = now
            past.was_leaving |= leaving
        if sighting.standing == "billed" and not past.was_billed:
            past.unpaid, past.was_billed = 0, True
        if past.last != sighting:
            past.last = sighting
        past.absent_since, past.has_ended = None, False
        return past

    def recall(self, marks: Iterable[tuple[int, Sighting, bool]]) -> None:
        """Replay the ledger's history of machines, so that a restart forgives nothing."""
        for moment, sighting, is_there in marks:
            if is_there:
                self.note(sighting, moment).was_down = sighting.standing in ("transitional", "stopped")
            elif past := self.machines.get(sighting.key):
                past.absent_since, past.has_ended = moment, True

    def has_lost_sight(self, read: Container[Witness]) -> bool:
        """Whether an unpaid machine is absent only because its witness is not among those that were `read`."""
        lost = False
        for past in self.machines.values():
            if (
                past.absent_since is not None
                and past.last.standing in _UNPAID
                and past.last.witness != "guest"
            ):
                past.has_ended |= past.last.witness in read
                lost |= not past.has_ended
        return lost

    def forget_others(self, present: set[str], now: float) -> None:
        absent = [(key, past) for key, past in self.machines.items() if key not in present]
        for _, past in absent:
            past.absent_since = past.absent_since or now
        recent = [pair for pair in absent if now - (pair[1].absent_since or now) < DAY]
        firmest = heapq.nlargest(
            _MOST_ABSENT, recent, key=lambda pair: (pair[1].last.witness != "guest", pair[1].absent_since)
        )
        for key in dict(absent).keys() - dict(firmest).keys():
            del self.machines[key]
