"""A cluster together with its bill."""

from attrs import frozen

from exporter.counting.bill import Bill
from exporter.counting.findings import Finding, explain_bill
from exporter.fleet.guest import Guest
from exporter.metering.observations import Reading
from exporter.model.clusters import HostedCluster, NodePool
from exporter.model.witnesses import Witness


@frozen(eq=False)
class BilledCluster:
    """Replaced whenever the bill may have changed, so its identity is a cache key."""

    cluster: HostedCluster
    pools: tuple[NodePool, ...]
    bill: Bill
    reading: Reading
    guest: Guest | None
    shares_id_with: tuple[str, ...]  # NAMESPACE/NAME of other HostedClusters
    asked: tuple[Witness, ...] = ()  # the witnesses that should have been read
    cloud_trouble: str | None = None
    dumped_at: float | None = None  # its machines grow no older than they were then

    def findings(self, now: float) -> list[Finding]:
        """What is amiss with the bill, the largest first. `now` is on the wall clock, for the ages of Nodes."""
        findings = explain_bill(self.cluster, self.pools, self.bill, self.dumped_at or now)
        if self.cloud_trouble:
            message = f"it was not checked against EC2: {self.cloud_trouble}"
            next_step = "Check the AWS credentials, --ec2-role, and the right to ec2:DescribeInstances."
            findings.append(Finding("cloud_trouble", message, next_step=next_step))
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
