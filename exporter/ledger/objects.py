"""Keeps the table of HostedCluster objects: which exist, and when each was last seen."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from attrs import frozen
from sqlalchemy import ColumnElement, Connection, func, insert, select, update

from exporter.errors import InputError
from exporter.ledger.database import among
from exporter.ledger.rollups import outdate
from exporter.ledger.schema import later_accounts, objects
from exporter.metering.observations import DUMP_MANAGEMENT_ID, IMPORTED_UID, Observation
from exporter.metering.snapshots import Census
from exporter.model.spans import FOREVER, Span

Key = tuple[str, str]  # cluster ID and uid
AccountOfObject = tuple[int, str]
_Row = dict[str, Any]

# Replicas' clocks differ by less. A sighting any longer after a deletion is by a clock that ran ahead.
CLOCK_SKEW = 60


@frozen
class RecordedObject:
    """One HostedCluster, or everything imported for one cluster ID."""

    id: int  # in the order of first commit
    cluster_id: str
    uid: str
    management_id: str
    namespace: str
    name: str
    first_account: str
    created_at: int
    deleting_at: int | None
    last_seen_at: int
    gone_at: int | None  # when it was found to be gone, which after a gap is later than `last_seen_at`

    @property
    def account_at_first(self) -> str:
        """The first account. Imported samples name none, so their namespace stands in."""
        return self.namespace if self.uid == IMPORTED_UID else self.first_account


def refuse_dump_among_live_clusters(connection: Connection) -> None:
    """Refuse a ledger of live clusters: a dump's would be recorded as running now, which revives deleted ones."""
    live = select(objects.c.id).where(objects.c.management_id != DUMP_MANAGEMENT_ID).limit(1)
    if connection.scalar(live) is not None:
        raise InputError(
            "this ledger holds live clusters, so a dump cannot be recorded in it; "
            "leave out --ledger, or name a new file"
        )


def record_objects(
    connection: Connection, observations: Sequence[Observation], census: Census | None, management_id: str
) -> dict[Key, int]:
    """Return the row ID of each object observed."""
    seen: defaultdict[Key, list[Observation]] = defaultdict(list)
    for observation in observations:
        seen[observation.reading.cluster.id, observation.reading.cluster.uid].append(observation)
    stored = _load(connection, _living(connection, management_id, census))
    if others := {cluster_id for cluster_id, uid in seen if (cluster_id, uid) not in stored}:
        stored |= _load(connection, objects.c.cluster_id.in_(others))
    if new := [sightings[0] for key, sightings in seen.items() if key not in stored]:
        stored |= _insert(connection, new, management_id)

    created = {(first.reading.cluster.id, first.reading.cluster.uid) for first in new}
    moved: list[tuple[Key, int]] = []
    clusters = (observation.reading.cluster for observation in observations)
    current_ids = {cluster.uid: cluster.id for cluster in clusters}
    changes: defaultdict[tuple[tuple[str, Any], ...], list[int]] = defaultdict(list)
    accounts: set[AccountOfObject] = set()
    for key, before in stored.items():
        row = before.copy()
        for observation in seen.get(key, ()):
            _note_sighting(row, observation, management_id)
            if (account := observation.reading.state.setting.account) not in ("", row["first_account"]):
                accounts.add((row["id"], account))
        if row["uid"] == IMPORTED_UID and row["namespace"] != before["namespace"]:
            accounts.add((row["id"], before["namespace"]))
        if census:
            cluster_id, uid = key
            _note_census(
                row, census, uid in census.present_uids and current_ids.get(uid, cluster_id) == cluster_id
            )
        if change := tuple(item for item in row.items() if item[1] != before[item[0]]):
            changes[change].append(row["id"])
        if (at := _lifetime_change(None if key in created else before, row, seen.get(key, ()))) is not None:
            moved.append((key, at))
    _outdate_lifetimes(connection, moved)
    # Nearly every row has the same change, a later `last_seen_at`, which makes this one statement.
    for change, ids in changes.items():
        connection.execute(update(objects).where(among(objects.c.id, ids)).values(dict(change)))
    note_later_accounts(connection, accounts)
    return {key: stored[key]["id"] for key in seen}


def read_later_accounts(connection: Connection) -> set[AccountOfObject]:
    return {(number, account) for number, account in connection.execute(select(later_accounts)).all()}


def note_later_accounts(connection: Connection, pairs: Collection[AccountOfObject]) -> None:
    if pairs:
        stored = select(later_accounts).where(
            among(later_accounts.c.object_id, {number for number, _ in pairs})
        )
        if new := set(pairs) - set(map(tuple, connection.execute(stored))):
            connection.execute(
                insert(later_accounts), [{"object_id": key, "account": name} for key, name in new]
            )


def _lifetime_change(before: _Row | None, after: _Row, observations: Iterable[Observation]) -> int | None:
    """The earliest moment at which this update changes the object's lifetime. None if the object merely lives on."""
    if after["uid"] == IMPORTED_UID:
        renamed = before is not None and any(before[key] != after[key] for key in ("namespace", "name"))
        return -FOREVER if renamed else min((observation.start for observation in observations), default=None)
    if before is None or before["created_at"] != after["created_at"]:
        return -FOREVER
    if (
        before["deleting_at"] != after["deleting_at"]
        or before["gone_at"] != after["gone_at"]
        or (after["gone_at"] and before != after)
    ):
        moment: int = min(before["last_seen_at"], after["last_seen_at"], after["deleting_at"] or FOREVER)
        return moment
    return None


def _outdate_lifetimes(connection: Connection, moved: Sequence[tuple[Key, int]]) -> None:
    """Before the objects are updated, delete each cluster's rollups back to where its other objects end."""
    if not moved:
        return
    siblings = defaultdict[str, list[_Row]](list)
    for row in _load(
        connection, objects.c.cluster_id.in_({cluster_id for (cluster_id, _), _ in moved})
    ).values():
        siblings[row["cluster_id"]].append(row)
    since: dict[str, int] = {}
    for (cluster_id, uid), at in moved:
        rows = [row for row in siblings[cluster_id] if row["uid"] != uid or uid == IMPORTED_UID]
        held = [row for row in rows if row["uid"] != IMPORTED_UID]
        # Samples from the lifetime of a HostedCluster that still exists do not change that lifetime.
        if (
            uid == IMPORTED_UID
            and all(not row["gone_at"] and row["created_at"] <= at for row in held)
            and held
        ):
            continue
        ends = (row["last_seen_at"] if row["last_seen_at"] <= at else row["created_at"] for row in rows)
        since[cluster_id] = min(
            at, since.get(cluster_id, at), *ends, *filter(None, (row["deleting_at"] for row in rows))
        )
    outdate(connection, {cluster_id: Span(at, FOREVER) for cluster_id, at in since.items()})


def _living(connection: Connection, management_id: str, census: Census | None) -> ColumnElement[bool]:
    """The management cluster's objects that are not gone, without those of other shards."""
    is_gone_later = objects.c.gone_at > (census.at + CLOCK_SKEW if census else FOREVER)
    condition = (objects.c.gone_at.is_(None) | is_gone_later) & (objects.c.management_id == management_id)
    if census is None or (shard := census.coverage.shard).count == 1:
        return condition
    rows = connection.execute(select(objects.c.id, objects.c.cluster_id).where(condition)).all()
    return among(objects.c.id, [number for number, cluster_id in rows if shard.owns(cluster_id)])


def _load(connection: Connection, condition: ColumnElement[bool]) -> dict[Key, _Row]:
    result = connection.execute(select(objects).where(condition))
    names = list(map(str, result.keys()))
    rows = (dict(zip(names, row, strict=True)) for row in result.all())
    return {(row["cluster_id"], row["uid"]): row for row in rows}


def _insert(connection: Connection, firsts: Sequence[Observation], management_id: str) -> dict[Key, _Row]:
    last_id = connection.scalar(select(func.max(objects.c.id))) or 0
    # Of two objects that hold one cluster ID, the one with the lower number is billed.
    by_seniority = sorted(firsts, key=lambda first: (first.start, first.reading.cluster.created_at or 0))
    rows: list[_Row] = [
        {
            "id": number,
            "cluster_id": first.reading.cluster.id,
            "uid": first.reading.cluster.uid,
            "management_id": management_id,
            "namespace": first.reading.cluster.namespace,
            "name": first.reading.cluster.name,
            "first_account": first.reading.state.setting.account,
            "created_at": first.start
            if first.reading.cluster.created_at is None
            else first.reading.cluster.created_at,
            "deleting_at": first.reading.cluster.deleting_at,
            "last_seen_at": first.end,
            "gone_at": None,
        }
        for number, first in enumerate(by_seniority, last_id + 1)
    ]
    connection.execute(insert(objects), rows)
    return {(row["cluster_id"], row["uid"]): row for row in rows}


def _note_sighting(row: _Row, observation: Observation, management_id: str) -> None:
    cluster = observation.reading.cluster
    if cluster.created_at is None:
        row["created_at"] = min(row["created_at"], observation.start)
    if row["deleting_at"] is None:
        row["deleting_at"] = cluster.deleting_at
    if observation.end > row["last_seen_at"]:
        row["last_seen_at"] = observation.end
        row["management_id"], row["namespace"], row["name"] = management_id, cluster.namespace, cluster.name
        # Seen after it was declared gone, by a writer whose clock or watch was off.
        if row["gone_at"] is not None and row["gone_at"] < observation.end:
            row["gone_at"] = None
    if observation.departed:
        _note_gone(row, observation.end)


def _note_census(row: _Row, census: Census, present: bool) -> None:
    if present:
        row["last_seen_at"] = max(row["last_seen_at"], census.at)
    elif (
        (row["gone_at"] is None or row["gone_at"] > census.at + CLOCK_SKEW)
        and row["created_at"] <= census.at  # An older list says nothing of a newer cluster.
        and census.coverage.covers(row["management_id"], row["namespace"], row["cluster_id"])
    ):
        _note_gone(row, census.at)


def _note_gone(row: _Row, at: int) -> None:
    if row["last_seen_at"] > at + CLOCK_SKEW:
        row["last_seen_at"] = max(at, row["created_at"])
    row["gone_at"] = max(row["last_seen_at"], at)
