"""`workloads`: request totals and trouble, for a person."""

import time
from typing import Any

import click
import structlog

from exporter.cli.logs import configure_logging
from exporter.cli.options import Parsed, format_option, label_key, option
from exporter.cli.output import print_text, terminal_width
from exporter.cli.source import Source, cluster_option, source_options, workload_options
from exporter.errors import InputError
from exporter.fleet.fleet import Fleet
from exporter.fleet.views import Tenant, guest_views, management_views
from exporter.fleet.workload_rows import (
    UnreadKinds,
    WorkloadQuery,
    label_keys_in,
    list_workloads,
    read_entries,
)
from exporter.model.kinds import Kind
from exporter.reports.options import row_limit
from exporter.reports.workloads import TABLE_ROWS, as_text, default_top, parse_keys

log = structlog.get_logger()


def _keys(text: str) -> tuple[str, ...]:
    keys = parse_keys(text)
    for key in label_keys_in(keys):
        label_key(key)
    return keys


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
    "--by",
    type=Parsed("key,...", _keys),
    help="Add up by cluster, namespace or label:KEY, or by several of them.",
)
@option(
    "--sort", metavar="RESOURCE", default="cpu", help="Largest request of this resource first, or `name`."
)
@option(
    "--top",
    type=Parsed("n|all", row_limit),
    help=f"Fold the rows after the first N into one. Default: {TABLE_ROWS} for a table without --trouble, else all.",
)
@option("--total", is_flag=True, help="End a CSV with the total, which a table and JSON have anyway.")
@option("--trouble", is_flag=True, help="Only workloads with OOM kills, evictions or skipped MIG containers.")
@format_option("table", "json", "csv")
def workloads(
    *,
    workload_namespace: tuple[str, ...],
    by: tuple[str, ...] | None,
    sort: str,
    top: int | None,
    total: bool,
    trouble: bool,
    output_format: str,
    **options: Any,
) -> None:
    """Show what each workload, namespace or team requests, and what kills it."""
    configure_logging(options["log_level"] or "warning", options["log_format"])
    if by and trouble:
        raise InputError("--trouble lists single workloads, so it rules out --by")
    top = top or default_top(output_format, trouble=trouble)
    options["allocation_labels"] = label_keys_in(by) if by else options["allocation_labels"]
    fleet = Source(options).read_once()
    query = WorkloadQuery(by or (), _selected_tenants(fleet), workload_namespace, trouble, sort, top)
    views = [*management_views(fleet), *guest_views(fleet, fleet.own_clusters()).values()]
    now = time.monotonic()
    listing = list_workloads(views, query, list(read_entries(views, query, now)), now)
    for gap in listing.gaps:
        _warn_of(gap)
    print_text(as_text(listing, output_format, with_total=total, width=terminal_width()))


def _selected_tenants(fleet: Fleet) -> set[Tenant] | None:
    """None stands for all, with the management cluster's own workloads."""
    if not fleet.settings.clusters:
        return None
    clusters = fleet.own_clusters()
    if unread := fleet.settings.clusters.difference(*(cluster.aliases for cluster in clusters)):
        raise InputError(f"the hosted cluster {min(unread)!r} has no spec.clusterID yet")
    return {Tenant(cluster.id, cluster.name) for cluster in clusters}


def _warn_of(gap: UnreadKinds) -> None:
    # A dump often leaves out volumes and Services, which is not worth a warning.
    if gap.errors or Kind.Pod in gap.kinds:
        log.warning(
            "some workloads are unknown",
            cluster=gap.tenant.name or "management",
            kinds=[kind.name for kind in gap.kinds],
            errors=list(gap.errors),
        )
