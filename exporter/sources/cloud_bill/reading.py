"""Reads an export into a scratch database, and checks that it can answer for the month."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from exporter.errors import InputError
from exporter.model.cloud_bill import CloudBill
from exporter.model.period import Period
from exporter.model.spans import HOUR, Span
from exporter.sources.cloud_bill.columns import tag_pattern
from exporter.sources.cloud_bill.files import find_files, open_table
from exporter.sources.cloud_bill.instances import read_instances
from exporter.sources.cloud_bill.rows import SCHEMA, insert_rows

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "400MB",
    "preserve_insertion_order": False,
    "threads": 2,  # Each needs its own share of the memory.
}
_MONTH = """
SELECT min(start), max(stop), list(DISTINCT currency) FILTER (currency IS NOT NULL), bool_or(has_tag),
    coalesce(max(stop - start) FILTER (instance IS NOT NULL), min(stop - start))
FROM rows WHERE start >= ? AND start < ?
"""


def read_cloud_bill(path: Path, period: Period, *, tag: str | None = None, hourly: bool = False) -> CloudBill:
    """The month's EC2 instance-hours in a file or folder. With `hourly`, longer rows are refused."""
    try:
        import duckdb
    except ImportError:
        raise InputError(
            "--cloud-bill needs the extra `reconcile`: install the package as '.[reconcile]'"
        ) from None
    files = find_files(path)
    with (
        _naming_errors(path),
        TemporaryDirectory(prefix="cloud-bill-") as folder,
        duckdb.connect(Path(folder, "rows.db"), config=_SETTINGS) as db,
    ):
        db.execute(f"SET TimeZone = 'UTC'; SET enable_progress_bar = false; {SCHEMA}")
        db.execute("SET VARIABLE tag = ?", [tag_pattern(tag or "")])
        exports = 0
        for number, file in enumerate(files):
            with _naming_errors(file, link := Path(folder, f"file-{number}")):
                if table := open_table(db, file, link):
                    month = {"file": number, "start": period.start, "end": period.end}
                    db.execute(insert_rows(table, tag), month)
                    exports += 1
        if not exports:
            raise InputError(f"found no cost export in {path}: it must be AWS's legacy CUR, CUR 2.0 or FOCUS")
        _check_decimal_marks(db, files)
        covers, currency = _check_month(db, path, period, tag, hourly)
        return CloudBill(read_instances(db, files, Path(folder)), currency, covers)


@contextmanager
def _naming_errors(path: Path, link: Path | None = None) -> Iterator[None]:
    """Turn any error into one line that names the file."""
    import duckdb

    try:
        yield
    except InputError as error:
        raise (InputError(f"cannot read {path}: {error}") if link else error) from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except duckdb.Error as error:
        # The rest quotes a whole row, or advises options that only DuckDB has.
        first, *more = str(error).replace(str(link or path), str(path)).splitlines()
        cause = first.partition("Error: ")[2] or first
        if "state machine" in cause:
            cause = "it is damaged: it mixes line endings, or has a stray quote"
        elif "CSV" in cause:
            found = [
                line for line in more if line.startswith(("Expected Number", "Value with", "Invalid unicode"))
            ]
            cause = f"it is cut short or damaged ({'; '.join([cause, *found])})"
        elif "GZIP" in cause or "Parquet" in cause or "magic bytes" in cause:
            cause = f"it is cut short or damaged ({cause})"
        elif "JSON" in cause:
            cause = f"a row's tags are not JSON ({cause})"
        raise InputError(f"cannot read {path}: {cause}") from None


def _check_decimal_marks(db: "DuckDBPyConnection", files: Sequence[Path]) -> None:
    mixed = "SELECT file FROM rows GROUP BY file HAVING bool_or(has_comma) AND bool_or(has_point)"
    if found := db.execute(mixed).fetchone():
        raise InputError(
            f"{files[found[0]]} has numbers with commas and with points, so one may separate thousands. "
            "Use the file as AWS delivered it"
        )


def _check_month(
    db: "DuckDBPyConnection", path: Path, period: Period, tag: str | None, hourly: bool
) -> tuple[Span, str | None]:
    [(start, end, currencies, has_tag, step)] = db.execute(_MONTH, [period.start, period.end]).fetchall()
    if start is None:
        starts = db.execute("SELECT DISTINCT start FROM rows WHERE start IS NOT NULL").fetchall()
        months = ", ".join(map(str, sorted({Period.containing(moment) for (moment,) in starts})))
        others = f"only in {months}" if months else "nor in any other month"
        raise InputError(f"{path} has no AWS usage in {period}, {others}. Use that billing period's files")
    if len(currencies or ()) > 1:
        raise InputError(f"{path} has costs in {' and '.join(sorted(currencies))}. Give one payer's export")
    if hourly and step > HOUR:
        raise InputError(f'{path} is by day or month. Create the export with the time granularity "Hourly"')
    if tag is not None and not has_tag:
        raise InputError(
            f"{path} has no tag {tag!r} in {period}. Activate it as a cost allocation tag in AWS's billing "
            "console, backfill the month, and keep the tags among the export's columns"
        )
    return Span(start, min(end, period.end)), currencies[0] if currencies else None
