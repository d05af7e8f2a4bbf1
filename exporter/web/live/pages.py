"""The routes of the live pages: the fleet, one cluster, and all workloads."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

from aiohttp import web

from exporter.fleet.billed import BilledCluster
from exporter.fleet.fleet import Fleet
from exporter.model.accounts import STAFF
from exporter.model.clusters import HostedCluster
from exporter.model.shard import Shard
from exporter.rating.money import rounded
from exporter.rating.price_file import decimals_of
from exporter.service.watched_files import LoadFailure
from exporter.time_slices import TimeSlicer
from exporter.web.access.identity import viewer_of
from exporter.web.errors import Link, RequestError
from exporter.web.ledger_reader import LedgerReader
from exporter.web.links import Links
from exporter.web.live.attention import BEING_TRIED, CONCERNS, NO_ID, Concern, FleetRow, entries, entry_of
from exporter.web.live.freshness import Freshness
from exporter.web.live.visible import LiveScope
from exporter.web.live.workloads import read_workloads
from exporter.web.month import read_month
from exporter.web.pages import Section, render
from exporter.web.request_queue import BusyError, RequestQueue
from exporter.web.table import Column, Filter, Table
from exporter.web.wording import money, total

if TYPE_CHECKING:
    from exporter.service.money_series import Hourly

_FINDINGS = Table.in_order("findings")
HourlyOf = Callable[[BilledCluster], "Hourly"]


def _has(concern: Concern) -> Callable[[FleetRow], bool]:
    return lambda entry: concern in entry.concerns


_CLUSTERS = Table[FleetRow](
    id="clusters",
    columns=[
        Column("name", "Cluster", lambda entry: entry.name),
        Column("platform", "Platform", lambda entry: entry.subject.platform),
        Column("billed", "Billed", lambda entry: entry.billed.value, numeric=True),
        Column("running", "Running", lambda entry: entry.running.value, numeric=True),
        Column("unbilled", "Unbilled", lambda entry: entry.unbilled.value, numeric=True),
        Column("attention", "Attention", lambda entry: entry.urgency),
    ],
    default_sort="attention",
    tie=lambda entry: entry.name,
    text=lambda entry: entry.text,
    filters=[
        Filter("attention", "Need attention", lambda entry: entry.concerns),
        *(Filter(concern.key, concern.title, _has(concern), concern.tone) for concern in CONCERNS),
    ],
)


class LivePages:
    def __init__(self, fleet: Fleet, ledger: LedgerReader | None, hourly: HourlyOf | None = None) -> None:
        self._fleet = fleet
        self._ledger = ledger
        self._hourly = hourly
        # A page holds a row for each cluster or workload while it is made, and takes turns with scrapes.
        self._gate = RequestQueue("pages are being made", at_once=2, waiting=32)

    def sections(self) -> list[Section]:
        cluster = web.get("/clusters/{namespace:[^/]+}/{name:[^/]+}", self._cluster)
        return [
            Section([web.get("/", self._overview), cluster], "Fleet"),
            Section(
                [web.get("/workloads", self._workloads)], "Workloads", "workloads", customer_title="Workloads"
            ),
        ]

    async def _overview(self, request: web.Request) -> web.Response:
        async with self._gate:
            freshness = Freshness.of(self._fleet)
            view = await _CLUSTERS.view(Links(request), entries(self._fleet))
            unbilled_worth, price_failure = await self._unbilled_worth(view.matching)
            return await render(
                request,
                "live/fleet.html",
                freshness=freshness,
                view=view,
                concerns=CONCERNS,
                billed=total(entry.billed for entry in view.matching),
                unbilled=total(entry.unbilled for entry in view.matching),
                unbilled_worth=unbilled_worth,
                price_failure=price_failure,
            )

    async def _workloads(self, request: web.Request) -> web.Response:
        scope = await LiveScope.of(viewer_of(request), self._ledger)
        async with self._gate:
            freshness = Freshness.of(self._fleet)
            workloads = await read_workloads(self._fleet, Links(request), scope)
            return await render(request, "live/workloads.html", freshness=freshness, workloads=workloads)

    async def _cluster(self, request: web.Request) -> web.Response:
        links = Links(request)
        cluster = await self._find(links, request.match_info["namespace"], request.match_info["name"])
        # The ledger comes first, so that waiting for it neither holds a place nor ages the live figures.
        month = await read_month(self._ledger, links, STAFF, cluster.id)
        machines = None
        if self._ledger and month.history:
            from exporter.web.recorded.machines import read_machines  # It loads SQLAlchemy.

            machines = await read_machines(self._ledger, links, STAFF, cluster.id, month.calendar.period)
        async with self._gate:
            freshness, billed = Freshness.of(self._fleet), await self._billed(links, cluster)
            entry = entry_of(self._fleet, billed)
            hourly = self._hourly(billed) if self._hourly else None
            unbilled_worth, _ = await self._unbilled_worth([entry])
            response = await render(
                request,
                "live/cluster.html",
                freshness=freshness,
                entry=entry,
                cluster=billed.cluster,
                bill=billed.bill,
                balances={(balance.component, balance.pool): balance for balance in billed.bill.balances},
                findings=await _FINDINGS.view(links, enumerate(entry.findings)),
                workloads=await read_workloads(self._fleet, links, LiveScope(), billed.cluster),
                month=month,
                machines=machines,
                charge=_hourly_text([(hourly.charge, hourly.currency)] if hourly else ()),
                unbilled_worth=unbilled_worth,
                price_failure=hourly and hourly.price_failure,
            )
        if isinstance(month.error, BusyError):
            response.set_status(month.error.status)
            response.headers.update(month.error.headers)
        return response

    async def _unbilled_worth(self, rows: Sequence[FleetRow]) -> tuple[str, LoadFailure | None]:
        """The hourly worth of the rows' unbilled Nodes as text, and the price file's failure if it has one."""
        if not self._hourly:
            return "", None
        losing = TimeSlicer().over(entry.source for entry in rows if entry.source and entry.unbilled.value)
        found = [self._hourly(billed) async for billed in losing]
        whole = all(entry.unbilled.is_exact for entry in rows)
        worth = _hourly_text(((hourly.unbilled, hourly.currency) for hourly in found), whole=whole)
        return worth, found[0].price_failure if found else None

    async def _find(self, links: Links, namespace: str, name: str) -> HostedCluster:
        """The HostedCluster, or a RequestError that says why this exporter has no page for it."""
        fleet, subject = self._fleet, f"{namespace}/{name}"
        freshness = Freshness.of(fleet)
        link = Link("Look in the ledger", links.to("history", q=subject)) if self._ledger else None
        cause = f" ({freshness.failure})" if freshness.failure else ""
        if not freshness.listed:
            message = (
                f"the management cluster has not been listed yet, so nothing is known of {subject}{cause}"
            )
            raise RequestError(503, message, link=link)
        found = (
            known for known in fleet.roster.clusters if (known.namespace, known.name) == (namespace, name)
        )
        cluster = next(found, None)
        if cluster is None:
            if fleet.settings.namespaces and namespace not in fleet.settings.namespaces:
                watched = ", ".join(sorted(fleet.settings.namespaces))
                raise RequestError(
                    404, f"this exporter does not watch the namespace {namespace}, only {watched}", link=link
                )
            if freshness.stale_for is not None:
                message = (
                    f"the management cluster is not answering{cause}, and had no {subject} when it last did"
                )
                raise RequestError(503, message, link=link)
            advice = "If it was deleted, its usage is still in the ledger."
            raise RequestError(404, f"there is no HostedCluster {subject}", advice, link=link)
        if not cluster.id:
            raise RequestError(404, f"the cluster {subject} exists, but {NO_ID.message}", NO_ID.next_step)
        shard = fleet.settings.shard
        if not shard.owns(cluster.id):
            owner = await _owner(cluster.id, shard.count)
            message = f"the cluster {subject} belongs to shard {owner}, and this is shard {shard}"
            raise RequestError(404, message, "Open this address on that shard.", link=link)
        return cluster

    async def _billed(self, links: Links, cluster: HostedCluster) -> BilledCluster:
        async for billed in TimeSlicer().over(self._fleet.billed(time.monotonic())):
            if billed.cluster.key == cluster.key:
                return billed
        await self._find(links, cluster.namespace, cluster.name)  # The cluster may have gone meanwhile.
        message = f"the cluster {cluster.full_name} exists, but {BEING_TRIED.message}"
        raise RequestError(503, message)


async def _owner(cluster_id: str, count: int) -> Shard:
    shards = TimeSlicer().over(Shard(index, count) for index in range(count))
    [owner] = [shard async for shard in shards if shard.owns(cluster_id)]
    return owner


def _hourly_text(amounts: Iterable[tuple[Fraction | None, str]], *, whole: bool = True) -> str:
    """Like `at least 1.20 EUR and 0.80 USD an hour`. It is empty if no amount is known."""
    sums = defaultdict[str, Fraction](Fraction)
    for amount, currency in amounts:
        if amount is None:
            whole = False
        else:
            sums[currency] += amount
    texts = [
        f"{money(rounded(amount, max(decimals_of(currency), 2)))}\N{NO-BREAK SPACE}{currency}"
        for currency, amount in sorted(sums.items())
    ]
    return f"{'' if whole else 'at least '}{' and '.join(texts)} an hour" if texts else ""
