"""How large a machine is, by its instance type or by its Node."""

from collections.abc import Mapping

from attrs import field, frozen

from exporter.counting.instance_types import size_by_name
from exporter.counting.parts import (
    AWS_SPEC_MISSING,
    CONFIGMAP_NOT_FOUND,
    UNKNOWN_INSTANCE_TYPE,
    UNPARSABLE_CONFIGMAP,
    UNSUPPORTED_PLATFORM,
)
from exporter.model.clusters import Node, NodePool
from exporter.model.machines import Size, SizedBy
from exporter.model.witnesses import Instance


@frozen(eq=False)
class Sizes:
    """Sizes by instance type, from each place that knows some."""

    table: Mapping[str, Size] = field(factory=dict)
    ec2: Mapping[str, Size] = field(factory=dict)
    configmap: Mapping[str, int | None] | None = field(factory=dict)  # vCPUs alone; None if it is malformed

    def declared(self, pool: NodePool) -> tuple[Size, SizedBy] | None:
        """The size that a pool's spec gives."""
        if pool.cores:
            return Size(pool.cores, pool.memory_mib, pool.milli_gpus), "kubevirt"
        name = pool.instance_type or ""
        if size := self.of_type(pool.platform, name):
            return (
                size,
                "type_name" if pool.platform != "AWS" else "ec2_api" if name in self.ec2 else "ec2_table",
            )
        vcpus = (self.configmap or {}).get(name)
        return (Size(vcpus), "configmap") if vcpus else None

    def of_type(self, platform: str, name: str) -> Size | None:
        """The size that the cloud gives an instance type. The ConfigMap is not consulted."""
        if platform == "AWS":
            return self.ec2.get(name) or self.table.get(name)
        return size_by_name(platform, name)

    def of_instance(self, instance: Instance, platform: str) -> Size | None:
        size = self.of_type(platform, instance.labels.instance_type) or instance.size
        # A type that comes with cards takes no others, though its spec may name its own.
        if size and not size.milli_gpus and instance.added_milli_gpus is not None:
            return size._replace(milli_gpus=instance.added_milli_gpus)
        return size

    def why_undeclared(self, pool: NodePool) -> str:
        if pool.platform != "AWS":
            return UNSUPPORTED_PLATFORM
        if pool.instance_type is None:
            return AWS_SPEC_MISSING
        if self.configmap is None or pool.instance_type in self.configmap:
            return UNPARSABLE_CONFIGMAP
        return UNKNOWN_INSTANCE_TYPE if self.configmap else CONFIGMAP_NOT_FOUND

    def of_node(self, node: Node, vcpus: int, platform: str, instance_type: str) -> Size:
        """A Node's size. A known type gives the memory and GPUs, since MIG and time-slicing change the Node's."""
        known = self.of_type(platform, instance_type)
        return Size(vcpus).completed_by(known).completed_by(Size(vcpus, node.memory_mib, node.milli_gpus))
