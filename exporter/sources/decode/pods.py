"""Pods. This is the hot path: a management cluster's fleet has some hundred thousand of them."""

import functools
import sys
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Annotated, Any

import msgspec

from exporter.model.memory import small_cache
from exporter.model.times import parse_time
from exporter.model.workloads import (
    Amounts,
    Container,
    OomKill,
    Placed,
    Pod,
    PodResources,
    PodState,
    Ref,
    Role,
)
from exporter.sources.decode.owners import OwnedMetadata, chosen_labels, controller_of
from exporter.sources.decode.wire import (
    Condition,
    Name,
    Present,
    Quantities,
    Wire,
    amounts,
    cached_quantity,
    is_true,
)
from exporter.workloads.requests import largest

_MAX_MESSAGE = 300


class _Metadata(OwnedMetadata, frozen=True):
    uid: Name = ""
    labels: dict[str, Any] = {}
    annotations: msgspec.Raw = msgspec.Raw(b"{}")  # often large, and read only under --resource-annotation


class _Limits(Wire, frozen=True):
    memory: str | int | float = 0


class _Resources(Wire, frozen=True):
    requests: Quantities = {}
    limits: _Limits = _Limits()


_NO_RESOURCES = _Resources()


class _Container(Wire, frozen=True):
    name: Name = ""
    resources: _Resources = _NO_RESOURCES
    restart_policy: str = ""


class _Source(Wire, frozen=True):
    medium: str = ""


class _Volume(Wire, frozen=True):
    name: Name = ""
    host_path: _Source | None = None
    empty_dir: _Source | None = None
    config_map: _Source | None = None


class _Spec(Wire, frozen=True):
    node_name: Name = ""
    containers: Annotated[tuple[_Container, ...], msgspec.Meta(max_length=512)] = ()
    init_containers: Annotated[tuple[_Container, ...], msgspec.Meta(max_length=512)] = ()
    resources: _Resources = _NO_RESOURCES
    overhead: Quantities = {}
    volumes: Annotated[tuple[_Volume, ...], msgspec.Meta(max_length=2048)] = ()
    resource_claims: tuple[Present, ...] = ()


class _Terminated(Wire, frozen=True):
    reason: str = ""
    finished_at: str | None = None
    container_id: Name = msgspec.field(default="", name="containerID")


class _State(Wire, frozen=True):
    terminated: _Terminated | None = None


class _Allocated(Wire, frozen=True):
    """What the kubelet says a container or a whole pod has."""

    resources: _Resources = _NO_RESOURCES
    allocated_resources: Quantities = {}


class _ContainerStatus(_Allocated, frozen=True):
    name: Name = ""
    state: _State = _State()
    last_state: _State = _State()


class _Status(_Allocated, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: Annotated[tuple[_ContainerStatus, ...], msgspec.Meta(max_length=512)] = ()
    init_container_statuses: Annotated[tuple[_ContainerStatus, ...], msgspec.Meta(max_length=512)] = ()
    extended_resource_claim_status: Present | None = None


class PodObject(Wire, frozen=True):
    metadata: _Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()


# All that a pod's resources follow from: its init containers, its other containers, what the kubelet has given each,
# the pod's own resources, its overhead, what the kubelet has given the pod, and whether a resize is infeasible.
_Given = tuple[_Resources, Quantities]
_DEMANDS = msgspec.json.Decoder(
    tuple[list[_Container], list[_Container], dict[str, _Given], _Resources, Quantities, _Given, bool]
)
_encode = msgspec.json.Encoder().encode
_shared_resources = small_cache(PodResources)
_shared_pod = functools.lru_cache(maxsize=2)(Pod)  # In a list, replicas are side by side.


def placed_pod(resource_annotation: str | None, label_keys: Sequence[str], source: PodObject) -> Pod | Placed:
    """The pod's record, with its Node's name if it holds anything there."""
    record = pod(resource_annotation, label_keys, source)
    return (
        Placed(record, sys.intern(source.spec.node_name)) if record.state in ("ready", "unready") else record
    )


def pod(resource_annotation: str | None, label_keys: Sequence[str], source: PodObject) -> Pod:
    spec, status = source.spec, source.status
    given, has_kills = {}, False
    for entry in status.init_container_statuses + status.container_statuses:
        given[entry.name] = entry.resources, entry.allocated_resources
        for death in (entry.last_state.terminated, entry.state.terminated):
            if death and death.reason == "OOMKilled":
                has_kills = True
    demands = (
        spec.init_containers,
        spec.containers,
        given,
        spec.resources,
        spec.overhead,
        (status.resources, status.allocated_resources),
        _resize_infeasible(status),
    )
    annotated, problem = _annotated(source.metadata, resource_annotation) if resource_annotation else ((), "")
    return _shared_pod(
        _controller(source.metadata),
        _state(spec, status),
        _resources(_encode(demands), annotated),
        _local_volumes(spec),
        tuple(_kills(source)) if has_kills else (),
        status.message[:_MAX_MESSAGE] if status.reason == "Evicted" else None,
        problem,
        chosen_labels(source.metadata.labels, label_keys) if label_keys else (),
        bool(spec.resource_claims) or status.extended_resource_claim_status is not None,
    )


@small_cache
def _resources(demands: bytes, annotated: Amounts) -> PodResources:
    """Build a pod's resources from `_DEMANDS` as JSON, which is a cache key that is far quicker to make."""
    inits, apps, given, own, overhead, given_to_pod, infeasible = _DEMANDS.decode(demands)
    roles: list[Role] = ["sidecar" if container.restart_policy == "Always" else "init" for container in inits]
    containers = [
        Container(
            role or "app",
            amounts(container.resources.requests),
            _actual(*given[container.name]) if container.name in given else None,
        )
        for role, container in zip_longest(roles, inits + apps)
    ]
    return _shared_resources(
        tuple(containers),
        amounts(own.requests),
        amounts(overhead),
        annotated,
        infeasible,
        _actual(*given_to_pod) if own.requests else None,
    )


def _controller(meta: _Metadata) -> Ref:
    owner = controller_of(meta)
    if owner is None or owner.kind == "Node":  # A static pod's mirror is owned by its Node.
        return Ref(meta.namespace, "Pod", meta.name)
    if owner.kind == "ReplicaSet":
        # These controllers name a ReplicaSet after themselves and the hash that they put on its pods.
        for kind, label in (("Rollout", "rollouts-pod-template-hash"), ("Deployment", "pod-template-hash")):
            if (template := meta.labels.get(label)) and owner.name.endswith(f"-{template}"):
                return Ref(meta.namespace, kind, owner.name.removesuffix(f"-{template}"))
    return Ref(meta.namespace, owner.kind, owner.name)


def _state(spec: _Spec, status: _Status) -> PodState:
    if status.phase in ("Succeeded", "Failed"):
        return "finished"
    if not spec.node_name:
        return "unscheduled"
    return "ready" if is_true(status.conditions, "Ready") else "unready"


def _actual(resources: _Resources, allocated_resources: Quantities) -> Amounts | None:
    if not (resources.requests or allocated_resources):
        return None
    enacted, allocated = amounts(resources.requests), amounts(allocated_resources)
    return enacted if enacted == allocated else tuple(largest(dict(enacted), dict(allocated)).items())


def _resize_infeasible(status: _Status) -> bool:
    for condition in status.conditions:
        if condition.type == "PodResizePending":
            return condition.reason == "Infeasible"
    return False


def _local_volumes(spec: _Spec) -> tuple[str, ...]:
    names = []
    for volume in spec.volumes:
        # Any other medium is memory or huge pages.
        if not volume.empty_dir.medium if volume.empty_dir else volume.host_path or volume.config_map:
            names.append(volume.name)
    return tuple(names)


def _kills(source: PodObject) -> Iterator[OomKill]:
    statuses = source.status.init_container_statuses + source.status.container_statuses
    for name, status in {entry.name: entry for entry in statuses}.items():
        for death in (status.last_state.terminated, status.state.terminated):
            if death and death.reason == "OOMKilled":
                meta = source.metadata
                at = parse_time(death.finished_at) if death.finished_at else None
                identity = f"{meta.uid}/{meta.namespace}/{meta.name}/{name}/{death.container_id}/{at}"
                yield OomKill(identity, name, at, _memory(source.spec, status))


def _memory(spec: _Spec, status: _ContainerStatus) -> int:
    """A container's memory request or limit, the larger. Status comes first, as the spec may ask for a resize."""
    declared = [
        container.resources
        for container in spec.init_containers + spec.containers
        if container.name == status.name
    ]
    for resources in (status.resources, *declared):
        if base := max(map(cached_quantity, (resources.requests.get("memory", 0), resources.limits.memory))):
            return base
    return 0


def _annotated(meta: _Metadata, key: str) -> tuple[Amounts, str]:
    """The annotation's amounts, or why it is ignored."""
    try:
        text = (msgspec.json.decode(meta.annotations, type=dict[str, object] | None) or {}).get(key)
        if not isinstance(text, str | None):
            raise ValueError("it is not a string")
        return () if text is None else amounts(msgspec.json.decode(text, type=Quantities)), ""
    except (msgspec.DecodeError, ValueError) as error:
        return (), f"{key} is not a JSON map of quantities: {error}"
