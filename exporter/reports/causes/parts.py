"""The parts of a cluster that are compared, and the sentences for what happened to the whole cluster."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from exporter.counting.parts import KARPENTER
from exporter.invoicing.detail import ClusterDetail
from exporter.metering.meters import CLUSTER, LOAD_BALANCER, STORAGE, VCPU, Meter
from exporter.model.display import day_and_month, hours
from exporter.model.spans import DAY
from exporter.reports.causes.valuation import Usage, Valuation, Valued

Event = tuple[Literal["came", "went", "usage"], str]


class ClusterPart(NamedTuple):
    """A pool, Karpenter, the control plane, storage or load balancing: the subject of one cause."""

    prefix: str  # of the cluster's name, in a sentence
    pool: str = ""
    meter: Meter = VCPU  # measures its size
    units: str = "vCPUs"
    kinds: str = "machines"


CONTROL_PLANE = ClusterPart("the control plane of ")
_OF_METER = {
    CLUSTER.key: CONTROL_PLANE,
    STORAGE.key: ClusterPart("the storage of ", meter=STORAGE, units="GiB", kinds="classes"),
    LOAD_BALANCER.key: ClusterPart(
        "the load balancing of ", meter=LOAD_BALANCER, units="load balancers", kinds="classes"
    ),
}
_WORKERS = ClusterPart("")
_KARPENTER = ClusterPart("Karpenter in ")
UNCLASSED = ClusterPart("imported or unclassed usage of ")


def of_start(cluster: ClusterDetail) -> Event:
    when = day_and_month(cluster.start)
    if cluster.began:
        return "came", f"cluster {cluster.name} came on {when}"
    return "usage", f"this account's record of cluster {cluster.name} starts on {when}"


def of_end(cluster: ClusterDetail) -> Event:
    when = day_and_month(cluster.end)
    if cluster.ended:
        return "went", f"cluster {cluster.name} went on {when}"
    return "usage", f"this account's record of cluster {cluster.name} stops on {when}"


def of_stay(earlier: ClusterDetail, later: ClusterDetail, is_longer: bool) -> Event:
    """For a cluster that started during the earlier month and stopped during the later one."""
    start, end = of_start(earlier), of_end(later)
    kind = (start if is_longer else end)[0]
    if earlier.began and later.ended:
        return kind, f"{start[1]} and went on {day_and_month(later.end)}"
    return kind, f"{start[1]}, and {end[1]}"


def of_absence(cluster: ClusterDetail, seconds: int, month: Valuation) -> Event:
    time = f"{hours(seconds)} hours of {month.period.name}"
    return "usage", f"cluster {cluster.name} was not billed to this account for {time}"


def of_incomplete(cluster: ClusterDetail, month: Valuation) -> Event:
    time = f"{hours(sum(day.incomplete_seconds for day in cluster.days))} hours of {month.period.name}"
    return "usage", f"the record of {cluster.name} is incomplete for {time}"


def of_exemption(part: ClusterPart, name: str, is_exempt: bool) -> str:
    return f"an exemption {'now' if is_exempt else 'no longer'} covers machines of {part.prefix}{name}"


def of_amendment(cluster: ClusterDetail) -> Event:
    days = days_text([day.start for day in cluster.days if day.amended_seconds])
    return "usage", f"the amended usage of {cluster.name} {days} differed from its usual size"


def of_recovery(cluster: ClusterDetail, days: Sequence[int], month: Valuation) -> Event:
    nodes = f"Nodes of {cluster.name} that were missed at first"
    return "usage", f"{month.period.name}'s bill has {nodes}, which ran {days_text(days)}"


def days_text(starts: Sequence[int]) -> str:
    if len(starts) < 2:
        return f"on {day_and_month(starts[0])}" if starts else ""
    some = f"on {len(starts)} days " * (starts[-1] - starts[0] >= len(starts) * DAY)
    return f"{some}from {day_and_month(starts[0])} through {day_and_month(starts[-1])}"


def parts_for(*months: Mapping[Usage, Valued]) -> Callable[[Usage], ClusterPart]:
    """A function from usage to its part. It splits by pool only if both months know pools, as imports do not."""

    def knows_pools(month: Mapping[Usage, Valued]) -> bool:
        amounts = [
            (bool(usage[1].component), valued.amount)
            for usage, valued in month.items()
            if usage[0] == VCPU.key
        ]
        return 2 * sum(amount for known, amount in amounts if known) >= sum(amount for _, amount in amounts)

    by_pool = all(map(knows_pools, months))

    def part_of(usage: Usage) -> ClusterPart:
        meter, machine_class = usage
        if meter in _OF_METER or not by_pool:
            return _OF_METER.get(meter, _WORKERS)
        if machine_class.pool:
            return ClusterPart(f"pool {machine_class.pool} of ", machine_class.pool)
        return _KARPENTER if machine_class.component == KARPENTER else UNCLASSED

    return part_of
