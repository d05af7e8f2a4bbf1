"""Pods. This is the hot path: a management cluster's fleet has some hundred thousand of them."""

import sys
from collections.abc import Iterator, Sequence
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
from exporter.sources.decode.wire import Condition, Name, Quantities, Wire, amounts, cached_quantity, is_true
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


class _Present(Wire, frozen=True):
    """Only that it is there counts."""


class _Spec(Wire, frozen=True):
    node_name: Name = ""
    containers: Annotated[tuple[_Container, ...], msgspec.Meta(max_length=512)] = ()
    init_containers: Annotated[tuple[_Container, ...], msgspec.Meta(max_length=512)] = ()
    resources: _Resources = _NO_RESOURCES
    overhead: Quantities = {}
    volumes: Annotated[tuple[_Volume, ...], msgspec.Meta(max_length=2048)] = ()
    resource_claims: tuple[_Present, ...] = ()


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
    extended_resource_claim_status: _Present | None = None


class PodObject(Wire, frozen=True):
    metadata: _Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()


# Replicas arrive side by side, so small caches let them share one record.
_shared_pod = small_cache(Pod)
_shared_resources = small_cache(PodResources)
_shared_container = small_cache(Container)
_shared_ref = small_cache(Ref)


def placed_pod(source: PodObject, resource_annotation: str | None, label_keys: Sequence[str]) -> Pod | Placed:
    """The pod's record, with its Node's name if it holds anything there."""
    record = pod(source, resource_annotation, label_keys)
    return (
        Placed(record, sys.intern(source.spec.node_name)) if record.state in ("ready", "unready") else record
    )


def pod(source: PodObject, resource_annotation: str | None, label_keys: Sequence[str]) -> Pod:
    spec, status = source.spec, source.status
    statuses = {entry.name: entry for entry in status.init_container_statuses + status.container_statuses}
    containers = [
        _container("sidecar" if entry.restart_policy == "Always" else "init", entry, statuses.get(entry.name))
        for entry in spec.init_containers
    ]
    containers += [_container("app", entry, statuses.get(entry.name)) for entry in spec.containers]
    annotated, problem = _annotated(source.metadata, resource_annotation) if resource_annotation else ((), "")
    resources = _shared_resources(
        tuple(containers),
        amounts(spec.resources.requests),
        amounts(spec.overhead),
        annotated,
        _resize_infeasible(status),
        _actual(status) if spec.resources.requests else None,
    )
    return _shared_pod(
        _controller(source.metadata),
        _state(spec, status),
        resources,
        tuple([volume.name for volume in spec.volumes if _is_local(volume)]),
        tuple(_kills(source, statuses)),
        status.message[:_MAX_MESSAGE] if status.reason == "Evicted" else None,
        problem,
        chosen_labels(source.metadata.labels, label_keys) if label_keys else (),
        bool(spec.resource_claims) or status.extended_resource_claim_status is not None,
    )


def _controller(meta: _Metadata) -> Ref:
    owner = controller_of(meta)
    if owner is None or owner.kind == "Node":  # A static pod's mirror is owned by its Node.
        return Ref(meta.namespace, "Pod", meta.name)
    if owner.kind == "ReplicaSet":
        # These controllers name a ReplicaSet after themselves and the hash that they put on its pods.
        for kind, template in (
            ("Rollout", meta.labels.get("rollouts-pod-template-hash")),
            ("Deployment", meta.labels.get("pod-template-hash")),
        ):
            if template and owner.name.endswith(f"-{template}"):
                return _shared_ref(meta.namespace, kind, owner.name.removesuffix(f"-{template}"))
    return _shared_ref(meta.namespace, owner.kind, owner.name)


def _state(spec: _Spec, status: _Status) -> PodState:
    if status.phase in ("Succeeded", "Failed"):
        return "finished"
    if not spec.node_name:
        return "unscheduled"
    return "ready" if is_true(status.conditions, "Ready") else "unready"


def _container(role: Role, spec: _Container, status: _ContainerStatus | None) -> Container:
    return _shared_container(role, amounts(spec.resources.requests), _actual(status) if status else None)


def _actual(status: _Allocated) -> Amounts | None:
    if not (status.resources.requests or status.allocated_resources):
        return None
    enacted, allocated = amounts(status.resources.requests), amounts(status.allocated_resources)
    return enacted if enacted == allocated else tuple(largest(dict(enacted), dict(allocated)).items())


def _resize_infeasible(status: _Status) -> bool:
    for condition in status.conditions:
        if condition.type == "PodResizePending":
            return condition.reason == "Infeasible"
    return False


def _is_local(volume: _Volume) -> bool:
    if volume.empty_dir is not None:
        return not volume.empty_dir.medium  # Any other medium is memory or huge pages.
    return volume.host_path is not None or volume.config_map is not None


def _kills(source: PodObject, statuses: dict[str, _ContainerStatus]) -> Iterator[OomKill]:
    for name, status in statuses.items():
        for death in (status.last_state.terminated, status.state.terminated):
            if death and death.reason == "OOMKilled":
                meta = source.metadata
                at = parse_time(death.finished_at) if death.finished_at else None
                identity = f"{meta.uid}/{meta.namespace}/{meta.name}/{name}/{death.container_id}/{at}"
                yield OomKill(identity, name, at, _memory(source.spec, status))


def _memory(spec: _Spec, status: _ContainerStatus) -> int:
    """A container's memory request or limit, the larger. Status comes first, as the spec may ask for a resize."""
    declared = [
        entry.resources for entry in spec.init_containers + spec.containers if entry.name == status.name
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
