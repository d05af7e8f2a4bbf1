"""Clusters as they really are, and what each ought to be billed. This shares no code with the exporter."""

from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

HOUR, DAY = 3600, 86400
MONTH_EDGES = [int(datetime(2025, month, 1, tzinfo=UTC).timestamp()) for month in range(4, 9)]
MONTHS = list(pairwise(MONTH_EDGES))
ACCOUNTS = ("acme", "globex", "initech")
KARPENTER = ""  # the name of its part of a bill; the other parts are named after their pools
REGION = "eu-west-1"


class InstanceType(NamedTuple):
    vcpu: int
    memory: int
    gpu: int
    arch: str


TYPES = {
    "m5.xlarge": InstanceType(4, 16, 0, "amd64"),
    "m5.2xlarge": InstanceType(8, 32, 0, "amd64"),
    "c6g.2xlarge": InstanceType(8, 16, 0, "arm64"),
    "g4dn.xlarge": InstanceType(4, 16, 1, "amd64"),
    "p4d.24xlarge": InstanceType(96, 1152, 8, "amd64"),
}
DIMENSIONS = ("component", "pool", "karpenter_pool", "instance_type", "arch", "capacity_type", "region")
NODE_METERS = ("vcpu", "node", "memory", "gpu")


class Pool(NamedTuple):
    name: str
    type: str
    capacity_type: str
    nodes: int
    replicas: int  # what its status says


class Instance(NamedTuple):
    """A machine that Karpenter started."""

    name: str
    type: str
    capacity_type: str


class Cluster(NamedTuple):
    """One HostedCluster at one moment."""

    id: str
    uid: str
    namespace: str
    account: str
    created_at: int
    deleting_at: int | None = None
    pools: tuple[Pool, ...] = ()
    claimed: tuple[Instance, ...] = ()
    orphans: tuple[Instance, ...] = ()  # their claims have gone
    status: int | None = 0  # of Karpenter's vCPUs
    paused: bool = False
    has_guest: bool = True
    companion: "Cluster | None" = None  # another with its ID: a paused copy, or the other side of a restore

    @property
    def is_plain(self):
        """Neither being deleted, copied nor restored."""
        return self.deleting_at is None and self.has_guest and not (self.paused or self.companion)

    def objects(self):
        return (self, self.companion) if self.companion else (self,)

    def true_parts(self):
        pools = {pool.name: max(pool.nodes, pool.replicas) * TYPES[pool.type].vcpu for pool in self.pools}
        return pools | {KARPENTER: vcpus_of(self.claimed)}

    def status_parts(self):
        return {pool.name: pool.replicas * TYPES[pool.type].vcpu for pool in self.pools} | {
            KARPENTER: self.status
        }

    def gauge(self):
        """What the HyperShift operator exports."""
        return sum(vcpus or 0 for vcpus in self.status_parts().values())

    def unbilled(self):
        return frozenset(self.orphans if self.deleting_at is None else ())

    def levels(self):
        """By meter and class."""
        machines = [
            ("nodepools", pool.name, "", pool)
            for pool in self.pools
            for _ in range(max(pool.nodes, pool.replicas))
        ]
        machines += [("karpenter", "", "default", instance) for instance in self.claimed]
        levels = Counter()
        for *owner, machine in machines:
            size = TYPES[machine.type]
            of_class = (*owner, machine.type, size.arch, machine.capacity_type, REGION)
            for meter, level in zip(NODE_METERS, (size.vcpu, 1, size.memory, size.gpu), strict=True):
                levels[meter, of_class] += level
        return levels

    def with_status_caught_up(self):
        pools = tuple(pool._replace(replicas=pool.nodes) for pool in self.pools)
        return self._replace(pools=pools, status=vcpus_of(self.claimed))


def vcpus_of(instances):
    return sum(TYPES[instance.type].vcpu for instance in instances)


def spot_vcpus_of(instances):
    return vcpus_of(instance for instance in instances if instance.capacity_type == "spot")
