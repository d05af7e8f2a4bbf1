"""The summands of a bill, and how each is put into words."""

from collections.abc import Mapping

from attrs import Factory, frozen

from exporter.model.machines import CountedBy, Machine, SizedBy

KARPENTER = "karpenter"
NODEPOOLS = "nodepools"
UNATTRIBUTED = "unattributed"

# Ledgers store these reasons, so they are never reworded. Most are the HyperShift operator's, on which alerts match.
CONFIGMAP_NOT_FOUND = "ROSA CPUs instance types ConfigMap not found"
UNKNOWN_INSTANCE_TYPE = "unknown instance type"
UNPARSABLE_CONFIGMAP = "unable to parse ConfigMap data"
AWS_SPEC_MISSING = "spec.platform.aws missing in node pool"
UNSUPPORTED_PLATFORM = "unsupported platform"
MALFORMED_OBJECT = "malformed object"
# The gauge counts these as 0, as the operator does. The ledger must not take that for an observation.
NO_AUTONODE_STATUS = "no AutoNode status"
NO_COUNT = "only its Nodes can count it, and they are unknown"
NO_POOL_STATUS = "the pool has no status"

_KARPENTER_SOURCES: Mapping[CountedBy, str] = {
    "claims": "NodeClaims",
    "cloud": "status.autoNode.vcpus, checked against EC2",
    "status": "status.autoNode.vcpus",
    "absent_status": NO_AUTONODE_STATUS,
    "frozen_status": "being deleted, so its status is not used",
}
_SIZE_SOURCES: Mapping[SizedBy, str] = {
    "ec2_api": "EC2 API for {}",
    "ec2_table": "EC2 table for {}",
    "configmap": "ConfigMap for {}",
    "type_name": "the name {}",
    "kubevirt": "KubeVirt cores",
}
_COUNT_SOURCES: Mapping[CountedBy, str] = {
    "status": "status.replicas",
    "nodes": "Nodes",
    "machines": "Machines",
}


@frozen
class Part:
    """Karpenter's share of a bill, or one pool's."""

    component: str
    name: str  # the pool's; empty for Karpenter
    # The count of each kind. A part with no machines has one entry of 0, to say who counted none.
    machines: Mapping[Machine, int] = Factory(dict)
    why_unknown: str = ""
    is_unbacked: bool = False  # Without the guest, it counts fewer than the pool's spec may ask for.

    @property
    def vcpus(self) -> int | None:
        if self.why_unknown:
            return None
        return sum(machine.size.vcpus * count for machine, count in self.machines.items())

    @property
    def error(self) -> str | None:
        """Why this part makes the whole bill -1."""
        return (
            None
            if self.why_unknown in ("", NO_AUTONODE_STATUS, NO_COUNT, NO_POOL_STATUS)
            else self.why_unknown
        )

    @property
    def source(self) -> str:
        """Where the figure came from, or why there is none."""
        if self.why_unknown:
            return self.why_unknown
        first, count = next(iter(self.machines)), sum(self.machines.values())
        if self.component == KARPENTER:
            return _KARPENTER_SOURCES[first.counted_by]
        if count == 0:
            return "no nodes"
        if any(machine.sized_by == "nodes" for machine in self.machines):
            return "capacity of Ready Nodes"
        counted_by = _COUNT_SOURCES[first.counted_by]
        if any(
            machine.sized_by == "machines" or machine.size.vcpus != first.size.vcpus
            for machine in self.machines
        ):
            return f"count of {count} from {counted_by}, sizes from Machines"
        sized_by = _SIZE_SOURCES[first.sized_by].format(first.machine_class.instance_type)
        return f"{count} x {first.size.vcpus}; count from {counted_by}, size from {sized_by}"

    def document(self) -> dict[str, object]:
        return {"component": self.component, "name": self.name, "vcpus": self.vcpus, "source": self.source}
