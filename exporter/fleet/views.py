"""Which cluster each plane's workloads belong to."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from attrs import frozen

from exporter.fleet.fleet import Fleet
from exporter.fleet.guest import Guest
from exporter.fleet.plane import Plane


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


def plane_views(fleet: Fleet) -> Iterator[PlaneView]:
    if not fleet.listed:
        return  # Control-plane pods would look like nobody's.
    keys = fleet.settings.allocation_labels
    control_planes = {
        namespace: Tenant(cluster.id, cluster.name)
        for namespace, cluster in fleet.roster.by_control_plane.items()
    }
    for scope, plane in list(fleet.management_planes.items()):
        if scope:
            yield PlaneView("management", plane, control_planes.get(scope, Tenant()), {}, keys)
        else:
            yield PlaneView("management", plane, Tenant(), control_planes, keys)
    for tenant, guest in tenant_guests(fleet).items():
        if guest.plane:
            yield PlaneView("guest", guest.plane, tenant, {}, keys)
