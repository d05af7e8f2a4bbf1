"""NodePools, and the ConfigMap that sizes their instance types."""

import re
from typing import Annotated, Any

import msgspec

from exporter.model.clusters import NodePool, SizeOverrides
from exporter.sources.decode.values import label_text, mebibytes
from exporter.sources.decode.wire import (
    Condition,
    Count,
    ManagedMetadata,
    Metadata,
    Name,
    Wire,
    is_true,
    text_at,
)

_KUBEVIRT_DEFAULT_CORES = 2


class _Reservation(Wire, frozen=True):
    id: str = ""


class _Placement(Wire, frozen=True):
    market_type: str = ""
    capacity_reservation: _Reservation = _Reservation()


class _Machine(Wire, frozen=True):
    """Each platform has its own word for an instance type."""

    instance_type: Name = ""
    vm_size: Name = ""
    machine_type: Name = ""
    flavor: Name = ""
    placement: _Placement = _Placement()


class _Compute(Wire, frozen=True):
    cores: Count | None = None
    memory: Any = None


class _KubeVirt(Wire, frozen=True):
    compute: _Compute = _Compute(cores=_KUBEVIRT_DEFAULT_CORES)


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


class _PoolSpec(Wire, frozen=True):
    cluster_name: Annotated[str, msgspec.Meta(min_length=1)]
    platform: _PoolPlatform = _PoolPlatform()
    management: _Management = _Management()
    arch: Name = "amd64"


class _PoolStatus(Wire, frozen=True):
    replicas: Count = 0
    conditions: tuple[Condition, ...] = ()


class _PoolAnnotations(Wire, frozen=True):
    """Only their presence matters."""

    spot: Any = msgspec.field(default=None, name="hypershift.openshift.io/enable-spot")
    vm_patch: Any = msgspec.field(default=None, name="hypershift.openshift.io/kubevirt-vm-jsonpatch")


class _PoolMetadata(ManagedMetadata, frozen=True):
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
        replicas=source.status.replicas,
        spec_may_differ=(
            is_true(source.status.conditions, "UpdatingPlatformMachineTemplate")
            or source.spec.management.upgrade_type == "InPlace"  # Machines outlive a change of type.
            or meta.annotations.vm_patch is not None
        ),
        deleting=bool(meta.deletion_timestamp),
        labels_its_nodes=platform.type != "None" and platform.ibmcloud.provider_type != "UPI",
        memory_mib=mebibytes(compute.memory),
        arch=source.spec.arch,
        capacity_type=_capacity_type(machine.placement, meta) if machine and platform.type == "AWS" else "",
        labels=tuple(sorted((key, label_text(value)) for key, value in meta.labels.items())),
    )


def _capacity_type(placement: _Placement, meta: _PoolMetadata) -> str:
    if placement.market_type == "Spot" or meta.annotations.spot is not None:
        return "spot"
    reserved = placement.market_type == "CapacityBlocks" or placement.capacity_reservation.id
    return "reserved" if reserved else "on-demand"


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
