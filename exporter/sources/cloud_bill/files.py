"""Finds the files of an export, and has DuckDB read each as a table."""

import csv
import gzip
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from attrs import frozen

from exporter.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_READ = {".csv", ".tsv", ".gz", ".gzip", ".parquet"}
# These may hold a part of the export, so passing over them could lose rows.
_REFUSED = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "is a workbook. Use the file that AWS delivered"),
    **dict.fromkeys((".zip", ".bz2", ".xz", ".zst"), "is packed. Unpack it, or set the compression to gzip"),
    **dict.fromkeys((".part", ".crdownload"), "is cut short. Finish the download"),
}
_HEADER = re.compile(r"usage[ _]?start[ _]?date|charge[ _]?period[ _]?start", re.IGNORECASE)
_ROWS = re.compile(r"AmazonEC2|Elastic Compute Cloud")
_NOT_TEXT = "it is not UTF-8 text. Use the file that AWS delivered, or save it as CSV UTF-8"


@frozen
class ExportTable:
    source: str  # SQL. It names the columns c0, c1 and so on, so that no text of the file's becomes SQL
    names: Sequence[str]
    maps: frozenset[int] = frozenset()  # the columns that are not text or a number, but keys with values
    decimal_commas: bool = False


def find_files(path: Path) -> list[Path]:
    files = [path]
    if path.is_dir():
        walk = os.walk(path, onerror=_fail, followlinks=True)
        # Hidden files are what macOS and office programs leave beside the real ones.
        found = (
            Path(at, name) for at, _, names in walk for name in names if not name.startswith((".", "~$"))
        )
        files = sorted(file for file in found if file.suffix.lower() in {*_READ, *_REFUSED})
    for file in files:
        if cause := _REFUSED.get(file.suffix.lower()):
            raise InputError(f"{file} {cause}; if it is no part of the export, move it away")
    return files


def open_table(db: "DuckDBPyConnection", file: Path, link: Path) -> ExportTable | None:
    """Open an export, or return None for any other file. DuckDB gets `link`, as it reads a path as a glob or URL."""
    link.symlink_to(file.resolve(strict=True))
    db.execute("SET VARIABLE file = ?", [str(link)])
    if not link.is_file():
        raise InputError("it is not a regular file")
    return _parquet(db) if file.suffix.lower() == ".parquet" else _csv(file)


def _parquet(db: "DuckDBPyConnection") -> ExportTable | None:
    source = "read_parquet(getvariable('file'), hive_partitioning = false)"
    columns = db.execute(f"DESCRIBE FROM {source}").fetchall()
    names = [column[0] for column in columns]
    if not any(map(_HEADER.search, names)):
        return None
    maps = frozenset(index for index, column in enumerate(columns) if column[1].startswith("MAP"))
    return ExportTable(
        f"{source} AS file({', '.join(f'c{index}' for index in range(len(names)))})", names, maps
    )


def _csv(file: Path) -> ExportTable | None:
    packed = file.suffix.lower() in (".gz", ".gzip")
    try:
        with (gzip.open if packed else open)(file, "rt", encoding="utf-8-sig") as text:
            header, rows = text.readline(2**20), text.read(2**16)
        delimiter = max(",;\t|", key=header.count)
        names = next(csv.reader([header], delimiter=delimiter), [])
    except UnicodeDecodeError:
        raise InputError(_NOT_TEXT) from None
    except (EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"it is cut short or damaged ({error})") from None
    if "\0" in header:
        raise InputError(_NOT_TEXT)
    if not _HEADER.search(header):
        if _HEADER.search(rows) or _ROWS.search(header + rows):
            raise InputError("its first line does not name the columns of a CUR or FOCUS export")
        if header.endswith("\n"):
            return None
    if not header or not (packed or _ends_a_line(file)):  # Nothing else shows a cut in a row's last cell.
        raise InputError("it is empty or cut short: it does not end with a line break")
    columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(names)))
    source = f"""read_csv(
        getvariable('file'), columns = {{{columns}}}, delim = '{delimiter}', quote = '"', escape = '"',
        header = true, auto_detect = false, strict_mode = true, hive_partitioning = false,
        compression = '{"gzip" if packed else "none"}', buffer_size = 4194304)"""
    return ExportTable(source, names, decimal_commas=delimiter == ";")


def _ends_a_line(file: Path) -> bool:
    with file.open("rb") as data:
        data.seek(max(file.stat().st_size - 1, 0))
        return data.read() in (b"\n", b"\r")


def _fail(error: OSError) -> NoReturn:
    raise InputError(f"cannot read {error.filename}: {error.strerror}")
