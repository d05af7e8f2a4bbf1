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
from sqlalchemy import Column, Connection, Table, select, update

from exporter.errors import InputError
from exporter.ledger import changes, closings, schema
from exporter.ledger.database import Database, Rows, created_at, file_at, format_of
from exporter.ledger.errors import CorruptError
from exporter.ledger.later_accounts import later_accounts, note_later_accounts
from exporter.progress import tracked

_ROWS_AT_ONCE = 10_000


@frozen
class Copied:
    label: str  # of the target
    rows: int
    closed_months: int


@define
class _Fingerprint:
    """Of rows in any order, since two databases can sort text differently."""

    rows: int = 0
    digest: int = 0

    def add(self, rows: Rows) -> None:
        self.rows += len(rows)
        encoded = map(msgspec.msgpack.encode, rows)
        self.digest += sum(int.from_bytes(hashlib.blake2s(row).digest()) for row in encoded)


def back_up(source: Database, destination: str) -> None:
    file = file_at(destination)
    if file is None:
        raise InputError("a backup is a SQLite file; `ledger copy` copies a ledger into PostgreSQL")
    if os.path.lexists(file):
        raise InputError(f"{file} exists; a backup never replaces a file")
    copy_ledger(source, destination)


def copy_ledger(source: Database, location: str) -> Copied:
    """The copy appears whole or not at all, and keeps the format of its original if it can."""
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
    with Database(location, "create", upgrade=False) as target, source.reading() as reader:
        stored_format = format_of(reader)
        with target.upgrading(stored_format) as writer:
            if any(
                writer.scalar(select(1).select_from(each).limit(1)) for each in _tables(format_of(writer))
            ):
                raise InputError(f"the ledger {target.label} is not empty; --merge adds to it")
            # A later format only adds tables and columns, so an empty ledger of one can take these rows too.
            rows = sum(
                _copy_table(reader, target, writer, schema.columns_of(table, stored_format))
                for table in tracked(_tables(stored_format), "Copying tables")
            )
            writer.execute(update(schema.header).values(changed_since=changes.format_1_mark(reader)))
            if stored_format > 2:
                writer.execute(update(schema.header).values(created_at=created_at(reader)))
            if stored_format == 1 < format_of(writer):
                note_later_accounts(writer, later_accounts(reader))
            return Copied(target.label, rows, len(closings.closed_periods(writer)))


def _tables(stored_format: int) -> list[Table]:
    return [table for table in schema.tables_of(stored_format) if table is not schema.header]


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
    at_once = {schema.format_1_reports: 1, schema.closed_texts: 100}.get(table, _ROWS_AT_ONCE)
    ordered = select(*columns).order_by(*table.primary_key).execution_options(yield_per=at_once)
    with connection.execute(ordered) as result:
        for rows in result.partitions():
            yield list(map(tuple, rows))
