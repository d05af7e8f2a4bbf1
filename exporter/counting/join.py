"""Sort a cluster's machines into sets, so that each is counted exactly once."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from attrs import evolve, frozen
from msgspec.structs import replace

from exporter.counting import karpenter
from exporter.counting.parts import KARPENTER
from exporter.counting.pools import PoolSpec
from exporter.counting.sizes import Sizes
from exporter.counting.transitions import Memory
from exporter.counting.workers import Worker, checked, with_nodes
from exporter.model.clusters import HostedCluster, Node, NodeClaim
from exporter.model.witnesses import machine_key


@frozen
class NodeSets:
    """Each machine that has a Node is in one set, as the Node that counts for it."""

    karpenter: Sequence[tuple[Worker, NodeClaim]]
    pools: Mapping[str, Sequence[Worker]]
    unattributed: Sequence[Worker]
    duplicates: Mapping[str, Sequence[Worker]]  # a machine's other Nodes, by the name of the one that counts

    def workers(self) -> list[Worker]:
        in_pools = (worker for workers in self.pools.values() for worker in workers)
        return [*in_pools, *(worker for worker, _ in self.karpenter), *self.unattributed]


def join(
    cluster: HostedCluster,
    nodes: Sequence[Node],
    claims: Iterable[NodeClaim] | None,
    specs: Mapping[str, PoolSpec],
    outside: Mapping[str, Worker],
    sizes: Sizes,
) -> NodeSets:
    """Sort the Nodes into sets. If `claims` is None, status bills Karpenter's Nodes, so no pool may adopt them."""
    machines = _machines(with_nodes(nodes, outside))
    claim_of = _match_claims(machines, claims or ())
    without_labels = [name for name, spec in specs.items() if not spec.pool.labels_its_nodes]

    claimed, unattributed = [], list[Worker]()
    by_pool: dict[str, list[Worker]] = {name: [] for name in specs}
    for node, *others in machines:
        claim = claim_of.get(node.name)
        # A machine that registers again under a new name gets its label a moment later.
        pool = next((alias.pool for alias in (node, *others) if alias.pool in specs), None)
        doubts = []
        if (firm := outside.get(node.key)) and firm.pool in specs:
            if claim or pool not in (None, firm.pool):
                other = "a NodeClaim has it" if claim else f"its Node's label says {pool}"
                doubts.append(f"its Machine is in pool {firm.pool}, but {other}")
            pool, claim = firm.pool, None
        elif claim:
            pool = None
        elif (
            pool is None and len(without_labels) == 1 and not (claims is None and node.labels.karpenter_pool)
        ):
            pool = without_labels[0]
        least = specs[pool].least_vcpus if pool else 0
        node, claim, more = checked(node, claim, least, sizes, cluster.platform, in_pool=pool is not None)
        if pool:
            machine_class = specs[pool].class_of(node)
        else:
            component = KARPENTER if claim or node.labels.karpenter_pool else ""
            machine_class = karpenter.labelled_class(cluster, node.labels, component)
        node = evolve(node, machine_class=machine_class, contradictions=(*doubts, *more))
        if claim:
            claimed.append((node, claim))
        else:
            (by_pool[pool] if pool else unattributed).append(node)
    duplicates = {
        node.name: [evolve(other, key=f"{other.key} {other.name}", is_duplicate=True) for other in others]
        for node, *others in machines
        if others
    }
    return NodeSets(claimed, by_pool, unattributed, duplicates)


def without_nodes(
    cluster: HostedCluster,
    outside: Mapping[str, Worker],
    sets: NodeSets | None,
    specs: Mapping[str, PoolSpec],
    memory: Memory,
) -> dict[str, list[Worker]]:
    """The machines that only a witness outside the guest knows, by pool. The empty name has those of no pool."""
    seen: Collection[str] = {worker.key for worker in sets.workers()} if sets else ()
    with_machines = {worker.pool for worker in outside.values()}
    # Where a pool has no Machines to name them, its status may yet count instances whose Node has gone.
    spare = {
        name: specs[name].pool.replicas - len(workers)
        for name, workers in (sets.pools.items() if sets else ())
        if name not in with_machines
    }
    found: dict[str, list[Worker]] = {name: [] for name in ("", *specs)}
    for worker in outside.values():
        if worker.key in seen:
            continue
        pool, instance_type = worker.pool if worker.pool in specs else "", worker.labels.instance_type
        if not (pool or worker.stopped or worker.labels.karpenter_pool):
            with_room = (name for name, left in spare.items() if left > 0)
            pool = next((name for name in with_room if specs[name].pool.instance_type == instance_type), "")
            spare[pool] = spare.get(pool, 0) - 1
        past = memory.machines.get(worker.key)
        vcpus = worker.vcpus or (past.last.vcpus if past else None)
        if pool:
            siblings = [
                other.vcpus for other in (sets.pools[pool] if sets and not vcpus else ()) if other.vcpus
            ]
            vcpus = vcpus or specs[pool].least_vcpus or min(siblings, default=None)
            worker = evolve(worker, vcpus=vcpus or specs[pool].declared_vcpus or None)
            machine_class = specs[pool].class_of(worker)
        else:
            machine_class = karpenter.labelled_class(cluster, worker.labels)
            if not (worker.labels.karpenter_pool or cluster.autonode_enabled):
                machine_class = replace(machine_class, component="")
        found[pool].append(evolve(worker, vcpus=worker.vcpus or vcpus, machine_class=machine_class))
    return found


def _machines(nodes: Iterable[Worker]) -> list[list[Worker]]:
    """Group the Nodes by machine. The first of a group counts: a Ready Node before others, then the newest."""
    grouped: dict[str, list[Worker]] = {}
    for node in nodes:
        grouped.setdefault(node.key, []).append(node)
    for group in grouped.values():
        group.sort(key=lambda node: (node.ready, node.created_at or 0, node.name), reverse=True)
    return list(grouped.values())


def _match_claims(machines: Sequence[Sequence[Worker]], claims: Iterable[NodeClaim]) -> dict[str, NodeClaim]:
    """Each machine's claim, by its Node's name. Names come from reused addresses, so provider IDs go first."""
    by_key = {group[0].key: group[0] for group in machines if group[0].provider_id or group[0].instance}
    by_name = {node.name: group[0] for group in machines for node in group}

    matches = []
    for claim in claims:
        if node := by_key.get(machine_key(claim.provider_id)):
            matches.append((True, claim, node))
        elif (node := by_name.get(claim.node_name)) and not (node.provider_id and claim.provider_id):
            matches.append((False, claim, node))
    # Of several claims on one machine the last stands: the one with its provider ID, and then the newer.
    matches.sort(key=lambda match: (match[0], match[1].created_at, match[1].name))
    return {node.name: claim for _, claim, node in matches}
