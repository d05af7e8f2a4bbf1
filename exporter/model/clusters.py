"""The records that a bill is made from."""

from collections.abc import Mapping

from attrs import field, frozen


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
    key: str = field(init=False, eq=False)

    @key.default
    def _key(self) -> str:
        """Tells this object from an earlier one of the same name."""
        return f"{self.namespace}/{self.name}/{self.uid}"

    @property
    def control_plane_namespace(self) -> str:
        return f"{self.namespace}-{self.name}".replace(".", "-")


@frozen
class NodePool:
    namespace: str
    name: str
    cluster_name: str = ""  # empty only when malformed: then it may belong to any cluster of its namespace
    platform: str = ""
    instance_type: str | None = None
    cores: int | None = None
    replicas: int = 0
    changing_size: bool = False
    deleting: bool = False
    problem: str = ""


@frozen
class SizeOverrides:
    """The ConfigMap of instance types. None stands for a value that is not a count."""

    vcpus: Mapping[str, int | None]


@frozen
class Node:
    name: str
    vcpus: int | None  # None until the kubelet reports its capacity
    pool: str = ""
    provider_id: str = ""
    ready: bool = True
    cordoned: bool = False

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


@frozen
class Malformed:
    """Stands in for an object that could not be read."""

    problem: str
