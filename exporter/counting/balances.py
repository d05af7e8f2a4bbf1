"""Compare one set of machines with what is billed for it, and find those that make the difference."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from attrs import Factory, frozen

from exporter.counting.workers import Worker
from exporter.model.witnesses import Sighting, Standing

Shares = tuple[tuple[Worker, int], ...]  # machines, each with its vCPUs of some difference


@frozen
class Balance:
    """One set of machines compared with its bill. The differences are None when that bill is unknown."""

    component: str
    pool: str
    nodes: Sequence[Worker]  # also the machines that run without a Node
    duplicates: Sequence[Worker]  # the same machines under other names; they are live and transitional
    live: int
    transitional: int | None = None
    unbilled: int | None = None
    overbilled: int | None = None
    unbilled_nodes: Shares = ()  # these add up to `unbilled`
    transitional_nodes: Shares = ()
    overbilled_nodes: Shares = ()  # the rest of `overbilled` is billed for machines with no Node
    unsized: Sequence[Worker] = ()  # unbilled too, but nothing tells by how much
    covered: Mapping[str, int] = Factory(dict)

    @property
    def known_unbilled(self) -> int | None:
        return (self.unbilled or None) if self.unsized else self.unbilled

    def sightings(self) -> Iterator[tuple[Worker, Sighting]]:
        unpaid: dict[str, Standing] = {worker.key: "unbilled" for worker in self.unsized}
        unpaid |= {worker.key: "transitional" for worker, _ in self.transitional_nodes}
        unpaid |= {worker.key: "unbilled" for worker, _ in self.unbilled_nodes}
        yield from (
            (worker, sighting_of(worker, "transitional", self.component, self.pool))
            for worker in self.duplicates
        )
        for worker in self.nodes:
            # A machine of which a sum from status covers only a part counts as unpaid, so that its time runs.
            billed = self.covered.get(worker.key) or (0 if worker.key in unpaid else worker.vcpus or 0)
            standing: Standing
            if self.unbilled is None:
                standing, billed = "unknown", 0
            elif billed:
                standing = "billed"
            else:
                standing = "stopped" if worker.stopped else unpaid.get(worker.key, "transitional")
            yield worker, sighting_of(worker, standing, self.component, self.pool, billed)


def sighting_of(worker: Worker, standing: Standing, component: str, pool: str, billed: int = 0) -> Sighting:
    provider_id = worker.instance.provider_id if worker.instance else worker.provider_id
    instance_type = worker.machine_class.instance_type or worker.labels.instance_type
    vcpus = billed or worker.vcpus
    return Sighting(provider_id, worker.name, instance_type, vcpus, standing, component, pool, worker.witness)


def compare(
    component: str,
    pool: str,
    nodes: Sequence[Worker],
    duplicates: Sequence[Worker],
    billed: int | None,
    covered: Mapping[str, int],
    is_transitional: Callable[[Worker], bool],
) -> Balance:
    """`covered` has the vCPUs that are billed for each machine, as far as the bill names machines at all."""
    running, doubled = _vcpus(nodes), _vcpus(duplicates)
    if billed is None:
        return Balance(component, pool, nodes, duplicates, running + doubled)
    above_bill = [(node, (node.vcpus or 0) - covered.get(node.key, 0)) for node in nodes]
    # What a Node lacks of its billed size pays for no other machine, or shrinking some would hide the rest.
    lacking = sum(-vcpus for _, vcpus in above_bill if vcpus < 0)
    excess = max(running + lacking - billed, 0)
    overbilled = billed + excess - running
    in_flux: list[tuple[Worker, int]] = []
    settled: list[tuple[Worker, int]] = []
    for node, vcpus in above_bill:
        # A cordoned Node that is still billed is no part of the excess, and must not excuse another's.
        if vcpus > 0:
            (in_flux if is_transitional(node) else settled).append((node, vcpus))
    transitional = min(excess, sum(vcpus for _, vcpus in in_flux))
    unbilled = excess - transitional
    unsized = (node for node in nodes if node.vcpus is None and not node.has_node and node.key not in covered)
    return Balance(
        component,
        pool,
        nodes,
        duplicates,
        live=running + doubled,
        transitional=transitional + doubled,
        unbilled=unbilled,
        overbilled=overbilled,
        unbilled_nodes=_share_out(unbilled, settled),
        transitional_nodes=_share_out(transitional, in_flux),
        overbilled_nodes=_share_out(overbilled, [(node, -vcpus) for node, vcpus in above_bill]),
        unsized=[node for node in unsized if not is_transitional(node)],
        covered=covered,
    )


def _share_out(total: int, candidates: Iterable[tuple[Worker, int]]) -> Shares:
    """Pick machines whose vCPUs add up to `total`: whole ones that fit, largest and newest first, then a part."""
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


def _vcpus(nodes: Iterable[Worker]) -> int:
    return sum(node.vcpus or 0 for node in nodes)
