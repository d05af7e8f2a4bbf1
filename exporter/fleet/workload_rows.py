"""The fleet's workloads as rows: each alone or in groups, with a total and what it lacks."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from attrs import Factory, define, frozen

from exporter.errors import OptionError
from exporter.fleet.views import PlaneView, Tenant
from exporter.model.kinds import HOLDER_KINDS, Kind
from exporter.model.workloads import Ref
from exporter.workloads.labels import label_value
from exporter.workloads.totals import Totals

Workload = TypeVar("Workload")
LABEL = "label:"
_NO_WORKLOAD = Ref("", "", "")
_VM_KINDS = ("VirtualMachine", "VirtualMachineInstance")


@frozen
class WorkloadQuery:
    by: tuple[str, ...] = ()  # "cluster", "namespace" and "label:KEY"; none for a row for each workload
    tenants: Collection[Tenant] | None = None  # None for all, with the management cluster's own workloads
    namespaces: Collection[str] = ()
    trouble: bool = False
    sort: str = "cpu"
    top: int | None = None


@define
class Row:
    """A workload, a group or a sum. What the row is not split by is empty."""

    plane: str = ""
    tenant: Tenant = Factory(Tenant)
    workload: Ref = _NO_WORKLOAD
    labels: tuple[str, ...] = ()  # a value for each of the listing's label keys
    totals: Totals = Factory(Totals)
    pods_known: bool = True  # It is true if they are known in at least one of the row's planes.


class UnreadKinds(NamedTuple):
    """What could not be read of one plane."""

    plane: str
    tenant: Tenant
    kinds: tuple[Kind, ...]
    errors: tuple[str, ...]

    @property
    def lowers_totals(self) -> bool:
        return any(kind in HOLDER_KINDS for kind in self.kinds)


@frozen
class Listing:
    query: WorkloadQuery
    label_keys: tuple[str, ...]
    rows: Sequence[Row]
    folded: Sequence[Row]  # those past `top`
    planes: Sequence[Row]  # each plane's total
    total: Row  # of both planes
    vms_left_out: int  # of that total, since it has the guests' pods that run in them
    gaps: Sequence[UnreadKinds]

    @property
    def rest(self) -> Row | None:
        return _sum(self.folded) if self.folded else None

    def is_complete(self, plane: str = "") -> bool:
        """Otherwise the total, of one plane or of both, is a lower bound."""
        return not any(gap.lowers_totals and plane in ("", gap.plane) for gap in self.gaps)


def label_keys_in(by: Iterable[str]) -> tuple[str, ...]:
    return tuple(key.removeprefix(LABEL) for key in by if key.startswith(LABEL))


class Entry(NamedTuple):
    """One workload, with the rows that it adds to a listing: none if the query leaves it out."""

    view: PlaneView
    workload: Ref
    totals: Totals
    rows: Sequence[Row] | None


def read_entries(views: Sequence[PlaneView], query: WorkloadQuery, now: float) -> Iterator[Entry]:
    """The caller may pause between entries. The planes must have been read with every label in the query."""
    keys = _label_keys(views, query)
    for view in views:
        for workload, totals in view.plane.totals(now):
            if not _is_chosen(query, view, workload, totals):
                rows = None
            elif query.by:
                rows = list(_group_rows(view, workload, query.by, now))
            else:
                labels = view.plane.labels(workload, keys, now)
                rows = [Row(view.name, view.tenant_of(workload.namespace), workload, labels, totals)]
            yield Entry(view, workload, totals, rows)


def _label_keys(views: Sequence[PlaneView], query: WorkloadQuery) -> tuple[str, ...]:
    return views[0].label_keys if views and not query.by else label_keys_in(query.by)


def list_workloads(
    views: Sequence[PlaneView], query: WorkloadQuery, entries: Sequence[Entry], now: float
) -> Listing:
    """Add the entries up. This reads no workload again, so it may run on a thread."""
    _check_sort(query.sort, (entry.totals for entry in entries))
    chosen = [entry for entry in entries if entry.rows is not None]
    rows = [row for entry in chosen for row in entry.rows or ()]
    rows = _merged(rows) if query.by else rows
    rows.sort(
        key=lambda row: (
            -row.totals.requests.get(query.sort, 0),
            row.tenant.name,
            row.plane,
            row.workload,
            row.labels,
        )
    )
    top = len(rows) if query.top is None else query.top
    planes, counted = _plane_totals(views, rows, now), without_guests_vms(chosen, _describe)
    total = Row(pods_known=any(plane.pods_known for plane in planes))
    for entry in counted:
        total.totals.absorb(entry.totals)
    return Listing(
        query,
        _label_keys(views, query),
        rows[:top],
        rows[top:],
        planes,
        total,
        len(chosen) - len(counted),
        list(_gaps(views, now)),
    )


def without_guests_vms(
    workloads: Sequence[Workload], describe: Callable[[Workload], tuple[str, Hashable, str, bool]]
) -> list[Workload]:
    """What a total over both planes adds up. On KubeVirt a guest's pods run inside VMs, and would count twice.

    `describe` gives a workload's plane, its cluster, its kind, and whether it has pods.
    """
    described = list(map(describe, workloads))
    with_pods = {cluster for plane, cluster, _, has_pods in described if plane == "guest" and has_pods}
    return [
        workload
        for workload, (plane, cluster, kind, _) in zip(workloads, described, strict=True)
        if not (plane == "management" and kind in _VM_KINDS and cluster in with_pods)
    ]


def _describe(entry: Entry) -> tuple[str, Tenant, str, bool]:
    view, workload, totals, _ = entry
    return view.name, view.tenant_of(workload.namespace), workload.kind, bool(totals.pods)


def _check_sort(sort: str, everything: Iterable[Totals]) -> None:
    choices = {"name", "cpu", "memory"}.union(*(totals.requests for totals in everything))
    if sort not in choices:
        raise OptionError(
            f"no workload requests {sort!r}; --sort can be {', '.join(sorted(choices))}", "sort"
        )


def _is_chosen(query: WorkloadQuery, view: PlaneView, workload: Ref, totals: Totals) -> bool:
    return (
        (query.tenants is None or view.tenant_of(workload.namespace) in query.tenants)
        and (not query.namespaces or workload.namespace in query.namespaces)
        and (not query.trouble or bool(totals.trouble()))
    )


def _group_rows(view: PlaneView, workload: Ref, by: Sequence[str], now: float) -> Iterator[Row]:
    """Each pod goes by its own labels, so one workload can be in several groups."""
    plane, known = view.plane, view.plane.known_kinds(now)
    tenant = view.tenant_of(workload.namespace) if "cluster" in by else Tenant()
    place = Ref(workload.namespace if "namespace" in by else "", "", "")
    inherited = plane.namespace_labels(workload.namespace, now)
    for record, count in plane.index.members(workload, known):
        labels = tuple(label_value(key, record.labels, inherited) for key in label_keys_in(by))
        row = Row(view.name, tenant, place, labels, pods_known=Kind.Pod in known)
        row.totals.include(record, count)
        yield row


def _merged(rows: Iterable[Row]) -> list[Row]:
    groups = defaultdict[tuple[str, Tenant, Ref, tuple[str, ...]], list[Row]](list)
    for row in rows:
        groups[row.plane, row.tenant, row.workload, row.labels].append(row)
    sums = ((group, _sum(members)) for group, members in groups.items())
    return [
        Row(*group, row.totals, row.pods_known)
        for group, row in sums
        if row.totals.requests or row.totals.pods
    ]


def _plane_totals(views: Sequence[PlaneView], rows: Sequence[Row], now: float) -> list[Row]:
    totals = []
    for name in sorted({view.name for view in views}):
        total = _sum([row for row in rows if row.plane == name])
        total.plane = name
        total.pods_known = any(Kind.Pod in view.plane.known_kinds(now) for view in views if view.name == name)
        totals.append(total)
    return totals


def _sum(rows: Sequence[Row]) -> Row:
    total = Row(pods_known=any(row.pods_known for row in rows))
    for row in rows:
        total.totals.absorb(row.totals)
    return total


def _gaps(views: Sequence[PlaneView], now: float) -> Iterator[UnreadKinds]:
    for view in views:
        if kinds := view.plane.unknown_kinds(now):
            errors = {store.failure.message for store in view.plane.stores.values() if store.failure}
            yield UnreadKinds(view.name, view.tenant, kinds, tuple(sorted(errors)))
