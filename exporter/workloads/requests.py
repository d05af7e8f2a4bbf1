"""What one pod holds."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from exporter.model.workloads import Amounts, Container, PodResources, Role


class Footprint(NamedTuple):
    requests: dict[str, int]  # while it runs
    reserved: dict[str, int]  # by the scheduler, which also makes room for init containers


def pod_footprint(pod: PodResources) -> Footprint:
    footprint = sum_containers(
        (container.role, container_requests(container, pod)) for container in pod.containers
    )
    # The pod's status also sums up its containers for the resources that its spec does not name.
    named = {name for name, _ in pod.pod_requests if _is_pod_level(name)}
    of_pod = _during_resize(pod.pod_requests, pod.pod_actual, pod)
    for totals in footprint:
        totals.update((name, amount) for name, amount in of_pod if name in named)
        add(totals, pod.overhead)
        totals.update(pod.annotated)
    return footprint


def container_requests(container: Container, pod: PodResources) -> Amounts:
    return _during_resize(container.requests, None if container.role == "init" else container.actual, pod)


def _during_resize(wanted: Amounts, actual: Amounts | None, pod: PodResources) -> Amounts:
    if actual is None:
        return wanted
    return actual if pod.resize_infeasible else tuple(largest(dict(wanted), dict(actual)).items())


def sum_containers(containers: Iterable[tuple[Role, Amounts]]) -> Footprint:
    """Add up the containers' requests. Init containers and sidecars must come in the order in which they start."""
    running: dict[str, int] = {}
    sidecars: dict[str, int] = {}
    starting: dict[str, int] = {}
    for role, amounts in containers:
        if role == "init":
            # Only its own resources: of any other, the sidecars so far hold no more than they will while running.
            for name, amount in add({}, amounts).items():
                starting[name] = max(starting.get(name, 0), sidecars.get(name, 0) + amount)
            continue
        add(running, amounts)
        if role == "sidecar":
            add(sidecars, amounts)
    return Footprint(running, largest(running, starting))


def add(totals: dict[str, int], amounts: Iterable[tuple[str, int]], times: int = 1) -> dict[str, int]:
    for name, amount in amounts:
        totals[name] = totals.get(name, 0) + amount * times
    return totals


def largest(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    return {**first, **{name: max(amount, first.get(name, 0)) for name, amount in second.items()}}


def _is_pod_level(resource: str) -> bool:
    return resource in ("cpu", "memory") or resource.startswith("hugepages-")
