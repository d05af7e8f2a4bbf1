"""Repairs the record by appending to it."""

from attrs import asdict, evolve, frozen
from sqlalchemy import Connection, func, insert, select

from exporter.errors import InputError
from exporter.ledger.rules.life import Amendment, Life, life_of
from exporter.ledger.rules.spans import FOREVER
from exporter.ledger.store.database import note_change
from exporter.ledger.store.reading import Records
from exporter.ledger.store.schema import amendments
from exporter.model.times import format_time


@frozen
class Amended:
    amendment: Amendment
    life: Life  # with the amendment applied


def amend(connection: Connection, reference: str, draft: Amendment) -> Amended:
    """Append `draft`, whose `id` and `cluster_id` are filled in here."""
    start, end = draft.start_at, FOREVER if draft.end_at is None else draft.end_at
    if start >= end:
        raise InputError(f"--start must be before the end, {format_time(end)}")
    if draft.kind != "account" and start > draft.made_at:
        raise InputError(f"--start {format_time(start)} is in the future")
    records = Records(connection)
    cluster_id = records.find(reference, start, end)
    last_id = connection.scalar(select(func.max(amendments.c.id))) or 0
    amendment = evolve(draft, id=last_id + 1, cluster_id=cluster_id)

    life = life_of(records.incarnations[cluster_id], [*records.amendments[cluster_id], amendment])
    ends_life = draft.kind == "ended" and draft.end_at is None
    if start < life.start if ends_life else end <= life.start:
        raise InputError(f"{life.namespace}/{life.name} was not created until {format_time(life.start)}")
    if start >= life.end and not ends_life:
        raise InputError(
            f"{life.namespace}/{life.name} ended at {format_time(life.end)}; "
            "if it lived longer, first give its real end with --ended"
        )
    connection.execute(insert(amendments).values(asdict(amendment)))
    note_change(connection, start)
    return Amended(amendment, life)
