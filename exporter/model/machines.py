"""Worker machines as they are billed: their size, their class, and where both came from."""

from typing import Literal, NamedTuple

from msgspec import Struct

# Who says how many machines there are. The last two give Karpenter a figure of 0 for want of a better one.
CountedBy = Literal["", "status", "nodes", "claims", "machines", "cloud", "absent_status", "frozen_status"]
SizedBy = Literal["", "ec2_api", "ec2_table", "configmap", "type_name", "kubevirt", "machines", "nodes"]
WITNESSED: tuple[CountedBy, ...] = ("machines", "cloud")  # by a witness outside the guest

MILLI = 1000


class Size(NamedTuple):
    """What one machine has. None is unknown."""

    vcpus: int
    memory_mib: int | None = None
    milli_gpus: int | None = None  # thousandths, because some instance types have a fraction of a card

    def completed_by(self, other: "Size | None") -> "Size":
        """Take what is unknown here from `other`."""
        if other is None:
            return self
        return Size(
            self.vcpus,
            other.memory_mib if self.memory_mib is None else self.memory_mib,
            other.milli_gpus if self.milli_gpus is None else self.milli_gpus,
        )


class MachineClass(Struct, frozen=True, omit_defaults=True, cache_hash=True, gc=False):
    """The dimensions that usage is recorded and priced by. What is unknown is empty."""

    component: str = ""
    pool: str = ""
    karpenter_pool: str = ""
    instance_type: str = ""
    arch: str = ""
    capacity_type: str = ""
    platform: str = ""
    region: str = ""
    labels: tuple[tuple[str, str], ...] = ()
    storage_class: str = ""  # Only a volume has this, and beside it only a platform and a region.
    image_type: str = ""
    tenancy: str = ""

    def dimension(self, name: str) -> str:
        if name.startswith(LABEL_PREFIX):
            return dict(self.labels).get(name.removeprefix(LABEL_PREFIX), "")
        value: str = getattr(self, name)
        return value


LABEL_PREFIX = "label:"
DIMENSIONS = tuple(name for name in MachineClass.__struct_fields__ if name != "labels")


class Machine(Struct, frozen=True, omit_defaults=True, cache_hash=True, gc=False, tag="machine"):
    """One billed machine. Where only a sum of vCPUs is known, it stands for one vCPU of that sum."""

    machine_class: MachineClass
    size: Size
    nodes: int | None = 1  # None for such a vCPU, since nobody knows how many Nodes the sum is spread over
    counted_by: CountedBy = ""
    sized_by: SizedBy = ""


def bare_vcpu(machine_class: MachineClass, counted_by: CountedBy = "") -> Machine:
    """One vCPU of machines of which nothing else is known."""
    return Machine(machine_class, Size(1), None, counted_by)
