"""Copies a ledger, while it is in use, into a new SQLite file."""

import os
import tempfile
from pathlib import Path

from sqlalchemy import delete, insert, select
from sqlalchemy.dialects import sqlite

from exporter.errors import InputError
from exporter.ledger.store import schema
from exporter.ledger.store.database import Database

_ROWS_AT_ONCE = 10_000


def back_up(source: Database, destination: Path) -> None:
    """The file appears whole or not at all, and never replaces another."""
    if os.path.lexists(destination):
        raise InputError(f"{destination} exists; a backup never replaces a file")
    try:
        with tempfile.TemporaryDirectory(dir=destination.absolute().parent, prefix=".backup-") as folder:
            draft = Path(folder) / "ledger.db"
            with Database(str(draft), "create") as copy:
                _copy_tables(source, copy)
            # Closing moves the log into the file, and says nothing if that fails for lack of space.
            if Path(f"{draft}-wal").exists():
                raise InputError(f"cannot finish writing {destination}; is the disk full?")
            draft.rename(destination)
    except OSError as error:
        raise InputError(f"cannot write {destination}: {error.strerror}") from None


def _copy_tables(source: Database, copy: Database) -> None:
    with source.reading() as reader:
        for table in schema.metadata.sorted_tables:
            # A row of `closed_reports` is a whole report.
            at_once = 1 if table is schema.closed_reports else _ROWS_AT_ONCE
            ordered = select(table).order_by(*table.primary_key).execution_options(yield_per=at_once)
            statement = str(insert(table).compile(dialect=sqlite.dialect()))
            for rows in reader.execute(ordered).partitions():
                with copy.writing() as writer:
                    if table is schema.header:
                        writer.execute(delete(table))
                    writer.exec_driver_sql(statement, list(map(tuple, rows)))
