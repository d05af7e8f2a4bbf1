"""Find the YAML and JSON files of a dump: one file, a folder or an archive."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import structlog

from exporter.errors import InputError
from exporter.sources.dump import layout, packing
from exporter.sources.dump.packing import Allowance, Member, decompressed, unpacking_allowance

log = structlog.get_logger()

MAX_FILE_BYTES = 512 * 2**20
MAX_ARCHIVE_MEMBERS = 1_000_000


class DumpFile(NamedTuple):
    name: str  # for messages
    parts: tuple[str, ...]  # from the dump's root to the file; empty if the file is the root
    content: io.BufferedReader


def read_files(root: Path, read: Callable[[DumpFile], object]) -> None:
    """Call `read` for each file. Damage shows only while a file is read, so it is explained here."""
    with _explained(str(root)):
        if root.is_dir():
            seen: set[tuple[str, ...]] = set()
            for path in _walk(root):
                parts = path.relative_to(root).parts
                if _is_wanted(str(path), parts, seen) and not path.is_fifo():
                    _read_from_disk(path, parts, read)
        else:
            _read_from_disk(root, (), read)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (*packing.DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"cannot read {error.filename or name}: {error.strerror}") from None
        raise InputError(f"{name} is not a readable archive or compressed file: {error}") from None


def _walk(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := Path(folder).resolve()) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders.sort()
        yield from (Path(folder, name) for name in sorted(names))


def _is_wanted(name: str, parts: tuple[str, ...], seen: set[tuple[str, ...]]) -> bool:
    if layout.is_inner_archive(parts):
        log.warning("passing over an archive inside the dump; give it a --from of its own", file=name)
    if not layout.holds_documents(parts):
        return False
    seen.add(parts)
    plain = (*parts[:-1], layout.uncompressed_name(parts[-1]))
    return plain == parts or plain not in seen  # A compressed copy beside its original may be older.


def _read_from_disk(path: Path, parts: tuple[str, ...], read: Callable[[DumpFile], object]) -> None:
    name = str(path)
    with _explained(name), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size if file.seekable() else None
        allowance = unpacking_allowance(name, size)
        start, content = decompressed(file, name, allowance)
        if not parts and packing.is_tar(start):
            _read_archive(name, packing.tar_members(content), allowance, read)
        elif not parts and packing.is_zip(start):
            if size is None or not packing.is_zip(os.pread(file.fileno(), 4, 0)):
                raise InputError(f"{name} is a zip inside a pipe or a compressed file; save it as a .zip")
            _read_archive(name, packing.zip_members(file, allowance), allowance, read)
        else:
            _file_allowance(name).spend(size or 0)
            read(DumpFile(name, parts, _file_allowance(name).over(content)))


def _read_archive(
    archive: str, members: Iterator[Member], allowance: Allowance, read: Callable[[DumpFile], object]
) -> None:
    seen: set[tuple[str, ...]] = set()
    for count, member in enumerate(members):
        if count >= MAX_ARCHIVE_MEMBERS:
            raise InputError(f"{archive} has more than {MAX_ARCHIVE_MEMBERS} members")
        name, parts = f"{archive}:{member.path}", PurePosixPath(member.path).parts
        if member.open and parts and _is_wanted(name, parts, seen):
            _file_allowance(name).spend(member.size)
            with _explained(name):
                if content := member.open():
                    _, content = decompressed(content, name, allowance)
                    read(DumpFile(name, parts, _file_allowance(name).over(content)))
                elif (resource := layout.resource_at(parts)) is None or resource.kind:
                    raise InputError(f"{name} is a link; unpack the archive and name the folder")


def _file_allowance(name: str) -> Allowance:
    """The limit on one file's size. Spend a known size before reading; a pipe's shows only as it is read."""
    refusal = f"{name} is larger than {MAX_FILE_BYTES // 2**20} MiB; split it, for example by namespace"
    return Allowance(MAX_FILE_BYTES, refusal)
