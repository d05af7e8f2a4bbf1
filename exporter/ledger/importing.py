"""Fills the ledger from a store of metrics, one chunk of time to a transaction."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack

from attrs import Factory, define

from exporter.errors import InputError
from exporter.ledger.database import Database
from exporter.ledger.writing import record
from exporter.metering.samples import Series, needed_for, observations_from, without_coarse
from exporter.model.spans import Span, union
from exporter.model.times import format_time
from exporter.progress import tracked


@define
class Imported:
    cluster_ids: set[str] = Factory(set)
    new_seconds: int = 0
    sampled: list[Span] = Factory(list)  # the time for which any cluster had a sample
    # From the first to the last sample that was skipped as too coarse.
    too_coarse: Span | None = None
    unidentified: set[frozenset[tuple[str, str]]] = Factory(set)  # the labels of series with no `_id`

    def note_coarse(self, moments: Sequence[int]) -> None:
        if moments:
            self.too_coarse = Span(self.too_coarse.start if self.too_coarse else min(moments), max(moments))


def import_samples(
    open_ledger: Callable[[], AbstractContextManager[Database]],
    read_samples: Callable[[int, int], Sequence[Series]],
    chunks: range,
    resolution: int = 0,
) -> Imported:
    """Import the range `chunks`, one query for each step. An interrupted import can be rerun."""
    imported = Imported()
    with ExitStack() as stack:
        database = None
        for start in tracked(chunks, "Importing"):
            end = min(start + chunks.step, chunks.stop)
            try:
                found = read_samples(*needed_for(start, end, resolution))
            except InputError as error:
                if database is None:
                    raise
                raise InputError(f"{error}; the time before {format_time(start)} is imported") from None
            imported.unidentified |= {
                frozenset(series.labels.items()) for series in found if not series.labels.get("_id")
            }
            identified = [series for series in found if series.labels.get("_id")]
            usable, coarse = without_coarse(identified, resolution)
            imported.note_coarse([int(at) for at in coarse if start <= at < end])
            if observations := list(observations_from(usable, start, end, resolution)):
                # Opened this late so that a mistyped URL or selector leaves no ledger behind.
                database = database or stack.enter_context(open_ledger())
                with database.writing() as connection:
                    imported.new_seconds += record(connection, observations).new_seconds
                imported.cluster_ids |= {seen.reading.cluster.id for seen in observations}
                imported.sampled += union(Span(seen.start, seen.end) for seen in observations)
    imported.sampled = union(imported.sampled)
    return imported
