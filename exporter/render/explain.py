"""The intervals behind one cluster's charge, in each format."""

from collections.abc import Iterator, Sequence

import msgspec
from attrs import asdict

from exporter.invoicing.explain import Explanation, parts_of
from exporter.invoicing.report import ClusterUsage
from exporter.metering.states import UnbilledNode
from exporter.model.display import hours
from exporter.model.spans import FOREVER
from exporter.model.times import format_time
from exporter.render import problems
from exporter.render.amendments import describe, time_or_none, with_times
from exporter.render.report import usage_table
from exporter.render.text import csv_text, json_text, lines, table
from exporter.usage.billed import BilledSpan

_BASES = {
    "unverified": "by status, as the guest was not current",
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
    life, closed_usage = explanation.life, explanation.closed_usage
    heading = [f"{life.subject} ({life.id}) in {explanation.period}"]
    for each in life.existences:
        moments = {"Created": each.start, "control plane billed until": each.meter_end, "ended": each.end}
        heading.append(
            ", ".join(
                f"{what} {format_time(at)}"
                for what, at in moments.items()
                if at <= each.end and at != FOREVER
            )
        )
    several = len(explanation.objects) > 1
    heading += [
        f"Held by {o.namespace}/{o.name}, uid {o.uid}, on {o.management_id}"
        for o in explanation.objects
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
            f"Amendment {each.id}, made {format_time(each.made_at)}: {describe(each)}: {each.reason}"
            for each in explanation.amendments
        )
        yield lines(*amendments) + problems.with_mends(explanation.exceptions)


def _quantities(rows: Sequence[ClusterUsage]) -> list[tuple[str, int, int]]:
    return [(row.account, row.vcpu_seconds, row.cluster_seconds) for row in rows]


def _made_of(span: BilledSpan, *, name_object: bool) -> str:
    notes = [_BASES[span.basis]] if span.basis in _BASES else []
    if parts := parts_of(span):
        notes.append(
            " + ".join(
                f"{p.name or p.component} {'?' if p.vcpus is None else p.vcpus} ({p.source})" for p in parts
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
        "parts": [asdict(part) for part in parts_of(span)],
        "amendments": span.amendments,
        "averaged": span.state.seconds > 1,
    }


def _document(explanation: Explanation) -> dict[str, object]:
    life = explanation.life
    lived = [
        {
            "created_at": time_or_none(each.start),
            "cluster_meter_until": time_or_none(min(each.meter_end, each.end)),
            "ended_at": time_or_none(each.end),
        }
        for each in life.existences
    ]
    return {
        "period": str(explanation.period),
        "status": "open" if explanation.closed_usage is None else "closed",
        "id": life.id,
        "namespace": life.namespace,
        "name": life.name,
        **lived[-1],
        "created_at": lived[0]["created_at"],
        "life": lived,
        "objects": [with_times(asdict(each)) for each in explanation.objects],
        "intervals": [_interval(span) for span in explanation.intervals],
        "amendments": [with_times(asdict(each)) for each in explanation.amendments],
        "exceptions": msgspec.to_builtins(explanation.exceptions),
        "usage": msgspec.to_builtins(explanation.usage),
        "closed_usage": msgspec.to_builtins(explanation.closed_usage),
    }
