"""Turns a cluster's bill into what the ledger records of it."""

import heapq
from collections.abc import Iterator, Mapping

from exporter.counting.bill import UNCOMPUTABLE, Bill
from exporter.counting.parts import NO_AUTONODE_STATUS
from exporter.counting.sizes import Sizes
from exporter.metering.limits import within_limit
from exporter.metering.observations import ClusterObject, Reading, Source
from exporter.metering.states import (
    JOIN_GAIN,
    NO_KARPENTER_STATUS,
    OVERBILLED,
    REPORTED,
    Counted,
    Item,
    Missing,
    Provisioned,
    Refuted,
    Setting,
    State,
    Unbacked,
    UnbilledNode,
)
from exporter.model.clusters import HostedCluster
from exporter.model.machines import Machine, MachineClass, Size
from exporter.model.text import storable

# Levels by meter and storage class, of the meters that are known.
Provisions = Mapping[str, Mapping[str, int]]
# Tenants make their own StorageClasses. Past this many, the smallest lose their name.
_MAX_STORAGE_CLASSES = 50
_MAX_LEVEL = 2**44  # With this limit, a month's sum fits the ledger's integers.


def account_of(cluster: HostedCluster) -> str:
    return storable(cluster.account or cluster.namespace)


def reading_of(
    cluster: HostedCluster,
    bill: Bill,
    sizes: Sizes,
    provisions: Provisions | None = None,
    *,
    paused: bool = False,
    count_status: bool = False,
    has_account_label: bool = False,
) -> Reading:
    """What the ledger records of a bill. `has_account_label` says that accounts should come from a label."""
    source: Source = (
        "measured" if count_status or bill.claims_known else "pools_joined" if bill.sets else "status"
    )
    setting = Setting(
        account=account_of(cluster),
        platform=cluster.platform,
        region=cluster.region,
        lacks_account_label=has_account_label and not cluster.account,
        has_account_label=bool(cluster.account),
    )
    counts = [*_billed(bill), *_against_status(bill), *_against_nodes(bill, sizes)]
    counts += _provisioned(cluster, provisions or {})
    state = within_limit(State(setting, tuple(counts)))
    cluster_id, uid, namespace, name = map(
        storable, (cluster.id, cluster.key, cluster.namespace, cluster.name)
    )
    identity = ClusterObject(cluster_id, uid, namespace, name, cluster.created_at, cluster.deleting_at)
    return Reading(identity, state, source, state.known, paused)


def _billed(bill: Bill) -> Iterator[tuple[Item, int]]:
    for part in bill.parts:
        if part.why_unknown:
            yield Missing(part.component, part.name, part.why_unknown), 1
        if part.is_unbacked:
            yield Unbacked(part.name), 1
        # The order of a guest's objects changes with each list, and must not look like a change.
        yield from sorted(part.machines.items(), key=repr)


def _provisioned(cluster: HostedCluster, provisions: Provisions) -> Iterator[tuple[Item, int]]:
    for meter, levels in provisions.items():
        yield Counted(meter), 1
        named = dict(heapq.nlargest(_MAX_STORAGE_CLASSES, levels.items(), key=lambda pair: pair[::-1]))
        named[""] = named.get("", 0) + sum(levels.values()) - sum(named.values())
        for name, level in sorted(named.items()):
            if level:
                machine_class = MachineClass(
                    platform=cluster.platform, region=cluster.region, storage_class=storable(name)
                )
                yield Provisioned(meter, machine_class), min(level, _MAX_LEVEL)


def _against_status(bill: Bill) -> Iterator[tuple[Item, int]]:
    # The resolver looks back for refutations only to the last join, so only a join records them.
    is_joined = bill.sets is not None
    for part, reported in zip(bill.parts, bill.reported_parts, strict=True):
        if is_joined and part.vcpus is not None and reported.vcpus not in (None, part.vcpus):
            yield Refuted(part.component, part.name, reported.vcpus or 0), 1
        if part.vcpus is not None and reported.why_unknown == NO_AUTONODE_STATUS:
            yield NO_KARPENTER_STATUS, 1
    if bill.reported_vcpus == UNCOMPUTABLE:
        return
    yield REPORTED, bill.reported_vcpus
    if not bill.error and (gain := bill.vcpus - bill.reported_vcpus):
        yield JOIN_GAIN, gain
        if is_joined:
            yield Refuted("", "", bill.reported_vcpus), 1


def _against_nodes(bill: Bill, sizes: Sizes) -> Iterator[tuple[Item, int]]:
    if bill.claims_known and not bill.has_lost_sight:
        yield OVERBILLED, sum(balance.overbilled or 0 for balance in bill.balances)
    for balance in bill.balances:
        for worker, vcpus in balance.unbilled_nodes:
            machine_class = worker.machine_class
            if worker.key in balance.covered or vcpus != worker.vcpus:
                # The machine itself is billed, but as a smaller one.
                machine = Machine(machine_class, Size(vcpus, 0, 0), nodes=0)
            else:
                size = sizes.of_node(worker, vcpus, machine_class.platform, machine_class.instance_type)
                machine = Machine(
                    machine_class, (worker.size or size)._replace(vcpus=vcpus).completed_by(size)
                )
            yield UnbilledNode(worker.name, worker.provider_id, machine), 1
