"""How many vCPUs a NodePool is billed for."""

from collections.abc import Mapping, Sequence

from attrs import field, frozen

from exporter.model.clusters import Node, NodePool
from exporter.model.metering import Part

# The HyperShift operator's wording, which alerts written for it match on.
CONFIGMAP_NOT_FOUND = "ROSA CPUs instance types ConfigMap not found"
UNKNOWN_INSTANCE_TYPE = "unknown instance type"
UNPARSABLE_CONFIGMAP = "unable to parse ConfigMap data"
AWS_SPEC_MISSING = "spec.platform.aws missing in node pool"
UNSUPPORTED_PLATFORM = "unsupported platform"
MALFORMED_OBJECT = "malformed object"


@frozen(eq=False)
class Sizes:
    """vCPUs by instance type, from each place that knows some."""

    table: Mapping[str, int] = field(factory=dict)
    ec2: Mapping[str, int] = field(factory=dict)
    configmap: Mapping[str, int | None] | None = field(factory=dict)  # None if it is malformed


def bill_pool(pool: NodePool, nodes: Sequence[Node] | None, sizes: Sizes) -> Part:
    """`nodes` is None where the join is not in use."""

    def part(vcpus: int | None, source: str) -> Part:
        return Part("nodepools", pool.name, vcpus, source)

    if pool.problem:
        return part(None, MALFORMED_OBJECT)
    # A tenant can edit its Nodes, so they may raise the count but never lower it.
    count = max(pool.replicas, sum(node.in_service for node in nodes or ()))
    if count == 0:
        return part(0, "no nodes")

    declared = _declared_size(pool, sizes)
    if declared is None or pool.changing_size:
        capacities = [node.vcpus for node in nodes or () if node.ready]
        if capacities and all(capacities):
            return part(sum(filter(None, capacities)), "capacity of Ready Nodes")
    if declared is None:
        return part(None, _why_unknown(pool, sizes))
    vcpus, origin = declared
    counted_by = "status.replicas" if count == pool.replicas else "Nodes"
    return part(count * vcpus, f"{count} x {vcpus}; count from {counted_by}, size from {origin}")


def _declared_size(pool: NodePool, sizes: Sizes) -> tuple[int, str] | None:
    if pool.cores:
        return pool.cores, "KubeVirt cores"
    places = [("EC2 API", sizes.ec2), ("EC2 table", sizes.table)] if pool.platform == "AWS" else []
    for origin, known in (*places, ("ConfigMap", sizes.configmap or {})):
        if vcpus := known.get(pool.instance_type or ""):
            return vcpus, f"{origin} for {pool.instance_type}"
    return None


def _why_unknown(pool: NodePool, sizes: Sizes) -> str:
    if pool.platform != "AWS":
        return UNSUPPORTED_PLATFORM
    if pool.instance_type is None:
        return AWS_SPEC_MISSING
    if sizes.configmap is None or pool.instance_type in sizes.configmap:
        return UNPARSABLE_CONFIGMAP
    return UNKNOWN_INSTANCE_TYPE if sizes.configmap else CONFIGMAP_NOT_FOUND
