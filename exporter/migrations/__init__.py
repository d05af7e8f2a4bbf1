"""Opens ledgers of earlier formats by migrating them. No other package knows what those formats were."""

import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from sqlalchemy import Connection, func, select

from exporter.errors import InputError, OutdatedError
from exporter.ledger import schema
from exporter.ledger.database import Access, Database, format_of, is_outdated
from exporter.metering.observations import IMPORTED_UID
from exporter.model.spans import DAY


@contextmanager
def open_ledger(location: str | None, access: Access) -> Iterator[Database]:
    """Open a ledger of any format.

    A reader migrates a temporary copy. A writer migrates the ledger, unless that would lock an exporter out.
    """
    with ExitStack() as stack:
        if access in ("write", "create"):
            database = stack.enter_context(open_for_recording(location, access, unless_in_use=True))
            finish(database)
        else:
            database = stack.enter_context(Database(stack.enter_context(readable_location(location)), access))
        yield database


def open_for_recording(location: str | None, access: Access, *, unless_in_use: bool = False) -> Database:
    """Open a ledger after only the quick first step of a migration. Usage can then be recorded but not read."""
    try:
        return Database(location, access)
    except OutdatedError:
        from exporter.migrations.tables import upgrade  # Alembic takes a tenth of a second to import.

    with Database(location, access, as_stored=True) as database, database.alone() as connection:
        if (stored := format_of(connection)) < schema.FORMAT:  # Another process may have come first.
            if unless_in_use and _last_recorded_at(connection) > time.time() - DAY:
                raise OutdatedError(
                    f"an exporter of an earlier version records into the ledger {database.label}, and could not "
                    "go on if it were migrated; upgrade `serve` first, or stop it and run `ledger migrate`"
                )
            upgrade(connection, stored, schema.FORMAT)
    return Database(location, access, as_stored=True)


def _last_recorded_at(connection: Connection) -> int:
    objects = schema.objects.c
    return connection.scalar(select(func.max(objects.last_seen_at)).where(objects.uid != IMPORTED_UID)) or 0


def finish(database: Database, tell: Callable[[str], None] = lambda _progress: None) -> bool:
    """Complete a migration, however far it had come. Return whether there was one."""
    with database.reading() as connection:
        if not is_outdated(connection):
            return False
    from exporter.migrations.finishing import finish_migration

    finish_migration(database, tell)
    return True


@contextmanager
def readable_location(location: str | None) -> Iterator[str | None]:
    """The same location, or that of a migrated copy of an older SQLite file."""
    with ExitStack() as stack:
        with Database(location, "read_unchecked", as_stored=True) as source, source.reading() as connection:
            driver: Any = connection.connection.driver_connection
            if is_copied := is_outdated(connection) and isinstance(driver, sqlite3.Connection):
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hypershift-exporter-"))
                location = f"{folder}/copy.db"
                try:
                    with closing(sqlite3.connect(location)) as target:
                        driver.backup(target)
                except sqlite3.Error as error:
                    raise InputError(
                        f"the ledger {source.label} is from an earlier version, and a temporary copy to migrate "
                        f"cannot be made: {error}; `ledger migrate` migrates the ledger itself"
                    ) from None
        if is_copied:
            with open_for_recording(location, "write") as database:
                finish(database)
        yield location
