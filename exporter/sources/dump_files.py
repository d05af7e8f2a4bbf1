"""Find the YAML and JSON files of a dump: one file, a folder or an archive."""

import gzip
import os
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from exporter.errors import InputError

MAX_FILE_BYTES = 512 * 2**20
MAX_ARCHIVE_BYTES = 16 * 2**30
MAX_ARCHIVE_MEMBERS = 1_000_000
# Logs and YAML shrink ten to fifty times; only a bomb comes near gzip's limit of a thousand.
MAX_EXPANSION = 300
_EXPANSION_ALWAYS_ALLOWED = 64 * 2**20

_SUFFIXES = (".yaml", ".yml", ".json")
_OTHER_CLUSTERS = "external-infra-clusters"
_GZIP_MAGIC = b"\x1f\x8b"


class DumpFile(NamedTuple):
    name: str  # for messages
    folders: tuple[str, ...]  # between the dump's root and the file
    content: bytes


def dump_files(root: Path) -> Iterator[DumpFile]:
    try:
        if root.is_dir():
            yield from _folder(root)
            return
        with root.open("rb") as file:
            if file.peek(2).startswith(_GZIP_MAGIC):
                yield from _archive(root, file)
            else:
                yield DumpFile(str(root), (), _read(file, str(root)))
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{root} is not a readable .tar.gz: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {error.filename or root}: {error.strerror}") from None


def _wanted(parts: tuple[str, ...]) -> bool:
    # macOS adds a binary `._NAME` for each file that it archives.
    return (
        parts[-1].lower().endswith(_SUFFIXES)
        and not parts[-1].startswith("._")
        and _OTHER_CLUSTERS not in parts
    )


def _folder(root: Path) -> Iterator[DumpFile]:
    def refuse(error: OSError) -> None:
        raise error

    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := Path(folder).resolve()) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders.sort()
        for path in (Path(folder, name) for name in sorted(names)):
            parts = path.relative_to(root).parts
            if _wanted(parts) and not path.is_fifo():
                with path.open("rb") as file:
                    yield DumpFile(str(path), parts[:-1], _read(file, str(path)))


class _Expansion(gzip.GzipFile):
    """Counts what is unpacked, headers and skipped members included."""

    allowed = 0

    def read(self, size: int | None = -1) -> bytes:
        if self.tell() > self.allowed:
            raise InputError(
                f"{self.name} expands to more than {self.allowed} bytes; unpack it and name the folder"
            )
        return super().read(-1 if size is None else size)


def _archive(root: Path, file: IO[bytes]) -> Iterator[DumpFile]:
    """Members are read in memory and never written, so their paths and links can do no harm."""
    with _Expansion(fileobj=file) as unpacked:
        packed = root.stat().st_size if root.is_file() else MAX_ARCHIVE_BYTES
        unpacked.allowed = min(max(packed * MAX_EXPANSION, _EXPANSION_ALWAYS_ALLOWED), MAX_ARCHIVE_BYTES)
        with tarfile.open(fileobj=unpacked, mode="r|") as archive:
            for count, member in enumerate(archive):
                if count >= MAX_ARCHIVE_MEMBERS:
                    raise InputError(f"{root} has more than {MAX_ARCHIVE_MEMBERS} members")
                parts = PurePosixPath(member.name).parts
                if member.isfile() and parts and _wanted(parts) and (content := archive.extractfile(member)):
                    name = f"{root}:{member.name}"
                    _check_size(member.size, name)
                    yield DumpFile(name, parts[:-1], content.read())
        while unpacked.read(2**20):
            pass  # gzip's checksum stands at the very end


def _read(file: IO[bytes], name: str) -> bytes:
    _check_size(os.fstat(file.fileno()).st_size, name)
    content = bytearray()
    while chunk := file.read(2**20):  # a pipe does not tell its size
        content += chunk
        _check_size(len(content), name)
    return bytes(content)


def _check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{name} is larger than {MAX_FILE_BYTES // 2**20} MiB; split it, for example by namespace"
        )
