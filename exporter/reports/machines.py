"""`machines`: each machine that ran, and for how long it was billed."""

from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec
from attrs import frozen
from msgspec import Struct
from msgspec.structs import astuple

from exporter.errors import OptionError
from exporter.invoicing.months import Months
from exporter.model.display import counted, hours
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.reports.options import ACCOUNT, CLUSTER, FORMAT, MAX_GAP, PERIOD
from exporter.reports.question import Answer, Pricing, Question, safe_name
from exporter.reports.text import csv_text, json_text, lines, table
from exporter.usage.lookup import find_cluster
from exporter.usage.machines import ClusterMachines, machines_of

NOT_NAMED = "(not named)"
_ROWS_AT_ONCE = 1000


class MachineRow(Struct, frozen=True, gc=False):
    """`id`, `namespace` and `name` are the cluster's. A machine has a row for each size that it was billed at."""

    id: str
    namespace: str
    name: str
    account: str
    provider_id: str
    node: str
    instance_type: str
    vcpus: int | None
    start: str
    end: str
    billed_seconds: int
    billed_vcpu_seconds: int
    running_seconds: int | None  # It includes unbilled time, so a customer gets None.
    component: str
    pool: str


class UnnamedRow(Struct, frozen=True):
    """What a cluster was billed beyond its named machines."""

    id: str
    namespace: str
    name: str
    account: str
    billed_vcpu_seconds: int
    has_history: bool


@frozen
class Machines:
    clusters: Sequence[ClusterMachines]
    is_closed: bool
    for_staff: bool = True

    def rows(self) -> Iterator[MachineRow]:
        for cluster in self.clusters:
            for use in cluster.uses:
                sighting = use.sighting
                yield MachineRow(
                    *_identity(cluster),
                    sighting.provider_id,
                    sighting.node,
                    sighting.instance_type,
                    sighting.vcpus,
                    format_time(use.start),
                    format_time(use.end),
                    use.billed_seconds,
                    use.vcpu_seconds,
                    use.seconds if self.for_staff else None,
                    sighting.component,
                    sighting.pool,
                )

    def unnamed(self) -> list[UnnamedRow]:
        return [
            UnnamedRow(*_identity(cluster), cluster.unnamed, cluster.has_history)
            for cluster in self.clusters
            if cluster.unnamed or not cluster.has_history
        ]

    def notes(self) -> Iterator[str]:
        if lacking := [cluster for cluster in self.clusters if not cluster.has_history]:
            yield (
                f"this month has no history of machines for {_some(lacking)}: it was imported, "
                "recorded by an earlier version, or not recorded at all"
            )
        if unnamed := sum(cluster.unnamed for cluster in self.clusters):
            yield (
                f"{hours(unnamed)} vCPU-hours were billed for no named machine: by status, an estimate, "
                "an import or an amendment, or beyond what the history holds"
            )
        if incomplete := [cluster for cluster in self.clusters if cluster.incomplete_seconds]:
            yield f"the record is incomplete for {_some(incomplete)}, so more machines may have run"
        if self.is_closed:
            yield "the month is closed; this includes what was recorded or amended since, which its invoice does not"


def _identity(cluster: ClusterMachines) -> tuple[str, str, str, str]:
    return cluster.id, cluster.namespace, cluster.name, cluster.account


def _some(clusters: Sequence[ClusterMachines]) -> str:
    count, first = len({cluster.id for cluster in clusters}), clusters[0].subject
    return first if count == 1 else f"{counted(count, 'cluster')}, such as {first}"


@frozen(kw_only=True, slots=False)
class MachinesQuestion(Question):
    """Each machine that ran, and for how long it was billed."""

    name = "machines"
    is_for_customers = True
    needs_prices = False

    period: Period | None = PERIOD.field()
    account: str | None = ACCOUNT.field()
    cluster: str | None = CLUSTER.field()
    format: str = FORMAT.field()
    max_gap: int = MAX_GAP.field()

    def reads_prices(self, months: Months) -> bool:
        return False

    def answer(self, months: Months, pricing: Pricing | None, width: int | None = None) -> Answer:
        records = months.records
        window = records.window(self.month, self.max_gap)
        cluster_id = self.cluster and find_cluster(
            records, self.cluster, window.start, window.end, self.account
        )
        found = machines_of(records, window, self.account, cluster_id)
        in_order = sorted(
            found, key=lambda cluster: (cluster.account, cluster.namespace, cluster.name, cluster.id)
        )
        if self.account is not None and not in_order:
            raise OptionError(f"no usage in that month is of the account {self.account!r}", "account")
        result = Machines(in_order, self.month in months.closed, records.viewer.is_staff)
        text = _table(result, width) if self.format == "table" else _PIECES[self.format](result)
        return Answer(text, self.file_name(safe_name(self.account)), tuple(result.notes()))


def _batches(result: Machines) -> Iterator[list[MachineRow]]:
    """The rows in batches, since a fleet's month can have a million."""
    rows = result.rows()
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        yield batch


def _json(result: Machines) -> Iterator[str]:
    head, foot, comma = '{\n  "machines": [', "\n  ]\n}\n", ""
    yield head
    for batch in _batches(result):
        text = json_text({"machines": msgspec.to_builtins(batch)})
        yield comma + text.removeprefix(head).removesuffix(foot)
        comma = ","
    rest = json_text({"unnamed": msgspec.to_builtins(result.unnamed()), "notes": list(result.notes())})
    yield ("\n  ]," if comma else "],") + rest.removeprefix("{")


def _csv(result: Machines) -> Iterator[str]:
    """The unnamed rest has rows too, so that the column of vCPU-seconds adds up to the bill."""
    columns = MachineRow.__struct_fields__
    yield (heading := csv_text(columns, ()))
    for batch in _batches(result):
        yield csv_text(columns, map(astuple, batch)).removeprefix(heading)
    rest = (msgspec.structs.asdict(row) | {"node": NOT_NAMED} for row in result.unnamed())
    yield csv_text(columns, (map(row.get, columns) for row in rest)).removeprefix(heading)


_PIECES = {"json": _json, "csv": _csv}
_FIGURES = ("vCPUs", "Billed hours", "vCPU-hours")


def _table(result: Machines, width: int | None) -> str:
    if not result.clusters:
        return lines("No usage in that month.")
    rows: list[Sequence[object]] = []
    for cluster in result.clusters:
        subject = cluster.account, cluster.subject
        for use in cluster.uses:
            sighting = use.sighting
            machine = (
                sighting.node or "-",
                use.key if sighting.provider_id else "-",
                sighting.instance_type or "-",
            )
            figures = sighting.vcpus, hours(use.billed_seconds), hours(use.vcpu_seconds)
            rows.append((*subject, *machine, format_time(use.start), format_time(use.end), *figures))
        if cluster.unnamed or not cluster.has_history:
            label = NOT_NAMED if cluster.has_history else "(no history)"
            rows.append((*subject, label, *[""] * 6, hours(cluster.unnamed)))
    return table(
        ("Account", "Cluster", "Node", "Machine", "Type", "From", "To", *_FIGURES), rows, _FIGURES, width
    )
