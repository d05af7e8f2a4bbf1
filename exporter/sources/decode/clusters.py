"""What a bill takes from the management cluster: HostedClusters, NodePools, and the ConfigMap of instance sizes."""

import math
import re
from typing import Annotated, Any

import msgspec

from exporter.model.clusters import HostedCluster, NodePool, SizeOverrides
from exporter.model.times import parse_time
from exporter.sources.decode.gpus import Device, cards_among
from exporter.sources.decode.machines import aws_capacity_type, gcp_capacity_type
from exporter.sources.decode.wire import (
    Condition,
    Count,
    LabelledMetadata,
    Metadata,
    Name,
    Wire,
    is_true,
    label_text,
    mebibytes,
    text_at,
    time_if_given,
    time_if_valid,
)

_KUBEVIRT_DEFAULT_CORES = 2


class _Metadata(LabelledMetadata, frozen=True):
    uid: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None


class _Named(Wire, frozen=True):
    name: str = ""


class _AutoNode(Wire, frozen=True):
    provisioner_config: _Named = _Named()


class _Place(Wire, frozen=True):
    region: Name = ""
    location: Name = ""  # Azure's word for it
    roles_ref: dict[str, Any] = {}

    @property
    def aws_account(self) -> str:
        """The account of the role that launches the machines. A shared VPC has other roles in another account."""
        role = self.roles_ref.get("nodePoolManagementARN")
        found = re.fullmatch(r"arn:[\w-]+:iam::([0-9]{12}):.*", str(role))
        return found[1] if found else ""


class _ClusterPlatform(Wire, frozen=True):
    type: Name = ""
    aws: _Place = _Place()
    azure: _Place = _Place()
    gcp: _Place = _Place()
    powervs: _Place = _Place()

    @property
    def region(self) -> str:
        return self.aws.region or self.azure.location or self.gcp.region or self.powervs.region


class _ClusterSpec(Wire, frozen=True):
    cluster_id: Name = msgspec.field(default="", name="clusterID")
    infra_id: Name = msgspec.field(default="", name="infraID")
    platform: _ClusterPlatform = _ClusterPlatform()
    auto_node: _AutoNode = _AutoNode()
    paused_until: str | bool = ""


class _AutoNodeStatus(Wire, frozen=True):
    vcpus: Count | None = None


class _ClusterStatus(Wire, frozen=True):
    auto_node: _AutoNodeStatus = _AutoNodeStatus()
    kubeconfig: _Named = _Named()


class HostedClusterObject(Wire, frozen=True):
    metadata: _Metadata
    spec: _ClusterSpec = _ClusterSpec()
    status: _ClusterStatus = _ClusterStatus()


def hosted_cluster(source: HostedClusterObject, account_label: str | None) -> HostedCluster:
    meta, spec = source.metadata, source.spec
    account = meta.labels.get(account_label or "")
    if not isinstance(account, str | None):  # YAML would have read an unquoted 0123 as 83
        raise ValueError(f"the label {account_label} is not a string")
    return HostedCluster(
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid,
        id=spec.cluster_id,
        platform=spec.platform.type,
        account=account or "",
        created_at=time_if_given(meta.creation_timestamp),
        deleting_at=time_if_given(meta.deletion_timestamp),
        paused_until=_paused_until(str(spec.paused_until)),
        autonode_enabled=spec.auto_node.provisioner_config.name == "Karpenter",
        autonode_vcpus=source.status.auto_node.vcpus,
        kubeconfig_secret=source.status.kubeconfig.name,
        region=spec.platform.region,
        infra_id=spec.infra_id,
        aws_account=spec.platform.aws.aws_account,
    )


def _paused_until(text: str) -> float:
    try:
        return math.inf if text.lower() == "true" else parse_time(text)
    except ValueError:
        return 0  # "false", or a date that the CRD's pattern admits and the operator ignores too


def salvage_hosted_cluster(document: object, problem: str, account_label: str | None) -> HostedCluster:
    return HostedCluster(
        namespace=text_at(document, "metadata", "namespace") or "default",
        name=text_at(document, "metadata", "name"),
        uid=text_at(document, "metadata", "uid"),
        id=text_at(document, "spec", "clusterID"),
        platform=text_at(document, "spec", "platform", "type"),
        account=text_at(document, "metadata", "labels", account_label or ""),
        created_at=time_if_valid(text_at(document, "metadata", "creationTimestamp")),
        deleting_at=time_if_valid(text_at(document, "metadata", "deletionTimestamp")),
        kubeconfig_secret=text_at(document, "status", "kubeconfig", "name"),
        problem=problem,
    )


class _Reservation(Wire, frozen=True):
    id: str = ""
    market_type: str = ""
    preference: str = ""


class _Placement(Wire, frozen=True):
    tenancy: Name = ""
    market_type: str = ""
    capacity_reservation: _Reservation = _Reservation()


class _Machine(Wire, frozen=True):
    """A pool's machine on any platform, each of which has its own word for an instance type."""

    instance_type: Name = ""
    vm_size: Name = ""
    machine_type: Name = ""
    flavor: Name = ""
    placement: _Placement = _Placement()
    image_type: Name = ""
    provisioning_model: str = ""

    def capacity_type(self, platform: str) -> str:
        if platform == "AWS":
            placement, reservation = self.placement, self.placement.capacity_reservation
            market_type = placement.market_type or reservation.market_type
            return aws_capacity_type(market_type, reservation.id, reservation.preference)
        return gcp_capacity_type(self.provisioning_model) if platform == "GCP" else ""


class _Compute(Wire, frozen=True):
    cores: Count | None = None
    memory: Any = None


class _KubeVirt(Wire, frozen=True):
    compute: _Compute = _Compute(cores=_KUBEVIRT_DEFAULT_CORES)
    host_devices: tuple[Device, ...] = ()


class _IbmCloud(Wire, frozen=True):
    provider_type: str = ""


class _PoolPlatform(Wire, frozen=True):
    type: Name = ""
    aws: _Machine | None = None
    azure: _Machine | None = None
    gcp: _Machine | None = None
    openstack: _Machine | None = None
    kubevirt: _KubeVirt = _KubeVirt()
    ibmcloud: _IbmCloud = _IbmCloud()


class _Management(Wire, frozen=True):
    upgrade_type: str = ""


class _AutoScaling(Wire, frozen=True):
    min: Count = 0
    max: Count | None = None


class _PoolSpec(Wire, frozen=True):
    cluster_name: Annotated[str, msgspec.Meta(min_length=1)]
    replicas: Count | None = None
    auto_scaling: _AutoScaling | None = None
    paused_until: str | bool = ""
    platform: _PoolPlatform = _PoolPlatform()
    management: _Management = _Management()
    arch: Name = "amd64"


class _PoolCondition(Condition, frozen=True):
    observed_generation: int = 0


class _PoolStatus(Wire, frozen=True):
    replicas: Count | None = None
    conditions: tuple[_PoolCondition, ...] = ()


class _PoolAnnotations(Wire, frozen=True):
    """Only the presence of the patch matters."""

    vm_patch: Any = msgspec.field(default=None, name="hypershift.openshift.io/kubevirt-vm-jsonpatch")


class _PoolMetadata(_Metadata, frozen=True):
    annotations: _PoolAnnotations = _PoolAnnotations()


class NodePoolObject(Wire, frozen=True):
    metadata: _PoolMetadata
    spec: _PoolSpec
    status: _PoolStatus = _PoolStatus()


def node_pool(source: NodePoolObject) -> NodePool:
    meta, platform = source.metadata, source.spec.platform
    machines = {
        "AWS": platform.aws,
        "Azure": platform.azure,
        "GCP": platform.gcp,
        "OpenStack": platform.openstack,
    }
    machine = machines.get(platform.type)
    compute = platform.kubevirt.compute if platform.type == "KubeVirt" else _Compute()
    spec, status, aws = source.spec, source.status, machine if platform.type == "AWS" else None
    has_own_vms = platform.type == "KubeVirt" and meta.annotations.vm_patch is None
    return NodePool(
        namespace=meta.namespace,
        name=meta.name,
        cluster_name=source.spec.cluster_name,
        platform=platform.type,
        instance_type=(
            machine.instance_type or machine.vm_size or machine.machine_type or machine.flavor
            if machine
            else None
        ),
        cores=compute.cores,
        replicas=status.replicas or 0,
        spec_may_differ=(
            is_true(source.status.conditions, "UpdatingPlatformMachineTemplate")
            or source.spec.management.upgrade_type == "InPlace"  # Machines outlive a change of type.
            or meta.annotations.vm_patch is not None
        ),
        deleting_at=time_if_given(meta.deletion_timestamp),
        labels_its_nodes=platform.type != "None" and platform.ibmcloud.provider_type != "UPI",
        memory_mib=mebibytes(compute.memory),
        arch=source.spec.arch,
        capacity_type=machine.capacity_type(platform.type) if machine else "",
        labels=tuple(sorted((key, label_text(value)) for key, value in meta.labels.items())),
        milli_gpus=cards_among(platform.kubevirt.host_devices) if has_own_vms else None,
        image_type=(aws.image_type or "Linux") if aws else "",
        tenancy=(aws.placement.tenancy or "default") if aws else "",
        has_status=status.replicas is not None or bool(status.conditions),
        least_replicas=spec.auto_scaling.min if spec.auto_scaling else spec.replicas or 0,
        most_replicas=spec.auto_scaling.max if spec.auto_scaling else spec.replicas,
        paused_until=_paused_until(str(spec.paused_until)),
        is_behind=any(0 < condition.observed_generation < meta.generation for condition in status.conditions),
    )


def salvage_node_pool(document: object, problem: str) -> NodePool:
    return NodePool(
        namespace=text_at(document, "metadata", "namespace") or "default",
        name=text_at(document, "metadata", "name"),
        cluster_name=text_at(document, "spec", "clusterName"),
        problem=problem,
    )


class ConfigMapObject(Wire, frozen=True):
    metadata: Metadata
    data: dict[str, Any] = {}


def size_overrides(source: ConfigMapObject) -> SizeOverrides:
    return SizeOverrides(
        {name: _count(str(value).strip()) for name, value in source.data.items() if value is not None}
    )


def _count(text: str) -> int | None:
    return int(text) or None if re.fullmatch(r"\+?[0-9]{1,6}", text) else None
