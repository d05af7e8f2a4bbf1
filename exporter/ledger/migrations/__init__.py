"""One module for each format, `format_N`, which upgrades from the one before. Imported only to migrate."""

import importlib
from typing import Any

from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import Column, Connection, update

from exporter.ledger import schema


def upgrade(connection: Connection, stored_format: int, wanted_format: int) -> None:
    """Run inside the caller's transaction, so that a crash leaves the old format whole."""
    operations = Operations(MigrationContext.configure(connection))
    for number in range(stored_format + 1, wanted_format + 1):
        importlib.import_module(f"{__name__}.format_{number}").upgrade(operations)
    connection.execute(update(schema.header).values(format=wanted_format))


def columns(*, nullable: bool = False, **kinds: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=nullable, autoincrement=False) for name, kind in kinds.items()]
