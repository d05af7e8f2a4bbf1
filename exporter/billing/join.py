"""Sort a guest's Nodes into sets, so that each is counted exactly once."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from attrs import frozen

from exporter.model.clusters import Node, NodeClaim


@frozen
class NodeSets:
    karpenter: Sequence[tuple[Node, NodeClaim]]
    pools: Mapping[str, Sequence[Node]]
    unattributed: Sequence[Node]


def join(nodes: Iterable[Node], claims: Iterable[NodeClaim], pool_names: Collection[str]) -> NodeSets:
    claims_by_node: dict[str, list[NodeClaim]] = {}
    for claim in claims:
        claims_by_node.setdefault(claim.node_name, []).append(claim)

    karpenter = []
    pools: dict[str, list[Node]] = {name: [] for name in pool_names}
    unattributed = []
    for node in nodes:
        if node.name in claims_by_node:
            karpenter.append((node, _winning_claim(node, claims_by_node[node.name])))
        elif node.pool in pools:
            pools[node.pool].append(node)
        else:
            unattributed.append(node)
    return NodeSets(karpenter, pools, unattributed)


def _winning_claim(node: Node, claims: list[NodeClaim]) -> NodeClaim:
    """Node names come from reused addresses, so an old claim can name a new Node."""

    def rank(claim: NodeClaim) -> tuple[bool, int, str]:
        return bool(node.provider_id) and claim.provider_id == node.provider_id, claim.created_at, claim.name

    return max(claims, key=rank)
