"""What the fleet tells the ledger. Times are seconds since the epoch."""

from collections.abc import Mapping

from attrs import Factory, frozen

from exporter.metering.observations import Reading
from exporter.model.shard import Shard
from exporter.model.witnesses import Sighting


@frozen
class Coverage:
    """The clusters that a writer would see if they existed, and so may declare ended."""

    management_id: str
    namespaces: frozenset[str]  # empty for all
    shard: Shard

    def covers(self, management_id: str, namespace: str, cluster_id: str) -> bool:
        return (
            management_id == self.management_id
            and (not self.namespaces or namespace in self.namespaces)
            and self.shard.owns(cluster_id)
        )


@frozen
class Snapshot:
    """The fleet at one moment, after a complete list of the management cluster."""

    at: float  # wall clock, which can step
    monotonic: float  # the same moment on a clock that cannot
    unconfirmed_for: float  # seconds since the HostedCluster and NodePool watches were last confirmed
    coverage: Coverage
    readings: tuple[Reading, ...]  # an unchanged Reading is the same object as in the last snapshot
    # Every HostedCluster that no other shard owns, also those with no reading yet.
    present_uids: frozenset[str]
    # Each reading's machines, by uid. Unchanged ones are the same object as in the last snapshot.
    sightings: Mapping[str, tuple[Sighting, ...]] = Factory(dict)


@frozen
class Census:
    """Every HostedCluster that a writer's confirmed, complete list held at one moment."""

    at: int
    coverage: Coverage
    present_uids: frozenset[str]
