"""A cluster's bill, and how it compares with the machines that run."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal

from attrs import evolve, frozen

from exporter.counting import karpenter, pools
from exporter.counting.audit import Auditor
from exporter.counting.balances import Balance
from exporter.counting.join import NodeSets, join, without_nodes
from exporter.counting.parts import KARPENTER, NODEPOOLS, UNATTRIBUTED, Part
from exporter.counting.pools import PoolBill, PoolSpec
from exporter.counting.sizes import Sizes
from exporter.counting.transitions import Memory
from exporter.counting.workers import Witnesses, Worker, witnessed
from exporter.model.clusters import HostedCluster, Node, NodeClaim, NodePool
from exporter.model.witnesses import WITNESSES, Sighting, Witness, machine_key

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
    witnesses: tuple[Witness, ...] = ()  # the witnesses that were read
    sightings: tuple[Sighting, ...] = ()
    has_lost_sight: bool = False  # an unpaid machine's only witness cannot be read
    changes_at: float = math.inf  # when it changes by itself, because a transition or a pause runs out

    @property
    def contradicted(self) -> list[Worker]:
        return [worker for worker in self.sets.workers() if worker.contradictions] if self.sets else []

    @property
    def error(self) -> str | None:
        return next((part.error for part in self.parts if part.error), None)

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
        """Whether every machine could be compared with the bill."""
        is_unsized = any(balance.unsized for balance in self.balances)
        return self.claims_known and not (self.error or is_unsized or self.has_lost_sight)

    @property
    def unbilled_vcpus(self) -> int | None:
        """What runs unbilled. Unless the bill is `checked` this is only a floor, and None in place of 0."""
        found = sum(balance.unbilled or 0 for balance in self.balances)
        return found if found or self.checked else None

    @property
    def has_unbilled(self) -> bool:
        return any(balance.unbilled or balance.unsized for balance in self.balances)

    @property
    def live_vcpus(self) -> int | None:
        return (
            sum(balance.live for balance in self.balances)
            if self.claims_known and not self.has_lost_sight
            else None
        )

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
        if self.sets is None or self.has_lost_sight:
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
    node_pools: Iterable[NodePool],
    guest: GuestView,
    sizes: Sizes,
    witnesses: Witnesses | None = None,
    memory: Memory | None = None,
    now: float = 0,
    *,
    count_status: bool = False,
    meter_labels: Collection[str] = (),
) -> Bill:
    """`count_status` says that status is the chosen measure, and not a fallback. `memory` is brought up to date."""
    witnesses, memory = witnesses or Witnesses(), memory or Memory()
    stated = {
        pool.name: PoolSpec.of(cluster, pool, sizes, meter_labels)
        for pool in sorted(node_pools, key=lambda pool: pool.name)
    }
    specs = dict(_as_launched(cluster, stated, sizes, memory, now, meter_labels))
    outside = witnessed(witnesses, sizes, cluster.platform)
    claims = None if guest.claims_crd_absent and cluster.autonode_enabled else guest.claims
    sets = None if guest.nodes is None else join(cluster, guest.nodes, claims, specs, outside, sizes)
    nodeless = without_nodes(cluster, outside, sets, specs, memory)
    auditor = Auditor(cluster, sets, memory, now, witnesses.cloud_listed_at)

    reported = {name: pools.by_status(spec, sizes) for name, spec in stated.items()}
    billed, balances = dict(reported), []
    for name, spec in specs.items():
        nodes, machines = sets.pools[name] if sets else [], nodeless[name]
        by_machines = None if sets or witnesses.machines is None else pools.by_machines(spec, machines, sizes)
        if count_status:
            billed[name] = PoolBill(
                reported[name].part, _covered_by_replicas(reported[name].part, [*nodes, *machines])
            )
        elif sets:
            billed[name] = pools.by_join(spec, nodes, machines, sizes)
        elif by_machines or cluster.deleting_at is None:
            billed[name] = by_machines or pools.by_fallback(spec, sizes)
        if sets or by_machines:
            part, covered, _ = billed[name]
            workers = [*nodes, *machines]
            balances.append(
                auditor.balance(NODEPOOLS, name, workers, part.vcpus, covered, spec.pool.deleting_at)
            )

    claimed = karpenter.by_claims(cluster, sets.karpenter, sizes) if sets and claims is not None else None
    seed, seed_source = _seed(cluster, guest, claimed, count_status=count_status)
    if sets and claims is not None:
        balances += _by_claims(auditor, seed, seed_source, sets, claims, nodeless[""])
    else:
        others = [
            *(worker for worker in (sets.unattributed if sets else ()) if worker.instance),
            *nodeless[""],
        ]
        if witnesses.cloud is not None:
            are_all = bool(sets) or _pools_are_named(specs, balances, witnesses)
            seed, found = _by_cloud(auditor, seed, others, count_status=count_status, are_all=are_all)
            balances += found
        elif others:  # These are Machines whose NodePool is gone.
            balances.append(auditor.balance(UNATTRIBUTED, "", others, 0, {}, by_claims=False))

    said = witnesses.cloud, witnesses.machines, sets
    read = tuple(name for name, view in zip(WITNESSES, said, strict=True) if view is not None)
    pauses = [spec.pool.paused_until for spec in specs.values() if spec.pool.paused_until > now]
    deleting = {name: spec.pool.deleting_at for name, spec in specs.items()}
    return Bill(
        parts=(seed, *(pool_bill.part for pool_bill in billed.values())),
        reported_parts=(karpenter.by_status(cluster), *(pool_bill.part for pool_bill in reported.values())),
        seed_source=seed_source,
        sets=sets,
        claimed_vcpus=claimed.vcpus if claimed else None,
        balances=tuple(balances),
        vcpus_by_spec={
            name: pool_bill.vcpus_by_spec
            for name, pool_bill in billed.items()
            if pool_bill.vcpus_by_spec and pool_bill.vcpus_by_spec != pool_bill.part.vcpus
        },
        witnesses=read,
        sightings=auditor.sightings(balances, nodeless, deleting),
        has_lost_sight=memory.has_lost_sight(read),
        changes_at=min([auditor.changes_at, *pauses]),
    )


def _as_launched(
    cluster: HostedCluster,
    stated: Mapping[str, PoolSpec],
    sizes: Sizes,
    memory: Memory,
    now: float,
    meter_labels: Collection[str],
) -> Iterator[tuple[str, PoolSpec]]:
    applied = memory.applied_specs = {
        name: pool for name, pool in memory.applied_specs.items() if name in stated
    }
    for name, spec in stated.items():
        if spec.pool.is_behind or spec.pool.paused_until > now:
            launched = pools.as_launched(spec.pool, applied.get(name))
            spec = evolve(PoolSpec.of(cluster, launched, sizes, meter_labels), is_applied=False)
        elif not spec.pool.problem:
            applied[name] = spec.pool
        yield name, spec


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


def _covered_by_replicas(part: Part, workers: Sequence[Worker]) -> dict[str, int]:
    """Status names no machines, so its replicas are taken to be the oldest ones in service."""
    oldest = sorted(workers, key=pools.in_order_of_billing)
    return {
        worker.key: machine.size.vcpus
        for machine, count in part.machines.items()
        for worker in oldest[:count]
    }


def _by_claims(
    auditor: Auditor,
    seed: Part,
    seed_source: SeedSource,
    sets: NodeSets,
    claims: Sequence[NodeClaim],
    nodeless: Sequence[Worker],
) -> Iterator[Balance]:
    keys = {machine_key(claim.provider_id) for claim in claims} if nodeless else set()
    claimed = [*(node for node, _ in sets.karpenter), *(worker for worker in nodeless if worker.key in keys)]
    covered = {node.key: claim.vcpus for node, claim in sets.karpenter} if seed_source == "nodeclaims" else {}
    yield auditor.balance(KARPENTER, "", claimed, _gauged(seed), covered)
    others = [*sets.unattributed, *(worker for worker in nodeless if worker.key not in keys)]
    yield auditor.balance(UNATTRIBUTED, "", others, 0, {})


def _pools_are_named(
    specs: Mapping[str, PoolSpec], balances: Sequence[Balance], witnesses: Witnesses
) -> bool:
    """Whether Machines tell the pools' instances from the rest."""
    compared = {balance.pool for balance in balances}
    others = (spec.pool for name, spec in specs.items() if name not in compared)
    return all(
        witnesses.machines is not None and pool.labels_its_nodes and pool.has_status and not pool.replicas
        for pool in others
    )


def _by_cloud(
    auditor: Auditor, seed: Part, others: Sequence[Worker], *, count_status: bool, are_all: bool
) -> tuple[Part, list[Balance]]:
    """Check a seed from status against the instances in no known pool. Unless `are_all`, some may be a pool's."""
    cluster, memory = auditor.cluster, auditor.memory.machines
    had_claims = {key for key, past in memory.items() if past.is_claimed}
    if not are_all:
        others = [worker for worker in others if worker.key in had_claims]
    running = [worker for worker in others if worker.size and not worker.stopped]
    claimed = {worker.key: worker for worker in running if worker.key in had_claims}
    if count_status or cluster.deleting_at is not None or seed.error:
        claimed = {}
    elif (claimed or (are_all and not seed.why_unknown)) and (seed.vcpus or 0) <= sum(
        worker.vcpus or 0 for worker in running
    ):
        seed = karpenter.by_cloud(cluster, list(claimed.values()), seed.vcpus or 0)
    covered = {key: worker.size.vcpus for key, worker in claimed.items() if worker.size}
    rest = None if seed.error else max((seed.vcpus or 0) - sum(covered.values()), 0)
    balances = [auditor.balance(KARPENTER, "", list(claimed.values()), sum(covered.values()), covered)]
    # Status does not say which machines it counts, so none of these is remembered as Karpenter's.
    unclaimed = [worker for worker in others if worker.key not in claimed]
    return seed, [*balances, auditor.balance(UNATTRIBUTED, "", unclaimed, rest, {}, by_claims=False)]


def _gauged(part: Part) -> int | None:
    return None if part.error else part.vcpus or 0


def _total(parts: Sequence[Part]) -> int:
    total = sum_known(map(_gauged, parts))
    return UNCOMPUTABLE if total is None else total
