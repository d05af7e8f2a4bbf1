"""Merges what two ledgers know of each HostedCluster."""

from collections.abc import Collection, Iterable

from attrs import asdict, evolve
from sqlalchemy import Connection, insert, select, update

from exporter.errors import InputError
from exporter.ledger.objects import CLOCK_SKEW, Key, RecordedObject, note_later_accounts, read_later_accounts
from exporter.ledger.rollups import outdate
from exporter.ledger.schema import objects
from exporter.ledger.tracks import TrackReader
from exporter.metering.observations import DUMP_MANAGEMENT_ID
from exporter.model.spans import FOREVER, Span


def merge_objects(reader: Connection, writer: Connection) -> tuple[dict[int, int], int]:
    """Return the target's ID for each of the source's, and how many rows changed."""
    ours = _objects(writer)
    last_id = max((recorded.id for recorded in ours.values()), default=0)
    object_ids, changed, accounts = {}, [], set()
    for key, theirs in _objects(reader).items():
        if own := ours.get(key):
            merged = _combined(_unskewed(own, theirs, reader), _unskewed(theirs, own, writer))
            if own.first_account != theirs.first_account and (
                _first_recorded(reader, theirs) < _first_recorded(writer, own)
            ):
                merged = evolve(merged, first_account=theirs.first_account)
        else:
            last_id += 1
            merged = evolve(theirs, id=last_id)
        object_ids[theirs.id] = merged.id
        named = {recorded.account_at_first for recorded in (own, theirs) if recorded}
        accounts |= {(merged.id, name) for name in named - {merged.account_at_first}}
        if merged != own:
            changed.append(merged)
    _refuse_mixing(changed, ours.values())
    for row in changed:
        own = ours.get((row.cluster_id, row.uid))
        writer.execute(update(objects).where(objects.c.id == row.id) if own else insert(objects), asdict(row))
        lives_on = own and own.uid and not own.gone_at and evolve(own, last_seen_at=row.last_seen_at) == row
        if not lives_on:
            outdate(writer, {row.cluster_id: Span(-FOREVER, FOREVER)})
    accounts |= {(object_ids[number], name) for number, name in read_later_accounts(reader)}
    note_later_accounts(writer, accounts)
    return object_ids, len(changed)


def _objects(connection: Connection) -> dict[Key, RecordedObject]:
    rows = connection.execute(select(objects).order_by(objects.c.id))
    return {(row.cluster_id, row.uid): RecordedObject(**row._asdict()) for row in rows}


def _unskewed(held: RecordedObject, other: RecordedObject, others_ledger: Connection) -> RecordedObject:
    """Lower `held.last_seen_at` if the other ledger knows that this sighting was by a clock that ran ahead."""
    if other.gone_at is None or held.last_seen_at <= other.gone_at + CLOCK_SKEW:
        return held
    tracks = TrackReader(others_ledger).tracks([other.id])
    is_overruled = any(held.last_seen_at <= track.recorded_until + CLOCK_SKEW for track in tracks)
    return evolve(held, last_seen_at=other.last_seen_at) if is_overruled else held


def _combined(own: RecordedObject, theirs: RecordedObject) -> RecordedObject:
    latest = max(own, theirs, key=lambda recorded: recorded.last_seen_at)
    # As when recording, a sighting overrules an earlier list that lacked the object.
    gone = [at for at in (own.gone_at, theirs.gone_at) if at is not None and at >= latest.last_seen_at]
    return evolve(
        latest,
        id=own.id,
        first_account=own.first_account,
        created_at=min(own.created_at, theirs.created_at),
        deleting_at=theirs.deleting_at if own.deleting_at is None else own.deleting_at,
        gone_at=min(gone, default=None),
    )


def _first_recorded(connection: Connection, recorded: RecordedObject) -> int:
    reader = TrackReader(connection)
    return reader.first_recorded(reader.tracks([recorded.id]))


def _refuse_mixing(incoming: Collection[RecordedObject], present: Collection[RecordedObject]) -> None:
    """Refuse to mix dumps with live clusters: a dump's clusters count as running even after their deletion."""

    def kinds(some: Iterable[RecordedObject]) -> set[str]:
        return {"dumps" if row.management_id == DUMP_MANAGEMENT_ID else "live clusters" for row in some}

    if "dumps" in kinds(incoming) and "live clusters" in kinds(present):
        raise InputError("the source holds dumps, which cannot be merged into a ledger of live clusters")
    if "live clusters" in kinds(incoming) and kinds(present) == {"dumps"}:
        raise InputError("the target is a ledger of dumps, so live clusters cannot be merged into it")
