"""What a scheduled backup needs besides the copy: a check, a dated name, and room for the next."""

import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import update

from exporter.errors import CorruptError, InputError
from exporter.invoicing.verify import find_faults
from exporter.ledger import schema
from exporter.ledger.database import Database, created_at, format_of, is_outdated

_DATE_FORMAT, _DATE_PATTERN = "%Y%m%dT%H%M%SZ", f"{'[0-9]' * 8}T{'[0-9]' * 6}Z"


def dated_file(source: Database, folder: Path) -> Path:
    """Name a new backup. The name ends in the ledger's creation time, so that a lost ledger's backups are kept."""
    with source.reading() as connection:
        begun = created_at(connection) if format_of(connection) == schema.FORMAT else 0
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {folder} as a folder of backups: {error.strerror}") from None
    while (
        file := folder / f"ledger-{time.strftime(_DATE_FORMAT, time.gmtime(time.time()))}-{begun:x}.db"
    ).exists():
        time.sleep(0.2)
    return file


def delete_older(newest: Path, keep: int) -> int:
    """Keep only the latest `keep` files that `dated_file` named for this ledger. Return how many were deleted."""
    alike = newest.parent.glob(f"ledger-{_DATE_PATTERN}-{newest.name.rpartition('-')[2]}")
    surplus = sorted((file for file in alike if file != newest), reverse=True)[keep - 1 :]
    try:
        for file in surplus:
            for suffix in ("", "-wal", "-shm"):  # A reader leaves the last two.
                Path(f"{file}{suffix}").unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{newest} was written, but {error.filename} cannot be deleted: {error.strerror}"
        ) from None
    return len(surplus)


def first_fault(backup: Path, now: int) -> str | None:
    """Check a backup, and return its first fault. An earlier format has no checksums, and so always passes."""
    try:
        with Database(str(backup), "write", as_stored=True) as copy:  # A writer leaves no files beside it.
            with copy.reading() as connection:
                if is_outdated(connection):
                    return None
            with closing(find_faults(copy, now)) as faults:
                return next(faults, None)
    except CorruptError as error:
        return str(error)


def record_backup(source: Database, location: str | None, moment: int) -> None:
    """Note the time of a backup in the ledger, unless its format is too old to have a place for it."""
    with source.reading() as connection:
        if format_of(connection) < schema.FORMAT:
            return
    source.close()  # On a full volume the source locks the file, and the write would wait for it.
    with Database(location, "write", as_stored=True) as database, database.writing() as connection:
        connection.execute(update(schema.header).values(backed_up_at=moment))
