"""Adds to a target ledger what only the source holds. Where both hold something, the target's stands."""

from collections.abc import Mapping
from itertools import chain

from attrs import frozen
from sqlalchemy import Connection

from exporter.errors import CorruptError, InputError
from exporter.ledger import closings, outbox
from exporter.ledger.database import Database
from exporter.ledger.findings import merge_findings
from exporter.ledger.merging.machines import merge_machines
from exporter.ledger.merging.numbered import Renumbering, merge_numbered
from exporter.ledger.merging.objects import merge_objects
from exporter.ledger.showback_days import merge_held
from exporter.ledger.soundness import checksum_faults, interval_faults
from exporter.ledger.tracks import TrackReader
from exporter.ledger.writing import Offer, write_intervals
from exporter.model.period import Period
from exporter.model.spans import Span, uncovered, union, within
from exporter.progress import tracked


@frozen
class Added:
    objects: int  # new ones, and known ones that changed
    intervals: int
    numbers: Renumbering
    showback_rows: int
    machine_rows: int
    findings: int

    @property
    def is_nothing(self) -> bool:
        rows = self.showback_rows + self.machine_rows + self.findings
        return not (self.objects or self.intervals or self.numbers.of_source or rows)


@frozen
class Merged:
    label: str  # of the target
    added: Added
    corrected_in: Period | None  # if the target has closed months


def merge_ledger(source: Database, target: Database) -> Merged:
    """Merge in one transaction, so that the target takes everything or stays as it was."""
    with source.reading() as reader:
        # Once mixed with the target's own rows, damaged ones could no longer be taken out.
        if fault := next(chain(checksum_faults(reader), interval_faults(reader)), None):
            raise CorruptError(f"the ledger {source.label} is damaged, so it is not merged: {fault}")
        with target.alone() as writer:
            _refuse_other_closings(reader, writer)
            _refuse_other_deliveries(reader, writer)
            closed = closings.closed_periods(writer)
            added = _add(reader, writer)
            if not (added.is_nothing or _add(reader, writer).is_nothing):
                raise CorruptError(f"{target.label} does not read back what was added, so nothing was merged")
    return Merged(target.label, added, max(closed).next if closed else None)


def _add(reader: Connection, writer: Connection) -> Added:
    object_ids, changed = merge_objects(reader, writer)
    machines = merge_machines(reader, writer)
    intervals = _merge_intervals(reader, writer, object_ids)
    numbers, held = merge_numbered(reader, writer), merge_held(reader, writer)
    return Added(changed, intervals, numbers, held, machines, merge_findings(reader, writer))


def _merge_intervals(reader: Connection, writer: Connection, object_ids: Mapping[int, int]) -> int:
    """Add the time that no track of the same kind covers, and return the number of intervals."""
    theirs, ours, added = TrackReader(reader), TrackReader(writer), 0
    own_tracks = {track.key: track for track in ours.tracks()}
    for track in tracked(theirs.tracks(), "Merging intervals"):
        key = track.key._replace(object_id=object_ids[track.key.object_id])
        covered = (
            union(Span(row[0], row[1]) for row in ours.rows(own_tracks[key])) if key in own_tracks else []
        )
        for hole in uncovered(covered, theirs.first_recorded([track]), track.recorded_until):
            offers = [
                Offer(span.start, span.end, span.state, key)
                for span in within(theirs.intervals(track, *hole), *hole)
            ]
            write_intervals(writer, offers, items=ours.items)
            added += len(offers)
    return added


def _refuse_other_closings(reader: Connection, writer: Connection) -> None:
    """Refuse unless the target has closed each of the source's closed months, with the same report."""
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


def _refuse_other_deliveries(reader: Connection, writer: Connection) -> None:
    """Refuse if only the source has delivered some usage, which the target would deliver again."""
    sent = (delivery for delivery in outbox.read_deliveries(reader) if delivery.state != "refused")
    lacking = {(delivery.route, delivery.hour, delivery.quantity) for delivery in sent}
    for delivery in outbox.read_deliveries(writer) if lacking else ():
        lacking.discard((delivery.route, delivery.hour, delivery.quantity))
    if lacking:
        route = min(route for route, *_ in lacking)
        raise InputError(
            f"the source has delivered usage of {route.account!r} to {route.destination} that the target has not, "
            "which would bill it again; merge the other way, into the ledger that delivered it"
        )
