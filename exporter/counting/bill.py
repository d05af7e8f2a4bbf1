"""A cluster's bill, and how it compares with the Nodes that run."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal

from attrs import frozen

from exporter.counting import karpenter
from exporter.counting.balances import Balance, compare
from exporter.counting.join import NodeSets, join
from exporter.counting.parts import KARPENTER, NODEPOOLS, UNATTRIBUTED, Part
from exporter.counting.pools import PoolBill, bill_pool, pool_class, without_nodes
from exporter.counting.sizes import Sizes
from exporter.model.clusters import HostedCluster, Node, NodeClaim, NodePool

UNCOMPUTABLE = -1
SeedSource = Literal["nodeclaims", "status", "none"]


@frozen
class GuestView:
    """What is known of a guest. None is unknown, which is not the same as empty."""

    nodes: Sequence[Node] | None = None
    claims: Sequence[NodeClaim] | None = None
    claims_crd_absent: bool = False
    malformed: bool = False  # a Node or claim is unreadable, which is why its kind is unknown


@frozen(eq=False)
class Bill:
    parts: tuple[Part, ...]  # the seed, then the pools by name
    reported_parts: tuple[Part, ...]  # the same by status alone, as the HyperShift operator counts
    seed_source: SeedSource
    sets: NodeSets | None  # None without a current guest
    claimed_vcpus: int | None  # the seed by NodeClaims, billed or not; None if they or the Nodes are unknown
    balances: tuple[Balance, ...]
    vcpus_by_spec: Mapping[str, int]  # of the pools whose Nodes gave another figure than their spec

    @property
    def error(self) -> str | None:
        return _first_error(self.parts)

    @property
    def vcpus(self) -> int:
        return _total(self.parts)

    @property
    def reported_vcpus(self) -> int:
        return _total(self.reported_parts)

    @property
    def claims_known(self) -> bool:
        return self.claimed_vcpus is not None

    @property
    def checked(self) -> bool:
        """Whether every Node could be compared with the bill."""
        return self.claims_known and not self.error

    @property
    def unbilled_vcpus(self) -> int | None:
        """What runs unbilled. Unless the bill is `checked` this is only a floor, and None in place of 0."""
        found = sum(balance.unbilled or 0 for balance in self.balances)
        return found if found or self.checked else None

    @property
    def live_vcpus(self) -> int | None:
        return sum(balance.live for balance in self.balances) if self.claims_known else None

    def shown_unbilled(self) -> str:
        if self.unbilled_vcpus is None:
            return "?"
        return f"{'' if self.checked else '>='}{self.unbilled_vcpus}"

    def component_vcpus(self) -> dict[str, int]:
        """The components that are known in full."""
        seed, *pools = self.parts
        known = {KARPENTER: _gauged(seed), NODEPOOLS: sum_known(part.vcpus for part in pools)}
        return {component: vcpus for component, vcpus in known.items() if vcpus is not None}

    def compared_components(self) -> tuple[str, ...]:
        """The components whose Nodes are known."""
        if self.sets is None:
            return ()
        return (KARPENTER, NODEPOOLS, UNATTRIBUTED) if self.claims_known else (NODEPOOLS,)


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
    meter_labels: Collection[str] = (),
) -> Bill:
    """`count_status` says that status is the chosen measure, and not a fallback."""
    pools = sorted(pools, key=lambda pool: pool.name)
    claims_known = guest.claims is not None and not (guest.claims_crd_absent and cluster.autonode_enabled)
    sets = None if guest.nodes is None else join(guest.nodes, guest.claims if claims_known else None, pools)
    claimed = karpenter.by_claims(cluster, sets.karpenter, sizes) if sets and claims_known else None

    def bill_pools(nodes: Mapping[str, Sequence[Node]]) -> list[PoolBill]:
        return [
            bill_pool(pool, pool_class(cluster, pool, meter_labels), nodes.get(pool.name), sizes)
            for pool in pools
        ]

    billed = reported = bill_pools({})
    if sets and not count_status:
        billed = bill_pools(sets.pools)
    elif not count_status and cluster.deleting_at is None:
        billed = list(map(without_nodes, pools, reported))
    seed, seed_source = _seed(cluster, guest, claimed, count_status=count_status)
    balances: list[Balance] = []
    if sets:
        balances += _pool_balances(cluster, pools, billed, sets, count_status=count_status)
    if sets and claimed:
        balances += _other_balances(cluster, seed, seed_source, sets)
    return Bill(
        parts=(seed, *(pool_bill.part for pool_bill in billed)),
        reported_parts=(karpenter.by_status(cluster), *(pool_bill.part for pool_bill in reported)),
        seed_source=seed_source,
        sets=sets,
        claimed_vcpus=claimed.vcpus if claimed else None,
        balances=tuple(balances),
        vcpus_by_spec={
            pool_bill.part.name: pool_bill.vcpus_by_spec
            for pool_bill in billed
            if pool_bill.vcpus_by_spec is not None and pool_bill.vcpus_by_spec != pool_bill.part.vcpus
        },
    )


def _seed(
    cluster: HostedCluster, guest: GuestView, claimed: Part | None, *, count_status: bool
) -> tuple[Part, SeedSource]:
    if not (count_status or cluster.problem):
        if claimed:
            return claimed, "nodeclaims"
        if cluster.deleting_at is not None:
            return karpenter.while_deleting(cluster), "none"
        if guest.malformed and cluster.autonode_vcpus is None and (guest.claims is None or guest.claims):
            # There may be claims and there is no status to fall back on, so 0 would only look right.
            return karpenter.UNREADABLE, "none"
    return karpenter.by_status(cluster), "none" if cluster.autonode_vcpus is None else "status"


def _pool_balances(
    cluster: HostedCluster,
    pools: Sequence[NodePool],
    billed: Sequence[PoolBill],
    sets: NodeSets,
    *,
    count_status: bool,
) -> Iterable[Balance]:
    for pool, (part, covered, _) in zip(pools, billed, strict=True):
        nodes = sets.pools[pool.name]
        yield compare(
            NODEPOOLS,
            pool.name,
            nodes,
            _duplicates(sets, nodes),
            part.vcpus,
            _covered_by_replicas(part, nodes) if count_status else covered,
            leaving=pool.deleting or cluster.deleting_at is not None,
        )


def _covered_by_replicas(part: Part, nodes: Sequence[Node]) -> dict[str, int]:
    """Status names no Nodes, so its replicas are taken to be the oldest ones in service."""
    oldest = sorted(nodes, key=lambda node: (not node.in_service, node.created_at or 0, node.name))
    return {
        node.name: machine.size.vcpus for machine, count in part.machines.items() for node in oldest[:count]
    }


def _other_balances(
    cluster: HostedCluster, seed: Part, seed_source: SeedSource, sets: NodeSets
) -> Iterable[Balance]:
    by_claim = {node.name: claim.vcpus for node, claim in sets.karpenter}
    for component, nodes, billed, covered in (
        (KARPENTER, [node for node, _ in sets.karpenter], _gauged(seed), by_claim),
        (UNATTRIBUTED, sets.unattributed, 0, {}),
    ):
        yield compare(
            component,
            "",
            nodes,
            _duplicates(sets, nodes),
            billed,
            covered if seed_source == "nodeclaims" else {},
            leaving=cluster.deleting_at is not None,
        )


def _duplicates(sets: NodeSets, nodes: Iterable[Node]) -> list[Node]:
    return [other for node in nodes for other in sets.duplicates.get(node.name, ())]


def _gauged(part: Part) -> int | None:
    return None if part.error else part.vcpus or 0


def _first_error(parts: Sequence[Part]) -> str | None:
    return next((part.error for part in parts if part.error), None)


def _total(parts: Sequence[Part]) -> int:
    total = sum_known(map(_gauged, parts))
    return UNCOMPUTABLE if total is None else total
