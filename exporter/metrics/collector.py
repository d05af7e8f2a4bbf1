"""Gather the whole fleet's sample lines, reusing those that have not changed. It does no I/O."""

import math
import time
from collections import defaultdict
from typing import TYPE_CHECKING

from exporter.breathing import Breather
from exporter.fleet.billed import BilledCluster
from exporter.fleet.fleet import Fleet
from exporter.fleet.plane import Plane
from exporter.fleet.views import Tenant, plane_views, tenant_guests
from exporter.metrics.clusters import cluster_blocks
from exporter.metrics.health import health_blocks, ledger_blocks
from exporter.metrics.nodes import node_blocks
from exporter.metrics.text import Blocks, Family
from exporter.metrics.workloads import PlaneText
from exporter.pressure.evaluate import NodePressure

if TYPE_CHECKING:
    from exporter.ledger.recorder import Recorder

Lines = dict[Family, list[bytes]]


class Collector:
    """Each cache is rebuilt from what exists, so a deleted object's lines go with it."""

    def __init__(self, fleet: Fleet, recorder: "Recorder | None" = None, *, shadow: bool = False) -> None:
        self._fleet = fleet
        self._recorder = recorder
        self._shadow = shadow
        self._clusters: dict[BilledCluster, Blocks] = {}
        self._planes: dict[Plane, PlaneText] = {}
        self._nodes: dict[NodePressure, Blocks] = {}

    async def collect(self) -> Lines:
        """Not for concurrent use."""
        breather = Breather()
        over_limit = await self._refresh_planes(breather)
        await self._refresh_nodes(breather)
        # The bills come last, so that they are the freshest, and with the same clock as their health.
        now = time.monotonic()
        self._clusters = {
            billed: self._clusters.get(billed) or cluster_blocks(billed, shadow=self._shadow)
            async for billed in breather.over(self._fleet.billed(now))
        }
        own = [health_blocks(self._fleet, len(self._clusters), over_limit, now)]
        if self._recorder:
            own.append(ledger_blocks(self._recorder, self._clusters))

        lines: Lines = defaultdict(list)
        async for blocks in breather.over([*self._clusters.values(), *own, *self._nodes.values()]):
            for family, block in blocks.items():
                lines[family].append(block)
        async for text in breather.over(self._planes.values()):
            for family, by_workload in text.lines.items():
                lines[family].extend(by_workload.values())
        return lines

    async def _refresh_planes(self, breather: Breather) -> list[Tenant]:
        planes, over_limit = {}, []
        async for view in breather.over(plane_views(self._fleet)):
            limit = self._fleet.settings.max_guest_series if view.name == "guest" else math.inf
            text = planes[view.plane] = self._planes.get(view.plane) or PlaneText(limit)
            await text.refresh(view, time.monotonic(), breather)
            if text.over_limit_at is not None:
                over_limit.append(view.tenant)
        self._planes = planes
        return over_limit

    async def _refresh_nodes(self, breather: Breather) -> None:
        now = time.monotonic()
        nodes = [
            (tenant, node, pressure)
            for tenant, guest in tenant_guests(self._fleet).items()
            if guest.nodes.is_current(now)
            for node, pressure in guest.pressure.items()
            if node in guest.nodes.records
        ]
        self._nodes = {
            pressure: self._nodes.get(pressure) or node_blocks(tenant, node, pressure)
            async for tenant, node, pressure in breather.over(nodes)
        }
