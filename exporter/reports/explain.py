"""`explain`: the intervals behind one cluster's charge."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec
from attrs import asdict, frozen
from msgspec import UNSET
from msgspec.structs import replace

from exporter.counting.parts import KARPENTER, Part
from exporter.invoicing import blockers
from exporter.invoicing.measuring import cluster_row
from exporter.invoicing.months import Months
from exporter.invoicing.problems import joined
from exporter.invoicing.report import ClusterUsage, Problem
from exporter.ledger.amendments import Amendment
from exporter.ledger.objects import RecordedObject
from exporter.metering.observations import IMPORTED_UID
from exporter.metering.states import Missing, Summand, UnbilledNode
from exporter.model.display import hours
from exporter.model.machines import Machine
from exporter.model.period import Period
from exporter.model.spans import FOREVER, START, coalesce
from exporter.model.times import format_time
from exporter.reports.amendments import describe, time_or_none, with_times
from exporter.reports.report_formats import usage_table, with_fixes
from exporter.reports.text import csv_text, json_text, lines, table
from exporter.usage.billed import BilledSpan
from exporter.usage.lifetime import Lifetime
from exporter.usage.lookup import find_cluster
from exporter.usage.query import timelines
from exporter.usage.tally import amounts


@frozen
class Explanation:
    period: Period
    lifetime: Lifetime
    objects: Sequence[RecordedObject]
    intervals: Sequence[BilledSpan]
    amendments: Sequence[Amendment]
    exceptions: Sequence[Problem]
    usage: Sequence[ClusterUsage]  # as the record stands now
    closed_usage: Sequence[ClusterUsage] | None  # as the month was closed


def explain_cluster(months: Months, reference: str, period: Period, max_gap: int) -> Explanation:
    records = months.records
    cluster_id = find_cluster(records, reference, period.start, period.end)
    window = records.window(period, max_gap)
    lifetime = records.lifetime(cluster_id)
    parts = sorted(
        timelines(records, window, cluster_ids=[cluster_id], grain="interval"),
        key=lambda timeline: timeline.account,
    )
    doubts = [
        *(doubt for timeline in parts for doubt in blockers.of_timeline(records, timeline)),
        *blockers.seen_after_end(lifetime, window, ()),
        *blockers.without_history(records, parts if lifetime.only_imported else [], window),
    ]
    closed = months.closed.report(period) if period in months.closed else None
    return Explanation(
        period=period,
        lifetime=lifetime,
        objects=[held for held in records.objects[cluster_id] if held.uid != IMPORTED_UID],
        intervals=coalesce(
            sorted((span for timeline in parts for span in timeline.spans), key=START), key=_what_is_shown
        ),
        # An amendment just outside the month can set an estimate inside it.
        amendments=[
            amendment
            for amendment in records.amendments[cluster_id]
            if amendment.start_at < window.reach[1] and amendment.until > window.reach[0]
        ],
        exceptions=[replace(problem, parts=UNSET) for problem in joined(doubts, ())],
        usage=[cluster_row(timeline, amounts(timeline.spans)) for timeline in parts],
        closed_usage=[row for row in closed.clusters if row.id == cluster_id] if closed else None,
    )


def _what_is_shown(span: BilledSpan) -> object:
    counts = [
        pair for pair in span.state.counts if isinstance(pair[0], Machine | Missing | Summand | UnbilledNode)
    ]
    return counts, span.state.seconds, span.account, span.basis, span.uid, span.amendments


def _parts_of(span: BilledSpan) -> list[Summand]:
    """The recorded parts of the span's bill. An estimate or an amendment may bill something else."""
    state = span.state
    if summands := [part for part, _ in state.each(Summand)]:
        return summands
    if span.basis in ("amended", "imported", "downsampled") or span.source is None:
        return []
    machines = defaultdict[tuple[str, str], dict[Machine, int]](dict)
    for machine, count in state.each(Machine):
        machine_class = machine.machine_class
        # The bill's own machines have `counted_by`, except in an empty pool.
        if machine_class.component and (machine.counted_by or not count):
            machines[machine_class.component, machine_class.pool][machine] = count
    parts = [Part(*key, counts) for key, counts in machines.items()]
    parts += [
        Part(item.component, item.pool, why_unknown=item.reason)
        for item, _ in state.each(Missing)
        if item.component
    ]
    return [
        Summand(part.component, part.name, part.vcpus, part.source)
        if state.seconds == 1 or part.vcpus is None
        else Summand(part.component, part.name, round(part.vcpus / state.seconds), "average")
        for part in sorted(parts, key=lambda part: (part.component != KARPENTER, part.name))
    ]


_BASES = {
    "unverified": "counted without the guest, which was not current",
    "imported": "imported",
    "downsampled": "imported from downsampled data",
    "bridged": "short gap, by the lower side",
    "unknown": "unknown",
}
_CSV_COLUMNS = ("start", "end", "vcpus", "vcpu_seconds", "quality", "basis", "account", "uid")


def render(explanation: Explanation, output_format: str, width: int | None) -> str:
    if output_format == "json":
        return json_text(_document(explanation))
    if output_format == "csv":
        rows = (
            [*(_interval(span)[column] for column in _CSV_COLUMNS), _made_of(span, name_object=False)]
            for span in explanation.intervals
        )
        return csv_text((*_CSV_COLUMNS, "made_of"), rows)
    return "\n".join(_sections(explanation, width))


def _sections(explanation: Explanation, width: int | None) -> Iterator[str]:
    lifetime, closed_usage = explanation.lifetime, explanation.closed_usage
    heading = [f"{lifetime.subject} ({lifetime.id}) in {explanation.period}"]
    for existence in lifetime.existences:
        moments = {
            "Created": existence.start,
            "control plane billed until": existence.meter_end,
            "ended": existence.end,
        }
        reached = {what: at for what, at in moments.items() if at <= existence.end and at != FOREVER}
        heading.append(", ".join(f"{what} {format_time(at)}" for what, at in reached.items()))
    several = len(explanation.objects) > 1
    heading += [
        f"Held by {held.namespace}/{held.name}, uid {held.uid}, on {held.management_id}"
        for held in explanation.objects
        if several
    ]
    yield lines(*heading)

    if explanation.intervals:
        rows = (
            (
                *map(format_time, (span.start, span.end)),
                span.state.vcpu_count if span.state.seconds == 1 else f"{float(span.state.vcpus):.1f}",
                hours(span.vcpu_seconds),
                span.quality_for_people,
                span.account,
                _made_of(span, name_object=several),
            )
            for span in explanation.intervals
        )
        headers = ("From", "To", "vCPUs", "vCPU-hours", "Quality", "Account", "Made of")
        yield table(headers, rows, right=("vCPUs", "vCPU-hours"), width=width)
        yield usage_table(explanation.usage, width)
    else:
        yield lines("It has no recorded time in this month.")
    if closed_usage is not None and _quantities(closed_usage) != _quantities(explanation.usage):
        changed = (
            "The record has changed since the month was closed; corrections make up for it. It closed with:"
        )
        yield lines(changed) + usage_table(closed_usage, width)
    if explanation.amendments or explanation.exceptions:
        amendments = (
            f"Amendment {amendment.id}, made {format_time(amendment.made_at)}: "
            f"{describe(amendment)}: {amendment.reason}"
            for amendment in explanation.amendments
        )
        yield lines(*amendments) + with_fixes(explanation.exceptions)


def _quantities(rows: Sequence[ClusterUsage]) -> list[tuple[str, int, int]]:
    return [(row.account, row.vcpu_seconds, row.cluster_seconds) for row in rows]


def _made_of(span: BilledSpan, *, name_object: bool) -> str:
    notes = [_BASES[span.basis]] if span.basis in _BASES else []
    if parts := _parts_of(span):
        notes.append(
            " + ".join(
                f"{part.name or part.component} {'?' if part.vcpus is None else part.vcpus} ({part.source})"
                for part in parts
            )
        )
    elif span.source is None and span.basis in ("bridged", "unknown"):
        notes.append("nothing recorded")
    for node, _ in span.state.each(UnbilledNode):
        state = "unbilled" if node.decision == "open" else node.decision
        notes.append(f"{state}: {node.name or 'further Nodes'} {node.machine.size.vcpus}")
    notes += [f"amendment {number}" for number in span.amendments]
    if name_object and span.uid:
        notes.append(f"uid {span.uid}")
    return "; ".join(notes)


def _interval(span: BilledSpan) -> dict[str, object]:
    return {
        "start": format_time(span.start),
        "end": format_time(span.end),
        "vcpus": round(span.state.vcpus),
        "vcpu_seconds": span.vcpu_seconds,
        "quality": span.quality,
        "basis": span.basis,
        "account": span.account,
        "uid": span.uid,
        "parts": [msgspec.structs.asdict(part) for part in _parts_of(span)],
        "amendments": span.amendments,
        "averaged": span.state.seconds > 1,
    }


def _document(explanation: Explanation) -> dict[str, object]:
    lifetime = explanation.lifetime
    lived = [
        {
            "created_at": time_or_none(existence.start),
            "cluster_meter_until": time_or_none(min(existence.meter_end, existence.end)),
            "ended_at": time_or_none(existence.end),
        }
        for existence in lifetime.existences
    ]
    return {
        "period": str(explanation.period),
        "status": "open" if explanation.closed_usage is None else "closed",
        "id": lifetime.id,
        "namespace": lifetime.namespace,
        "name": lifetime.name,
        **lived[-1],
        "created_at": lived[0]["created_at"],
        "life": lived,
        "objects": [with_times(asdict(held)) for held in explanation.objects],
        "intervals": [_interval(span) for span in explanation.intervals],
        "amendments": [with_times(asdict(amendment)) for amendment in explanation.amendments],
        "exceptions": msgspec.to_builtins(explanation.exceptions),
        "usage": msgspec.to_builtins(explanation.usage),
        "closed_usage": msgspec.to_builtins(explanation.closed_usage),
    }
