"""What the fleet tells the ledger. Times are seconds since the epoch."""

from attrs import frozen

from exporter.model.shard import Shard


@frozen
class Part:
    """One summand of a bill."""

    component: str  # "karpenter" or "nodepools"
    name: str  # the pool's; empty for Karpenter
    vcpus: int | None  # None when unknown
    source: str  # where the figure came from, or why there is none


@frozen
class Reading:
    """One HostedCluster's bill at one moment."""

    id: str
    uid: str  # of the HostedCluster object; two objects can hold one cluster ID
    namespace: str
    name: str
    account: str
    created_at: int | None  # a hand-written dump may lack it
    deleting_at: int | None
    paused: bool
    parts: tuple[Part, ...]

    @property
    def known(self) -> bool:
        return all(part.vcpus is not None for part in self.parts)

    @property
    def vcpus(self) -> int:
        """The bill if it is known, else the sum of its known parts."""
        return sum(part.vcpus or 0 for part in self.parts)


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
    present_uids: frozenset[str]  # every HostedCluster in view, also those that have no reading yet
