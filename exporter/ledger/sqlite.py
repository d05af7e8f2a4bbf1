"""What is particular to a ledger in a SQLite file."""

import os
import sqlite3
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Column, Connection, Engine, QueuePool, create_engine

from exporter.errors import CorruptError, InputError, NoLedgerError, UnavailableError
from exporter.ledger import schema

# Longer than a merge holds the write lock for a large month.
_LOCK_WAIT_SECONDS = 60
# Checking every page of a larger file would slow each start. `ledger verify` does it.
_FULL_CHECK_BYTES = 8 * 2**20
_PASSING = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR}
_NO_ROOM_FOR_INDEX = {sqlite3.SQLITE_IOERR_SHMSIZE, sqlite3.SQLITE_IOERR_SHMOPEN}


class SQLiteFile:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._inode: int | None = None
        self.label = str(path)

    def engine(self, *, write: bool, create: bool) -> Engine:
        try:
            self._check_path(write=write, create=create)
        except OSError as error:
            raise InputError(f"cannot open the ledger {self.label}: {error.strerror}") from None
        mode = "rwc" if create else "rw" if write else "ro"
        # Reading in WAL mode needs two files beside the ledger, which a read-only folder cannot take.
        if not (write or os.access(self._path.parent, os.W_OK) or Path(f"{self._path}-wal").exists()):
            mode += "&immutable=1"

        return create_engine("sqlite://", creator=partial(self._connect, mode), poolclass=QueuePool)

    def _connect(self, mode: str) -> sqlite3.Connection:
        connection = self._open(mode)
        try:
            connection.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            connection.close()
            if mode != "ro" or error.sqlite_errorcode not in _NO_ROOM_FOR_INDEX:
                raise
            # With the file to itself, SQLite keeps the log's index in memory. On a full volume nobody can write anyway.
            connection = self._open("rw")
            connection.executescript("PRAGMA locking_mode=EXCLUSIVE; PRAGMA query_only=ON")
        return connection

    def _open(self, mode: str) -> sqlite3.Connection:
        return sqlite3.connect(
            f"{self._path.as_uri()}?mode={mode}",
            uri=True,
            timeout=_LOCK_WAIT_SECONDS,
            isolation_level=None,  # `begin` says which kind of transaction
            check_same_thread=False,
        )

    def _check_path(self, *, write: bool, create: bool) -> None:
        if not self._path.exists():
            if not create:
                raise NoLedgerError(f"there is no ledger at {self.label}; `serve` and `import` create one")
        elif not self._path.is_file():
            raise InputError(f"{self.label} is not a file, so it is no ledger")
        elif self._path.stat().st_size == 1:  # SQLite would take a file of one byte for an empty database.
            raise InputError(f"{self.label} is not a ledger")
        elif write and not os.access(self._path, os.W_OK):
            raise InputError(f"the ledger {self.label} is not writable")
        if write and not os.access(self._path.parent, os.W_OK):
            raise InputError(f"the folder of the ledger {self.label} does not exist or is not writable")

    def begin(self, connection: Connection, locks: Sequence[str]) -> None:
        # SQLite would go on writing to a deleted file without complaint.
        inode = self._path.stat().st_ino if self._path.exists() else None
        if self._inode not in (None, inode):
            raise UnavailableError(f"the ledger {self.label} was removed or replaced while in use")
        self._inode = inode
        connection.exec_driver_sql("BEGIN IMMEDIATE" if locks else "BEGIN")

    def prepare_to_write(self, connection: Connection) -> None:
        """Turn on WAL mode, in which a long report does not block the recorder."""
        for _ in range(50):
            try:
                connection.connection.cursor().execute("PRAGMA journal_mode=WAL").fetchall()
            except sqlite3.Error as error:
                failure = self.translate(error)
                # SQLite does not wait for this lock, which two first starts can both want.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    break
                time.sleep(0.1)
            else:
                return
        raise failure

    def load(
        self, connection: Connection, columns: Sequence[Column[Any]], rows: Sequence[Sequence[Any]]
    ) -> None:
        names, marks = ",".join(column.name for column in columns), ",".join("?" * len(columns))
        statement = f"INSERT INTO {columns[0].table.name} ({names}) VALUES ({marks})"
        connection.exec_driver_sql(statement, list(map(tuple, rows)))

    def damage(self, connection: Connection, depth: str) -> list[str]:
        if depth == "indexes":
            checks = ["integrity_check"]
        elif depth == "pages" or self._path.stat().st_size <= _FULL_CHECK_BYTES:
            checks = ["quick_check"]
        else:
            checks = [f"quick_check({table.name})" for table in (schema.objects, schema.closings)]
        found = [line for check in checks for (line,) in connection.exec_driver_sql(f"PRAGMA {check}")]
        return [line for line in found if line != "ok"]

    def identity(self, connection: Connection) -> object:
        return self._path.resolve()

    def translate(self, error: BaseException) -> InputError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            return InputError(f"{self.label} is not a ledger: {error}")
        if code == sqlite3.SQLITE_CORRUPT:
            return CorruptError(f"the ledger {self.label} is corrupt: {error}")
        kind = UnavailableError if code in _PASSING else InputError
        return kind(f"cannot use the ledger {self.label}: {error}")
