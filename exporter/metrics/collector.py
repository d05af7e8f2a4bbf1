"""Gather the whole fleet's sample lines, reusing those that have not changed. It does no I/O."""

import asyncio
import enum
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from exporter.faults import log_fault
from exporter.fleet.billed import BilledCluster
from exporter.fleet.budget import MemoryAccount
from exporter.fleet.fleet import Fleet
from exporter.fleet.plane import Plane
from exporter.fleet.views import Tenant, plane_views, tenant_guests
from exporter.metrics.cluster_url import ClusterUrl
from exporter.metrics.clusters import cluster_blocks
from exporter.metrics.health import health_blocks, ledger_blocks
from exporter.metrics.text import Blocks, Family
from exporter.metrics.workloads import NodesText, PlaneText
from exporter.model.kinds import Kind
from exporter.time_slices import TimeSlicer

if TYPE_CHECKING:
    from exporter.ledger.recorder import Recorder

Lines = dict[Family, list[bytes]]


class Half(enum.Flag):
    """A part of the metrics. Tenants decide how many workload series there are; billing has a few a cluster."""

    BILLING = enum.auto()
    WORKLOADS = enum.auto()
    BOTH = BILLING | WORKLOADS


class Collector:
    """Caches the lines. Each cache is rebuilt from what exists, so a deleted object's lines go with it."""

    def __init__(
        self,
        fleet: Fleet,
        recorder: "Recorder | None" = None,
        *,
        shadow: bool = False,
        cluster_url: ClusterUrl | None = None,
        others: Sequence[Callable[[], Blocks]] = (),
        money: Callable[[Iterable[BilledCluster]], Iterable[Blocks]] | None = None,
    ) -> None:
        """Each of `others` gives further lines of the process's own at each scrape, and `money` those of the bills."""
        self._fleet = fleet
        self._recorder = recorder
        self._shadow = shadow
        self._cluster_url = cluster_url
        self._others = others
        self._money = money
        self._clusters: dict[BilledCluster, Blocks] = {}
        self._planes: dict[Plane, PlaneText] = {}
        self._nodes: dict[MemoryAccount, NodesText] = {}
        self._over_limit: set[Tenant] = set()  # as of the last scrape of workloads
        self._locks = {half: asyncio.Lock() for half in Half.BOTH}

    async def collect(self, halves: Half = Half.BOTH) -> Lines:
        """Gather the lines. A fault costs only one tenant's series, and neither half waits for the other."""
        lines: Lines = defaultdict(list)
        slicer = TimeSlicer()
        # The bills come last, so that they are the freshest.
        for half, add in ((Half.WORKLOADS, self._add_workloads), (Half.BILLING, self._add_billing)):
            if half in halves:
                async with self._locks[half]:
                    await add(lines, slicer)
        return lines

    async def _add_workloads(self, lines: Lines, slicer: TimeSlicer) -> None:
        self._over_limit = await self._refresh_planes(slicer)
        await self._refresh_nodes(slicer)
        texts: list[NodesText | PlaneText] = [*self._nodes.values(), *self._planes.values()]
        async for text in slicer.over(texts):
            for family, by_subject in text.lines.items():
                lines[family].extend(by_subject.values())

    async def _add_billing(self, lines: Lines, slicer: TimeSlicer) -> None:
        now = time.monotonic()  # The bills and their health go by the same clock.
        self._clusters = {
            billed: blocks
            async for billed in slicer.over(self._fleet.billed(now))
            if (blocks := self._clusters.get(billed) or self._format_bill(billed))
        }
        own = [
            health_blocks(self._fleet, len(self._clusters), self._over_limit, now),
            *(other() for other in self._others),
        ]
        if self._recorder:
            own.append(ledger_blocks(self._recorder, self._clusters))
        if self._money:
            try:
                own += [blocks async for blocks in slicer.over(self._money(self._clusters))]
            except Exception as fault:  # No price may cost the bills their scrape.
                log_fault(fault)
        async for blocks in slicer.over([*self._clusters.values(), *own]):
            for family, block in blocks.items():
                lines[family].append(block)

    def _format_bill(self, billed: BilledCluster) -> Blocks | None:
        try:
            url = (
                self._cluster_url.of(billed.cluster, self._fleet.settings.shard)
                if self._cluster_url
                else None
            )
            return cluster_blocks(billed, shadow=self._shadow, url=url)
        except Exception as fault:
            log_fault(fault, cluster=billed.cluster.full_name)
            return None

    async def _refresh_planes(self, slicer: TimeSlicer) -> set[Tenant]:
        planes, over_limit = {}, set()
        guests = tenant_guests(self._fleet)
        async for view in slicer.over(plane_views(self._fleet)):
            guest = guests.get(view.tenant) if view.name == "guest" else None
            limit = self._fleet.settings.max_guest_series if view.name == "guest" else math.inf
            text = planes[view.plane] = self._planes.get(view.plane) or PlaneText(limit, view.plane.account)
            try:
                await text.refresh(view, time.monotonic(), slicer)
            except Exception as fault:
                planes.pop(view.plane).release()
                if guest and not view.plane.account.closed:
                    guest.drop_workloads_after(fault)
                else:
                    log_fault(fault, plane=view.name)
                    self._fleet.read_counts.watch_errors[view.name, Kind.Pod.name, "internal"] += 1
            if text.over_limit_at is not None:
                over_limit.add(view.tenant)
        for plane in self._planes.keys() - planes.keys():
            self._planes[plane].release()
        self._planes = planes
        return over_limit

    async def _refresh_nodes(self, slicer: TimeSlicer) -> None:
        nodes: dict[MemoryAccount, NodesText] = {}
        async for tenant, guest in slicer.over(tenant_guests(self._fleet).items()):
            if guest.pressure:
                share = guest.share
                text = nodes[share] = self._nodes.get(share) or NodesText(share)
                try:
                    await text.refresh(tenant, guest, time.monotonic(), slicer)
                except Exception as fault:
                    guest.drop_workloads_after(fault)
        for account in self._nodes.keys() - nodes.keys():
            self._nodes[account].release()
        self._nodes = nodes
