"""Merges amendments, credits, charges, reratings and their revocations, which share one sequence of numbers."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from attrs import frozen
from sqlalchemy import Connection, Table, delete, insert, select

from exporter.ledger import schema
from exporter.ledger.amendments import next_number
from exporter.ledger.database import among
from exporter.ledger.rollups import outdate
from exporter.model.spans import FOREVER, Span


@frozen
class Renumbering:
    """The number that each has now, by the one that it had."""

    of_source: Mapping[int, int]  # those that were added
    of_target: Mapping[int, int]  # those that had to move behind one of them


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
        """Equal for entries of which the later beats the earlier. None for those that add up."""
        if self.table is schema.reratings:
            return self.content["account"], self.content["period"]
        return self.cluster_id


# When it was made, whether it is the source's, and the entry.
_Timed = tuple[int, bool, _Entry]


def merge_numbered(reader: Connection, writer: Connection) -> Renumbering:
    """No number is used twice: one that has moved away names nothing, so it cannot revoke the wrong thing."""
    theirs, ours = _entries(reader), _entries(writer)
    shared = _shared(theirs, ours)
    incoming = [each for each in _timed(theirs, of_source=True) if each[2].number not in shared]
    overtaken = _made_after(incoming, ours)
    in_order = list(heapq.merge(overtaken, incoming, key=lambda each: each[0]))

    added: dict[int, int] = {}
    moved: dict[int, int] = {}
    for number, (_, of_source, entry) in enumerate(in_order, next_number(writer)):
        (added if of_source else moved)[entry.number] = number
    own_numbers = {each.number: each.number for each in ours} | moved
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
    return sorted(found, key=lambda each: each.number)


def _shared(theirs: Sequence[_Entry], ours: Sequence[_Entry]) -> dict[int, int]:
    """The target's number for each entry that both hold. Two that are alike in one ledger stay two."""
    unmatched: defaultdict[tuple[Any, ...], list[int]] = defaultdict(list)
    for entry in ours:
        unmatched[entry.identity].append(entry.number)
    revocations = {each.revokes: each.number for each in ours if each.revokes is not None}
    shared: dict[int, int] = {}
    for entry in theirs:
        if entry.revokes is None:
            if alike := unmatched[entry.identity]:
                shared[entry.number] = alike.pop(0)
        elif entry.revokes in shared and shared[entry.revokes] in revocations:  # Nothing is revoked twice.
            shared[entry.number] = revocations[shared[entry.revokes]]
    return shared


def _timed(entries: Sequence[_Entry], *, of_source: bool) -> list[_Timed]:
    """Within one ledger the numbers tell the order, even if a clock stepped back."""
    times = accumulate((each.content["made_at"] for each in entries), max)
    return [(time, of_source, entry) for time, entry in zip(times, entries, strict=True)]


def _made_after(incoming: Sequence[_Timed], ours: Sequence[_Entry]) -> list[_Timed]:
    """A later amendment or rerating must go on beating an earlier one, and the higher number does."""
    earliest = {entry.contest: time for time, _, entry in reversed(incoming) if entry.contest}
    timed = _timed(ours, of_source=False)
    return [each for each in timed if each[0] > earliest.get(each[2].contest, FOREVER)]
