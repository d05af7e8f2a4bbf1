"""Which of the fleet's clusters and workloads a viewer sees."""

from attrs import evolve

from exporter.fleet.fleet import Fleet
from exporter.fleet.views import PlaneView, Tenant
from exporter.metering.readings import account_of
from exporter.model.accounts import Viewer
from exporter.model.clusters import HostedCluster
from exporter.web.problems import RequestError, wrong


def as_shown(viewer: Viewer, cluster: HostedCluster) -> HostedCluster:
    """A namespace that is not the viewer's own account may be named after another."""
    return cluster if viewer.sees(cluster.namespace) else evolve(cluster, namespace="")


def is_meant(viewer: Viewer, cluster: HostedCluster, reference: str | None = None) -> bool:
    """Whether the viewer sees it, and under this ID or name if one is given."""
    return viewer.sees(account_of(cluster)) and (
        reference is None or reference in as_shown(viewer, cluster).aliases
    )


def no_such_cluster(fleet: Fleet, reference: str) -> RequestError:
    shard = fleet.settings.shard
    where = f"shard {shard}" if shard.count > 1 else "this exporter"
    return wrong("cluster", f"{where} has no cluster with the name or ID {reference!r}")


def guest_view(fleet: Fleet, cluster: HostedCluster) -> PlaneView | None:
    """Unlike the fleet's views, it is there also if another HostedCluster has the same ID and name."""
    guest = fleet.guests.get(cluster.key)
    if not (guest and guest.plane):
        return None
    return PlaneView(
        "guest", guest.plane, Tenant(cluster.id, cluster.name), {}, fleet.settings.allocation_labels
    )
