"""The intervals behind one cluster's charge."""

from collections.abc import Sequence

from attrs import frozen
from msgspec import UNSET
from msgspec.structs import replace

from exporter.billing.parts import KARPENTER, Part
from exporter.invoicing import exceptions
from exporter.invoicing.measuring import cluster_row
from exporter.invoicing.months import Months
from exporter.invoicing.problems import joined
from exporter.invoicing.report import ClusterUsage, Problem
from exporter.ledger.amendments import Amendment
from exporter.ledger.objects import RecordedObject
from exporter.metering.observations import IMPORTED_UID
from exporter.metering.states import Missing, Summand, UnbilledNode
from exporter.model.machines import Machine
from exporter.model.period import Period
from exporter.model.spans import START, coalesce
from exporter.usage.billed import BilledSpan
from exporter.usage.life import Life
from exporter.usage.query import timelines
from exporter.usage.tally import amounts


@frozen
class ExplainedPart:
    component: str
    name: str
    vcpus: int | None
    source: str


@frozen
class Explanation:
    period: Period
    life: Life
    objects: Sequence[RecordedObject]
    intervals: Sequence[BilledSpan]
    amendments: Sequence[Amendment]
    exceptions: Sequence[Problem]
    usage: Sequence[ClusterUsage]  # as the record stands now
    closed_usage: Sequence[ClusterUsage] | None  # as the month was closed


def explain_cluster(months: Months, reference: str, period: Period, max_gap: int) -> Explanation:
    records = months.records
    cluster_id = records.find(reference, period.start, period.end)
    window = records.window(period, max_gap)
    life = records.life(cluster_id)
    parts = sorted(
        timelines(records, window, cluster_ids=[cluster_id], grain="interval"), key=lambda own: own.account
    )
    doubts = [
        *(doubt for own in parts for doubt in exceptions.of_timeline(records, own)),
        *exceptions.seen_after_end(life, window, None),
        *exceptions.without_history(records, parts if life.only_imported else [], window),
    ]
    closed = months.closed.report(period) if period in months.closed else None
    return Explanation(
        period=period,
        life=life,
        objects=[each for each in records.objects[cluster_id] if each.uid != IMPORTED_UID],
        intervals=coalesce(
            sorted((span for own in parts for span in own.spans), key=START), key=_what_is_shown
        ),
        # Also those just outside the month, which can set an estimate inside it.
        amendments=[
            each
            for each in records.amendments[cluster_id]
            if each.start_at < window.reach[1] and each.until > window.reach[0]
        ],
        exceptions=[replace(problem, parts=UNSET) for problem in joined(doubts, ())],
        usage=[cluster_row(own, amounts(own.spans)) for own in parts],
        closed_usage=[row for row in closed.clusters if row.id == cluster_id] if closed else None,
    )


def _what_is_shown(span: BilledSpan) -> object:
    counts = [
        pair for pair in span.state.counts if isinstance(pair[0], Machine | Missing | Summand | UnbilledNode)
    ]
    return counts, span.state.seconds, span.account, span.basis, span.uid, span.amendments


def parts_of(span: BilledSpan) -> list[ExplainedPart]:
    """The parts that were recorded, in words. An estimate or an amendment may bill something else."""
    state = span.state
    if old := [ExplainedPart(p.component, p.name, p.vcpus, p.source) for p, _ in state.each(Summand)]:
        return old
    if span.basis in ("amended", "imported", "downsampled") or span.source is None:
        return []
    machines: dict[tuple[str, str], dict[Machine, int]] = {}
    for machine, count in state.each(Machine):
        # Only the bill's own machines say who counted them, but for an empty pool's.
        if machine.machine_class.component and (machine.counted_by or not count):
            machines.setdefault((machine.machine_class.component, machine.machine_class.pool), {})[
                machine
            ] = count
    parts = [Part(*key, counts) for key, counts in machines.items()]
    parts += [
        Part(item.component, item.pool, why_unknown=item.reason)
        for item, _ in state.each(Missing)
        if item.component
    ]
    return [
        ExplainedPart(part.component, part.name, part.vcpus, part.source)
        if state.seconds == 1 or part.vcpus is None
        else ExplainedPart(part.component, part.name, round(part.vcpus / state.seconds), "average")
        for part in sorted(parts, key=lambda part: (part.component != KARPENTER, part.name))
    ]
