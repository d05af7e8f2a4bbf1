"""Make a dump's folder or archive. Nothing is overwritten, and it cannot pass for complete before it is."""

import contextlib
import os
import shutil
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec

from exporter.errors import InputError
from exporter.sources.dump.contents import Dump, write_notes
from exporter.sources.dump.packing import ARCHIVE_SUFFIXES, TAR_SUFFIXES

_NOTE = "dump.json"


@contextlib.contextmanager
def new_dump(
    path: Path, resource_annotation: str | None, allocation_labels: tuple[str, ...] = ()
) -> Iterator[Path]:
    """Yield a folder to write the dump into. If the block fails, nothing is left behind."""
    suffix = next((known for known in ARCHIVE_SUFFIXES if path.name.lower().endswith(known)), None)
    note = Dump(
        finished=False,
        taken_at=int(time.time()),
        resource_annotation=resource_annotation,
        allocation_labels=allocation_labels,
    )
    try:
        with _new_archive(path, suffix) if suffix else _new_folder(path) as folder:
            write_notes(folder / _NOTE, [note])
            yield folder
            finished = folder / f"{_NOTE}.new"
            write_notes(finished, [msgspec.structs.replace(note, finished=True)])
            finished.replace(folder / _NOTE)
    except FileExistsError:
        raise InputError(
            f"{path} exists already, and a dump overwrites nothing; choose another name"
        ) from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextlib.contextmanager
def _new_folder(path: Path) -> Iterator[Path]:
    path.mkdir(mode=0o700)
    try:
        yield path
    except BaseException:
        _remove(path)
        raise


@contextlib.contextmanager
def _new_archive(path: Path, suffix: str) -> Iterator[Path]:
    """Yield a folder that is then packed into `path`. Meanwhile an empty file reserves that name."""
    path.touch(mode=0o600, exist_ok=False)
    try:
        with tempfile.TemporaryDirectory(prefix=f"{path.name}.unfinished-", dir=path.parent) as scratch:
            with _new_folder(Path(scratch, "dump")) as folder:
                yield folder
            packed = Path(scratch, "packed")
            packed.touch(mode=0o600)
            with packed.open("wb") as file:
                _pack(folder, file, suffix)
                file.flush()
                os.fsync(file.fileno())
            packed.replace(path)
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def _remove(folder: Path) -> None:
    """Delete the folder, and its note last, so that what a second interruption leaves is still marked unfinished."""
    with contextlib.suppress(OSError):
        for entry in sorted(folder.iterdir(), key=lambda entry: entry.name == _NOTE):
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        folder.rmdir()


def _pack(folder: Path, file: IO[bytes], suffix: str) -> None:
    members = {path: path.relative_to(folder.parent) for path in sorted(folder.rglob("*.json"))}
    if suffix == ".zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped:
            for path, name in members.items():
                zipped.write(path, name)
        return
    compression = TAR_SUFFIXES[suffix]
    with (
        compression.open(file, "wb") if compression else contextlib.nullcontext(file) as stream,
        tarfile.open(fileobj=stream, mode="w|") as archive,
    ):
        for path, name in members.items():
            archive.add(path, name)
