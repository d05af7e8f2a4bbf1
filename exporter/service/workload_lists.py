"""What the command `workloads`, its route and its page share, so that they agree."""

from collections.abc import Iterable

from exporter.fleet.fleet import Fleet
from exporter.fleet.views import PlaneView, Tenant, plane_views
from exporter.fleet.workload_rows import Listing
from exporter.model.clusters import HostedCluster
from exporter.reports.workloads import as_csv, as_json, as_table

TABLE_ROWS = 40


def management_views(fleet: Fleet) -> list[PlaneView]:
    return [view for view in plane_views(fleet) if view.name == "management"]


def guest_views(fleet: Fleet, clusters: Iterable[HostedCluster]) -> dict[HostedCluster, PlaneView]:
    """The guests whose workloads are read. Unlike `plane_views`, this has both of two with one ID and name."""
    keys = fleet.settings.allocation_labels
    return {
        cluster: PlaneView("guest", guest.plane, Tenant(cluster.id, cluster.name), {}, keys)
        for cluster in clusters
        if (guest := fleet.guests.get(cluster.key)) and guest.plane
    }


def default_top(output_format: str, *, trouble: bool) -> int | None:
    return TABLE_ROWS if output_format == "table" and not trouble else None


def as_text(listing: Listing, output_format: str, *, with_total: bool, width: int | None = None) -> str:
    if output_format == "csv":
        return as_csv(listing, with_total=with_total)
    return as_json(listing) if output_format == "json" else as_table(listing, width)
