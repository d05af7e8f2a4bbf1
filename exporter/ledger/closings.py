"""Closed months, stored as named texts: the reports as they were printed, and what lies behind them."""

import hashlib
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from attrs import frozen
from sqlalchemy import Connection, insert, select, update

from exporter.errors import CorruptError
from exporter.ledger.database import Database
from exporter.ledger.rollups import outdate_other_gaps
from exporter.ledger.schema import closed_texts, closings
from exporter.model.period import Period

_NAMES_AT_ONCE = 500


class PackedText(NamedTuple):
    name: str
    body: bytes
    checksum: str

    @classmethod
    def of(cls, name: str, value: object) -> "PackedText":
        """Compress and checksum a value. Anything but a string is stored as JSON."""
        text = value.encode() if isinstance(value, str) else msgspec.json.encode(value)
        return cls(name, zlib.compress(text, level=1), hashlib.sha256(text).hexdigest())


@frozen
class Closing:
    """A month that is ready to be stored."""

    period: Period
    max_gap: int
    texts: Sequence[PackedText]
    digests: Mapping[Period, Mapping[str, str]]  # of the charged usage, of this month and corrected ones
    made_after: object  # what `decisions` returned when the closing was worked out


def checksum(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()


def closed_periods(connection: Connection) -> dict[Period, int]:
    """The closed months in order, each with the `max_gap` that it was closed under."""
    rows = connection.execute(select(closings.c.period, closings.c.max_gap).order_by(closings.c.period))
    return {Period.parse(period): max_gap for period, max_gap in rows}


def charged_digests(connection: Connection, period: Period) -> dict[str, str]:
    stored = connection.execute(
        select(closings.c.digests).where(closings.c.period == str(period))
    ).scalar_one()
    return msgspec.json.decode(stored or "{}", type=dict[str, str])


def text_names(connection: Connection, period: Period) -> list[str]:
    return list(connection.scalars(select(closed_texts.c.name).where(closed_texts.c.period == str(period))))


def closed_body(connection: Connection, period: Period, name: str) -> str:
    for _, body in closed_bodies(connection, period, [name]):
        return body.decode()
    raise damaged(period, name)


def closed_bodies(
    connection: Connection, period: Period, names: Collection[str]
) -> Iterator[tuple[str, bytes]]:
    """Yield the name and body of each of the named texts that the month has."""
    ordered = sorted(names)
    for start in range(0, len(ordered), _NAMES_AT_ONCE):
        wanted = (
            closed_texts.c.period == str(period),
            closed_texts.c.name.in_(ordered[start : start + _NAMES_AT_ONCE]),
        )
        for _, name, stored, digest in connection.execute(select(closed_texts).where(*wanted)).all():
            try:
                body = zlib.decompress(stored)
            except (zlib.error, TypeError):
                raise damaged(period, name) from None
            if hashlib.sha256(body).hexdigest() != digest:
                raise damaged(period, name)
            yield name, body


def save_closing(database: Database, connection: Connection, closing: Closing) -> None:
    connection.execute(insert(closings).values(period=str(closing.period), max_gap=closing.max_gap))
    outdate_other_gaps(connection, closing.period, closing.max_gap)
    save_texts(database, connection, closing.period, closing.texts)
    for period, digests in closing.digests.items():
        save_digests(connection, period, digests)


def save_texts(
    database: Database, connection: Connection, period: Period, texts: Iterable[PackedText]
) -> None:
    database.load(connection, list(closed_texts.columns), [(str(period), *text) for text in texts])


def save_digests(connection: Connection, period: Period, digests: Mapping[str, str]) -> None:
    encoded = msgspec.json.encode(digests).decode()
    connection.execute(update(closings).where(closings.c.period == str(period)).values(digests=encoded))


def damaged(period: Period | str, name: str) -> CorruptError:
    return CorruptError(f"the closed {name} report of {period} does not match its checksum")
