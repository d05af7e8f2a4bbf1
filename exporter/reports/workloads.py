"""A listing of workloads, in each format."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

from exporter.fleet.workload_rows import LABEL, Listing, Row
from exporter.model.display import counted, format_amount
from exporter.model.quantity import as_number
from exporter.reports.text import csv_text, first_few, json_text, lines, table
from exporter.workloads.mig import compute_slices
from exporter.workloads.totals import Totals

TABLE_ROWS = 40

_POD_STATES = ("ready", "unready", "unscheduled")
_FIGURES = ("READY", "CPU", "MEMORY")
_MOST_NAMED = 5
_AFTER_EVICTION = {
    "inodes": "Its Node ran out of inodes. Find the pod there that makes many small files, and give it a volume.",
    "memory": "Its Node ran out of memory. Request as much as the pod uses, so that it is evicted last.",
    "ephemeral-storage": "Write less to the container's disk and emptyDirs, or request more ephemeral-storage.",
    "pids": "Its Node ran out of process IDs. Find the pod there that leaks processes or threads.",
    "other": "`kubectl describe pod` shows why a pod was evicted.",
}


class WorkloadsAnswer(TypedDict, total=False):
    """Has `groups` if `by` is given, and else `workloads`. Null is unknown."""

    workloads: list[dict[str, Any]]
    groups: list[dict[str, Any]]
    unknown: list[dict[str, Any]]
    rest: dict[str, Any] | None
    total: dict[str, Any]


def parse_keys(text: str) -> tuple[str, ...]:
    keys = tuple(dict.fromkeys(key.strip() for key in text.split(",")))
    for key in keys:
        if key not in ("cluster", "namespace") and not key.startswith(LABEL):
            raise ValueError(f"{key!r} is not cluster, namespace or label:KEY")
    return keys


def next_steps(totals: Totals) -> list[str]:
    """What a workload's owner can do about its trouble."""
    steps = []
    for container, history in sorted(totals.oom.items()):
        if history.recommendation:
            amount = format_amount("memory", history.recommendation)
            steps.append(f"Raise the memory request and limit of {container} to {amount}, or find its leak.")
        else:
            steps.append(
                f"Give {container} a memory request and limit: without one it is the first to be killed."
            )
    steps += [_AFTER_EVICTION.get(cause, _AFTER_EVICTION["other"]) for cause in sorted(totals.evicted)]
    if totals.unmapped_containers:
        steps.append(
            "Move the pod's GPU requests into one container, or use an InstaSlice that rewrites them all."
        )
    return steps


def default_top(output_format: str, *, trouble: bool) -> int | None:
    return TABLE_ROWS if output_format == "table" and not trouble else None


def as_text(listing: Listing, output_format: str, *, with_total: bool, width: int | None = None) -> str:
    if output_format == "csv":
        return as_csv(listing, with_total=with_total)
    return as_json(listing) if output_format == "json" else as_table(listing, width)


def as_json(listing: Listing) -> str:
    def summed(row: Row) -> dict[str, object]:
        return {"complete": listing.is_complete(row.plane), **_figures(row)}

    def document(row: Row) -> dict[str, object]:
        trouble = {} if listing.query.by else _trouble(row)
        return {**_identity(listing, row), **_figures(row), **trouble, **_labels(listing, row)}

    rest = listing.rest
    unknown = [
        {
            "plane": gap.plane,
            "id": gap.tenant.id,
            "cluster_name": gap.tenant.name,
            "kinds": [kind.name for kind in gap.kinds],
            "errors": gap.errors,
        }
        for gap in listing.gaps
    ]
    return json_text(
        {
            "groups" if listing.query.by else "workloads": list(map(document, listing.rows)),
            "unknown": unknown,
            "rest": rest and {"rows": len(listing.folded), **_figures(rest)},
            "total": {
                **summed(listing.total),
                "planes": {row.plane: summed(row) for row in listing.planes},
                "vms_left_out": listing.vms_left_out,
            },
        }
    )


def as_csv(listing: Listing, *, with_total: bool) -> str:
    """The columns that every fleet has come first, so that scripts can rely on their places."""
    total, rest, grouped = listing.total, listing.rest, bool(listing.query.by)
    resources = ["cpu", "memory", *sorted(total.totals.requests.keys() - {"cpu", "memory"})]

    def cells(row: Row, role: str, note: str = "") -> dict[str, object]:
        totals = row.totals
        named: dict[str, object] = {**_identity(listing, row)}
        named |= {
            f"pods_{state}": totals.pods.get(state, 0) if row.pods_known else None for state in _POD_STATES
        }
        if not grouped:
            named["trouble"] = "; ".join(totals.trouble())
        for name in resources:
            for measure, amounts in (("requests", totals.requests), ("reserved", totals.reserved)):
                named[f"{measure}_{name}"] = as_number(amounts[name]) if name in amounts else None
        named |= _labels(listing, row)
        if with_total or listing.query.top is not None:
            named |= {"row": role, "note": note}
        return named

    rows = [cells(row, _noun(listing)) for row in listing.rows]
    if rest:
        rows.append(cells(rest, "rest", _others(listing)))
    if with_total:
        rows.append(cells(total, "total", " ".join(_notes_on_total(listing))))
    return csv_text(list(cells(total, "")), (list(row.values()) for row in rows))


def as_table(listing: Listing, width: int | None) -> str:
    query = listing.query
    if not listing.rows:
        none = "No workloads." if listing.is_complete() else "No workloads are known."
        return lines(none, *_unknown(listing))

    def cells(row: Row) -> dict[str, str | None]:
        trouble = {} if query.by else {"TROUBLE": "; ".join(row.totals.trouble())}
        return {**_shown_identity(listing, row), **_shown_figures(row), **trouble}

    headers = list(cells(listing.rows[0]))

    def summed(title: str, row: Row) -> dict[str, str | None]:
        return {**dict.fromkeys(headers, ""), headers[0]: title, **_shown_figures(row, in_full=False)}

    def total(title: str, row: Row) -> dict[str, str | None]:
        return summed(title if listing.is_complete(row.plane) else f"{title}, at least", row)

    rows, notes = list(map(cells, listing.rows)), []
    if rest := listing.rest:
        rows.append(summed(f"{len(listing.folded):,} more", rest))
        notes.append(f"Folded: {_others(listing)}. --top all lists every row.")
    # A total of only the workloads in trouble would mean nothing.
    if not query.trouble:
        rows.append(total("Total", listing.total))
        if len(listing.planes) > 1:
            rows += [total(f"  {row.plane}", row) for row in listing.planes]
        notes += _notes_on_total(listing)
    text = table(headers, (list(row.values()) for row in rows), _FIGURES, width)
    return text + lines("", *notes) if notes else text


def _noun(listing: Listing) -> str:
    return "group" if listing.query.by else "workload"


def _others(listing: Listing) -> str:
    troubled = 0 if listing.query.by else sum(bool(row.totals.trouble()) for row in listing.folded)
    return counted(len(listing.folded), _noun(listing)) + (f", {troubled} in trouble" if troubled else "")


def _notes_on_total(listing: Listing) -> Iterator[str]:
    if listing.vms_left_out:
        vms = counted(listing.vms_left_out, "KubeVirt VM")
        yield f"Not in the total: {vms}, since the guests' pods inside are counted."
    yield from _unknown(listing)


def _unknown(listing: Listing) -> Iterator[str]:
    places: dict[str, list[str]] = defaultdict(list)
    for gap in listing.gaps:
        place = gap.tenant.name if gap.plane == "guest" else "the management cluster"
        places[", ".join(kind.plural for kind in gap.kinds)].append(place)
    for kinds, names in places.items():
        yield f"Unknown: the {kinds} of {first_few(sorted(set(names)), _MOST_NAMED)}."


def _identity(listing: Listing, row: Row) -> dict[str, str]:
    by, fields = listing.query.by, {"plane": row.plane}
    if not by or "cluster" in by:
        fields |= {"id": row.tenant.id, "cluster_name": row.tenant.name}
    if not by or "namespace" in by:
        fields["namespace"] = row.workload.namespace
    return fields if by else fields | {"kind": row.workload.kind, "name": row.workload.name}


def _labels(listing: Listing, row: Row) -> dict[str, str]:
    values = row.labels or ("",) * len(listing.label_keys)
    return {f"{LABEL}{key}": value for key, value in zip(listing.label_keys, values, strict=True)}


def _numbers(amounts: Mapping[str, int]) -> dict[str, int | float]:
    return {name: as_number(nanos) for name, nanos in sorted(amounts.items())}


def _figures(row: Row) -> dict[str, object]:
    totals = row.totals
    figures: dict[str, object] = {
        "pods": {state: totals.pods.get(state, 0) for state in _POD_STATES},
        "requests": _numbers(totals.requests),
        "reserved": _numbers(totals.reserved),
        "mig_instances": _numbers(totals.mig_instances),
        "mig_compute_slices": as_number(compute_slices(totals.mig_instances.items())),
    }
    return figures if row.pods_known else dict.fromkeys(figures) | {"requests": figures["requests"]}


def _trouble(row: Row) -> dict[str, object]:
    totals = row.totals
    return {
        "mig_unmapped_containers": totals.unmapped_containers,
        "oom": [
            {
                "container": container,
                "kills": history.kills,
                "memory_recommendation_bytes": history.recommendation and as_number(history.recommendation),
            }
            for container, history in sorted(totals.oom.items())
        ],
        "evicted_pods": totals.evicted,
        "trouble": totals.trouble(),
        "next_steps": next_steps(totals),
    }


def _shown_identity(listing: Listing, row: Row) -> dict[str, str]:
    fields, shown = _identity(listing, row), {}
    if "cluster_name" in fields:
        shown["CLUSTER"] = row.tenant.name or "-"
    shown["PLANE"] = row.plane
    if "namespace" in fields:
        shown["NAMESPACE"] = row.workload.namespace
    if "name" in fields:
        shown["WORKLOAD"] = f"{row.workload.kind}/{row.workload.name}"
    return shown | {key: value or "-" for key, value in _labels(listing, row).items()}


def _shown_figures(row: Row, *, in_full: bool = True) -> dict[str, str | None]:
    totals = row.totals
    others = len(totals.requests.keys() - {"cpu", "memory"})
    ready = f"{totals.pods.get('ready', 0)}/{sum(totals.pods.values())}" if totals.pods else "-"
    figures = (ready, totals.shown("cpu"), totals.shown("memory")) if row.pods_known else (None,) * 3
    # A fleet has many storage classes and pools, whose sums would make the table too wide to read.
    other = totals.other_requests() if in_full or others <= 2 else counted(others, "resource")
    return {**dict(zip(_FIGURES, figures, strict=True)), "OTHER": other}
