"""Opening a ledger, and transactions on it."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, Protocol, Self, get_args

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Engine,
    event,
    insert,
    inspect,
    literal,
    select,
)
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError
from sqlalchemy.types import UserDefinedType

from exporter.errors import CorruptError, InputError, NoLedgerError, OutdatedError
from exporter.ledger import schema
from exporter.ledger.sqlite import SQLiteFile

# "read_unchecked" does not look for damage first, and "create" also writes.
Access = Literal["read_unchecked", "read", "write", "create"]
# Writers of one kind take turns. Where the database allows, no kind waits for another.
Lock = Literal["bills", "showback", "delivery"]
Rows = Sequence[Sequence[Any]]
Depth = Literal["glance", "pages", "indexes"]


class Backend(Protocol):
    label: str  # safe to print

    def engine(self, *, write: bool, create: bool) -> Engine: ...
    def begin(self, connection: Connection, locks: Sequence[Lock]) -> None: ...
    def prepare_to_write(self, connection: Connection) -> None: ...
    def load(self, connection: Connection, columns: Sequence[Column[Any]], rows: Rows) -> None: ...
    def damage(self, connection: Connection, depth: Depth) -> list[str]: ...
    def identity(self, connection: Connection) -> object: ...
    def translate(self, error: BaseException) -> InputError: ...


class Database:
    """An open ledger. Every failure of the database is raised as an InputError that holds no password."""

    def __init__(self, location: str | None, access: Access, *, as_stored: bool = False) -> None:
        """Open a ledger. With `as_stored`, an outdated one is accepted and no tables are created."""
        write, create = access in ("write", "create"), access == "create"
        self._backend = _backend(location, create)
        self.label = self._backend.label
        self._engine = self._backend.engine(write=write, create=create)
        # Translated where it arises, an error names the right ledger also while two are open.
        event.listen(self._engine, "handle_error", self._translate)
        try:
            self.is_new = self._check(access) is None
            if write and not (self.is_new and as_stored):
                self.prepare_to_write()
            if not as_stored:
                self._require_current()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A transaction that sees one consistent view, however long it lasts."""
        with self._transaction(()) as connection:
            yield connection

    @contextmanager
    def writing(self, *locks: Lock) -> Iterator[Connection]:
        """A transaction under `locks`, by default that of bills, so what it reads stays true until it commits."""
        with self._transaction(locks or ["bills"]) as connection:
            # A newer exporter may have migrated the ledger since it was opened.
            self._refuse_newer(format_of(connection))
            yield connection

    def alone(self) -> AbstractContextManager[Connection]:
        """A transaction that keeps every other writer waiting, to change the tables themselves."""
        return self._transaction(get_args(Lock))

    def prepare_to_write(self) -> None:
        with self._engine.connect() as connection:
            self._backend.prepare_to_write(connection)

    def load(self, connection: Connection, columns: Sequence[Column[Any]], rows: Rows) -> None:
        """Add rows to the columns' table, in the database's quickest way."""
        if rows:
            self._backend.load(connection, columns, rows)

    def damage(self, depth: Depth) -> list[str]:
        """The faults that the database's own check finds."""
        with self.reading() as connection:
            return self._backend.damage(connection, depth)

    def identity(self) -> object:
        """A value that is equal for one ledger, however its location was spelled."""
        with self.reading() as connection:
            return self._backend.identity(connection)

    def close(self) -> None:
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _transaction(self, locks: Sequence[Lock]) -> Iterator[Connection]:
        """Begin a transaction, which only reads if it takes no lock."""
        with self._engine.begin() as connection:
            self._backend.begin(connection, locks)
            yield connection

    def _translate(self, failure: ExceptionContext) -> InputError | None:
        is_of_database = isinstance(failure.sqlalchemy_exception, DBAPIError)
        return self._backend.translate(failure.original_exception) if is_of_database else None

    def _check(self, access: Access) -> int | None:
        """Return the stored format, or None for an empty database. Raise if the ledger cannot be used."""
        with self.reading() as connection:
            stored = self.stored_format(connection)
            if (
                stored
                and access != "read_unchecked"
                and (damage := self._backend.damage(connection, "glance"))
            ):
                raise CorruptError(f"the ledger {self.label} is corrupt: {damage[0].splitlines()[-1]}")
        if stored is None and access != "create":
            raise NoLedgerError(f"{self.label} is empty, not a ledger; `serve` and `import` create one")
        return stored

    def _require_current(self) -> None:
        if self.is_new:
            with self.alone() as connection:
                if not self.stored_format(connection):  # Another process may have come first.
                    create_tables(connection)
        with self.reading() as connection:
            if format_of(connection) < schema.FORMAT:
                raise OutdatedError(
                    f"the ledger {self.label} is from an earlier version; `serve` or `ledger migrate` migrates it"
                )
            if progress := migration_progress(connection):
                raise OutdatedError(
                    f"the ledger {self.label} is being migrated ({progress}), and can be read when `serve` or "
                    "`ledger migrate` has finished that"
                )

    def stored_format(self, connection: Connection) -> int | None:
        """The ledger's format, or None for an empty database."""
        tables = set(inspect(connection).get_table_names())
        if not tables:
            return None
        if schema.header.name not in tables:
            raise InputError(f"{self.label} is not a ledger: it holds other tables, such as {min(tables)!r}")
        formats = connection.scalars(select(schema.header.c.format)).all()
        if len(formats) != 1:
            raise CorruptError(f"the ledger {self.label} is corrupt: it does not state its format")
        stored: int = formats[0]
        self._refuse_newer(stored)
        if stored == schema.FORMAT and (missing := schema.metadata.tables.keys() - tables):
            raise CorruptError(f"the ledger {self.label} is corrupt: it lacks the table {min(missing)!r}")
        return stored

    def _refuse_newer(self, stored: int) -> None:
        if stored > schema.FORMAT:
            raise InputError(
                f"the ledger {self.label} has format {stored}, from a newer version of hypershift-exporter; "
                f"this one reads up to format {schema.FORMAT}"
            )


Opener = Callable[[str | None, Access], Database]


def format_of(connection: Connection) -> int:
    stored: int = connection.execute(select(schema.header.c.format)).scalar_one()
    return stored


def create_tables(connection: Connection) -> None:
    schema.metadata.create_all(connection, checkfirst=False)
    connection.execute(insert(schema.header).values(format=schema.FORMAT, created_at=int(time.time())))


def is_outdated(connection: Connection) -> bool:
    return format_of(connection) < schema.FORMAT or bool(migration_progress(connection))


def migration_progress(connection: Connection) -> str | None:
    progress: str | None = connection.scalar(select(schema.header.c.migrating))
    return progress


def created_at(connection: Connection) -> int:
    """When the ledger was begun. A copy keeps the time of its original."""
    moment: int = connection.execute(select(schema.header.c.created_at)).scalar_one()
    return moment


def backed_up_at(connection: Connection) -> int | None:
    """The moment that the last good backup shows."""
    moment: int | None = connection.scalar(select(schema.header.c.backed_up_at))
    return moment


class _Numbers(UserDefinedType[tuple[int, ...]]):
    cache_ok = True

    def literal_processor(self, dialect: object) -> Callable[[tuple[int, ...]], str]:
        return lambda numbers: f"({','.join(['%d'] * len(numbers)) % numbers or 'NULL'})"


def among(column: ColumnElement[int], numbers: Iterable[int]) -> ColumnElement[bool]:
    """`IN`, with the numbers put into the compiled statement. Binding hundreds of them doubles a commit's cost."""
    return column.bool_op("IN")(literal(tuple(numbers), _Numbers(), literal_execute=True))


def _backend(location: str | None, create: bool) -> Backend:
    if location is None:
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        path = state / "hypershift-exporter" / "ledger.db"
        if create:
            with suppress(OSError):  # Opening the ledger will say what is wrong.
                path.parent.mkdir(parents=True, exist_ok=True)
        return SQLiteFile(path)
    if file := file_at(location):
        return SQLiteFile(file)
    from exporter.ledger.postgres import PostgresServer

    return PostgresServer(location.strip().partition("://")[2])


def public_location(location: str | None) -> str:
    """The location as it may be shown: valid from any folder, and without user or password."""
    backend = _backend(location, create=False)
    return os.path.abspath(backend.label) if isinstance(backend, SQLiteFile) else backend.label  # noqa: PTH100


def file_at(location: str) -> Path | None:
    """The path of a SQLite ledger, or None for a PostgreSQL URL."""
    if re.match(r"postgres(?:ql)?(?:\+\w+)?://", location.strip(), re.IGNORECASE):
        return None
    # Not quoted, and never made into a file name: it may hold a password.
    if re.search(r":/|:.*@|password\s*=", location):
        raise InputError("a ledger is the path of a SQLite file or a URL that starts with postgresql://")
    return Path(os.path.expanduser(location))  # noqa: PTH111 (Path raises on an unknown user)
