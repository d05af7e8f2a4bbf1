"""The members of tar and zip archives. None is written to disk, so their paths and links can do no harm."""

import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, NamedTuple, Self

from exporter.sources.dump.packing import Allowance, counted


class Member(NamedTuple):
    path: str
    size: int
    open: Callable[[], IO[bytes] | None] | None  # None for a folder; it returns None for a link


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a missing or damaged header for the archive's end, which would lose the rest unnoticed."""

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
        return counted(archive.open(member), allowance.spend)

    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                path = member.filename.replace("\\", "/")  # Windows PowerShell writes backslashes.
                yield Member(path, member.file_size, None if path.endswith("/") else partial(content, member))
    except (NotImplementedError, ValueError) as error:
        raise zipfile.BadZipFile(error) from None
