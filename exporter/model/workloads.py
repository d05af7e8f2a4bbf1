"""The records that workload totals are made from.

No record holds its object's name, so the replicas of one workload are equal and share one record.
"""

from typing import Literal, NamedTuple

from attrs import frozen
from msgspec import Struct

Amounts = tuple[tuple[str, int], ...]  # resource names and billionths
Labels = tuple[tuple[str, str], ...]  # those of the --allocation-label keys that an object has, in order
PodState = Literal["ready", "unready", "unscheduled", "finished"]
Role = Literal["app", "sidecar", "init"]

# These resources are named as in a ResourceQuota.
STORAGE = "requests.storage"
OF_STORAGE_CLASS = f".storageclass.storage.k8s.io/{STORAGE}"
OF_DEVICE_CLASS = ".deviceclass.resource.k8s.io/devices"
LOAD_BALANCERS = "services.loadbalancers"


class Ref(NamedTuple):
    """A workload, or a controller on the way to one."""

    namespace: str
    kind: str
    name: str


class Container(NamedTuple):
    role: Role
    requests: Amounts
    # What the kubelet says the container has, which differs from `requests` during a resize.
    actual: Amounts | None = None


class PodResources(Struct, frozen=True, cache_hash=True, gc=False):
    containers: tuple[Container, ...]
    pod_requests: Amounts = ()
    overhead: Amounts = ()
    annotated: Amounts = ()
    resize_infeasible: bool = False
    pod_actual: Amounts | None = None  # as a container's `actual`, for `pod_requests`


@frozen
class OomKill:
    id: str  # the same while the kill moves from `state` to `lastState`
    container: str
    at: int | None
    memory: int  # billionths of the larger of request and limit; 0 if it had neither


@frozen(cache_hash=True)
class Pod:
    controller: Ref
    state: PodState
    resources: PodResources
    local_volumes: tuple[str, ...] = ()
    kills: tuple[OomKill, ...] = ()
    eviction_message: str | None = None
    problem: str = ""  # This says why the resource annotation is ignored.
    labels: Labels = ()
    claims_devices: bool = False  # through a ResourceClaim


@frozen
class Holding:
    """What a volume claim, a Service or a ResourceClaim holds."""

    controller: Ref
    amounts: Amounts
    labels: Labels = ()
    gpus: tuple[str, ...] = ()  # the MIG profile of each, which is empty for a whole card


class Placed(Struct, frozen=True, gc=False):
    """A record with its Node's name, which stands apart so that replicas on different Nodes still share one record."""

    record: Pod | Holding
    node: str


def unplaced(record: object) -> object:
    return record.record if isinstance(record, Placed) else record


@frozen
class Namespace:
    name: str
    labels: Labels


@frozen
class Ownership:
    child: Ref
    parent: Ref
