"""The series of workloads and of nodes' eviction signals, formatted again only where something changed."""

from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

import structlog

from exporter.fleet.budget import MemoryAccount
from exporter.fleet.guest import Guest
from exporter.fleet.views import PlaneView, Tenant
from exporter.metrics import families as f
from exporter.metrics.text import Blocks, Family, Samples, block_size, label_pairs
from exporter.model.kinds import Kind
from exporter.model.quantity import as_number
from exporter.model.workloads import Ref
from exporter.pressure import NodePressure
from exporter.time_slices import TimeSlicer
from exporter.workloads.labels import metric_label
from exporter.workloads.mig import compute_slices
from exporter.workloads.totals import Totals

log = structlog.get_logger()
Subject = TypeVar("Subject")

# Finding out whether a guest is back under its limit costs as much as formatting that many series.
_RETRY_LIMIT_AFTER = 60
_LINE_BYTES = 100  # beside its labels


class _KeptText(Generic[Subject]):
    """Blocks of lines by their family and subject. Their memory is counted in an account until it closes."""

    def __init__(self, account: MemoryAccount) -> None:
        self.lines: dict[Family, dict[Subject, bytes]] = {}
        self._account = account
        self._series = 0
        self._size = 0
        account.on_close.add(self.release)

    def release(self) -> None:
        self._account.on_close.discard(self.release)
        self._clear()

    def _keep(self, subject: Subject, blocks: Blocks) -> None:
        for family, block in blocks.items():
            self.lines.setdefault(family, {})[subject] = block
            self._count(block, 1)
        self._account.enforce()

    def _drop(self, subject: Subject) -> None:
        for blocks in self.lines.values():
            if block := blocks.pop(subject, None):
                self._count(block, -1)

    def _count(self, block: bytes, sign: int) -> None:
        size = sign * block_size(block)
        self._series += sign * block.count(b"\n")
        self._size += size
        self._account.add(size)

    def _clear(self) -> None:
        self._account.add(-self._size)
        self.lines, self._series, self._size = {}, 0, 0


def workload_blocks(labels: str, totals: Totals, allocation: Mapping[str, str]) -> Blocks:
    samples = Samples(labels)
    for family, amounts in (
        (f.REQUESTS, totals.requests),
        (f.RESERVED, totals.reserved),
        (f.MIG_INSTANCES, totals.mig_instances),
    ):
        for name, nanos in amounts.items():
            samples.add(family, as_number(nanos), name)
    for family, counts in ((f.PODS, totals.pods), (f.EVICTED, totals.evicted)):
        for name, count in counts.items():
            samples.add(family, count, name)
    if totals.mig_instances:
        samples.add(f.MIG_SLICES, as_number(compute_slices(totals.mig_instances.items())))
    if totals.mig_instances or totals.unmapped_containers:
        samples.add(f.MIG_UNMAPPED, totals.unmapped_containers)
    for container, history in totals.oom.items():
        samples.add(f.OOM_KILLS, history.kills, container)
        if history.recommendation:
            samples.add(f.RECOMMENDATION, as_number(history.recommendation), container)
    if allocation:
        samples.subject = f"{labels},{label_pairs(map(metric_label, allocation), allocation.values())}"
        samples.add(f.LABELS, 1)
    return samples.blocks()


def _least_series(totals: Totals) -> int:
    """Count the series whose number a tenant chooses. A workload has only a few others."""
    return len(totals.requests) + len(totals.reserved) + len(totals.mig_instances) + len(totals.oom)


class PlaneText(_KeptText[Ref]):
    """The series of one plane's workloads."""

    def __init__(self, max_series: float, account: MemoryAccount) -> None:
        super().__init__(account)
        self.over_limit_at: float | None = None
        self._max_series = max_series
        self._basis: tuple[PlaneView, tuple[Kind, ...]] | None = None  # what `lines` was made from

    async def refresh(self, view: PlaneView, now: float, slicer: TimeSlicer) -> None:
        if self.over_limit_at is not None and now - self.over_limit_at < _RETRY_LIMIT_AFTER:
            return
        known = view.plane.known_kinds(now)
        if known and view.plane.knows_namespaces(now):
            known += (Kind.Namespace,)
        outdated = self._outdated(view, known)
        # It stays unset until we are through, so that an interrupted refresh is done again in full.
        self._basis = None
        async for workload in slicer.over(outdated):
            self._drop(workload)
            totals = view.plane.index.totals(workload, known)
            fits = self._series + _least_series(totals) <= self._max_series
            if fits and not totals.empty:
                values = view.plane.labels(workload, view.label_keys, now)
                self._format(view, workload, totals, dict(zip(view.label_keys, values, strict=True)))
            if self._account.closed:
                return
            if not fits or self._series > self._max_series:
                if self.over_limit_at is None:
                    log.warning(
                        "dropping a guest's workload series", cluster=view.tenant.name, limit=self._max_series
                    )
                self._clear()
                self.over_limit_at = now
                return
        self._basis, self.over_limit_at = (view, known), None

    def release(self) -> None:
        super().release()
        self._basis = None

    def _format(self, view: PlaneView, workload: Ref, totals: Totals, allocation: Mapping[str, str]) -> None:
        labels = label_pairs(f.WORKLOAD, (view.name, *view.tenant_of(workload.namespace), *workload))
        # Every line repeats the labels, so one workload can come to gigabytes. Its room is claimed first,
        # and twice over, because the lines are held once alone and once joined.
        claim = 2 * _least_series(totals) * (len(labels.encode(errors="replace")) + _LINE_BYTES)
        self._account.add(claim)
        self._account.enforce()
        self._account.add(-claim)
        if not self._account.closed:
            self._keep(workload, workload_blocks(labels, totals, allocation))

    def _outdated(self, view: PlaneView, known: tuple[Kind, ...]) -> Iterable[Ref]:
        index = view.plane.index
        changed = view.plane.take_changes()
        if (
            changed is None
            or self._basis is None
            or (self._basis[0].tenant, self._basis[1]) != (view.tenant, known)
        ):
            self._clear()
            return index.workloads() if known else ()
        if moved := {
            namespace for namespace, _ in self._basis[0].by_namespace.items() ^ view.by_namespace.items()
        }:
            changed |= {workload for workload in index.workloads() if workload.namespace in moved}
        return changed


def node_blocks(tenant: Tenant, node: str, pressure: NodePressure) -> Blocks:
    samples = Samples(label_pairs(f.NODE, (*tenant, node)))
    for signal, level in pressure.levels.items():
        samples.add(f.SIGNAL_AVAILABLE, level.available, signal)
        samples.add(f.SIGNAL_CAPACITY, level.capacity, signal)
    for state in pressure.thresholds:
        samples.add(f.THRESHOLD, state.value, state.threshold.signal, state.threshold.severity)
        samples.add(f.THRESHOLD_MET, state.met, state.threshold.signal, state.threshold.severity)
    for signal, consumers in pressure.consumers.items():
        for workload, used in consumers:
            samples.add(f.TOP_CONSUMER, used, signal, *workload)
    return samples.blocks()


class NodesText(_KeptText[NodePressure]):
    """The series of one guest's nodes, formatted again only after a new poll."""

    async def refresh(self, tenant: Tenant, guest: Guest, now: float, slicer: TimeSlicer) -> None:
        current = {
            pressure: node
            for node, pressure in (guest.pressure.items() if guest.nodes.is_current(now) else ())
            if node in guest.nodes.records
        }
        kept = {pressure for blocks in self.lines.values() for pressure in blocks}
        for pressure in kept - current.keys():
            self._drop(pressure)
        async for pressure in slicer.over(current.keys() - kept):
            if self._account.closed:
                return
            self._keep(pressure, node_blocks(tenant, current[pressure], pressure))
