"""`workloads`: request totals and trouble, for a person."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import click
import structlog

from exporter.cli.logs import configure_logging
from exporter.cli.options import format_option, option
from exporter.cli.output import print_csv, print_json, print_line, print_table
from exporter.cli.source import Source, cluster_option, source_options, workload_options
from exporter.errors import InputError
from exporter.fleet.fleet import Fleet
from exporter.fleet.views import PlaneView, Tenant, plane_views
from exporter.model.kinds import Kind
from exporter.model.quantity import as_number
from exporter.model.workloads import Ref
from exporter.workloads.mig import compute_slices
from exporter.workloads.totals import Totals

log = structlog.get_logger()
_POD_STATES = ("ready", "unready", "unscheduled")
_IDENTITY = ("plane", "id", "cluster_name", "namespace", "kind", "name")


class _Row(NamedTuple):
    plane: str
    tenant: Tenant
    workload: Ref
    totals: Totals

    @property
    def identity(self) -> tuple[str, ...]:
        return self.plane, *self.tenant, *self.workload


@click.command()
@source_options
@workload_options
@cluster_option
@option(
    "--workload-namespace",
    metavar="NAME",
    multiple=True,
    help="Only workloads in this namespace. Repeatable.",
)
@option(
    "--sort", metavar="RESOURCE", default="cpu", help="Largest request of this resource first, or `name`."
)
@option("--trouble", is_flag=True, help="Only workloads with OOM kills, evictions or skipped MIG containers.")
@format_option("table", "json", "csv")
def workloads(
    workload_namespace: tuple[str, ...],
    sort: str,
    trouble: bool,
    output_format: str,
    **options: Any,
) -> None:
    """Show what each workload requests, and what kills it."""
    configure_logging(options["log_level"] or "warning", options["log_format"])
    fleet = Source.from_options(options).read_once()
    tenants = _selected_tenants(fleet)
    views = list(plane_views(fleet))
    rows = list(_rows(views))
    _check_sort(sort, rows)
    rows = [
        row
        for row in rows
        if (tenants is None or row.tenant in tenants)
        and (not workload_namespace or row.workload.namespace in workload_namespace)
        and (not trouble or row.totals.trouble())
    ]
    rows.sort(key=lambda row: (-row.totals.requests.get(sort, 0), row.tenant.name, row.plane, row.workload))

    unknown = list(_unknown(views))
    for entry in unknown:
        # A dump often leaves out volumes and Services, which is not worth a warning.
        if Kind.Pod.name in entry["kinds"] or entry["errors"]:
            where = entry["cluster_name"] or "management"
            log.warning(
                "some workloads are unknown", cluster=where, kinds=entry["kinds"], errors=entry["errors"]
            )
    if output_format == "json":
        print_json({"workloads": [_document(row) for row in rows], "unknown": unknown})
    elif output_format == "csv":
        _print_csv(rows)
    elif rows:
        headers = ("CLUSTER", "PLANE", "NAMESPACE", "WORKLOAD", "READY", "CPU", "MEMORY", "OTHER", "TROUBLE")
        print_table(headers, map(_table_row, rows), right=("READY", "CPU", "MEMORY"))
    else:
        print_line("No workloads.")


def _selected_tenants(fleet: Fleet) -> set[Tenant] | None:
    """None stands for all, with the management cluster's own workloads."""
    if not fleet.settings.clusters:
        return None
    clusters = fleet.own_clusters()
    if unread := fleet.settings.clusters.difference(*(cluster.aliases for cluster in clusters)):
        raise InputError(f"the hosted cluster {min(unread)!r} has no spec.clusterID yet")
    return {Tenant(cluster.id, cluster.name) for cluster in clusters}


def _check_sort(sort: str, rows: Sequence[_Row]) -> None:
    choices = {"name", "cpu", "memory"}.union(*(row.totals.requests for row in rows))
    if sort not in choices:
        raise InputError(f"no workload requests {sort!r}; --sort can be {', '.join(sorted(choices))}")


def _rows(views: Sequence[PlaneView]) -> Iterator[_Row]:
    for view in views:
        for workload, totals in view.plane.totals(time.monotonic()):
            yield _Row(view.name, view.tenant_of(workload.namespace), workload, totals)


def _unknown(views: Sequence[PlaneView]) -> Iterator[dict[str, Any]]:
    for view in views:
        if kinds := [kind.name for kind, store in view.plane.stores.items() if store.confirmed_at is None]:
            errors = sorted({store.failure.message for store in view.plane.stores.values() if store.failure})
            yield {
                "plane": view.name,
                "id": view.tenant.id,
                "cluster_name": view.tenant.name,
                "kinds": kinds,
                "errors": errors,
            }


def _numbers(amounts: Mapping[str, int]) -> dict[str, int | float]:
    return {name: as_number(nanos) for name, nanos in sorted(amounts.items())}


def _document(row: _Row) -> dict[str, object]:
    totals = row.totals
    return {
        **dict(zip(_IDENTITY, row.identity, strict=True)),
        "pods": {state: totals.pods.get(state, 0) for state in _POD_STATES},
        "requests": _numbers(totals.requests),
        "reserved": _numbers(totals.reserved),
        "mig_instances": _numbers(totals.mig_instances),
        "mig_compute_slices": as_number(compute_slices(totals.mig_instances.items())),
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
    }


def _print_csv(rows: Sequence[_Row]) -> None:
    """The columns that every fleet has come first, so that scripts can rely on their places."""
    resources = [
        "cpu",
        "memory",
        *sorted({name for row in rows for name in row.totals.requests} - {"cpu", "memory"}),
    ]
    amounts = [(measure, name) for name in resources for measure in ("requests", "reserved")]

    def cells(row: _Row) -> Iterator[object]:
        yield from row.identity
        yield from (row.totals.pods.get(state, 0) for state in _POD_STATES)
        yield "; ".join(row.totals.trouble())
        figures = {"requests": _numbers(row.totals.requests), "reserved": _numbers(row.totals.reserved)}
        yield from (figures[measure].get(name) for measure, name in amounts)

    headers = [*_IDENTITY, *(f"pods_{state}" for state in _POD_STATES), "trouble", *map("_".join, amounts)]
    print_csv(headers, (list(cells(row)) for row in rows))


def _table_row(row: _Row) -> tuple[str, ...]:
    totals = row.totals
    return (
        row.tenant.name or "-",
        row.plane,
        row.workload.namespace,
        f"{row.workload.kind}/{row.workload.name}",
        f"{totals.pods.get('ready', 0)}/{sum(totals.pods.values())}" if totals.pods else "-",
        totals.shown("cpu"),
        totals.shown("memory"),
        totals.other_requests(),
        "; ".join(totals.trouble()),
    )
