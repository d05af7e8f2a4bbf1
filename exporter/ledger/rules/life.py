"""When a cluster existed, from the HostedClusters that held its ID and from amendments."""

from collections.abc import Sequence
from typing import Literal

from attrs import frozen

from exporter.ledger.rules.observations import IMPORTED_UID
from exporter.ledger.rules.spans import FOREVER


@frozen
class Incarnation:
    """One HostedCluster object, or everything imported for one ID."""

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


@frozen
class Amendment:
    id: int
    cluster_id: str
    kind: Literal["vcpus", "account", "ended"]
    start_at: int
    end_at: int | None  # None for "from then on"
    vcpus: int | None
    account: str | None
    reason: str
    made_at: int


@frozen
class Life:
    id: str
    namespace: str
    name: str
    first_account: str
    start: int
    end: int  # FOREVER while it lives
    meter_end: int  # of the cluster meter
    revived_by: Amendment | None  # the amendment that ended it, if it has been seen since that was made


def life_of(incarnations: Sequence[Incarnation], amendments: Sequence[Amendment]) -> Life:
    """Both arguments are of one cluster ID, in the order of their `id`."""
    objects = [each for each in incarnations if each.uid != IMPORTED_UID]
    imported_until = max((each.last_seen_at for each in incarnations if each.uid == IMPORTED_UID), default=0)
    latest = max(objects or incarnations, key=lambda each: (each.gone_at is None, each.last_seen_at))
    ends = [_end_of(each, imported_until) for each in objects]
    end = max(ends, default=imported_until)

    # The meter stops with the object that is deleted last: a move deletes one while another runs on.
    deletions = [
        until if each.deleting_at is None else each.deleting_at
        for each, until in zip(objects, ends, strict=True)
    ]
    last_objects = [each for each, until in zip(objects, ends, strict=True) if until == end]
    runs_to_the_end = not objects or any(each.deleting_at is None for each in last_objects)
    meter_end = FOREVER if runs_to_the_end else max(deletions)

    revived_by = None
    if ending := _final_ending(amendments):
        end = ending.start_at
        if any(each.last_seen_at > ending.made_at for each in objects):
            revived_by = ending

    return Life(
        id=latest.cluster_id,
        namespace=latest.namespace,
        name=latest.name,
        first_account=objects[0].first_account if objects else latest.namespace,
        start=min(each.created_at for each in incarnations),
        end=end,
        meter_end=min(meter_end, end),
        revived_by=revived_by,
    )


def _final_ending(amendments: Sequence[Amendment]) -> Amendment | None:
    """The latest `ended` with no end, unless a later one says when that absence was over."""
    ending = None
    for amendment in (each for each in amendments if each.kind == "ended"):
        if amendment.end_at is None:
            ending = amendment
        elif ending and amendment.end_at > ending.start_at:
            ending = None
    return ending


def _end_of(incarnation: Incarnation, imported_until: int) -> int:
    if incarnation.gone_at is None:
        return FOREVER
    # Imported samples show how long it lasted into a gap, but cannot outlast a list that lacked it.
    return max(incarnation.last_seen_at, min(imported_until, incarnation.gone_at))
