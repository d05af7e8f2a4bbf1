"""How large a machine is, by its instance type or by its Node."""

from collections.abc import Mapping

from attrs import field, frozen

from exporter.counting.parts import (
    AWS_SPEC_MISSING,
    CONFIGMAP_NOT_FOUND,
    UNKNOWN_INSTANCE_TYPE,
    UNPARSABLE_CONFIGMAP,
    UNSUPPORTED_PLATFORM,
)
from exporter.model.clusters import Node, NodePool
from exporter.model.machines import Size, SizedBy


@frozen(eq=False)
class Sizes:
    """Sizes by instance type, from each place that knows some."""

    table: Mapping[str, Size] = field(factory=dict)
    ec2: Mapping[str, Size] = field(factory=dict)
    configmap: Mapping[str, int | None] | None = field(factory=dict)  # vCPUs alone; None if it is malformed

    def declared(self, pool: NodePool) -> tuple[Size, SizedBy] | None:
        """The size that a pool's spec gives."""
        if pool.cores:
            return Size(pool.cores, pool.memory_mib), "kubevirt"
        name = pool.instance_type or ""
        if pool.platform == "AWS" and name in self.ec2:
            return self.ec2[name], "ec2_api"
        if pool.platform == "AWS" and name in self.table:
            return self.table[name], "ec2_table"
        vcpus = (self.configmap or {}).get(name)
        return (Size(vcpus), "configmap") if vcpus else None

    def why_undeclared(self, pool: NodePool) -> str:
        if pool.platform != "AWS":
            return UNSUPPORTED_PLATFORM
        if pool.instance_type is None:
            return AWS_SPEC_MISSING
        if self.configmap is None or pool.instance_type in self.configmap:
            return UNPARSABLE_CONFIGMAP
        return UNKNOWN_INSTANCE_TYPE if self.configmap else CONFIGMAP_NOT_FOUND

    def of_node(self, node: Node, vcpus: int, platform: str, instance_type: str) -> Size:
        """Memory and GPUs are the instance type's if it is known, as MIG and time-slicing change a Node's."""
        known = (self.ec2.get(instance_type) or self.table.get(instance_type)) if platform == "AWS" else None
        return Size(vcpus).completed_by(known).completed_by(Size(vcpus, node.memory_mib, node.milli_gpus))
