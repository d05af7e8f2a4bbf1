"""`/history`: every cluster in the ledger, of all shards and deleted ones too, and each one's month."""

import time
from collections.abc import Collection
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from aiohttp import web
from attrs import evolve
from sqlalchemy import Connection

from exporter.invoicing.detail import details_of
from exporter.invoicing.months import Months
from exporter.invoicing.report import ClusterUsage
from exporter.model.accounts import ALL_ACCOUNTS, Viewer
from exporter.model.period import Period
from exporter.model.spans import DAY
from exporter.reports.question import Pricing
from exporter.reports.statement import marks_of
from exporter.usage.lifetime import Lifetime
from exporter.usage.query import timelines
from exporter.usage.records import Records
from exporter.web.calendar import chosen_period
from exporter.web.errors import Link, RequestError
from exporter.web.links import Links
from exporter.web.month import read_month
from exporter.web.pages import render
from exporter.web.recorded.asking import Asker
from exporter.web.recorded.machines import read_machines
from exporter.web.recorded.summary import summarise, unbilled_vcpu_hours, vcpu_hours
from exporter.web.table import Column, Filter, Table


class SmallBar(NamedTuple):
    day: int  # counted from 0
    height: int  # in percent of the row's highest
    mark: str


_CLUSTERS = Table[ClusterUsage](
    id="clusters",
    columns=[
        Column("name", "Cluster", lambda row: (row.namespace, row.name)),
        Column("account", "Account", lambda row: row.account),
        Column("days", "By day"),
        Column("hours", "vCPU-hours", lambda row: vcpu_hours([row]).value, numeric=True),
        Column(
            "record",
            "Record",
            lambda row: (
                not row.incomplete_seconds,
                -(row.unbilled_vcpu_seconds or 0),
                -row.incomplete_seconds,
            ),
        ),
    ],
    default_sort="record",
    tie=lambda row: (-row.vcpu_seconds, row.subject, row.id, row.account),
    text=lambda row: f"{row.subject} {row.id} {row.account}",
    filters=[
        Filter("incomplete", "Incomplete", lambda row: row.incomplete_seconds, "bad"),
        Filter("unbilled", "Unbilled", lambda row: row.unbilled_vcpu_seconds, "bad"),
        Filter("overbilled", "Overbilled", lambda row: row.overbilled_vcpu_seconds, "warn"),
        Filter("estimated", "Estimated", lambda row: row.estimated_seconds, "warn"),
        Filter("amended", "Amended", lambda row: row.amended_seconds),
    ],
    page_size=25,
)


async def history_page(asker: Asker, request: web.Request) -> web.Response:
    links = Links(request)
    found = await asker.ask(summarise, chosen_period(links.query, time.time()))
    view = await _CLUSTERS.view(links, found.value.report.clusters)
    try:
        days = await asker.reader.read(
            partial(_days, asker.viewer, found.calendar.period, {row.id for row in view.rows}), check=False
        )
    except RequestError:  # The figures are worth showing without their small plots.
        days = {}
    return await render(
        request,
        "recorded/history.html",
        found=found,
        view=view,
        days=days,
        vcpu_hours=vcpu_hours,
        unbilled_vcpu_hours=unbilled_vcpu_hours,
    )


async def cluster_page(asker: Asker, request: web.Request) -> web.Response:
    links, cluster_id, viewer = Links(request), request.match_info["id"], asker.viewer
    period = chosen_period(links.query, time.time())
    calendar = None
    if viewer.is_staff:
        if not (lifetime := await asker.reader.read(partial(_lifetime, cluster_id), check=False)):
            link = Link("All clusters", links.to("history"))
            raise RequestError(404, f"the ledger has no cluster with the ID {cluster_id}", link=link)
    else:
        found = await asker.ask(_own_lifetime, period, cluster_id)
        if not (lifetime := found.value):
            return await render(
                request, "recorded/no_cluster.html", status=404, found=found, cluster_id=cluster_id
            )
        calendar = found.calendar  # The cluster's own calendar would reveal how long others had it.
    month = await read_month(asker.reader, links, viewer, cluster_id)
    if month.error:
        raise month.error
    month = evolve(month, calendar=calendar or month.calendar)
    machines = await read_machines(asker.reader, links, viewer, cluster_id, period)
    return await render(request, "recorded/cluster.html", lifetime=lifetime, month=month, machines=machines)


def _lifetime(cluster_id: str, connection: Connection) -> Lifetime | None:
    return next(iter(Records(connection, int(time.time()), cluster_id).lifetimes()), None)


def _own_lifetime(
    months: Months, _pricing: Pricing | None, period: Period, cluster_id: str
) -> Lifetime | None:
    """The cluster's lifetime, under the name that it had while it was this customer's in that month."""
    records = months.records
    own = [key for key in records.clusters_of(ALL_ACCOUNTS) if key == cluster_id]
    return next(
        (timeline.lifetime for timeline in timelines(records, records.window(period), cluster_ids=own)), None
    )


def _days(
    viewer: Viewer, period: Period, cluster_ids: Collection[str], connection: Connection
) -> dict[tuple[str, str], list[SmallBar]]:
    """A bar for each of these clusters' days, by cluster and account."""
    found = {}
    for cluster_id in cluster_ids:
        records = Records(connection, int(time.time()), cluster_id, viewer)
        for account, detail in details_of(records, records.window(period), None, ALL_ACCOUNTS).items():
            days = detail.clusters[0].days
            # Averages, since the sum of a partial day would look like a drop.
            sizes = [Fraction(day.vcpu_seconds, day.seconds) for day in days]
            highest = max(sizes) or 1
            found[cluster_id, account] = [
                SmallBar(
                    (day.start - period.start) // DAY, round(100 * size / highest), [*marks_of(day), ""][0]
                )
                for day, size in zip(days, sizes, strict=True)
            ]
    return found
