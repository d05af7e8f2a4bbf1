"""The records that a bill is made from."""

from collections.abc import Mapping
from typing import NamedTuple

from attrs import field, frozen

OWN_FAULT = "internal error"  # begins a cluster's `problem` where the object is not to blame


@frozen
class HostedCluster:
    namespace: str
    name: str
    uid: str = ""
    id: str = ""
    platform: str = ""
    account: str = ""
    created_at: int | None = None
    deleting_at: int | None = None
    paused_until: float = 0
    autonode_enabled: bool = False
    autonode_vcpus: int | None = None
    kubeconfig_secret: str = ""
    # Why the object could not be read. A malformed cluster or pool keeps its identity, so its bill can say so.
    problem: str = ""
    region: str = ""
    infra_id: str = ""
    aws_account: str = ""
    key: str = field(init=False, eq=False)

    @key.default
    def _key(self) -> str:
        """Tells this object from an earlier one of the same name."""
        return f"{self.namespace}/{self.name}/{self.uid}"

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def aliases(self) -> set[str]:
        """The names by which a person may select the cluster."""
        return {self.id, self.name, self.full_name} - {""}

    @property
    def control_plane_namespace(self) -> str:
        return f"{self.namespace}-{self.name}".replace(".", "-")

    @property
    def service_port(self) -> int:
        """The port of the Service kube-apiserver in the control-plane namespace."""
        return 2040 if self.platform == "IBMCloud" else 6443


@frozen
class NodePool:
    namespace: str
    name: str
    cluster_name: str = ""  # empty only when malformed: then it may belong to any cluster of its namespace
    platform: str = ""
    instance_type: str | None = None
    cores: int | None = None
    replicas: int = 0
    spec_may_differ: bool = False  # its machines need not have the size that its spec now gives
    deleting_at: int | None = None
    problem: str = ""
    labels_its_nodes: bool = True  # only a pool with Machines does
    memory_mib: int | None = None
    arch: str = ""
    capacity_type: str = ""
    labels: tuple[tuple[str, str], ...] = ()
    milli_gpus: int | None = None
    image_type: str = ""
    tenancy: str = ""
    has_status: bool = True
    least_replicas: int = 0  # These two are the spec's replicas, or its autoscaler's bounds.
    most_replicas: int | None = None
    paused_until: float = 0
    is_behind: bool = False  # the controller has not acted on the latest spec

    @property
    def deleting(self) -> bool:
        return self.deleting_at is not None


@frozen
class SizeOverrides:
    """The ConfigMap of instance types. None stands for a value that is not a count."""

    vcpus: Mapping[str, int | None]


class MachineLabels(NamedTuple):
    """What a witness says of a machine's class."""

    karpenter_pool: str = ""
    instance_type: str = ""
    arch: str = ""
    capacity_type: str = ""
    tenancy: str = ""


NO_LABELS = MachineLabels()


class GpuSharing(NamedTuple):
    """How a Node divides its cards among pods."""

    milli_advertised: int = 0  # under names like nvidia.com/gpu
    product: str = ""
    profile: str = ""  # the MIG profile that nvidia.com/gpu stands for, if any
    # How many pods share one GPU, by MIG profile, or "" for nvidia.com/gpu.
    replicas: tuple[tuple[str, int], ...] = ()


NOT_SHARED = GpuSharing()


@frozen
class Node:
    name: str
    vcpus: int | None  # None until the kubelet reports its capacity
    pool: str = ""
    provider_id: str = ""
    ready: bool = True
    cordoned: bool = False
    created_at: int | None = None
    labels: MachineLabels = NO_LABELS
    memory_mib: int | None = None
    milli_gpus: int | None = 0  # cards, never slices
    out_of_service_at: int | None = None  # when it was last cordoned or stopped being Ready
    gpu_sharing: GpuSharing = NOT_SHARED

    @property
    def in_service(self) -> bool:
        return self.ready and not self.cordoned


@frozen
class NodeClaim:
    name: str
    vcpus: int
    node_name: str = ""
    provider_id: str = ""
    created_at: int = 0
    labels: MachineLabels = NO_LABELS


@frozen
class Malformed:
    """Stands in for an object that could not be read."""

    problem: str
