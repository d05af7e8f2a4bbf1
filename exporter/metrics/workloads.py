"""The series of one plane's workloads, formatted again only where something changed."""

from collections.abc import Iterable

import structlog

from exporter.breathing import Breather
from exporter.fleet.views import PlaneView
from exporter.metrics import families as f
from exporter.metrics.text import Blocks, Family, Samples, label_pairs
from exporter.model.kinds import Kind
from exporter.model.quantity import as_number
from exporter.model.workloads import Ref
from exporter.workloads.mig import compute_slices
from exporter.workloads.totals import Totals

log = structlog.get_logger()

# Finding out whether a guest is back under its limit costs as much as formatting that many series.
_RETRY_LIMIT_AFTER = 60


def workload_blocks(labels: str, totals: Totals) -> Blocks:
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
    return samples.blocks()


class PlaneText:
    def __init__(self, max_series: float) -> None:
        self.lines: dict[Family, dict[Ref, bytes]] = {}
        self.over_limit_at: float | None = None
        self._max_series = max_series
        self._series = 0
        self._basis: tuple[PlaneView, tuple[Kind, ...]] | None = None  # what `lines` was made from

    async def refresh(self, view: PlaneView, now: float, breather: Breather) -> None:
        if self.over_limit_at is not None and now - self.over_limit_at < _RETRY_LIMIT_AFTER:
            return
        known = view.plane.known_kinds(now)
        outdated = self._outdated(view, known)
        self._basis = None  # until we are through, so that an interrupted refresh is done again in full
        async for workload in breather.over(outdated):
            self._drop(workload)
            totals = view.plane.index.totals(workload, known)
            if not totals.empty:
                labels = label_pairs(f.WORKLOAD, (view.name, *view.tenant_of(workload.namespace), *workload))
                self._keep(workload, workload_blocks(labels, totals))
            if self._series > self._max_series:
                if self.over_limit_at is None:
                    log.warning(
                        "dropping a guest's workload series", cluster=view.tenant.name, limit=self._max_series
                    )
                self._clear()
                self.over_limit_at = now
                return
        self._basis, self.over_limit_at = (view, known), None

    def _outdated(self, view: PlaneView, known: tuple[Kind, ...]) -> Iterable[Ref]:
        index = view.plane.index
        changed = index.take_changes()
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

    def _keep(self, workload: Ref, blocks: Blocks) -> None:
        for family, block in blocks.items():
            self.lines.setdefault(family, {})[workload] = block
            self._series += block.count(b"\n")

    def _drop(self, workload: Ref) -> None:
        for blocks in self.lines.values():
            self._series -= blocks.pop(workload, b"").count(b"\n")

    def _clear(self) -> None:
        self.lines, self._series = {}, 0
