"""Joins the table `rows` into each instance's runs, and refuses hours that are there twice."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from sys import intern
from typing import TYPE_CHECKING, Any

from exporter.errors import InputError
from exporter.model.cloud_bill import CloudInstance, CloudRun
from exporter.model.spans import HOUR

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# DuckDB sorts this many rows within its memory limit. All at once would spill, and take twice as long.
_ROWS_AT_ONCE = 500_000
_KEEP_ONE = "Keep one version of the month in one format, or set the export to overwrite its files"

_SPLIT = """
COPY (
    SELECT instance, instance_type, start, stop, hours, cost, tag, hash(instance) % $batches::UBIGINT AS batch
    FROM rows WHERE instance IS NOT NULL
) TO $folder (FORMAT parquet, PARTITION_BY batch)
"""
_RUNS = """
WITH slots AS (
    SELECT instance, instance_type, start, stop, stop - start AS step, round(sum(hours) * 3600)::BIGINT AS used,
        CASE WHEN count(cost) = count(*) THEN sum(cost) END AS cost, min(tag) AS tag
    FROM read_parquet(?, hive_partitioning = false)
    GROUP BY instance, instance_type, start, stop
), numbered AS (
    -- Full rows that follow each other get the same number. One second too many is the rounding of parts.
    SELECT *, used - step IN (0, 1) AS is_full, CASE WHEN is_full THEN start - step * row_number()
        OVER (PARTITION BY instance, instance_type, step, start % step, is_full ORDER BY start)
        ELSE start END AS run
    FROM slots
), runs AS (
    SELECT instance, min(start) AS since, max(stop) AS until, instance_type,
        sum(CASE WHEN is_full THEN step ELSE used END)::BIGINT AS seconds, step,
        CASE WHEN count(cost) = count(*) THEN sum(cost) END AS money,
        min((start, tag)) FILTER (tag IS NOT NULL) AS first_tag
    FROM numbered GROUP BY instance, instance_type, step, is_full, run
)
SELECT instance, since, until, instance_type, seconds, step, money, first_tag[2] FROM runs ORDER BY ALL
"""
# Files with no row over half used. A copy of any other file shows as more use than there was time for.
_LITTLE_USED = """
SELECT file FROM rows WHERE instance IS NOT NULL GROUP BY file HAVING max(hours * 7200 - (stop - start)) <= 2
"""
_OWN_ROWS = """
SELECT count(*) FROM (FROM rows WHERE file = $file AND instance IS NOT NULL) AS own
ANTI JOIN (FROM rows WHERE file <> $file) USING (instance, instance_type, start, stop, hours)
"""


def read_instances(db: "DuckDBPyConnection", files: Sequence[Path], scratch: Path) -> list[CloudInstance]:
    for (file,) in db.execute(_LITTLE_USED).fetchall():
        if db.execute(_OWN_ROWS, {"file": file}).fetchone() == (0,):
            raise InputError(f"the instance-hours of {files[file]} are there twice. {_KEEP_ONE}")
    instances = []
    for instance_id, group in groupby(_run_rows(db, scratch), key=itemgetter(0)):
        _, *columns, costs, tags = zip(*group, strict=True)
        runs = [
            CloudRun(start, end, intern(instance_type), used, step)
            for start, end, instance_type, used, step in zip(*columns, strict=True)
            if used
        ]
        if cause := _impossible(runs):
            holders = db.execute(
                "SELECT DISTINCT file FROM rows WHERE instance = ? ORDER BY 1", [instance_id]
            )
            names = ", ".join(str(files[file]) for (file,) in holders.fetchmany(4))
            raise InputError(f"{instance_id}, in {names}, {cause}. {_KEEP_ONE}")
        cost = None if None in costs else sum(costs, Decimal(0))
        instances.append(CloudInstance(instance_id, intern(next(filter(None, tags), "")), runs, cost))
    return sorted(instances, key=lambda instance: instance.instance_id)


def _run_rows(db: "DuckDBPyConnection", scratch: Path) -> Iterator[tuple[Any, ...]]:
    [(count,)] = db.execute("SELECT count(instance) FROM rows").fetchall()
    db.execute(_SPLIT, {"batches": count // _ROWS_AT_ONCE + 1, "folder": str(scratch / "batches")})
    for batch in sorted(scratch.glob("batches/*")):
        db.execute(_RUNS, [list(map(str, batch.iterdir()))])
        while rows := db.fetchmany(10_000):
            yield from rows


def _impossible(runs: Sequence[CloudRun]) -> str | None:
    """Say why the runs cannot be true, if so. They may overlap, as when a type changes, but not exceed their time."""
    end = free = step = 0
    for run in runs:
        if run.used < 0:
            return "is used for less than no time, so a correction is there twice or without its row"
        if run.start >= end:
            end, free = run.start, 1  # a second for rounding
        elif (run.step <= HOUR) != (step <= HOUR):
            return "has the same time twice, by the hour and in longer rows"
        free += max(run.end - end, 0) - run.used
        end, step = max(end, run.end), run.step
        if free < 0 or run.used > run.seconds:
            return "is used for longer than its rows last, so they seem to be there twice"
    return None
