"""Adds to one ledger what only another holds. Where both hold something, the target's stands."""

from attrs import frozen
from sqlalchemy import Connection

from exporter.errors import InputError
from exporter.ledger import closings, schema
from exporter.ledger.database import Database
from exporter.ledger.errors import CorruptError
from exporter.ledger.merging.intervals import merge_intervals
from exporter.ledger.merging.numbered import Renumbering, merge_numbered
from exporter.ledger.merging.objects import merge_objects
from exporter.ledger.showback_days import merge_held
from exporter.ledger.soundness import storage_faults
from exporter.model.period import Period


@frozen
class Added:
    objects: int  # This counts those of which the source only knew more, too.
    intervals: int
    numbers: Renumbering
    showback_rows: int

    @property
    def is_nothing(self) -> bool:
        return not (self.objects or self.intervals or self.numbers.of_source or self.showback_rows)


@frozen
class Merged:
    label: str  # of the target
    added: Added
    corrected_in: Period | None  # if the target has closed months


def merge_ledger(source: Database, location: str) -> Merged:
    """One transaction, so the target takes all of it or stays as it was."""
    with Database(location, "write", upgrade=False) as target, source.reading() as reader:
        if source.identity() == target.identity():
            raise InputError(f"the source and the target are the same ledger, {target.label}")
        # Once it is mixed with the target's own record, damage could no longer be taken out.
        if fault := next(storage_faults(reader), None):
            raise CorruptError(f"the ledger {source.label} is damaged, so it is not merged: {fault}")
        with target.upgrading(schema.FORMAT) as writer:
            _refuse_other_closings(reader, writer)
            closed = closings.closed_periods(writer)
            added = _add(reader, target, writer)
            if not (added.is_nothing or _add(reader, target, writer).is_nothing):
                raise CorruptError(f"{target.label} does not read back what was added, so nothing was merged")
    return Merged(target.label, added, max(closed).next if closed else None)


def _add(reader: Connection, target: Database, writer: Connection) -> Added:
    object_ids, changed = merge_objects(reader, writer)
    intervals = merge_intervals(reader, target, writer, object_ids)
    return Added(changed, intervals, merge_numbered(reader, writer), merge_held(reader, writer))


def _refuse_other_closings(reader: Connection, writer: Connection) -> None:
    """A month that only the source has charged would be charged again."""
    closed = closings.closed_periods(writer)
    for period in closings.closed_periods(reader):
        if period not in closed:
            raise InputError(
                f"{period} is closed in the source but not in the target, which would charge it again; "
                "merge the other way, into the ledger that closed it"
            )
        if closings.closed_body(reader, period, "json") != closings.closed_body(writer, period, "json"):
            raise InputError(
                f"{period} was closed in each ledger separately, with different reports, "
                "and a ledger can keep only one; they cannot be merged"
            )
