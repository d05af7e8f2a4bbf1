"""Reads what format 1 recorded as states. It kept a total, an account and the parts in words, but no classes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from exporter.ledger.errors import CorruptError
from exporter.ledger.items import digest
from exporter.ledger.schema import format_1_parts
from exporter.metering.states import (
    UNCLASSED_VCPU,
    UNRECORDED,
    Format1Part,
    Item,
    Missing,
    Setting,
    State,
    StateSpan,
)
from exporter.model.spans import DAY


def decode_parts(document: str) -> list[Format1Part]:
    rows = msgspec.json.decode(document, type=list[tuple[str, str, int | None, str]])
    return [Format1Part(*row) for row in rows]


def daily_sums(rows: Iterable[Sequence[Any]], since: int, until: int) -> Iterator[StateSpan]:
    """Format 1 stored no sums. These are of known intervals that touch and share a day and an account."""

    def total() -> StateSpan:
        state = State(Setting(payer), ((UNCLASSED_VCPU, vcpu_seconds),), last - first)
        return StateSpan(first, last, state)

    first = last = limit = vcpu_seconds = 0
    payer = ""
    for start, end, vcpus, account, _ in rows:
        if start == last and end <= limit and account == payer:
            vcpu_seconds += vcpus * (end - start)
            last = end
            continue
        at = max(start, since)
        while at < min(end, until):
            if at != last or at == limit or account != payer:
                if last > first:
                    yield total()
                first, payer, vcpu_seconds, limit = at, account, 0, min(at - at % DAY + DAY, until)
            last = min(end, limit)
            vcpu_seconds += vcpus * (last - at)
            at = last
    if last > first:
        yield total()


class Format1States:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def of_rows(
        self, rows: Iterable[Sequence[Any]], *, known: bool, with_words: bool
    ) -> Iterator[tuple[int, int, State]]:
        # A report needs the parts only to tell which one is missing, and there can be very many lists of them.
        needs_parts = with_words or not known
        states: dict[tuple[int, str, int | None], State] = {}
        for start, end, vcpus, account, parts_id in rows:
            key = vcpus, account, parts_id if needs_parts else None
            if key not in states:
                states[key] = self._state(*key, known=known)
            yield start, end, states[key]

    def _state(self, vcpus: int, account: str, parts_id: int | None, *, known: bool) -> State:
        parts = [] if parts_id is None else self._parts(parts_id)
        items: list[Item] = [*parts]
        if not known:
            missing = [
                Missing(part.component, part.name, part.source) for part in parts if part.vcpus is None
            ]
            items += missing or [UNRECORDED]
        return State(Setting(account), ((UNCLASSED_VCPU, vcpus), *((item, 1) for item in items)))

    def _parts(self, parts_id: int) -> list[Format1Part]:
        column = format_1_parts.c
        document = self._connection.scalar(select(column.document).where(column.id == parts_id))
        if document is None or digest(document) != parts_id:
            raise CorruptError("the ledger is corrupt: an interval's parts are missing or changed")
        return decode_parts(document)
