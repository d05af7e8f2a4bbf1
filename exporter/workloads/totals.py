"""Add up one workload's pods, claims and Services."""

import re
from collections.abc import Mapping

from attrs import Factory, define

from exporter.model.display import format_amount, short_name
from exporter.model.memory import small_cache
from exporter.model.workloads import Holding, Pod, PodResources
from exporter.workloads import mig
from exporter.workloads.oom import OomHistory
from exporter.workloads.requests import Footprint, add, pod_footprint

_LOW_ON = re.compile(r"The node was low on resource: (inodes|memory|ephemeral-storage|pids)(?![\w-])")
_OVER_A_STORAGE_LIMIT = re.compile(
    r"Container \S+ exceeded its local ephemeral storage limit"
    r"|Pod ephemeral local storage usage exceeds the total limit"
    r"|Usage of EmptyDir volume \S+ exceeds the limit"
)
# Newer kubelets put "Pod was rejected: " before it.
_REFUSED_AT_ADMISSION = re.compile(r"(?:Pod (?:was rejected: )?)?The node had condition")


@define
class Totals:
    """Resources and MIG instances are in billionths; the rest are counts."""

    requests: dict[str, int] = Factory(dict)
    reserved: dict[str, int] = Factory(dict)
    pods: dict[str, int] = Factory(dict)
    mig_instances: dict[str, int] = Factory(dict)
    unmapped_containers: int = 0
    evicted: dict[str, int] = Factory(dict)
    oom: Mapping[str, OomHistory] = Factory(dict)

    def include(self, record: Pod | Holding, count: int) -> None:
        if isinstance(record, Holding):
            add(self.requests, record.amounts, count)
            return
        if cause := eviction_cause(record.eviction_message):
            add(self.evicted, [(cause, count)])
        if record.state == "finished":
            return
        add(self.pods, [(record.state, count)])
        footprint, instances, unmapped = _measure(record.resources)
        self.unmapped_containers += unmapped * count
        if record.state != "unscheduled":
            add(self.requests, footprint.requests.items(), count)
            add(self.reserved, footprint.reserved.items(), count)
            add(self.mig_instances, instances.items(), count)

    def absorb(self, other: "Totals") -> None:
        """Add another's requests, pods and MIG instances, but not its kills, evictions or unmapped containers."""
        add(self.requests, other.requests.items())
        add(self.reserved, other.reserved.items())
        add(self.pods, other.pods.items())
        add(self.mig_instances, other.mig_instances.items())

    @property
    def empty(self) -> bool:
        return not (self.requests or self.pods or self.evicted or self.oom)

    def shown(self, resource: str) -> str:
        return format_amount(resource, self.requests[resource]) if resource in self.requests else "-"

    def other_requests(self) -> str:
        return ", ".join(
            f"{short_name(name)}={self.shown(name)}"
            for name in sorted(self.requests.keys() - {"cpu", "memory"})
        )

    def trouble(self) -> list[str]:
        notes = []
        for container, history in sorted(self.oom.items()):
            advice = history.recommendation
            suffix = f", try {format_amount('memory', advice)}" if advice else ""
            notes.append(f"{container} OOM-killed {history.kills}x{suffix}")
        notes += [f"{count} evicted ({cause})" for cause, count in sorted(self.evicted.items())]
        if self.unmapped_containers:
            notes.append(f"{self.unmapped_containers} MIG container(s) skipped by InstaSlice")
        return notes


def eviction_cause(message: str | None) -> str | None:
    if message is None or _REFUSED_AT_ADMISSION.match(message):
        return None
    if _OVER_A_STORAGE_LIMIT.match(message):
        return "ephemeral-storage"
    match = _LOW_ON.search(message)
    return match[1] if match else "other"


@small_cache
def _measure(pod: PodResources) -> tuple[Footprint, dict[str, int], int]:
    if not any(mig.is_mig(name) for container in pod.containers for name, _ in container.requests):
        return pod_footprint(pod), {}, 0
    return pod_footprint(pod), mig.reserved_instances(pod), mig.unmapped_containers(pod)
