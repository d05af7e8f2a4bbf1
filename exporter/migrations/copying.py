"""Copies a ledger row for row, as of one moment, while it is in use."""

import hashlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from attrs import define, evolve, frozen
from sqlalchemy import Column, Connection, MetaData, delete, func, select

from exporter.errors import CorruptError, InputError
from exporter.ledger import schema
from exporter.ledger.database import (
    Database,
    Rows,
    create_tables,
    file_at,
    format_of,
    is_outdated,
)
from exporter.migrations.tables import upgrade
from exporter.progress import tracked

_ROWS_AT_ONCE = 10_000


@frozen
class Copied:
    label: str  # of the target
    rows: int
    closed_months: int


@define
class _Fingerprint:
    """A digest of rows that ignores their order, since two databases can sort text differently."""

    rows: int = 0
    digest: int = 0

    def add(self, rows: Rows) -> None:
        self.rows += len(rows)
        encoded = map(msgspec.msgpack.encode, rows)
        self.digest += sum(int.from_bytes(hashlib.blake2s(row).digest()) for row in encoded)


def backup_file(destination: str) -> Path:
    file = file_at(destination)
    if file is None:
        raise InputError("a backup is a SQLite file; `ledger copy` copies a ledger into PostgreSQL")
    return file


def back_up(source: Database, destination: str) -> None:
    if os.path.lexists(file := backup_file(destination)):
        raise InputError(f"{file} exists; a backup never replaces a file")
    copy_ledger(source, destination)


def copy_ledger(source: Database, location: str) -> Copied:
    """Copy the ledger in the format that it has. The copy appears whole or not at all."""
    file = file_at(location)
    if file is None or os.path.lexists(file):
        return _fill(source, location)
    with _draft_of(file) as draft:
        return evolve(_fill(source, str(draft)), label=str(file))


@contextmanager
def _draft_of(file: Path) -> Iterator[Path]:
    try:
        # SQLite would replay the log of an earlier ledger into the new file.
        if (log := Path(f"{file}-wal")).exists() and log.stat().st_size:
            raise InputError(f"{log} is left from another ledger; move it away, or choose another name")
        with tempfile.TemporaryDirectory(dir=file.absolute().parent, prefix=".copy-") as folder:
            draft = Path(folder) / file.name
            yield draft
            if os.path.lexists(file):
                raise InputError(f"{file} appeared while it was being copied, and is left as it is")
            draft.rename(file)
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None


def _fill(source: Database, location: str) -> Copied:
    with Database(location, "create", as_stored=True) as target, source.reading() as reader:
        with target.alone() as writer:
            _refuse_unless_empty(target, writer)
            if is_outdated(reader):
                upgrade(writer, 0, format_of(reader))
            else:
                create_tables(writer)
            writer.execute(delete(schema.header))
            tables = tracked(_reflected(writer).sorted_tables, "Copying tables")
            rows = sum(_copy_table(reader, target, writer, list(table.columns)) for table in tables)
            closed = writer.scalar(select(func.count()).select_from(schema.closings)) or 0
        target.prepare_to_write()
        return Copied(target.label, rows - 1, closed)


def _reflected(connection: Connection) -> MetaData:
    tables = MetaData()
    tables.reflect(connection)
    return tables


def _refuse_unless_empty(target: Database, writer: Connection) -> None:
    """Refuse a target that holds data, and drop the tables of an empty one, whatever its format."""
    tables = _reflected(writer)
    for name, table in tables.tables.items():
        if name != schema.header.name and writer.scalar(select(1).select_from(table).limit(1)):
            raise InputError(f"the ledger {target.label} is not empty; --merge adds to it")
    tables.drop_all(writer)


def _copy_table(
    reader: Connection, target: Database, writer: Connection, columns: Sequence[Column[Any]]
) -> int:
    original, copy = _Fingerprint(), _Fingerprint()
    for rows in _batches(reader, columns):
        original.add(rows)
        target.load(writer, columns, rows)
    for rows in _batches(writer, columns):
        copy.add(rows)
    if copy != original:
        raise CorruptError(
            f"the table {columns[0].table.name!r} reads back from {target.label} unlike its original, "
            "so nothing was copied"
        )
    return copy.rows


def _batches(connection: Connection, columns: Sequence[Column[Any]]) -> Iterator[Rows]:
    table = columns[0].table
    # One row of a closed month can be a whole report.
    at_once = {"closed_reports": 1, "closed_texts": 100}.get(table.name, _ROWS_AT_ONCE)
    ordered = select(*columns).order_by(*table.primary_key).execution_options(yield_per=at_once)
    with connection.execute(ordered) as result:
        for rows in result.partitions():
            yield list(map(tuple, rows))
