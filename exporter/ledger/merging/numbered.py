"""Merges amendments, credits, charges, reratings and their revocations, which share one sequence of numbers."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from attrs import frozen
from sqlalchemy import Connection, Table, delete, insert, select

from exporter.ledger import schema
from exporter.ledger.amendments import next_number
from exporter.ledger.database import among
from exporter.ledger.rollups import outdate
from exporter.model.spans import FOREVER, Span


@frozen
class Renumbering:
    """New numbers, by old number."""

    of_source: Mapping[int, int]  # the entries that were added
    of_target: Mapping[int, int]  # the entries that had to move behind an added one


@frozen
class _Entry:
    number: int
    revokes: int | None
    table: Table
    content: Mapping[str, Any]  # the other columns

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.table.name, *self.content.values()

    @property
    def cluster_id(self) -> str | None:
        """None unless it is an amendment."""
        return self.content.get("cluster_id")

    @property
    def contest(self) -> object:
        """A key shared by entries of which the latest wins. None for credits and charges, which add up."""
        if self.table is schema.reratings:
            return self.content["account"], self.content["period"]
        return self.cluster_id


class _Timed(NamedTuple):
    made_at: int
    of_source: bool
    entry: _Entry


def merge_numbered(reader: Connection, writer: Connection) -> Renumbering:
    """Add the source's entries under new numbers. No number is reused, so an old one never revokes the wrong entry."""
    theirs, ours = _entries(reader), _entries(writer)
    shared = _shared(theirs, ours)
    incoming = [timed for timed in _timed(theirs, of_source=True) if timed.entry.number not in shared]
    overtaken = _made_after(incoming, ours)
    in_order = list(heapq.merge(overtaken, incoming, key=lambda timed: timed.made_at))

    added: dict[int, int] = {}
    moved: dict[int, int] = {}
    for number, (_, of_source, entry) in enumerate(in_order, next_number(writer)):
        (added if of_source else moved)[entry.number] = number
    own_numbers = {entry.number: entry.number for entry in ours} | moved
    their_numbers = {before: own_numbers[own] for before, own in shared.items()} | added

    for table in schema.NUMBERED:
        writer.execute(delete(table).where(among(table.c.id, moved)))
    for _, of_source, entry in in_order:
        numbers = their_numbers if of_source else own_numbers
        revokes = None if entry.revokes is None else numbers[entry.revokes]
        writer.execute(insert(entry.table).values(id=numbers[entry.number], revokes=revokes, **entry.content))
        if entry.cluster_id is not None:
            outdate(writer, {entry.cluster_id: Span(-FOREVER, FOREVER)})
    return Renumbering(added, moved)


def _entries(connection: Connection) -> list[_Entry]:
    found = []
    for table in schema.NUMBERED:
        for row in connection.execute(select(table)):
            content = row._asdict()
            found.append(_Entry(content.pop("id"), content.pop("revokes"), table, content))
    return sorted(found, key=lambda entry: entry.number)


def _shared(theirs: Sequence[_Entry], ours: Sequence[_Entry]) -> dict[int, int]:
    """Map the source's number to the target's for each entry that both hold. Twins in one ledger stay two."""
    unmatched: defaultdict[tuple[Any, ...], list[int]] = defaultdict(list)
    for entry in ours:
        unmatched[entry.identity].append(entry.number)
    revocations = {entry.revokes: entry.number for entry in ours if entry.revokes is not None}
    shared: dict[int, int] = {}
    for entry in theirs:
        if entry.revokes is None:
            if alike := unmatched[entry.identity]:
                shared[entry.number] = alike.pop(0)
        elif entry.revokes in shared and shared[entry.revokes] in revocations:  # Nothing is revoked twice.
            shared[entry.number] = revocations[shared[entry.revokes]]
    return shared


def _timed(entries: Sequence[_Entry], *, of_source: bool) -> list[_Timed]:
    """Date the entries so that times never fall: within a ledger the numbers tell the order, whatever the clock did."""
    times = accumulate((entry.content["made_at"] for entry in entries), max)
    return [_Timed(time, of_source, entry) for time, entry in zip(times, entries, strict=True)]


def _made_after(incoming: Sequence[_Timed], ours: Sequence[_Entry]) -> list[_Timed]:
    """The target's entries that are later than an incoming rival. They need higher numbers to go on winning."""
    earliest = {entry.contest: time for time, _, entry in reversed(incoming) if entry.contest}
    own = _timed(ours, of_source=False)
    return [timed for timed in own if timed.made_at > earliest.get(timed.entry.contest, FOREVER)]
