"""What one pod holds."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from exporter.model.workloads import Amounts, Container, PodResources, Role


class Footprint(NamedTuple):
    requests: dict[str, int]  # while it runs
    reserved: dict[str, int]  # by the scheduler, which also makes room for init containers


def pod_footprint(pod: PodResources) -> Footprint:
    footprint = sum_containers((c.role, container_requests(c, pod)) for c in pod.containers)
    for totals in footprint:
        totals.update((name, amount) for name, amount in pod.pod_requests if _is_pod_level(name))
        add(totals, pod.overhead)
        totals.update(pod.annotated)
    return footprint


def container_requests(container: Container, pod: PodResources) -> Amounts:
    if container.actual is None or container.role == "init":
        return container.requests
    if pod.resize_infeasible:
        return container.actual
    return tuple(largest(dict(container.requests), dict(container.actual)).items())


def sum_containers(containers: Iterable[tuple[Role, Amounts]]) -> Footprint:
    """Init containers and sidecars must come in the order in which they start."""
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
