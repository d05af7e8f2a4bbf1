"""The section of a cluster's page that lists its machines."""

import time
from collections.abc import Sequence
from functools import partial

from attrs import evolve, frozen
from sqlalchemy import Connection

from exporter.model.accounts import Viewer
from exporter.model.period import Period
from exporter.reports.machines import Machines
from exporter.usage.attribution import MachineTime
from exporter.usage.machines import machines_of
from exporter.usage.records import Records, TooMuchWorkError
from exporter.web.errors import RequestError, as_told
from exporter.web.ledger_reader import LedgerReader
from exporter.web.links import Links
from exporter.web.table import Column, Table, TableView

MOST_WORK = 100_000  # as `Records.spend` counts it; about half a second
MOST_ROWS = 1000

_MACHINES = Table[MachineTime](
    id="machines",
    prefix="machines_",
    columns=[
        Column("node", "Machine", lambda use: use.sighting.node),
        Column("type", "Type", lambda use: use.sighting.instance_type),
        Column("time", "Ran (UTC)", lambda use: use.end, newest_first=True),
        Column("hours", "Billed hours", lambda use: use.billed_seconds, numeric=True),
        Column("usage", "vCPU-hours", lambda use: use.vcpu_seconds, numeric=True),
    ],
    default_sort="-time",
    tie=lambda use: (-use.start, use.key),
    text=lambda use: (
        f"{use.sighting.node} {use.sighting.provider_id} {use.sighting.instance_type} {use.sighting.pool}"
    ),
    page_size=10,
)


@frozen
class MachinesView:
    """What recorded/machines.html shows."""

    cluster_id: str
    period: Period
    count: int = 0
    notes: Sequence[str] = ()
    failure: str = ""
    table: TableView[MachineTime] | None = None


async def read_machines(
    ledger: LedgerReader, links: Links, viewer: Viewer, cluster_id: str, period: Period
) -> MachinesView:
    """The cluster's machines. A ledger's failure goes into `failure`, so the page still shows."""
    view = MachinesView(cluster_id, period)
    try:
        view, rows = await ledger.read(partial(_read, viewer, view), check=False)
    except RequestError as error:
        return evolve(view, failure=as_told(viewer, error).message)
    return evolve(view, table=await _MACHINES.view(links, rows))


def _read(
    viewer: Viewer, view: MachinesView, connection: Connection
) -> tuple[MachinesView, list[MachineTime]]:
    records = Records(connection, int(time.time()), view.cluster_id, viewer)
    records.work_left = MOST_WORK
    try:
        clusters = list(machines_of(records, records.window(view.period)))
    except TooMuchWorkError:
        return evolve(view, failure="this month has too many machines and changes to list here"), []
    uses = sorted(
        (use for cluster in clusters for use in cluster.uses), key=lambda use: (-use.end, use.start)
    )
    notes = list(Machines(clusters, is_closed=False).notes())  # The page says itself that a month is closed.
    return evolve(view, count=len(uses), notes=notes), uses[:MOST_ROWS]
