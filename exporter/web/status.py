"""The status pages: the fleet, and one cluster."""

import asyncio
import functools
import heapq
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING
from urllib.parse import quote

from aiohttp import web
from attrs import asdict

from exporter import __version__
from exporter.billing.summary import summarize
from exporter.breathing import Breather
from exporter.errors import InputError
from exporter.fleet.billed import BilledCluster
from exporter.fleet.fleet import Fleet
from exporter.model.kinds import Kind
from exporter.model.times import format_time
from exporter.model.workloads import Ref
from exporter.web import plot
from exporter.workloads.totals import Totals

if TYPE_CHECKING:
    from jinja2 import Environment

    from exporter.usage.history import History

_TOP_WORKLOADS = 15
_HISTORY_DEADLINE = 10
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class StatusPages:
    def __init__(self, fleet: Fleet, read_history: "Callable[[str, float], History] | None") -> None:
        self._fleet = fleet
        self._read_history = read_history
        # A hung database must not use up the threads that scrapes need too.
        self._history_reader = ThreadPoolExecutor(max_workers=1)

    async def fleet(self, request: web.Request) -> web.Response:
        query = request.query.get("q", "").strip()
        clusters = sorted(await self._billed(), key=BilledCluster.worst_first)
        matches = (billed for billed in clusters if _matches(billed, query))
        rows = [(billed, billed.findings(time.time())) async for billed in Breather().over(matches)]
        return await self._render(
            "fleet.html",
            query=query,
            rows=rows,
            without_id=self._fleet.without_id(),
            **asdict(summarize([billed.bill for billed in clusters])),
        )

    async def cluster(self, request: web.Request) -> web.Response:
        wanted = request.match_info["namespace"], request.match_info["name"]
        billed = next(
            (b for b in await self._billed() if (b.cluster.namespace, b.cluster.name) == wanted), None
        )
        if billed is None:
            raise web.HTTPNotFound(text="this exporter serves no such cluster\n")
        history, no_history = await self._history(billed.cluster.id)
        return await self._render(
            "cluster.html",
            cluster=billed.cluster,
            bill=billed.bill,
            balances={(balance.component, balance.pool): balance for balance in billed.bill.balances},
            findings=billed.findings(time.time()),
            workloads=await _top_workloads(billed),
            history=history,
            no_history=no_history,
            plot=plot.plot(history.spans) if history else None,
        )

    async def _billed(self) -> list[BilledCluster]:
        return [billed async for billed in Breather().over(self._fleet.billed(time.monotonic()))]

    async def _history(self, cluster_id: str) -> "tuple[History | None, str]":
        if self._read_history is None:
            return None, "The ledger is off."
        loop = asyncio.get_running_loop()
        try:
            reading = loop.run_in_executor(self._history_reader, self._read_history, cluster_id, time.time())
            return await asyncio.wait_for(reading, _HISTORY_DEADLINE), ""
        except (InputError, TimeoutError) as error:
            return None, f"The ledger cannot be read: {str(error) or 'it did not answer in time'}"

    async def _render(self, template: str, **values: object) -> web.Response:
        fleet = self._fleet
        values |= {
            "listed": fleet.listed,
            "fresh": fleet.management_up(time.monotonic()),
            "shard": fleet.settings.shard,
        }
        html = await asyncio.to_thread(lambda: _templates().get_template(template).render(values))
        return web.Response(text=html, content_type="text/html", headers=_HEADERS)


def _matches(billed: BilledCluster, query: str) -> bool:
    cluster = billed.cluster
    text = f"{cluster.namespace}/{cluster.name} {cluster.id} {cluster.platform} {cluster.account}".lower()
    return all(word in text for word in query.lower().split())


async def _top_workloads(billed: BilledCluster) -> list[tuple[Ref, Totals]] | None:
    """Those in trouble, then by CPU. None while the guest's pods are unknown."""
    plane, now = billed.guest and billed.guest.plane, time.monotonic()
    if not plane or Kind.Pod not in plane.known_kinds(now):
        return None
    ranked = [
        ((not totals.trouble(), -totals.requests.get("cpu", 0), workload), totals)
        async for workload, totals in Breather().over(plane.totals(now))
    ]
    return [
        (rank[-1], totals) for rank, totals in heapq.nsmallest(_TOP_WORKLOADS, ranked, key=lambda row: row[0])
    ]


@functools.cache
def _templates() -> "Environment":
    import jinja2  # most exporters are only ever scraped

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("exporter.web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"version": __version__, "WIDTH": plot.WIDTH, "HEIGHT": plot.HEIGHT}
    environment.filters |= {
        "figure": lambda value: "?" if value is None else f"{value:,}",
        "hours": lambda seconds: f"{seconds / 3600:,.1f}",
        "time": format_time,
        "segment": functools.partial(quote, safe=""),
    }
    return environment
