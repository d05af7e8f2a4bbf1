"""Says in words how a cluster changed from one month to the next."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from exporter.counting.parts import KARPENTER
from exporter.invoicing.detail import ClusterDetail
from exporter.metering.meters import CLUSTER, LOAD_BALANCER, STORAGE, VCPU, Meter
from exporter.model.display import day_and_month, hours
from exporter.reports.valuation import Usage, Valuation, Valued

Event = tuple[Literal["came", "went", "usage"], str]


class SentenceSubject(NamedTuple):
    """What one sentence is about."""

    subject: str  # with {} for the cluster's name
    pool: str = ""
    meter: Meter = VCPU  # in which its size is told
    units: str = "vCPUs"


_CONTROL_PLANE = SentenceSubject("the control plane of {}")
_OF_METER = {
    CLUSTER.key: _CONTROL_PLANE,
    STORAGE.key: SentenceSubject("the storage of {}", meter=STORAGE, units="GiB"),
    LOAD_BALANCER.key: SentenceSubject(
        "the load balancing of {}", meter=LOAD_BALANCER, units="load balancers"
    ),
}
_WORKERS = SentenceSubject("{}")
_KARPENTER = SentenceSubject("Karpenter in {}")
_UNCLASSED = SentenceSubject("amended, recovered or imported usage of {}")


class Daily(NamedTuple):
    """A part's size on one day, in the time in which it is known."""

    start: int
    seconds: Fraction
    size: Fraction
    is_amended: bool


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
    """It was there only from some time in one month to some time in the next."""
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


def of_exemption(part: SentenceSubject, name: str, is_exempt: bool) -> str:
    return (
        f"an exemption {'now' if is_exempt else 'no longer'} covers machines of {part.subject.format(name)}"
    )


def of_kind(part: SentenceSubject, name: str) -> str:
    # Karpenter's mix also shifts with the time in which only the sum of its vCPUs is known.
    change = "changed its kind of machines" if part.pool else "was billed for another mix of machines"
    return f"{part.subject.format(name)} {change}"


def has_kinds(part: SentenceSubject) -> bool:
    """Whether both months know what its machines were."""
    return bool(part.pool) or part == _KARPENTER


def parts_for(*months: Mapping[Usage, Valued]) -> Callable[[Usage], SentenceSubject]:
    """Pools can be compared only if both months know them. Imported ones do not."""

    def knows_pools(month: Mapping[Usage, Valued]) -> bool:
        amounts = [
            (bool(usage[1].component), each.amount) for usage, each in month.items() if usage[0] == VCPU.key
        ]
        return 2 * sum(amount for known, amount in amounts if known) >= sum(amount for _, amount in amounts)

    by_pool = all(map(knows_pools, months))

    def part_of(usage: Usage) -> SentenceSubject:
        meter, machine_class = usage
        if meter in _OF_METER or not by_pool:
            return _OF_METER.get(meter, _WORKERS)
        if machine_class.pool:
            return SentenceSubject(
                f"pool {machine_class.pool.replace('{', '{{').replace('}', '}}')} of {{}}", machine_class.pool
            )
        return _KARPENTER if machine_class.component == KARPENTER else _UNCLASSED

    return part_of


def of_size(
    part: SentenceSubject, name: str, before: Sequence[Daily], after: Sequence[Daily], old: Valuation
) -> str:
    subject, units = part.subject.format(name), part.units
    kinds = "kind of machines" if part.meter is VCPU else "mix of classes"
    if part == _CONTROL_PLANE:
        return f"{subject} was billed for another share of the month"
    if part == _UNCLASSED:
        was_hours, now_hours = hours(vcpu_seconds(before)), hours(vcpu_seconds(after))
        return f"{subject} was {now_hours} vCPU-hours, against {was_hours} in {old.period.name}"
    # An amendment takes vCPUs out of their pool, which must not look like a change of its size.
    as_recorded = [day for day in (*before, *after) if not day.is_amended]
    runs = [(size, list(days)) for size, days in groupby(as_recorded, key=lambda day: day.size)]
    if len(runs) < 2 and len(as_recorded) < len(before) + len(after):
        return f"{subject} had some of its usage amended"
    if len(runs) == 1:
        return f"{subject} changed its {kinds}"
    # One step has one size before it and one after it, and a day in between unless it came at midnight.
    first, last = runs[0][0], runs[-1][0]
    is_step = len(runs) == 2 or (
        len(runs) == 3 and len(runs[1][1]) == 1 and min(first, last) < runs[1][0] < max(first, last)
    )
    if is_step:
        when = day_and_month(runs[1][1][0].start)
        verb = "grew" if last > first else "shrank"
        return f"{subject} {verb} from {_size(first)} to {_size(last)} {units} on {when}"
    was, now_is = _mean(before), _mean(after)
    if was == now_is:
        return f"{subject} averaged {_size(was)} {units} in both months, with another {kinds}"
    digits = 1 if _size(was) != _size(now_is) else 3
    text = f"{subject} averaged {_size(now_is, digits)} {units}, against {_size(was, digits)} in {old.period.name}"
    direction = 1 if now_is > was else -1
    _, day = max(pairwise([*before, *after]), key=lambda pair: direction * (pair[1].size - pair[0].size))
    return f"{text}; its largest {'rise' if direction > 0 else 'fall'} was on {day_and_month(day.start)}"


def daily_sizes(
    part: SentenceSubject,
    part_of: Callable[[Usage], SentenceSubject],
    cluster: ClusterDetail,
    month: Valuation,
) -> Iterator[Daily]:
    """Incomplete time may lack one pool and have the others, so each part has its own known time."""
    meter = part.meter
    own = {index for index, each in enumerate(month.classes) if part_of((meter.key, each)) == part}
    for day in cluster.days:
        shares = [each for each in day.shares if each.meter == meter.key and each.class_index in own]
        amount, in_doubt = sum(s.amount for s in shares), sum(s.while_incomplete for s in shares)
        seconds = Fraction(day.seconds - day.incomplete_seconds)
        if part == _CONTROL_PLANE or amount == in_doubt > 0:
            seconds = Fraction(day.seconds)
        elif in_doubt:
            # It was known for as long as that amount lasts at its size in the rest of the day.
            seconds = min(seconds * amount / (amount - in_doubt), Fraction(day.seconds))
        if seconds:
            yield Daily(
                day.start,
                seconds,
                amount / seconds / meter.scale,
                meter is VCPU and bool(day.amended_seconds),
            )


def known_seconds(days: Sequence[Daily]) -> Fraction:
    return sum((day.seconds for day in days), Fraction())


def vcpu_seconds(days: Sequence[Daily]) -> Fraction:
    return sum((day.size * day.seconds for day in days), Fraction())


def _mean(days: Sequence[Daily]) -> Fraction:
    return vcpu_seconds(days) / known_seconds(days)


def _size(size: Fraction, digits: int = 1) -> str:
    return f"{float(size):,.{digits}f}".rstrip("0").rstrip(".")
