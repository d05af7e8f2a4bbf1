"""Opening a ledger, and transactions on it."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, Protocol, Self

from sqlalchemy import ColumnElement, Connection, Engine, insert, inspect, literal_column, or_, select, update
from sqlalchemy.exc import DBAPIError

from exporter.errors import InputError
from exporter.ledger.store import schema
from exporter.ledger.store.errors import CorruptError
from exporter.ledger.store.sqlite import SQLiteFile

# "glance" reads without looking for damage first; "create" also writes.
Access = Literal["glance", "read", "write", "create"]


class Backend(Protocol):
    label: str  # safe to print

    def engine(self, *, write: bool, create: bool) -> Engine: ...
    def begin(self, connection: Connection, *, write: bool) -> None: ...
    def prepare_to_write(self, connection: Connection) -> None: ...
    def damage(self, connection: Connection, *, thorough: bool) -> list[str]: ...
    def translate(self, error: BaseException) -> InputError: ...


class Database:
    """An open ledger. Every failure of the database leaves it as an InputError that holds no password."""

    def __init__(self, location: str | None, access: Access) -> None:
        write, create = access in ("write", "create"), access == "create"
        self._backend = _backend(location, create)
        self.label = self._backend.label
        self._engine = self._backend.engine(write=write, create=create)
        try:
            self._open(access)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One consistent view, however long it is used."""
        with self._transaction(write=False) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Writers take turns, so what one reads stays true until it commits."""
        with self._transaction(write=True) as connection:
            # A newer exporter may have migrated the ledger since it was opened.
            self._refuse_newer(connection.execute(select(schema.header.c.format)).scalar_one())
            yield connection

    def damage(self) -> list[str]:
        """What the database's own check of every page finds."""
        with self.reading() as connection:
            return self._backend.damage(connection, thorough=True)

    def close(self) -> None:
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                self._backend.begin(connection, write=write)
                yield connection
        except DBAPIError as error:
            raise self._backend.translate(error.orig or error) from None

    def _open(self, access: Access) -> None:
        with self.reading() as connection:
            stored = self._stored_format(connection)
            if stored and access != "glance" and (damage := self._backend.damage(connection, thorough=False)):
                raise CorruptError(f"the ledger {self.label} is corrupt: {damage[0].splitlines()[-1]}")
        if stored is None and access != "create":
            raise InputError(f"{self.label} is empty, not a ledger; `serve` and `import` create one")
        if access in ("glance", "read"):
            if stored != schema.FORMAT:
                raise InputError(
                    f"the ledger {self.label} has format {stored}; a command that writes, "
                    f"such as `serve`, migrates it to {schema.FORMAT}"
                )
            return
        with self._engine.connect() as connection:
            self._backend.prepare_to_write(connection)
        if stored != schema.FORMAT:
            self._create_or_migrate()

    def _create_or_migrate(self) -> None:
        with self._transaction(write=True) as connection:
            stored = self._stored_format(connection)  # again: another process may have come first
            if stored is None:
                schema.metadata.create_all(connection, checkfirst=False)
                connection.execute(insert(schema.header).values(format=schema.FORMAT))
            elif stored < schema.FORMAT:
                from exporter.ledger.store import migrations

                migrations.upgrade(connection, stored)

    def _stored_format(self, connection: Connection) -> int | None:
        """None for an empty database."""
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


def among(column: ColumnElement[int], numbers: Iterable[int]) -> ColumnElement[bool]:
    """`IN`, with the numbers in the statement's text. Binding hundreds of them doubles a commit's cost."""
    return column.bool_op("IN")(literal_column(f"({','.join(f'{each:d}' for each in numbers) or 'NULL'})"))


def note_change(connection: Connection, since: int) -> None:
    """Have the closed months that time from `since` can affect checked for corrections."""
    column = schema.header.c.changed_since
    connection.execute(
        update(schema.header).where(or_(column.is_(None), column > since)).values(changed_since=since)
    )


def _backend(location: str | None, create: bool) -> Backend:
    if location is None:
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        path = state / "hypershift-exporter" / "ledger.db"
        if create:
            with suppress(OSError):  # opening says what is wrong
                path.parent.mkdir(parents=True, exist_ok=True)
        return SQLiteFile(path)
    if url := re.fullmatch(r"postgres(?:ql)?(?:\+\w+)?://(.*)", location.strip(), re.IGNORECASE | re.DOTALL):
        from exporter.ledger.store.postgres import PostgresServer

        return PostgresServer(url[1])
    # Not quoted, and never made into a file name: it may hold a password.
    if re.search(r":/|:.*@|password\s*=", location):
        raise InputError("--ledger takes the path of a SQLite file or a URL that starts with postgresql://")
    return SQLiteFile(Path(os.path.expanduser(location)))  # noqa: PTH111 (Path raises on an unknown user)
