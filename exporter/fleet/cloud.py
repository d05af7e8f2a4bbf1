"""EC2's instances, and which cluster each belongs to."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from attrs import Factory, define

from exporter.fleet.store import Failure
from exporter.model.clusters import HostedCluster
from exporter.model.witnesses import Instance


class Place(NamedTuple):
    """What one list of instances covers."""

    account: str  # empty for that of the exporter's own credentials
    region: str


class Listing(NamedTuple):
    instances: Mapping[str, Instance]  # by ID
    tags: Mapping[str, Sequence[str]]  # by instance ID, the infra IDs that its tags name
    owners: frozenset[str]  # the accounts that answered
    begun_at: float  # on the wall clock


@define
class _Known:
    listing: Listing | None = None
    current_until: float = -math.inf
    failure: Failure | None = None
    tagged: dict[str, set[str]] = Factory(dict)  # instance IDs by infra ID
    # Each instance's cluster when first seen. Tenants can edit tags, so a later tag changes nothing.
    holders: dict[str, str] = Factory(dict)
    held: dict[str, set[str]] = Factory(dict)  # instance IDs by HostedCluster.id
    by_tag_alone: set[str] = Factory(set)
    version: int = 0

    def tie(self, instance_id: str, cluster_id: str) -> None:
        if (earlier := self.holders.get(instance_id, cluster_id)) != cluster_id:
            self.held[earlier].discard(instance_id)
            self.version += 1
        self.holders[instance_id] = cluster_id
        self.by_tag_alone.discard(instance_id)
        self.held.setdefault(cluster_id, set()).add(instance_id)


class CloudWitness:
    """The latest list of instances in each place. `now` is on the monotonic clock."""

    def __init__(self, *, is_on: bool, by_account: bool) -> None:
        self._is_on = is_on
        self._by_account = by_account
        self._places: dict[Place, _Known] = {}

    def place_of(self, cluster: HostedCluster) -> Place | None:
        if not (self._is_on and cluster.platform == "AWS"):
            return None
        return Place(cluster.aws_account if self._by_account else "", cluster.region)

    def follow(self, clusters: Iterable[HostedCluster]) -> list[Place]:
        places = dict.fromkeys(filter(None, map(self.place_of, clusters)))
        self._places = {place: self._places.get(place) or _Known() for place in places}
        return list(places)

    def take(self, place: Place, listing: Listing, current_until: float) -> None:
        if known := self._places.get(place):
            known.listing, known.current_until, known.failure = listing, current_until, None
            known.version += 1
            known.tagged = {}
            for instance_id, infra_ids in listing.tags.items():
                for infra_id in infra_ids:
                    known.tagged.setdefault(infra_id, set()).add(instance_id)
            for instance_id in known.holders.keys() - listing.instances.keys():
                known.held[known.holders.pop(instance_id)].discard(instance_id)
            known.by_tag_alone &= known.holders.keys()
            known.held = {cluster_id: held for cluster_id, held in known.held.items() if held}

    def fail(self, place: Place, failure: Failure) -> None:
        if known := self._places.get(place):
            known.failure = failure

    def tried(self, cluster: HostedCluster) -> bool:
        known = self._known(cluster)
        return bool(known.listing or known.failure) if known else self.place_of(cluster) is None

    def trouble(self, cluster: HostedCluster, now: float) -> str | None:
        """Why the cluster's instances are unknown. None if they are known, or not asked for."""
        known = self._known(cluster)
        if self.place_of(cluster) is None:
            return None
        if not (known and known.listing and now < known.current_until):
            return known.failure.message if known and known.failure else "no list has ended in time"
        # Another account's list lacks the cluster's instances, and would pass for a clean bill.
        is_elsewhere = cluster.aws_account not in ("", *known.listing.owners)
        if is_elsewhere and cluster.infra_id not in known.tagged:
            return f"the credentials are not for its account, {cluster.aws_account}; give --ec2-role"
        return None

    def revision(self, cluster: HostedCluster, now: float) -> Hashable:
        known = self._known(cluster)
        return (known.version, now < known.current_until) if known else None

    def view(
        self,
        cluster: HostedCluster,
        now: float,
        *,
        by_machines: Iterable[str],
        remembered: Iterable[str],
        by_guest: Iterable[str],
    ) -> tuple[list[Instance], float] | None:
        """The cluster's instances and when they were listed. The keywords are IDs that others tie to the cluster."""
        known = self._known(cluster)
        if not (known and known.listing) or self.trouble(cluster, now):
            return None
        instances, tags = known.listing.instances, known.listing.tags
        for instance_id in by_machines:
            if instance_id in instances:
                known.tie(instance_id, cluster.id)
        for instance_id in remembered:
            # After a restart, another cluster may have come first with a tag that was edited meanwhile.
            is_taken = instance_id in known.by_tag_alone and known.holders[instance_id] != cluster.id
            if is_taken or (instance_id in instances and instance_id not in known.holders):
                known.tie(instance_id, cluster.id)
        # A tenant can name any instance, so its word takes none that is tagged or known as another's.
        for instance_id in by_guest:
            is_free = instance_id in instances and instance_id not in known.holders
            if is_free and cluster.infra_id in tags.get(instance_id, [cluster.infra_id]):
                known.tie(instance_id, cluster.id)
        for instance_id in known.tagged.get(cluster.infra_id, set()) - known.holders.keys():
            if len(tags[instance_id]) == 1:
                known.tie(instance_id, cluster.id)
                known.by_tag_alone.add(instance_id)
        return [instances[key] for key in sorted(known.held.get(cluster.id, ()))], known.listing.begun_at

    def _known(self, cluster: HostedCluster) -> _Known | None:
        place = self.place_of(cluster)
        return self._places.get(place) if place else None
