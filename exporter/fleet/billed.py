"""A cluster together with its bill."""

from attrs import frozen

from exporter.billing.bill import Bill
from exporter.billing.findings import Finding, explain_bill
from exporter.fleet.guest import Guest
from exporter.model.clusters import HostedCluster, NodePool
from exporter.model.metering import Reading


@frozen(eq=False)
class BilledCluster:
    """Replaced whenever the bill may have changed, so its identity is a cache key."""

    cluster: HostedCluster
    pools: tuple[NodePool, ...]
    bill: Bill
    reading: Reading
    guest: Guest | None
    shares_id_with: tuple[str, ...]  # NAMESPACE/NAME of other HostedClusters

    def findings(self) -> list[Finding]:
        findings = list(explain_bill(self.cluster, self.pools, self.bill))
        if self.shares_id_with:
            findings.append(
                Finding("duplicate_id", f"its ID is also held by {', '.join(self.shares_id_with)}")
            )
        if self.guest and not self.bill.claims_known and (trouble := self.guest.trouble()):
            findings.append(Finding("guest_trouble", f"the guest cannot be read in full: {trouble}"))
        return findings

    def worst_first(self) -> tuple[bool, int, str, str]:
        """A sort key: uncomputable bills, then by unbilled vCPUs."""
        return (
            not self.bill.error,
            -(self.bill.unbilled_vcpus or 0),
            self.cluster.namespace,
            self.cluster.name,
        )
