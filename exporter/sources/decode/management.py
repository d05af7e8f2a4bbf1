"""HostedClusters, NodePools and the ConfigMap of instance sizes."""

import math
import re
from typing import Annotated, Any

import msgspec

from exporter.model.clusters import HostedCluster, NodePool, SizeOverrides
from exporter.model.times import parse_time
from exporter.sources.decode.wire import Condition, Count, Metadata, Name, Wire, is_true, text_at

_KUBEVIRT_DEFAULT_CORES = 2


class _Metadata(Metadata, frozen=True):
    uid: str = ""
    labels: dict[str, Any] = {}
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None


class _Named(Wire, frozen=True):
    name: str = ""


class _AutoNode(Wire, frozen=True):
    provisioner_config: _Named = _Named()


class _ClusterPlatform(Wire, frozen=True):
    type: Name = ""


class _ClusterSpec(Wire, frozen=True):
    cluster_id: Name = msgspec.field(default="", name="clusterID")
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
        created_at=parse_time(meta.creation_timestamp) if meta.creation_timestamp else None,
        deleting_at=parse_time(meta.deletion_timestamp) if meta.deletion_timestamp else None,
        paused_until=_paused_until(str(spec.paused_until)),
        autonode_enabled=spec.auto_node.provisioner_config.name == "Karpenter",
        autonode_vcpus=source.status.auto_node.vcpus,
        kubeconfig_secret=source.status.kubeconfig.name,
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
        created_at=_time_if_valid(text_at(document, "metadata", "creationTimestamp")),
        deleting_at=_time_if_valid(text_at(document, "metadata", "deletionTimestamp")),
        kubeconfig_secret=text_at(document, "status", "kubeconfig", "name"),
        problem=problem,
    )


def _time_if_valid(text: str) -> int | None:
    try:
        return parse_time(text)
    except ValueError:
        return None


class _Machine(Wire, frozen=True):
    """Each platform has its own word for an instance type."""

    instance_type: Name = ""
    vm_size: Name = ""
    machine_type: Name = ""
    flavor: Name = ""


class _Compute(Wire, frozen=True):
    cores: Count | None = None


class _KubeVirt(Wire, frozen=True):
    compute: _Compute = _Compute(cores=_KUBEVIRT_DEFAULT_CORES)


class _PoolPlatform(Wire, frozen=True):
    type: Name = ""
    aws: _Machine | None = None
    azure: _Machine | None = None
    gcp: _Machine | None = None
    openstack: _Machine | None = None
    kubevirt: _KubeVirt = _KubeVirt()


class _PoolSpec(Wire, frozen=True):
    cluster_name: Annotated[str, msgspec.Meta(min_length=1)]
    platform: _PoolPlatform = _PoolPlatform()


class _PoolStatus(Wire, frozen=True):
    replicas: Count = 0
    conditions: tuple[Condition, ...] = ()


class NodePoolObject(Wire, frozen=True):
    metadata: _Metadata
    spec: _PoolSpec
    status: _PoolStatus = _PoolStatus()


def node_pool(source: NodePoolObject) -> NodePool:
    platform = source.spec.platform
    machines = {
        "AWS": platform.aws,
        "Azure": platform.azure,
        "GCP": platform.gcp,
        "OpenStack": platform.openstack,
    }
    machine = machines.get(platform.type)
    return NodePool(
        namespace=source.metadata.namespace,
        name=source.metadata.name,
        cluster_name=source.spec.cluster_name,
        platform=platform.type,
        instance_type=(
            machine.instance_type or machine.vm_size or machine.machine_type or machine.flavor
            if machine
            else None
        ),
        cores=platform.kubevirt.compute.cores if platform.type == "KubeVirt" else None,
        replicas=source.status.replicas,
        changing_size=is_true(source.status.conditions, "UpdatingPlatformMachineTemplate"),
        deleting=bool(source.metadata.deletion_timestamp),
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
