"""The machines of a month, each with the time for which it was billed."""

from collections.abc import Iterable, Iterator, Sequence

from attrs import evolve, frozen

from exporter.metering.meters import traits_of
from exporter.model.spans import DAY, START, union, within
from exporter.usage.attribution import MachineTime, attribute
from exporter.usage.billed import BilledSpan, Window
from exporter.usage.presence import Presences
from exporter.usage.query import Timeline, timelines
from exporter.usage.records import Records
from exporter.usage.rollups import cut_at


@frozen
class ClusterMachines:
    """One account's part of one cluster. The machines and the unnamed rest add up to its usage."""

    id: str
    namespace: str
    name: str
    subject: str
    account: str
    uses: Sequence[MachineTime]  # in order of their start
    unnamed: int  # vCPU-seconds
    has_history: bool
    incomplete_seconds: int


def machines_of(
    records: Records, month: Window, account: str | None = None, cluster_id: str | None = None
) -> Iterator[ClusterMachines]:
    chosen = None if cluster_id is None else [cluster_id]
    for timeline in timelines(records, month, records.viewer.scope(account), cluster_ids=chosen, grain="day"):
        if account not in (None, timeline.account):
            continue
        presences, unnamed = Presences(records, timeline, month), 0
        sums: dict[tuple[object, ...], MachineTime] = {}
        for presence in presences.of(_with_exact_recoveries(records, timeline, month)):
            found = attribute(presence)
            unnamed += found.unnamed
            for use in found.uses:
                if use.billed_seconds or records.viewer.is_staff:
                    _add(sums, (use.key, use.sighting.instance_type, use.sighting.vcpus), use)
        lifetime = timeline.lifetime
        yield ClusterMachines(
            lifetime.id,
            lifetime.namespace,
            lifetime.name,
            lifetime.subject,
            timeline.account,
            _one_for_each_billed_size(sums.values()),
            unnamed,
            presences.has_history,
            sum(span.seconds for span in timeline.spans if span.quality == "incomplete"),
        )


def _with_exact_recoveries(records: Records, timeline: Timeline, month: Window) -> Sequence[BilledSpan]:
    """The timeline's spans, with intervals where there was a recovery, since a day's sum does not say when."""
    times = union(span for span in timeline.spans if "recovered" in traits_of(span.state).decisions)
    if not times:
        return timeline.spans
    window = evolve(month, start=times[0].start, end=times[-1].end)
    found = timelines(records, window, cluster_ids=[timeline.lifetime.id], grain="interval")
    exact = [span for part in found if part.account == timeline.account for span in part.spans]
    return sorted(
        [
            *(span for span in timeline.spans if not within(times, span.start, span.end)),
            *cut_at_each(DAY, (span for time in times for span in within(exact, time.start, time.end))),
        ],
        key=START,
    )


def cut_at_each(step: int, spans: Iterable[BilledSpan]) -> Iterator[BilledSpan]:
    """Cut spans at each multiple of `step`. A summed span must not cross one."""
    for span in spans:
        yield from cut_at(
            [span], [span.start, *range(span.start - span.start % step + step, span.end, step), span.end]
        )


def _add(sums: dict[tuple[object, ...], MachineTime], key: tuple[object, ...], use: MachineTime) -> None:
    if (total := sums.setdefault(key, use)) is use:
        return
    if _fitness(use) > _fitness(total):
        total.sighting = use.sighting
    total.start, total.end = min(total.start, use.start), max(total.end, use.end)
    total.seconds += use.seconds
    total.billed_seconds += use.billed_seconds
    total.vcpu_seconds += use.vcpu_seconds


def _fitness(use: MachineTime) -> tuple[bool, bool, int]:
    """Rank a use for naming its machine: billed first, then with a Node's name, then the latest."""
    return use.billed_seconds > 0, use.sighting.node != use.key, use.end


def _one_for_each_billed_size(uses: Iterable[MachineTime]) -> list[MachineTime]:
    """One use for each billed size of a machine. Unbilled time, whose size may be unknown, joins the first."""
    sums: dict[tuple[object, ...], MachineTime] = {}
    for number, use in enumerate(sorted(uses, key=lambda use: (not use.billed_seconds, use.start))):
        is_further_size = use.billed_seconds and (use.key,) in sums
        _add(sums, (use.key, number) if is_further_size else (use.key,), use)
    return sorted(sums.values(), key=lambda use: (use.start, use.key))
