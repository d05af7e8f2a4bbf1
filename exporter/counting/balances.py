"""Compare one set of Nodes with what is billed for it, and find the Nodes that make the difference."""

from collections.abc import Iterable, Mapping, Sequence

from attrs import frozen

from exporter.model.clusters import Node

Shares = tuple[tuple[Node, int], ...]  # Nodes, each with its vCPUs of some difference


@frozen
class Balance:
    """The differences are None when the set's bill is unknown."""

    component: str
    pool: str
    nodes: Sequence[Node]
    duplicates: Sequence[Node]  # the same machines under other names; they are live and transitional
    live: int
    transitional: int | None = None
    unbilled: int | None = None
    overbilled: int | None = None
    unbilled_nodes: Shares = ()  # these add up to `unbilled`
    transitional_nodes: Shares = ()
    overbilled_nodes: Shares = ()  # what they leave of `overbilled` is billed for machines with no Node


def compare(
    component: str,
    pool: str,
    nodes: Sequence[Node],
    duplicates: Sequence[Node],
    billed: int | None,
    covered: Mapping[str, int],
    *,
    leaving: bool,
) -> Balance:
    """`covered` has the vCPUs that are billed for each Node, as far as the bill names Nodes at all."""
    running, doubled = _vcpus(nodes), _vcpus(duplicates)
    if billed is None:
        return Balance(component, pool, nodes, duplicates, running + doubled)
    excess, overbilled = max(running - billed, 0), max(billed - running, 0)
    in_flux = [node for node in nodes if leaving or not node.in_service]
    settled = [node for node in nodes if node.in_service]

    def above_bill(candidates: Iterable[Node]) -> list[tuple[Node, int]]:
        return [(node, (node.vcpus or 0) - covered.get(node.name, 0)) for node in candidates]

    # A cordoned Node that is still billed is no part of the excess, and must not excuse another's.
    transitional = min(excess, sum(max(vcpus, 0) for _, vcpus in above_bill(in_flux)))
    unbilled = excess - transitional
    below_bill = [(node, -vcpus) for node, vcpus in above_bill(nodes)]
    return Balance(
        component,
        pool,
        nodes,
        duplicates,
        live=running + doubled,
        transitional=transitional + doubled,
        unbilled=unbilled,
        overbilled=overbilled,
        unbilled_nodes=_share_out(unbilled, above_bill(settled)),
        transitional_nodes=_share_out(transitional, above_bill(in_flux)),
        overbilled_nodes=_share_out(overbilled, below_bill),
    )


def _share_out(total: int, candidates: Iterable[tuple[Node, int]]) -> Shares:
    """Pick Nodes whose vCPUs add up to `total`: whole ones that fit, largest and newest first, then a part."""
    if not total:
        return ()
    ranked = sorted(
        (pair for pair in candidates if pair[1] > 0),
        key=lambda pair: (-pair[1], -(pair[0].created_at or 0), pair[0].name),
    )
    shares, too_large = [], None
    for node, vcpus in ranked:
        if vcpus <= total:
            shares.append((node, vcpus))
            total -= vcpus
        else:
            too_large = node
    if total and too_large:
        shares.append((too_large, total))
    return tuple(shares)


def _vcpus(nodes: Iterable[Node]) -> int:
    return sum(node.vcpus or 0 for node in nodes)
