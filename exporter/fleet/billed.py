"""A cluster together with its bill."""

from attrs import frozen

from exporter.counting.bill import Bill
from exporter.counting.findings import Finding, explain_bill
from exporter.fleet.guest import Guest
from exporter.metering.observations import Reading
from exporter.model.clusters import HostedCluster, NodePool


@frozen(eq=False)
class BilledCluster:
    """Replaced whenever the bill may have changed, so its identity is a cache key."""

    cluster: HostedCluster
    pools: tuple[NodePool, ...]
    bill: Bill
    reading: Reading
    guest: Guest | None
    shares_id_with: tuple[str, ...]  # NAMESPACE/NAME of other HostedClusters

    def findings(self, now: float) -> list[Finding]:
        """What is amiss with the bill, the largest first. `now` is on the wall clock, for the ages of Nodes."""
        dumped_at = self.guest.dumped_at if self.guest else None
        findings = explain_bill(self.cluster, self.pools, self.bill, dumped_at or now)
        if self.shares_id_with:
            message = f"its ID is also held by {', '.join(self.shares_id_with)}"
            next_step = (
                "If the cluster is being moved, pause one HostedCluster. If not, correct spec.clusterID."
            )
            findings.append(Finding("duplicate_id", message, next_step=next_step))
        if self.guest and not self.bill.claims_known and (trouble := self.guest.trouble()):
            message = f"the guest cannot be read in full: {trouble}"
            next_step = (
                "Find what creates so many Nodes or NodeClaims, or raise --max-workload-memory."
                if self.guest.lacks_room_for_nodes
                else "Check the guest's API server, its kubeconfig Secret and that identity's rights."
            )
            findings.append(Finding("guest_trouble", message, next_step=next_step))
        return findings

    def worst_first(self) -> tuple[bool, int, str, str]:
        """A sort key: uncomputable bills, then by unbilled vCPUs."""
        return (
            not self.bill.error,
            -(self.bill.unbilled_vcpus or 0),
            self.cluster.namespace,
            self.cluster.name,
        )
