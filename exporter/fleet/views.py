"""Which cluster each plane's workloads belong to."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from attrs import frozen

from exporter.fleet.fleet import Fleet
from exporter.fleet.guest import Guest
from exporter.fleet.plane import Plane
from exporter.model.clusters import HostedCluster


class Tenant(NamedTuple):
    id: str = ""
    name: str = ""


@frozen
class PlaneView:
    name: str  # "management" or "guest"
    plane: Plane
    tenant: Tenant
    by_namespace: Mapping[str, Tenant]
    label_keys: tuple[str, ...] = ()

    def tenant_of(self, namespace: str) -> Tenant:
        return self.by_namespace.get(namespace, self.tenant)


def tenant_guests(fleet: Fleet) -> dict[Tenant, Guest]:
    """The guests by tenant. Series carry no namespace, so of HostedClusters with one ID and name the first wins."""
    guests: dict[Tenant, Guest] = {}
    for cluster in fleet.own_clusters():
        if guest := fleet.guests.get(cluster.key):
            guests.setdefault(Tenant(cluster.id, cluster.name), guest)
    return guests


def management_views(fleet: Fleet) -> list[PlaneView]:
    if not fleet.listed:
        return []  # Control-plane pods would look like nobody's.
    keys = fleet.settings.allocation_labels
    control_planes = {
        namespace: Tenant(cluster.id, cluster.name)
        for namespace, cluster in fleet.roster.by_control_plane.items()
    }
    return [
        PlaneView("management", plane, control_planes.get(scope, Tenant()), {}, keys)
        if scope
        else PlaneView("management", plane, Tenant(), control_planes, keys)
        for scope, plane in fleet.management_planes.items()
    ]


def guest_views(fleet: Fleet, clusters: Iterable[HostedCluster]) -> dict[HostedCluster, PlaneView]:
    """The guests whose workloads are read, also both of two with one ID and name."""
    keys = fleet.settings.allocation_labels
    return {
        cluster: PlaneView("guest", guest.plane, Tenant(cluster.id, cluster.name), {}, keys)
        for cluster in clusters
        if (guest := fleet.guests.get(cluster.key)) and guest.plane
    }


def plane_views(fleet: Fleet) -> Iterator[PlaneView]:
    """The planes that have series."""
    yield from management_views(fleet)
    for tenant, guest in tenant_guests(fleet).items() if fleet.listed else ():
        if guest.plane:
            yield PlaneView("guest", guest.plane, tenant, {}, fleet.settings.allocation_labels)
