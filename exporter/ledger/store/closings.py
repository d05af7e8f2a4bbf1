"""Closed months, stored as they were printed."""

import hashlib
from collections.abc import Mapping

import msgspec
from sqlalchemy import Connection, insert, select, update

from exporter.ledger.rules.period import Period
from exporter.ledger.rules.report import Report
from exporter.ledger.store.errors import CorruptError
from exporter.ledger.store.schema import closed_reports, closings, header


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


def closed_report(connection: Connection, period: Period) -> Report:
    return msgspec.json.decode(closed_body(connection, period, "json"), type=Report)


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
