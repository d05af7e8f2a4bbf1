"""HostedClusters."""

import math

import msgspec

from exporter.model.clusters import HostedCluster
from exporter.model.times import parse_time
from exporter.sources.decode.values import time_if_valid
from exporter.sources.decode.wire import Count, ManagedMetadata, Name, Wire, text_at


class _Named(Wire, frozen=True):
    name: str = ""


class _AutoNode(Wire, frozen=True):
    provisioner_config: _Named = _Named()


class _Place(Wire, frozen=True):
    region: Name = ""
    location: Name = ""  # Azure's word for it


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
    platform: _ClusterPlatform = _ClusterPlatform()
    auto_node: _AutoNode = _AutoNode()
    paused_until: str | bool = ""


class _AutoNodeStatus(Wire, frozen=True):
    vcpus: Count | None = None


class _ClusterStatus(Wire, frozen=True):
    auto_node: _AutoNodeStatus = _AutoNodeStatus()
    kubeconfig: _Named = _Named()


class HostedClusterObject(Wire, frozen=True):
    metadata: ManagedMetadata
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
        region=spec.platform.region,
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
