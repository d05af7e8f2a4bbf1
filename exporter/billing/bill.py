"""A cluster's bill, and how it compares with the Nodes that run."""

from collections.abc import Iterable, Sequence
from typing import Literal

from attrs import frozen

from exporter.billing.join import NodeSets, join
from exporter.billing.sizes import MALFORMED_OBJECT, Sizes, bill_pool
from exporter.model.clusters import HostedCluster, Node, NodeClaim, NodePool
from exporter.model.metering import Part

UNCOMPUTABLE = -1
SeedSource = Literal["nodeclaims", "status", "none"]


@frozen
class GuestView:
    """What is known of a guest. None is unknown, which is not the same as empty."""

    nodes: Sequence[Node] | None = None
    claims: Sequence[NodeClaim] | None = None
    claims_crd_absent: bool = False
    malformed: bool = False  # a Node or claim is unreadable, which is why its kind is unknown


@frozen
class Balance:
    """One set of Nodes against what is billed for it. The differences are None when its bill is unknown."""

    component: str
    pool: str
    nodes: Sequence[Node]
    live: int
    transitional: int | None
    unbilled: int | None
    overbilled: int | None


@frozen(eq=False)
class Bill:
    parts: tuple[Part, ...]  # the seed, then the pools by name
    error: str | None
    reported_vcpus: int
    seed_source: SeedSource
    sets: NodeSets | None  # None without a current guest
    claimed_vcpus: int | None  # the seed by NodeClaims, billed or not; None if they or the Nodes are unknown
    balances: tuple[Balance, ...]

    @property
    def vcpus(self) -> int:
        return _total(self.parts, self.error)

    @property
    def claims_known(self) -> bool:
        return self.claimed_vcpus is not None

    @property
    def unbilled_vcpus(self) -> int | None:
        """As far as it is known; None without a guest."""
        return None if self.sets is None else sum(balance.unbilled or 0 for balance in self.balances)

    @property
    def live_vcpus(self) -> int | None:
        return sum(balance.live for balance in self.balances) if self.claims_known else None

    def shown_unbilled(self) -> str:
        """For people: with some Nodes or sizes unknown, the figure is only a floor."""
        if self.claims_known and not self.error:
            return str(self.unbilled_vcpus)
        return f">={self.unbilled_vcpus}" if self.unbilled_vcpus else "?"

    def component_vcpus(self) -> dict[str, int]:
        """The components that are known in full."""
        karpenter, *pools = self.parts
        known = {"nodepools": sum_known(part.vcpus for part in pools)}
        if karpenter.source != MALFORMED_OBJECT:
            known["karpenter"] = karpenter.vcpus or 0
        return {component: vcpus for component, vcpus in sorted(known.items()) if vcpus is not None}

    def compared_components(self) -> tuple[str, ...]:
        """The components whose Nodes are known."""
        if self.sets is None:
            return ()
        return ("karpenter", "nodepools", "unattributed") if self.claims_known else ("nodepools",)


def sum_known(values: Iterable[int | None]) -> int | None:
    """A sum with an unknown term is unknown."""
    total = 0
    for value in values:
        if value is None:
            return None
        total += value
    return total


def compute_bill(
    cluster: HostedCluster,
    pools: Iterable[NodePool],
    guest: GuestView,
    sizes: Sizes,
    *,
    count_status: bool = False,
) -> Bill:
    pools = sorted(pools, key=lambda pool: pool.name)
    sets = None if guest.nodes is None else join(guest.nodes, guest.claims or (), {p.name for p in pools})
    claims_known = (
        sets is not None
        and guest.claims is not None
        and not (guest.claims_crd_absent and cluster.autonode_enabled)
    )
    claimed = sum(claim.vcpus for _, claim in sets.karpenter) if sets and claims_known else None

    reported = (_seed_from_status(cluster), *(bill_pool(pool, None, sizes) for pool in pools))
    seed, *pool_parts = reported
    seed_source: SeedSource = "none" if cluster.autonode_vcpus is None else "status"
    if sets is not None and not count_status:
        pool_parts = [bill_pool(pool, sets.pools[pool.name], sizes) for pool in pools]
    if not count_status and not cluster.problem:
        if claimed is not None:
            seed = Part("karpenter", "", claimed, "NodeClaims")
            seed_source = "nodeclaims"
        elif guest.malformed and seed_source == "none" and (guest.claims is None or guest.claims):
            # There may be claims and there is no status to fall back on: 0 would look right.
            seed = Part("karpenter", "", None, MALFORMED_OBJECT)

    parts = (seed, *pool_parts)
    return Bill(
        parts=parts,
        error=_first_error(parts),
        reported_vcpus=_total(reported, _first_error(reported)),
        seed_source=seed_source,
        sets=sets,
        claimed_vcpus=claimed,
        balances=() if sets is None else _balances(cluster, pools, parts, sets, claims_known),
    )


def _seed_from_status(cluster: HostedCluster) -> Part:
    if cluster.problem:
        return Part("karpenter", "", None, MALFORMED_OBJECT)
    if cluster.autonode_vcpus is not None:
        return Part("karpenter", "", cluster.autonode_vcpus, "status.autoNode.vcpus")
    # The gauge counts an absent status as 0. The ledger must not take that for an observation.
    return Part("karpenter", "", None if cluster.autonode_enabled else 0, "no AutoNode status")


def _first_error(parts: Sequence[Part]) -> str | None:
    seed, *pools = parts
    if seed.source == MALFORMED_OBJECT:
        return MALFORMED_OBJECT
    return next((part.source for part in pools if part.vcpus is None), None)


def _total(parts: Sequence[Part], error: str | None) -> int:
    return UNCOMPUTABLE if error else sum(part.vcpus or 0 for part in parts)


def _balances(
    cluster: HostedCluster,
    pools: Sequence[NodePool],
    parts: Sequence[Part],
    sets: NodeSets,
    claims_known: bool,
) -> tuple[Balance, ...]:
    seed, *pool_parts = parts
    leaving = cluster.deleting_at is not None
    balances = [
        _balance("nodepools", pool.name, sets.pools[pool.name], part.vcpus, leaving or pool.deleting)
        for pool, part in zip(pools, pool_parts, strict=True)
    ]
    if claims_known:
        billed = None if seed.source == MALFORMED_OBJECT else seed.vcpus or 0
        balances.append(_balance("karpenter", "", [node for node, _ in sets.karpenter], billed, leaving))
        balances.append(_balance("unattributed", "", sets.unattributed, 0, leaving))
    return tuple(balances)


def _balance(component: str, pool: str, nodes: Sequence[Node], billed: int | None, leaving: bool) -> Balance:
    live = sum(node.vcpus or 0 for node in nodes)
    if billed is None:
        return Balance(component, pool, nodes, live, None, None, None)
    excess = max(live - billed, 0)
    in_flux = sum(node.vcpus or 0 for node in nodes if leaving or not node.in_service)
    transitional = min(excess, in_flux)
    return Balance(component, pool, nodes, live, transitional, excess - transitional, max(billed - live, 0))
