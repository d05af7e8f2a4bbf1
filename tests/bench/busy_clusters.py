"""Clusters with two pools and a changing mix of Karpenter machines, as the ledger's benchmark records them."""

import random

from msgspec.structs import replace

from exporter.counting.bill import GuestView, compute_bill
from exporter.counting.sizes import Sizes
from exporter.metering.readings import reading_of
from exporter.metering.states import REPORTED, State
from exporter.model.clusters import HostedCluster, MachineLabels, Node, NodeClaim, NodePool
from exporter.model.machines import Machine
from exporter.model.witnesses import Sighting
from exporter.sources.services.ec2 import packaged_sizes

SIZES = Sizes(packaged_sizes())
VCPUS = {"large": 2, "xlarge": 4, "2xlarge": 8, "4xlarge": 16}
FAMILIES = {"m6i": "amd64", "c6i": "amd64", "r6i": "amd64", "m7g": "arm64", "c7g": "arm64"}
CLASSES = [
    MachineLabels("default", f"{family}.{size}", arch, capacity_type)
    for family, arch in FAMILIES.items()
    for size in VCPUS
    for capacity_type in ("spot", "on-demand")
]
PROVISIONS = {"storage": {"gp3": 500 * 1024}, "load_balancer": {"": 2}}
CLASSES_IN_A_CLUSTER = 6
MOST_OF_A_CLASS = 6  # each count from 0 is as likely, so five classes run on average


class BusyCluster:
    def __init__(self, number, created_at, accounts=50, machines=False):
        self._number, self._created_at, self._account = number, created_at, f"tenant-{number % accounts}"
        self._chance = random.Random(number)
        self._classes = self._chance.sample(CLASSES, CLASSES_IN_A_CLUSTER)
        # The rules give each class's item, in their order. A mix only changes the counts.
        self.mix = list(range(1, CLASSES_IN_A_CLUSTER + 1))
        self._pattern = self.billed()
        self._places = [
            (item, count - 1 if isinstance(item, Machine) and not item.machine_class.pool else None, count)
            for item, count in self._pattern.state.counts
        ]
        self._pool_vcpus = self._pattern.state.vcpu_count - self._karpenter_vcpus()
        self._names = random.Random(
            -number
        )  # apart, so that the bills are the same with and without machines
        self.sightings = self._first_sightings() if machines else None

    def change(self):
        """Draw another mix, in which at least one machine runs."""
        before = self.mix
        while self.mix == before or not any(self.mix):
            self.mix = self._chance.choices(range(MOST_OF_A_CLASS + 1), k=CLASSES_IN_A_CLUSTER)
        if self.sightings:
            self._start_or_stop_one()

    def billed(self, orphan=False):
        """The reading that the real rules give. An orphan is a Node without a claim, which goes unbilled."""
        name, account = f"cluster-{self._number}", self._account
        cluster = HostedCluster(
            account,
            name,
            uid=f"uid-{self._number}",
            id=f"id-{self._number}",
            platform="AWS",
            region="us-east-1",
            created_at=self._created_at,
            autonode_enabled=True,
            autonode_vcpus=self._karpenter_vcpus(),
        )
        pools = [
            NodePool(
                account,
                f"{name}-{role}",
                name,
                "AWS",
                "m5.xlarge",
                replicas=size,
                arch="amd64",
                capacity_type="on-demand",
            )
            for role, size in (("workers", 3), ("infra", 2))
        ]
        nodes = [Node(f"{pool.name}-{n}", 4, pool.name) for pool in pools for n in range(pool.replicas)]
        claims = []
        for place, (labels, count) in enumerate(zip(self._classes, self.mix, strict=True)):
            for node in (f"node-{place}-{n}" for n in range(count)):
                nodes.append(Node(node, _vcpus(labels), provider_id=f"aws:///{node}", labels=labels))
                claims.append(NodeClaim(node, _vcpus(labels), node, f"aws:///{node}", labels=labels))
        if orphan:
            labels = self._classes[0]
            nodes.append(Node("orphan", _vcpus(labels), provider_id="aws:///orphan", labels=labels))
        bill = compute_bill(cluster, pools, GuestView(nodes, claims), SIZES)
        return reading_of(cluster, bill, SIZES, PROVISIONS)

    def reading(self):
        """The same as `billed()`, in a small part of the time."""
        mix, counts = self.mix, []
        for item, place, count in self._places:
            if place is None:
                counts.append(
                    (item, self._pool_vcpus + self._karpenter_vcpus() if item is REPORTED else count)
                )
            elif mix[place]:
                counts.append((item, mix[place]))
        return replace(self._pattern, state=State(self._pattern.state.setting, tuple(counts)))

    def _first_sightings(self):
        pools = [f"cluster-{self._number}-{role}" for role in ["workers"] * 3 + ["infra"] * 2]
        self._usual = len(pools) + CLASSES_IN_A_CLUSTER * MOST_OF_A_CLASS // 2
        return tuple(map(self._launch, pools + [""] * (self._usual - len(pools))))

    def _start_or_stop_one(self):
        """As many run as in the average mix. They do not follow the mix, which is drawn whole each time."""
        if len(self.sightings) > self._usual:
            leaving = self._names.choice([each for each in self.sightings if not each.pool])
            self.sightings = tuple(each for each in self.sightings if each is not leaving)
        else:
            self.sightings = (*self.sightings, self._launch(""))

    def _launch(self, pool):
        names = self._names
        provider_id = f"aws:///us-east-1{names.choice('abc')}/i-0{names.getrandbits(64):016x}"
        node = f"ip-10-{self._number % 256}-{names.randrange(256)}-{names.randrange(256)}.ec2.internal"
        if pool:
            return Sighting(provider_id, node, "m5.xlarge", 4, "billed", "nodepools", pool, "machines")
        labels = names.choice(self._classes)
        return Sighting(
            provider_id, node, labels.instance_type, _vcpus(labels), "billed", "karpenter", "", "guest"
        )

    def _karpenter_vcpus(self):
        return sum(_vcpus(labels) * count for labels, count in zip(self._classes, self.mix, strict=True))


def _vcpus(labels):
    return VCPUS[labels.instance_type.partition(".")[2]]
