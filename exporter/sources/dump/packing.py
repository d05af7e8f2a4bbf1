"""Tell archives and compressed files by their content, and unpack them within a limit.

No member is written to disk, so their paths and links can do no harm.
"""

import bz2
import gzip
import io
import lzma
import stat
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple, Self

from exporter.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_UNPACKED_BYTES = 16 * 2**30
# Logs and YAML shrink ten to fifty times; only a bomb comes near gzip's limit of a thousand.
MAX_EXPANSION = 300
_EXPANSION_ALWAYS_ALLOWED = 64 * 2**20
# The libraries also raise OSError, for bad data as for a bad disk.
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError, EOFError)
_UNSUPPORTED = {b"7z\xbc\xaf\x27\x1c": "7-Zip", b"Rar!\x1a\x07": "RAR", b"\x04\x22\x4d\x18": "LZ4"}


class Compression(NamedTuple):
    suffix: str
    tar_suffix: str
    signatures: tuple[bytes, ...]
    open: Callable[[IO[bytes], Any], Any]


COMPRESSIONS = (
    Compression(".gz", ".tgz", (b"\x1f\x8b",), gzip.open),
    Compression(".bz2", ".tbz2", tuple(b"BZh%d" % level for level in range(1, 10)), bz2.open),
    Compression(".xz", ".txz", (b"\xfd7zXZ\0",), lzma.open),
    Compression(".zst", ".tzst", (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), zstd.open),
)
TAR_SUFFIXES: dict[str, Compression | None] = {
    ".tar": None,
    **{
        suffix: compression
        for compression in COMPRESSIONS
        for suffix in (f".tar{compression.suffix}", compression.tar_suffix)
    },
}
ARCHIVE_SUFFIXES = (".zip", *TAR_SUFFIXES)


class Allowance:
    """A budget of bytes to read, with the error message for exceeding it."""

    def __init__(self, limit: int, refusal: str) -> None:
        self._left, self._refusal = limit, refusal

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise InputError(self._refusal)

    def over(self, stream: IO[bytes]) -> io.BufferedReader:
        """Wrap a stream so that each byte read from it is spent."""
        return io.BufferedReader(_Relay(b"", stream, self.spend))


def unpacking_allowance(name: str, packed_bytes: int | None) -> Allowance:
    """How much may be unpacked from one file on disk: headers, skipped members and inner layers included."""
    by_size = MAX_UNPACKED_BYTES if packed_bytes is None else packed_bytes * MAX_EXPANSION
    limit = min(max(by_size, _EXPANSION_ALWAYS_ALLOWED), MAX_UNPACKED_BYTES)
    return Allowance(limit, f"{name} expands to more than {limit} bytes; unpack it and name the result")


class _Relay(io.RawIOBase):
    def __init__(self, start: bytes, rest: IO[bytes], count: Callable[[int], object]) -> None:
        self._start, self._rest, self._count = io.BytesIO(start), rest, count

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        data = self._start.read(len(buffer)) or self._rest.read(len(buffer))
        self._count(len(data))
        buffer[: len(data)] = data
        return len(data)


def _look_ahead(stream: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """The first bytes, and a stream that still has them. A pipe cannot seek back."""
    start = stream.read(tarfile.BLOCKSIZE)
    return start, io.BufferedReader(_Relay(start, stream, lambda _size: None))


def decompressed(stream: IO[bytes], name: str, allowance: Allowance) -> tuple[bytes, IO[bytes]]:
    """The first bytes and the whole stream, both decompressed if need be."""
    start, stream = _look_ahead(stream)
    for compression in COMPRESSIONS:
        if start.startswith(compression.signatures):
            return _look_ahead(allowance.over(compression.open(stream, "rb")))
    for signature, unsupported in _UNSUPPORTED.items():
        if start.startswith(signature):
            raise InputError(f"{name} is packed with {unsupported}; unpack it and name the result")
    return start, stream


def is_zip(start: bytes) -> bool:
    return start.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_tar(start: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(start, "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return True


class Member(NamedTuple):
    path: str
    size: int
    open: Callable[[], IO[bytes] | None] | None  # None for a folder; it returns None for a link


class _StrictHeader(tarfile.TarInfo):
    """Raises for a missing or damaged header, which tarfile would silently take for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(f"it is cut short or damaged ({error})") from None


def tar_members(stream: IO[bytes]) -> Iterator[Member]:
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictHeader) as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
            content = partial(archive.extractfile, member) if member.isfile() else lambda: None
            yield Member(member.name, member.size, None if member.isdir() else content)
    while stream.read(2**20):
        pass  # The compression's checksum stands at the very end.


def zip_members(file: IO[bytes], allowance: Allowance) -> Iterator[Member]:
    def content(member: zipfile.ZipInfo) -> IO[bytes] | None:
        if stat.S_ISLNK(member.external_attr >> 16):
            return None
        if member.flag_bits & 1:
            raise zipfile.BadZipFile("it is encrypted; unpack it and name the folder")
        # zipfile unpacks the other methods in pieces of unbounded size.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile("its method is not Deflate; unpack it and name the folder")
        return allowance.over(archive.open(member))

    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                path = member.filename.replace("\\", "/")  # Windows PowerShell writes backslashes.
                yield Member(path, member.file_size, None if path.endswith("/") else partial(content, member))
    except (NotImplementedError, ValueError) as error:
        raise zipfile.BadZipFile(error) from None
