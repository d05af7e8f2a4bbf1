"""Nodes and NodeClaims."""

from typing import Any

import msgspec

from exporter.model.clusters import MachineLabels, Node, NodeClaim
from exporter.model.quantity import whole_units
from exporter.sources.decode.gpus import cards_of_node, sharing_of_node
from exporter.sources.decode.wire import (
    Metadata,
    Name,
    TimedCondition,
    Wire,
    cached_quantity,
    is_true,
    label_text,
    mebibytes,
    time_if_given,
    time_if_valid,
)

# Far above any machine. Tenants write these figures, and sums must fit the ledger's integers.
_MAX_VCPUS = 100_000


class _Capacity(Wire, frozen=True):
    cpu: str | int | float | None = None


class _Labels(Wire, frozen=True):
    karpenter_pool: Any = msgspec.field(default="", name="karpenter.sh/nodepool")
    instance_type: Any = msgspec.field(default="", name="node.kubernetes.io/instance-type")
    arch: Any = msgspec.field(default="", name="kubernetes.io/arch")
    capacity_type: Any = msgspec.field(default="", name="karpenter.sh/capacity-type")
    tenancy: Any = msgspec.field(default="", name="karpenter.k8s.aws/instance-tenancy")

    def of_machine(self) -> MachineLabels:
        values = self.karpenter_pool, self.instance_type, self.arch, self.capacity_type, self.tenancy
        return MachineLabels(*map(label_text, values))


class _NodeLabels(_Labels, frozen=True):
    pool: Name = msgspec.field(default="", name="hypershift.openshift.io/nodePool")


class _NodeMetadata(Metadata, frozen=True):
    labels: dict[str, Any] = {}  # whole, like the capacity, since GPUs put their model into the keys
    creation_timestamp: Any = None


class _Taint(Wire, frozen=True):
    key: Any = ""
    time_added: Any = None


class _NodeSpec(Wire, frozen=True):
    taints: tuple[_Taint, ...] = ()
    provider_id: Name = msgspec.field(default="", name="providerID")
    unschedulable: bool = False


class _NodeStatus(Wire, frozen=True):
    capacity: dict[str, Any] = {}
    conditions: tuple[TimedCondition, ...] = ()


class NodeObject(Wire, frozen=True):
    metadata: _NodeMetadata
    spec: _NodeSpec = _NodeSpec()
    status: _NodeStatus = _NodeStatus()


def node(source: NodeObject) -> Node:
    capacity = source.status.capacity
    labels = msgspec.convert(source.metadata.labels, _NodeLabels)
    return Node(
        name=source.metadata.name,
        vcpus=_vcpus(msgspec.convert(capacity, _Capacity)),
        pool=labels.pool,
        provider_id=source.spec.provider_id,
        ready=is_true(source.status.conditions, "Ready"),
        cordoned=source.spec.unschedulable,
        created_at=time_if_valid(source.metadata.creation_timestamp),
        labels=labels.of_machine(),
        memory_mib=mebibytes(capacity.get("memory")),
        milli_gpus=cards_of_node(source.metadata.labels, capacity),
        out_of_service_at=_out_of_service_at(source),
        gpu_sharing=sharing_of_node(source.metadata.labels, capacity),
    )


def _out_of_service_at(source: NodeObject) -> int | None:
    times = [
        condition.last_transition_time
        for condition in source.status.conditions
        if condition.type == "Ready" and not condition.holds
    ]
    if source.spec.unschedulable:
        cordons = (taint for taint in source.spec.taints if taint.key == "node.kubernetes.io/unschedulable")
        times += [taint.time_added for taint in cordons]
    return max(filter(None, map(time_if_valid, times)), default=None)


class _ClaimMetadata(Metadata, frozen=True):
    labels: _Labels = _Labels()
    creation_timestamp: str | None = None


class _ClaimStatus(Wire, frozen=True):
    node_name: Name = ""
    provider_id: Name = msgspec.field(default="", name="providerID")
    capacity: _Capacity = _Capacity()


class NodeClaimObject(Wire, frozen=True):
    metadata: _ClaimMetadata
    status: _ClaimStatus = _ClaimStatus()


def node_claim(source: NodeClaimObject) -> NodeClaim:
    return NodeClaim(
        name=source.metadata.name,
        vcpus=_vcpus(source.status.capacity) or 0,
        node_name=source.status.node_name,
        provider_id=source.status.provider_id,
        created_at=time_if_given(source.metadata.creation_timestamp) or 0,
        labels=source.metadata.labels.of_machine(),
    )


def _vcpus(capacity: _Capacity) -> int | None:
    if capacity.cpu is None:
        return None
    vcpus = whole_units(cached_quantity(capacity.cpu))
    if vcpus > _MAX_VCPUS:
        raise ValueError(f"a CPU capacity of {vcpus} is more than any machine has")
    return vcpus
