"""Opens ledgers of earlier formats by migrating them. No other package knows what those formats were."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from exporter.errors import InputError, OutdatedError
from exporter.ledger import schema
from exporter.ledger.database import Access, Database, format_of, is_outdated


@contextmanager
def open_ledger(location: str | None, access: Access) -> Iterator[Database]:
    """A writer migrates the ledger, and a reader a temporary copy of it."""
    with ExitStack() as stack:
        if access not in ("write", "create"):
            readable = stack.enter_context(readable_location(location))
            database = stack.enter_context(Database(readable, access))
        else:
            database = stack.enter_context(open_for_recording(location, access))
            finish(database)
        yield database


def open_for_recording(location: str | None, access: Access) -> Database:
    """It takes only the quick first step of a migration, after which usage can be recorded but not read."""
    try:
        return Database(location, access)
    except OutdatedError:
        from exporter.migrations.tables import upgrade  # Alembic takes a tenth of a second to import.

    with Database(location, access, as_stored=True) as database, database.alone() as connection:
        if (stored := format_of(connection)) < schema.FORMAT:  # Another process may have come first.
            upgrade(connection, stored, schema.FORMAT)
    return Database(location, access, as_stored=True)


def finish(database: Database) -> bool:
    """Complete a migration, however far it had come. Return whether there was one."""
    with database.reading() as connection:
        if not is_outdated(connection):
            return False
    from exporter.migrations.finishing import finish_migration

    finish_migration(database)
    return True


@contextmanager
def readable_location(location: str | None) -> Iterator[str | None]:
    """The same location, or that of a migrated copy of an older SQLite file."""
    with Database(location, "read_unchecked", as_stored=True) as source, ExitStack() as stack:
        with source.reading() as connection:
            driver: Any = connection.connection.driver_connection
            if not (is_outdated(connection) and isinstance(driver, sqlite3.Connection)):
                copy = None
            else:
                copy = (
                    stack.enter_context(tempfile.TemporaryDirectory(prefix="hypershift-exporter-"))
                    + "/copy.db"
                )
                try:
                    with closing(sqlite3.connect(copy)) as target:
                        driver.backup(target)
                except sqlite3.Error as error:
                    raise InputError(
                        f"the ledger {source.label} is from an earlier version, and a temporary copy to migrate "
                        f"cannot be made: {error}; `ledger migrate` migrates the ledger itself"
                    ) from None
        source.close()
        if copy:
            with open_for_recording(copy, "write") as database:
                finish(database)
        yield copy or location
