"""Closed months, stored as named texts: the reports as they were printed, and what lies behind them."""

import hashlib
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from attrs import frozen
from sqlalchemy import Connection, insert, select, update

from exporter.ledger import changes
from exporter.ledger.amendments import next_number
from exporter.ledger.database import Database, format_of
from exporter.ledger.errors import CorruptError
from exporter.ledger.schema import closed_texts, closings, format_1_reports
from exporter.model.period import Period

TERMS = "terms"  # the name of the text that holds `ClosedUnder`
_NAMES_AT_ONCE = 500


class ClosedUnder(msgspec.Struct, frozen=True):
    """What a month's usage was worked out by. Its JSON report has the same keys."""

    max_gap_seconds: int
    closed_at: str
    rules: int = 1  # format 1 knew no others, and did not write this key


class PackedText(NamedTuple):
    name: str
    body: bytes
    checksum: str

    @classmethod
    def of(cls, name: str, text: bytes) -> "PackedText":
        return cls(name, zlib.compress(text, level=1), hashlib.sha256(text).hexdigest())


@frozen
class Closing:
    """A month that is ready to be stored."""

    period: Period
    texts: Sequence[PackedText]
    lives_digests: Mapping[Period, str]  # its own, and those of closed months that its corrections outdate
    corrected_batch: int | None  # the last batch of changes that it charges, if it takes the corrections
    made_after: object  # what `decisions` returned when it was worked out


def checksum(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()


def closed_periods(connection: Connection) -> list[Period]:
    return list(map(Period.parse, connection.scalars(select(closings.c.period).order_by(closings.c.period))))


def lives_digest(connection: Connection, period: Period) -> str:
    statement = select(closings.c.lives_digest).where(closings.c.period == str(period))
    digest: str = connection.execute(statement).scalar_one()
    return digest


def decisions(connection: Connection) -> object:
    """It changes with each closing, amendment and credit."""
    return closed_periods(connection), next_number(connection)


def text_names(connection: Connection, period: Period) -> list[str]:
    columns = (format_1_reports.c.format, closed_texts.c.name)[: format_of(connection)]
    statements = (select(name).where(name.table.c.period == str(period)) for name in columns)
    return [name for each in statements for name in connection.scalars(each)]


def closed_body(connection: Connection, period: Period, name: str) -> str:
    for _, body in closed_bodies(connection, period, [name]):
        return body.decode()
    raise _damaged(period, name)


def closed_bodies(
    connection: Connection, period: Period, names: Collection[str]
) -> Iterator[tuple[str, bytes]]:
    """Those of the named texts that the month has."""
    ordered = sorted(names)
    for table in (format_1_reports, closed_texts)[: format_of(connection)]:
        period_column, name_column, *_ = table.columns
        for start in range(0, len(ordered), _NAMES_AT_ONCE):
            wanted = period_column == str(period), name_column.in_(ordered[start : start + _NAMES_AT_ONCE])
            for _, name, stored, digest in connection.execute(select(table).where(*wanted)).all():
                try:
                    body = stored.encode() if table is format_1_reports else zlib.decompress(stored)
                except (zlib.error, TypeError):
                    raise _damaged(period, name) from None
                if hashlib.sha256(body).hexdigest() != digest:
                    raise _damaged(period, name)
                yield name, body


def closed_under(connection: Connection, period: Period) -> ClosedUnder:
    terms = dict(closed_bodies(connection, period, [TERMS])).get(TERMS)
    return msgspec.json.decode(terms or closed_body(connection, period, "json"), type=ClosedUnder)


def save_closing(database: Database, connection: Connection, closing: Closing) -> None:
    period = str(closing.period)
    connection.execute(insert(closings).values(period=period, lives_digest=""))
    for each, digest in closing.lives_digests.items():
        connection.execute(update(closings).where(closings.c.period == str(each)).values(lives_digest=digest))
    database.load(connection, list(closed_texts.columns), [(period, *text) for text in closing.texts])
    if closing.corrected_batch is not None:
        changes.forget_batches(connection, closing.corrected_batch)


def _damaged(period: Period, name: str) -> CorruptError:
    return CorruptError(f"the closed {name} report of {period} does not match its checksum")
