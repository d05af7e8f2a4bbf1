"""Explain to a person why a bill differs from what runs."""

from collections.abc import Iterable, Iterator, Sequence

from attrs import frozen

from exporter.billing.bill import Balance, Bill
from exporter.model.clusters import HostedCluster, Node, NodePool

_NAMES_IN_A_MESSAGE = 5


@frozen
class Finding:
    kind: str
    message: str
    vcpus: int | None = None
    component: str = ""
    pool: str = ""
    nodes: tuple[str, ...] = ()


def explain_bill(cluster: HostedCluster, pools: Sequence[NodePool], bill: Bill) -> Iterator[Finding]:
    """The worst first."""
    yield from _uncomputable(cluster, pools, bill)
    for balance in bill.balances:
        if balance.unbilled:
            yield from _unbilled(balance, bill)
    yield from _seed(cluster, bill)
    for balance in bill.balances:
        if balance.overbilled:
            yield _difference("overbilled", balance.overbilled, balance, bill)
        if balance.transitional:
            nodes = [node for node in balance.nodes if not node.in_service] or balance.nodes
            message = f"{_subject(balance)}: not billed while cordoned, not Ready or being deleted"
            yield _about("transitional", message, balance.transitional, balance, nodes)


def _uncomputable(cluster: HostedCluster, pools: Sequence[NodePool], bill: Bill) -> Iterator[Finding]:
    seed, *pool_parts = bill.parts
    if bill.error == seed.source:
        problem = cluster.problem or "a Node or NodeClaim is unreadable and there is no AutoNode status"
        yield Finding("uncomputable", f"{seed.source}: {problem}", component="karpenter")
    by_name = {pool.name: pool for pool in pools}
    for part in pool_parts:
        if part.vcpus is None:
            pool = by_name[part.name]
            detail = pool.problem or pool.instance_type or pool.platform
            message = f"pool {pool.name} has no size: {part.source} ({detail})"
            yield Finding("uncomputable", message, component="nodepools", pool=pool.name)


def _unbilled(balance: Balance, bill: Bill) -> Iterator[Finding]:
    if balance.component != "unattributed":
        yield _difference("unbilled", balance.unbilled, balance, bill)
        return
    for node in sorted(balance.nodes, key=lambda node: node.name):
        if node.in_service and node.vcpus:
            label = f"its pool label {node.pool} names no NodePool" if node.pool else "it has no pool label"
            message = f"Node {node.name} is billed to nobody: no NodeClaim names it and {label}"
            yield Finding("unbilled", message, node.vcpus, "unattributed", nodes=(node.name,))


def _seed(cluster: HostedCluster, bill: Bill) -> Iterator[Finding]:
    if (claimed := bill.claimed_vcpus) is not None:
        if claimed != (cluster.autonode_vcpus or 0) and not cluster.problem:
            status = "absent" if cluster.autonode_vcpus is None else cluster.autonode_vcpus
            message = f"status.autoNode.vcpus is {status}, but live NodeClaims add up to {claimed}"
            yield Finding("stale_status", message, claimed - (cluster.autonode_vcpus or 0), "karpenter")
    elif bill.sets is not None:
        message = "NodeClaims are unknown, so only the pools' Nodes were checked"
        yield Finding("claims_unknown", message, component="karpenter")
    if cluster.autonode_enabled and bill.seed_source == "none":
        message = "Karpenter is enabled, but neither NodeClaims nor status give its vCPUs; they count as 0"
        yield Finding("no_seed", message, component="karpenter")


def _difference(kind: str, vcpus: int | None, balance: Balance, bill: Bill) -> Finding:
    part = next(
        part for part in bill.parts if (part.component, part.name) == (balance.component, balance.pool)
    )
    nodes = balance.nodes
    if balance.component == "karpenter" and bill.sets and bill.seed_source == "nodeclaims":
        nodes = [node for node, claim in bill.sets.karpenter if claim.vcpus != node.vcpus]
    message = f"{_subject(balance)} runs {balance.live} vCPUs and is billed {part.vcpus or 0} ({part.source})"
    return _about(kind, message, vcpus, balance, nodes)


def _about(kind: str, message: str, vcpus: int | None, balance: Balance, nodes: Iterable[Node]) -> Finding:
    names = tuple(sorted(node.name for node in nodes))
    if names:
        more = len(names) - _NAMES_IN_A_MESSAGE
        message += (
            "; Nodes: " + ", ".join(names[:_NAMES_IN_A_MESSAGE]) + (f" and {more} more" if more > 0 else "")
        )
    return Finding(kind, message, vcpus, balance.component, balance.pool, names)


def _subject(balance: Balance) -> str:
    return f"pool {balance.pool}" if balance.pool else balance.component.capitalize()
