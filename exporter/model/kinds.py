"""The kinds of Kubernetes object that the exporter reads."""

from enum import Enum

_INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io"


class Kind(Enum):
    """Members are named as the API names them."""

    HostedCluster = ("hypershift.openshift.io", "v1beta1", "hostedclusters")
    NodePool = ("hypershift.openshift.io", "v1beta1", "nodepools")
    Machine = ("cluster.x-k8s.io", "v1beta2", "machines")
    AWSMachine = (_INFRASTRUCTURE, "v1beta2", "awsmachines")
    AzureMachine = (_INFRASTRUCTURE, "v1beta1", "azuremachines")
    GCPMachine = (_INFRASTRUCTURE, "v1beta1", "gcpmachines")
    KubevirtMachine = (_INFRASTRUCTURE, "v1alpha1", "kubevirtmachines")
    OpenStackMachine = (_INFRASTRUCTURE, "v1beta1", "openstackmachines")
    IBMPowerVSMachine = (_INFRASTRUCTURE, "v1beta2", "ibmpowervsmachines")
    AgentMachine = ("capi-provider.agent-install.openshift.io", "v1beta1", "agentmachines")
    ConfigMap = ("", "v1", "configmaps")
    Node = ("", "v1", "nodes")
    NodeClaim = ("karpenter.sh", "v1", "nodeclaims")
    Namespace = ("", "v1", "namespaces")
    Pod = ("", "v1", "pods")
    PersistentVolumeClaim = ("", "v1", "persistentvolumeclaims")
    Service = ("", "v1", "services")
    ResourceClaim = ("resource.k8s.io", "v1", "resourceclaims")
    ReplicaSet = ("apps", "v1", "replicasets")
    ReplicationController = ("", "v1", "replicationcontrollers")
    Job = ("batch", "v1", "jobs")
    VirtualMachineInstance = ("kubevirt.io", "v1", "virtualmachineinstances")

    __hash__ = object.__hash__  # Enum's own is written in Python, and kinds are the keys of busy dicts.

    def __init__(self, group: str, version: str, plural: str) -> None:
        self.group = group
        self.version = version
        self.plural = plural
        self.api_version = f"{group}/{version}" if group else version

    def paths(self, namespace: str = "") -> list[str]:
        """The list's path in each API version that the decoder understands, the newest first."""
        root = "/apis" if self.group else "/api"
        scope = f"/namespaces/{namespace}" if namespace and self is not Kind.Namespace else ""
        versions = (self.api_version, *_OLDER_VERSIONS.get(self, ()))
        return [f"{root}/{version}{scope}/{self.plural}" for version in versions]

    def field_selector(self, namespace: str = "") -> str:
        """The selector that narrows a list where its path cannot, or an empty string."""
        name = {Kind.ConfigMap: SIZES_NAME, Kind.Namespace: namespace}.get(self)
        return f"metadata.name={name}" if name else ""


_OLDER_VERSIONS = {
    Kind.ResourceClaim: ("resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1"),
    Kind.Machine: ("cluster.x-k8s.io/v1beta1",),
}
INFRASTRUCTURE_KINDS = {
    "AWS": Kind.AWSMachine,
    "Azure": Kind.AzureMachine,
    "GCP": Kind.GCPMachine,
    "KubeVirt": Kind.KubevirtMachine,
    "OpenStack": Kind.OpenStackMachine,
    "PowerVS": Kind.IBMPowerVSMachine,
    "Agent": Kind.AgentMachine,
}
MACHINE_KINDS = (Kind.Machine, *INFRASTRUCTURE_KINDS.values())
HOLDER_KINDS = (Kind.Pod, Kind.PersistentVolumeClaim, Kind.Service, Kind.ResourceClaim)
# Most clusters have none of these, and a watch costs a connection, so they are watched only while in use.
RARE_KINDS = (Kind.ResourceClaim,)
# Controllers that usually have a controller of their own. Only their metadata is read.
OWNER_KINDS = (Kind.ReplicaSet, Kind.ReplicationController, Kind.Job, Kind.VirtualMachineInstance)
METADATA_KINDS = (*OWNER_KINDS, Kind.Namespace)
# Kinds that a healthy cluster may not serve, for want of a CRD or because it is older.
OPTIONAL_KINDS = (Kind.NodeClaim, Kind.VirtualMachineInstance, Kind.ResourceClaim, *MACHINE_KINDS)

SIZES_NAMESPACE = "hypershift"
SIZES_NAME = "rosa-cpus-instance-types-config"
