"""Fills the ledger from Prometheus, one chunk of time to a transaction."""

from collections.abc import Callable
from contextlib import ExitStack

from attrs import Factory, define

from exporter.ledger.prometheus import PrometheusClient
from exporter.ledger.rules.samples import HOLD_SECONDS, observations_from
from exporter.ledger.store.database import Database
from exporter.ledger.store.writing import record


@define
class Imported:
    cluster_ids: set[str] = Factory(set)
    new_seconds: int = 0
    unidentified: set[frozenset[tuple[str, str]]] = Factory(set)  # the labels of series with no `_id`


def import_samples(
    location: str | None,
    client: PrometheusClient,
    selector: str,
    chunks: range,
    advance: Callable[[], None],
) -> Imported:
    """`chunks` runs from the start to the end in steps of one query. An interrupted import can be rerun."""
    imported = Imported()
    with ExitStack() as stack:
        database = None
        for start in chunks:
            end = min(start + chunks.step, chunks.stop)
            found = client.samples(selector, start - HOLD_SECONDS, end)
            identified = [series for series in found if series.labels.get("_id")]
            imported.unidentified |= {
                frozenset(each.labels.items()) for each in found if not each.labels.get("_id")
            }
            if observations := list(observations_from(identified, start, end)):
                # Only now, so that a mistyped URL or selector leaves no ledger behind.
                database = database or stack.enter_context(Database(location, "create"))
                with database.writing() as connection:
                    imported.new_seconds += record(connection, observations).new_seconds
                imported.cluster_ids |= {each.holder.id for each in observations}
            advance()
    return imported
