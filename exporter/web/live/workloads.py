"""The table of workloads, for the whole fleet or for one cluster with its control plane."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from attrs import evolve, frozen

from exporter.fleet.fleet import Fleet
from exporter.fleet.views import PlaneView, Tenant, guest_views, management_views
from exporter.fleet.workload_rows import without_guests_vms
from exporter.model.clusters import HostedCluster
from exporter.model.display import format_amount, short_name
from exporter.model.kinds import HOLDER_KINDS, Kind
from exporter.model.workloads import Ref
from exporter.reports.workloads import next_steps
from exporter.time_slices import TimeSlicer
from exporter.web.links import Links
from exporter.web.live.visible import LiveScope
from exporter.web.table import Column, Filter, Table, TableView


class WorkloadRow(NamedTuple):
    plane: str
    cluster: HostedCluster | None
    workload: Ref
    pods: Mapping[str, int]  # by state
    requests: Mapping[str, int]
    trouble: Sequence[str]
    next_steps: Sequence[str] = ()

    @property
    def cluster_name(self) -> str:
        return self.cluster.full_name if self.cluster else ""

    def amount(self, resource: str) -> str:
        return format_amount(resource, self.requests[resource]) if resource in self.requests else ""

    def other_requests(self) -> list[tuple[str, str]]:
        """Each requested resource other than CPU and memory, with its short name."""
        return [(name, short_name(name)) for name in sorted(self.requests.keys() - {"cpu", "memory"})]


class MissingWorkloads(NamedTuple):
    """Workloads that are missing from the table."""

    where: str
    why: str


@frozen
class Workloads:
    view: TableView[WorkloadRow]
    gaps: Sequence[MissingWorkloads]
    summed: Sequence[WorkloadRow]  # what matches on all pages, less the VMs that guests' pods run in

    @property
    def vms_left_out(self) -> int:
        return len(self.view.matching) - len(self.summed)

    def total(self, resource: str) -> str:
        amount = sum(_requested(resource, row) for row in self.summed)
        return self._at_least(amount, format_amount(resource, amount))

    def pods(self, *states: str) -> str:
        count = sum(row.pods.get(state, 0) for row in self.summed for state in states)
        return self._at_least(count, f"{count:,}")

    def in_trouble(self) -> str:
        count = sum(bool(row.trouble) for row in self.view.matching)
        return self._at_least(count, f"{count:,}")

    def _at_least(self, amount: int, text: str) -> str:
        return text if not self.gaps else f"≥\N{NO-BREAK SPACE}{text}" if amount else "?"


def _requested(resource: str, row: WorkloadRow) -> int:
    return row.requests.get(resource, 0)


_FLEET = Table[WorkloadRow](
    id="workloads",
    columns=[
        Column("name", "Workload", lambda row: (row.workload.namespace, row.workload.name)),
        Column("cluster", "Cluster", lambda row: row.cluster_name),
        Column("pods", "Ready", lambda row: sum(row.pods.values()), numeric=True),
        Column("cpu", "CPU", partial(_requested, "cpu"), numeric=True),
        Column("memory", "Memory", partial(_requested, "memory"), numeric=True),
        Column("other", "Other requests"),
        Column(
            "trouble",
            "Trouble",
            lambda row: (not row.trouble, -row.pods.get("unscheduled", 0), -row.pods.get("unready", 0)),
        ),
    ],
    default_sort="-cpu",
    tie=lambda row: (row.cluster_name, row.plane, row.workload),
    text=lambda row: " ".join(
        (
            f"{row.workload.namespace}/{row.workload.name}",
            row.workload.kind,
            row.cluster_name,
            row.cluster.id if row.cluster else "",
            *row.requests,
        )
    ),
    filters=[
        Filter("trouble", "In trouble", lambda row: row.trouble, "bad"),
        Filter("unscheduled", "Unscheduled", lambda row: row.pods.get("unscheduled"), "warn"),
        Filter("unready", "Not ready", lambda row: row.pods.get("unready"), "warn"),
        Filter("guest", "Guest", lambda row: row.plane == "guest"),
        Filter("management", "Management", lambda row: row.plane == "management"),
    ],
)
_ONE_CLUSTER = evolve(
    _FLEET,
    columns=[column for column in _FLEET.columns if column.key != "cluster"],
    prefix="workloads_",
    page_size=25,
)


_OF_CUSTOMER = evolve(
    _FLEET,
    default_sort="trouble",
    filters=_FLEET.filters[:3],
    tie=lambda row: (-_requested("cpu", row), row.cluster_name, row.workload),
)


async def read_workloads(
    fleet: Fleet, links: Links, scope: LiveScope, only: HostedCluster | None = None
) -> Workloads:
    """A customer gets only its guests' workloads, since a control plane would reveal the provider's costs."""
    now, slicer = time.monotonic(), TimeSlicer()
    clusters = [only] if only else [cluster for cluster in fleet.own_clusters() if scope.has(cluster)]
    guests = guest_views(fleet, clusters)
    planes: list[tuple[PlaneView, HostedCluster | None]] = []
    if scope.viewer.is_staff:
        planes += [(view, None) for view in management_views(fleet) if not only or _may_hold(view, only)]
        gaps = list(_gaps_by_choice(fleet))
    else:
        unread = (cluster for cluster in clusters if cluster not in guests)
        gaps = [MissingWorkloads(cluster.name, "its workloads are not read") for cluster in unread]
    planes += [(view, scope.as_shown(cluster)) for cluster, view in guests.items()]
    rows: list[WorkloadRow] = []
    async for view, owner in slicer.over(planes):
        if why := _why_unknown(view, now, with_cause=scope.viewer.is_staff):
            where = (
                f"the {'guest' if scope.viewer.is_staff else 'cluster'} {owner.name}"
                if owner
                else "the management cluster"
            )
            gaps.append(MissingWorkloads(where, why))
        async for workload, totals in slicer.over(view.plane.totals(now)):
            belongs_to = owner or fleet.roster.by_control_plane.get(workload.namespace)
            if only in (None, belongs_to):
                trouble = totals.trouble()
                steps = next_steps(totals) if trouble else ()
                rows.append(
                    WorkloadRow(view.name, belongs_to, workload, totals.pods, totals.requests, trouble, steps)
                )

    table = _ONE_CLUSTER if only else _FLEET if scope.viewer.is_staff else _OF_CUSTOMER
    # Any resource can be sorted by, also once no workload requests it any more.
    resource = links.query.get(f"{table.prefix}sort", "").removeprefix("-")
    if resource.startswith("requests:"):
        column = Column(resource, "", partial(_requested, resource.removeprefix("requests:")), numeric=True)
        table = evolve(table, columns=[*table.columns, column])
    shown = await table.view(links, rows)
    summed = without_guests_vms(
        shown.matching,
        lambda row: (row.plane, row.cluster and row.cluster.key, row.workload.kind, bool(row.pods)),
    )
    return Workloads(shown, gaps, summed)


def _may_hold(view: PlaneView, cluster: HostedCluster) -> bool:
    """Whether the cluster's control plane may be in this view of the management cluster."""
    return bool(view.by_namespace) or view.tenant == Tenant(cluster.id, cluster.name)


def _why_unknown(view: PlaneView, now: float, *, with_cause: bool) -> str | None:
    known = view.plane.known_kinds(now)
    # A dump often leaves out volumes and Services, which is not worth a warning.
    stores = [
        store
        for kind, store in view.plane.stores.items()
        if kind in HOLDER_KINDS and kind not in known and (kind is Kind.Pod or store.tried)
    ]
    if not stores:
        return None
    what = ", ".join(f"{store.kind.name}s" for store in stores) if Kind.Pod in known else "pods"
    failure = next((f" ({store.failure.message})" for store in stores if store.failure), "")
    return f"its {what} are not known{failure if with_cause else ''}"


def _gaps_by_choice(fleet: Fleet) -> Iterator[MissingWorkloads]:
    settings = fleet.settings
    if not (settings.read_guests and settings.guest_workloads):
        yield MissingWorkloads("guests", "this exporter is set not to read their workloads")
    if not settings.management_workloads:
        yield MissingWorkloads("the management cluster", "this exporter is set not to read its workloads")
    elif not settings.shard.owns_management:
        yield MissingWorkloads("the management cluster", "shard 0 shows its workloads")
