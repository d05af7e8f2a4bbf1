"""Sort a guest's machines into sets, so that each is counted exactly once."""

from collections.abc import Iterable, Mapping, Sequence

from attrs import evolve, frozen

from exporter.model.clusters import Node, NodeClaim, NodePool


@frozen
class NodeSets:
    """Each machine is in one set, as the Node that counts for it."""

    karpenter: Sequence[tuple[Node, NodeClaim]]
    pools: Mapping[str, Sequence[Node]]
    unattributed: Sequence[Node]
    duplicates: Mapping[str, Sequence[Node]]  # a machine's other Nodes, by the name of the one that counts


def join(nodes: Iterable[Node], claims: Iterable[NodeClaim] | None, pools: Sequence[NodePool]) -> NodeSets:
    """Where the claims are unknown, status bills Karpenter's Nodes, so no pool may adopt them."""
    machines = _machines(nodes)
    claim_of = _match_claims(machines, claims or ())
    without_labels = [pool.name for pool in pools if not pool.labels_its_nodes]

    karpenter = []
    by_pool: dict[str, list[Node]] = {pool.name: [] for pool in pools}
    unattributed = []
    for node, *others in machines:
        # A machine that registers again under a new name gets its label a moment later.
        pool = next((alias.pool for alias in (node, *others) if alias.pool in by_pool), None)
        if node.name in claim_of:
            karpenter.append((node, claim_of[node.name]))
        elif pool is not None:
            by_pool[pool].append(node if node.pool == pool else evolve(node, pool=pool))
        elif len(without_labels) == 1 and not (claims is None and node.labels.karpenter_pool):
            by_pool[without_labels[0]].append(node)
        else:
            unattributed.append(node)
    duplicates = {node.name: others for node, *others in machines if others}
    return NodeSets(karpenter, by_pool, unattributed, duplicates)


def _machines(nodes: Iterable[Node]) -> list[list[Node]]:
    """The Nodes of each machine, with the one that counts first: the Ready one, and then the newer."""
    grouped: dict[tuple[str, str], list[Node]] = {}
    for node in nodes:
        grouped.setdefault((node.provider_id, "" if node.provider_id else node.name), []).append(node)
    for group in grouped.values():
        group.sort(key=lambda node: (node.ready, node.created_at or 0, node.name), reverse=True)
    return list(grouped.values())


def _match_claims(machines: Sequence[Sequence[Node]], claims: Iterable[NodeClaim]) -> dict[str, NodeClaim]:
    """Each machine's claim, by its Node's name. Names come from reused addresses, so provider IDs go first."""
    by_provider_id = {group[0].provider_id: group[0] for group in machines if group[0].provider_id}
    by_name = {node.name: group[0] for group in machines for node in group}

    matches = []
    for claim in claims:
        if node := by_provider_id.get(claim.provider_id):
            matches.append((True, claim, node))
        elif (node := by_name.get(claim.node_name)) and not (node.provider_id and claim.provider_id):
            matches.append((False, claim, node))
    # Of several claims on one machine the last stands: the one with its provider ID, and then the newer.
    matches.sort(key=lambda match: (match[0], match[1].created_at, match[1].name))
    return {node.name: claim for _, claim, node in matches}
