"""Play a cluster's story in one way of deploying the exporter, as input series for `promtool test rules`.

The cluster's series come from the exporter's own billing rules, so they cannot drift from what it serves.
"""

import functools
from collections import defaultdict

from attrs import evolve, frozen

from exporter.counting.bill import GuestView, compute_bill
from exporter.counting.sizes import Sizes
from exporter.counting.transitions import Memory
from exporter.counting.workers import Witnesses
from exporter.fleet.billed import BilledCluster
from exporter.metrics import families as f
from exporter.metrics.clusters import cluster_blocks
from exporter.metrics.text import Samples, label_pairs
from exporter.model.clusters import HostedCluster, MachineLabels, Node, NodeClaim, NodePool
from exporter.model.machines import Size
from exporter.model.witnesses import Instance

SIZES = Sizes(table={"m5.xlarge": Size(4)}, configmap={"i3.metal": 72})
NOW = 1_800_000_000


@frozen
class SetUp:
    replicas: int = 1
    shards: int = 1
    operator: bool = False
    shadow: bool = False
    exported_namespace: bool = False
    guests: bool = True
    management_cluster: str = ""

    def instances(self, shard):
        return [f"shard-{shard}-replica-{replica}" for replica in range(self.replicas)]


@frozen
class State:
    """The cluster `shop` during one minute. The default is healthy: 8 vCPUs in a pool and 8 from Karpenter."""

    name: str = "shop"
    exists: bool = True
    deleting: bool = False
    twin: bool = False
    size: str = "m5.xlarge"
    replicas: int = 2
    pool_nodes: int = 2
    karpenter_nodes: int = 2
    autonode: bool = True
    status_vcpus: int | None = 8
    other_nodes: tuple = ()
    guest_up: bool = True
    node_vcpus: int = 4  # what each of the pool's Nodes says of itself
    nodeless_machines: int = 0  # more of the pool's, which run and never joined
    stray_instances: int = 0  # only EC2 knows them
    machine_age: int = 0  # seconds since every machine started
    machines_up: bool = True
    cloud_up: bool | None = None  # None without --ec2-inventory
    neighbour: "State | None" = None  # where it is not healthy
    operator_vcpus: int | None = None  # None for what status gives
    series: tuple = ()  # more of the exporter's, as (family, label values, value)
    money: tuple = ()  # likewise, but served by the first shard
    first_replica: "State | None" = None  # where it sees something else
    shard_up: bool = True  # the shard that has the cluster
    other_shards_up: bool = True
    discovered: bool = True  # False: not even `up` arrives
    ledger_created_at: int = 1_700_000_000
    workloads_scraped: bool = True  # on the shard that has the cluster


NEIGHBOUR = State(name="neighbour")


def input_series(story, set_up):
    """`story` is a list of (minutes, State). Its cluster is on the last shard, and a healthy one on the first."""
    minutes = [state for length, state in story for _ in range(length)]
    samples = defaultdict(dict)
    for minute, state in enumerate(minutes):
        for series, value in _scrape_all(state, set_up).items():
            samples[series][minute] = value
    return [
        {
            "series": series,
            "values": " ".join(
                values.get(minute, "stale" if minute - 1 in values else "_") for minute in range(len(minutes))
            ),
        }
        for series, values in samples.items()
    ]


@functools.cache
def _scrape_all(state, set_up):
    scraped = {}
    for shard in range(set_up.shards):
        has_cluster = shard == set_up.shards - 1
        for replica, instance in enumerate(set_up.instances(shard)):
            seen = state.first_replica if state.first_replica and replica == 0 else state
            is_up = seen.shard_up if has_cluster else seen.other_shards_up
            workloads_up = is_up and (seen.workloads_scraped or not has_cluster)
            for half, answers in (("billing", is_up), ("workloads", workloads_up)) * seen.discovered:
                up = f'up{{metrics_path="/metrics/{half}"}} {answers:d}'
                scraped |= _relabel(up, "exporter", instance, set_up)
            if not is_up:
                continue
            text = _health(f"{shard}/{set_up.shards}", set_up)
            text += _line(f.LEDGER_CREATED, (), seen.ledger_created_at)
            if shard == 0:
                text += _cluster(seen.neighbour or NEIGHBOUR, set_up) + "".join(
                    _line(*series) for series in seen.money
                )
            if has_cluster:
                text += _cluster(seen, set_up) + "".join(_line(*series) for series in seen.series)
            scraped |= _relabel(text, "exporter", instance, set_up)
    if set_up.operator:
        scraped |= _relabel(_operator(state) + _operator(NEIGHBOUR), "operator", "operator", set_up)
    return scraped


def _guest(state):
    claims = [
        NodeClaim(f"k{n}", 4, f"k{n}", provider_id=f"aws:///k{n}") for n in range(state.karpenter_nodes)
    ]
    nodes = [Node(f"w{n}", state.node_vcpus, "workers", f"aws:///w{n}") for n in range(state.pool_nodes)]
    nodes += [Node(claim.node_name, 4, provider_id=claim.provider_id) for claim in claims]
    return GuestView([*nodes, *state.other_nodes], claims)


def _witnesses(state):
    def running(prefix, count):
        labels, started_at = MachineLabels(instance_type=state.size), NOW - state.machine_age
        return [
            Instance(name, provider_id=f"aws:///{name}", labels=labels, running=True, started_at=started_at)
            for name in (f"{prefix}{number}" for number in range(count))
        ]

    in_pool = running("w", state.pool_nodes + state.nodeless_machines)
    machines = [
        evolve(each, pool="clusters/workers", node_name=each.name if number < state.pool_nodes else "")
        for number, each in enumerate(in_pool)
    ]
    cloud = [*in_pool, *running("k", state.karpenter_nodes), *running("stray", state.stray_instances)]
    return Witnesses(machines if state.machines_up else None, cloud if state.cloud_up else None, NOW)


def _billed(state, *, guests):
    cluster = HostedCluster(
        "clusters",
        state.name,
        id=f"{state.name}-id",
        platform="AWS",
        deleting_at=1 if state.deleting else None,
        autonode_enabled=state.autonode,
        autonode_vcpus=state.status_vcpus,
    )
    pools = (NodePool("clusters", "workers", state.name, "AWS", state.size, replicas=state.replicas),)
    # A guest that is down was seen before it went.
    views = [_guest(state)] * guests + [GuestView()] * (not (guests and state.guest_up))
    witnesses, memory = _witnesses(state), Memory()
    for view in views:
        bill = compute_bill(cluster, pools, view, SIZES, witnesses, memory, NOW, count_status=not guests)
    asked = ("cloud",) * (state.cloud_up is not None) + ("machines",) + ("guest",) * guests
    twins = ("elsewhere/shop",) if state.twin else ()
    return BilledCluster(cluster, pools, bill, None, None, twins, asked)


def _cluster(state, set_up):
    blocks = cluster_blocks(_billed(state, guests=set_up.guests), shadow=set_up.shadow)
    return b"".join(blocks.values()).decode() if state.exists else ""


def _operator(state):
    if not state.exists:
        return ""
    vcpus = state.operator_vcpus
    if vcpus is None:
        vcpus = _billed(state, guests=False).bill.reported_vcpus
    labels = ("clusters", state.name, f"{state.name}-id", "AWS")
    error = _line(f.ERROR, (*labels, "unsupported platform"), 1) if vcpus == -1 else ""
    return _line(f.VCPUS, labels, vcpus) + error


def _health(shard, set_up):
    return "".join(
        _line(*series)
        for series in (
            (f.BUILD_INFO, ("1.0", shard), 1),
            (f.GUESTS_ENABLED, (), set_up.guests),
            (f.MANAGEMENT_UP, (), 1),
            (f.WATCH_AGE, ("management", "NodePool"), 1),
            (f.CLUSTERS, ("waiting",), 0),
            (f.LEDGER_UP, (), 1),
            (f.LEDGER_PENDING, (), 0),
            (f.LEDGER_DROPPED, (), 0),
        )
    )


def _line(family, labels, value):
    samples = Samples(label_pairs(family.subject, labels[: len(family.subject)]))
    samples.add(family, value, *labels[len(family.subject) :])
    return samples.blocks()[family].decode()


def _relabel(text, job, instance, set_up):
    """As Prometheus does. Of two lines for one series, the later wins."""
    target = f'job="{job}",instance="{instance}"'
    if set_up.management_cluster and job == "exporter":
        target += f',management_cluster="{set_up.management_cluster}"'
    if set_up.exported_namespace:
        target += f',namespace="{job}"'
        text = text.replace("{namespace=", "{exported_namespace=")
    scraped = {}
    for line in text.splitlines():
        series, value = line.rsplit(" ", 1)
        name, _, labels = series.partition("{")
        scraped[f"{name}{{{target},{labels or '}'}"] = value
    return scraped
