"""The series of one cluster's bill."""

from exporter.counting.bill import Bill, sum_known
from exporter.counting.parts import KARPENTER, NODEPOOLS, UNATTRIBUTED
from exporter.fleet.billed import BilledCluster
from exporter.metering.readings import account_of
from exporter.metrics import families as f
from exporter.metrics.text import Blocks, Samples, label_pairs
from exporter.model.clusters import HostedCluster


def cluster_labels(cluster: HostedCluster) -> str:
    return label_pairs(f.CLUSTER, (cluster.namespace, cluster.name, cluster.id, cluster.platform))


def cluster_blocks(billed: BilledCluster, *, shadow: bool, url: str | None = None) -> Blocks:
    cluster, bill = billed.cluster, billed.bill
    samples = Samples(cluster_labels(cluster))
    samples.add(f.SHADOW_VCPUS if shadow else f.VCPUS, bill.vcpus)
    if bill.error:
        samples.add(f.SHADOW_ERROR if shadow else f.ERROR, 1, bill.error)
    samples.add(f.REPORTED, bill.reported_vcpus)
    for component, vcpus in bill.component_vcpus().items():
        samples.add(f.COMPONENT, vcpus, component)
    _add_balances(samples, bill)
    samples.add(f.GUEST_UP, bill.sets is not None)
    for witness in billed.asked:
        samples.add(f.WITNESS_UP, witness in bill.witnesses, witness)
    samples.add(f.CONTRADICTIONS, len(bill.contradicted) if bill.sets else None)
    samples.add(f.AUTONODE_ENABLED, None if cluster.problem else cluster.autonode_enabled)
    samples.add(f.AUTONODE_STATUS, cluster.autonode_vcpus)
    samples.add(f.AUTONODE_CLAIMED, bill.claimed_vcpus)
    samples.add(f.SEED_SOURCE, 1, bill.seed_source)
    samples.add(f.DELETING, cluster.deleting_at is not None)
    samples.add(f.DUPLICATE_ID, 1 if billed.shares_id_with else None)
    samples.add(f.ACCOUNT_INFO, 1, account_of(cluster))
    if url:
        samples.add(f.PAGE_INFO, 1, url)

    platforms = {pool.name: pool.platform for pool in billed.pools}
    for part in bill.parts[1:]:
        values = cluster.namespace, part.name, cluster.id, cluster.name, platforms[part.name]
        samples.subject = label_pairs(f.NODEPOOL, values)
        samples.add(f.NODEPOOL_VCPUS, part.vcpus)
    return samples.blocks()


def _add_balances(samples: Samples, bill: Bill) -> None:
    samples.add(f.UNBILLED_FLOOR, 1 if bill.unbilled_vcpus and not bill.checked else None)
    compared = bill.compared_components()
    for component in (KARPENTER, NODEPOOLS, UNATTRIBUTED):
        balances = [balance for balance in bill.balances if balance.component == component]
        if component not in compared:
            # The other witnesses can show what is missing from a bill, but not that nothing is.
            samples.add(f.UNBILLED, sum(balance.unbilled or 0 for balance in balances) or None, component)
            continue
        samples.add(f.LIVE, sum(balance.live for balance in balances), component)
        samples.add(f.TRANSITIONAL, sum_known(balance.transitional for balance in balances), component)
        samples.add(f.UNBILLED, sum_known(balance.known_unbilled for balance in balances), component)
        samples.add(f.OVERBILLED, sum_known(balance.overbilled for balance in balances), component)
