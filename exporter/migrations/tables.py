"""Changes the tables from one format to the next. Each module `format_N` upgrades from the one before."""

import importlib
from typing import Any

from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import Column, Connection, update

from exporter.ledger import schema


def operations(connection: Connection) -> Operations:
    return Operations(MigrationContext.configure(connection))


def upgrade(connection: Connection, stored_format: int, wanted_format: int) -> None:
    """Run inside the caller's transaction, so that a crash leaves the old format whole."""
    for number in range(stored_format + 1, wanted_format + 1):
        importlib.import_module(f"{__package__}.format_{number}").upgrade(operations(connection))
    connection.execute(update(schema.header).values(format=wanted_format))


def columns(*, nullable: bool = False, **kinds: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=nullable, autoincrement=False) for name, kind in kinds.items()]
