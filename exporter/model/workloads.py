"""The records that workload totals are made from.

None holds its object's name, so the replicas of one workload are equal and share one record.
"""

from typing import Literal, NamedTuple

from attrs import frozen

Amounts = tuple[tuple[str, int], ...]  # resource names and billionths
PodState = Literal["ready", "unready", "unscheduled", "finished"]
Role = Literal["app", "sidecar", "init"]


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


class PodResources(NamedTuple):
    containers: tuple[Container, ...]
    pod_requests: Amounts = ()
    overhead: Amounts = ()
    annotated: Amounts = ()
    resize_infeasible: bool = False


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
    problem: str = ""  # with the resource annotation, which is then ignored


@frozen
class Holding:
    """What a volume claim or a Service holds."""

    controller: Ref
    amounts: Amounts


@frozen
class Ownership:
    child: Ref
    parent: Ref
