"""Closed months, stored as they were printed."""

import hashlib
from collections.abc import Mapping, Sequence

import msgspec
from sqlalchemy import Connection, insert, select, update

from exporter.ledger.errors import CorruptError
from exporter.ledger.schema import closed_reports, closings, header
from exporter.model.period import Period


def checksum(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()


def closed_periods(connection: Connection) -> dict[Period, str]:
    """Each closed month, in order, with the digest of its clusters' lives."""
    rows = connection.execute(select(closings).order_by(closings.c.period))
    return {Period.parse(period): digest for period, digest in rows}


def closed_body(connection: Connection, period: Period, output_format: str) -> str:
    column = closed_reports.c
    row = connection.execute(
        select(column.body, column.checksum).where(
            column.period == str(period), column.format == output_format
        )
    ).one_or_none()
    if row is None or checksum(row.body) != row.checksum:
        raise CorruptError(f"the closed {output_format} report of {period} does not match its checksum")
    body: str = row.body
    return body


def stored_formats(connection: Connection, period: Period) -> Sequence[str]:
    return connection.scalars(
        select(closed_reports.c.format).where(closed_reports.c.period == str(period))
    ).all()


class ClosedUnder(msgspec.Struct, frozen=True):
    """What a month's usage was worked out by. Its JSON report says so."""

    max_gap_seconds: int
    closed_at: str
    rules: int = 1  # format 1 knew no others, and did not write this key


def closed_under(connection: Connection, period: Period) -> ClosedUnder:
    return msgspec.json.decode(closed_body(connection, period, "json"), type=ClosedUnder)


def save_closing(
    connection: Connection, period: Period, lives_digest: str, bodies: Mapping[str, str]
) -> None:
    connection.execute(insert(closings).values(period=str(period), lives_digest=lives_digest))
    rows = [
        {"period": str(period), "format": output_format, "body": body, "checksum": checksum(body)}
        for output_format, body in bodies.items()
    ]
    connection.execute(insert(closed_reports), rows)


def changed_since(connection: Connection) -> int | None:
    since: int | None = connection.scalar(select(header.c.changed_since))
    return since


def mark_corrected(connection: Connection, lives_digests: Mapping[Period, str]) -> None:
    """Note that all that is known of the closed months has now been charged."""
    connection.execute(update(header).values(changed_since=None))
    for period, digest in lives_digests.items():
        connection.execute(
            update(closings).where(closings.c.period == str(period)).values(lives_digest=digest)
        )
