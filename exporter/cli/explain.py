"""`explain`: the intervals behind one cluster's charge."""

from collections.abc import Sequence
from typing import Any

import click
import msgspec
from attrs import asdict

from exporter.cli import ledger_options
from exporter.cli.options import format_option, ledger_option
from exporter.cli.output import print_json, print_line, print_table
from exporter.cli.report_formats import describe_amendment, hours, print_exceptions, print_usage
from exporter.ledger.explain import Explanation, explain_cluster
from exporter.ledger.rules.period import Period
from exporter.ledger.rules.report import ClusterUsage
from exporter.ledger.rules.spans import FOREVER, Span
from exporter.model.metering import Part
from exporter.model.times import format_time

_BASES = {"imported": "imported", "bridged": "short gap, by the lower side", "unknown": "unknown"}


@click.command()
@click.argument("cluster", type=ledger_options.TEXT)
@ledger_options.period_option()
@format_option("table", "json")
@ledger_options.max_gap_option
@ledger_option
@ledger_options.demo_option
def explain(
    cluster: str, period: Period | None, output_format: str, max_gap: int, ledger: str | None, demo: bool
) -> None:
    """Show the intervals behind one cluster's charge.

    CLUSTER is an ID, NAME or NAMESPACE/NAME, also of a cluster that has been deleted.
    """
    period = ledger_options.chosen_period(period, demo)
    with ledger_options.read_books(ledger, demo) as books:
        explanation = explain_cluster(books, cluster, period, max_gap)
    if output_format == "json":
        print_json(_document(explanation))
    else:
        _print(explanation)


def _print(explanation: Explanation) -> None:
    life, closed_usage = explanation.life, explanation.closed_usage
    print_line(f"{life.namespace}/{life.name} ({life.id}) in {explanation.period}")
    moments = {"Created": life.start, "control plane billed until": life.meter_end, "ended": life.end}
    print_line(", ".join(f"{what} {format_time(at)}" for what, at in moments.items() if at != FOREVER))
    several = len(explanation.objects) > 1
    for each in explanation.objects if several else ():
        print_line(f"Held by {each.namespace}/{each.name}, uid {each.uid}, on {each.management_id}")
    print_line()
    if explanation.intervals:
        print_table(
            ("From", "To", "vCPUs", "vCPU-hours", "Quality", "Account", "Made of"),
            (
                (
                    *map(format_time, (span.start, span.end)),
                    span.vcpus,
                    hours(span.vcpus * (span.end - span.start)),
                    span.quality,
                    span.account,
                    _made_of(span, parts, several),
                )
                for span, parts in explanation.intervals
            ),
            right=("vCPUs", "vCPU-hours"),
        )
        print_line()
        print_usage(explanation.usage)
    else:
        print_line("It has no recorded time in this month.")
    if closed_usage is not None and _quantities(closed_usage) != _quantities(explanation.usage):
        print_line()
        print_line(
            "The record has changed since the month was closed; corrections make up for it. It closed with:"
        )
        print_usage(closed_usage)
    if explanation.amendments or explanation.exceptions:
        print_line()
    for amendment in explanation.amendments:
        made_at = format_time(amendment.made_at)
        print_line(
            f"Amendment {amendment.id}, made {made_at}: {describe_amendment(amendment)}: {amendment.reason}"
        )
    print_exceptions(explanation.exceptions)


def _quantities(rows: Sequence[ClusterUsage]) -> list[tuple[str, int, int]]:
    return [(row.account, row.vcpu_seconds, row.cluster_seconds) for row in rows]


def _made_of(span: Span, parts: Sequence[Part], name_object: bool) -> str:
    notes = [_BASES[span.basis]] if span.basis in _BASES else []
    if parts:
        notes.append(
            " + ".join(
                f"{part.name or part.component} {'?' if part.vcpus is None else part.vcpus} ({part.source})"
                for part in parts
            )
        )
    elif span.basis in ("bridged", "unknown"):
        notes.append("nothing recorded")
    notes += [f"amendment {number}" for number in span.amendments]
    if name_object and span.uid:
        notes.append(f"uid {span.uid}")
    return "; ".join(notes)


def _document(explanation: Explanation) -> dict[str, object]:
    life = explanation.life
    return {
        "period": str(explanation.period),
        "status": "open" if explanation.closed_usage is None else "closed",
        "id": life.id,
        "namespace": life.namespace,
        "name": life.name,
        "created_at": _time(life.start),
        "cluster_meter_until": _time(life.meter_end),
        "ended_at": _time(life.end),
        "objects": [_with_times(asdict(each)) for each in explanation.objects],
        "intervals": [
            {
                "start": _time(span.start),
                "end": _time(span.end),
                "vcpus": span.vcpus,
                "vcpu_seconds": span.vcpus * (span.end - span.start),
                "quality": span.quality,
                "basis": span.basis,
                "account": span.account,
                "uid": span.uid,
                "parts": [asdict(part) for part in parts],
                "amendments": span.amendments,
            }
            for span, parts in explanation.intervals
        ],
        "amendments": [_with_times(asdict(each)) for each in explanation.amendments],
        "exceptions": msgspec.to_builtins(explanation.exceptions),
        "usage": msgspec.to_builtins(explanation.usage),
        "closed_usage": msgspec.to_builtins(explanation.closed_usage),
    }


def _with_times(fields: dict[str, Any]) -> dict[str, object]:
    return {name: _time(value) if name.endswith("_at") else value for name, value in fields.items()}


def _time(moment: int | None) -> str | None:
    return None if moment is None or moment == FOREVER else format_time(moment)
