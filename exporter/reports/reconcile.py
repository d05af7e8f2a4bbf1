"""`reconcile`: each instance of a cloud's bill beside the time for which it was billed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial

import msgspec
from attrs import frozen
from msgspec import Struct

from exporter.invoicing.months import Months
from exporter.ledger.findings import CloudFinding
from exporter.metering.states import Item
from exporter.model.display import counted, hours
from exporter.model.period import Period
from exporter.model.spans import within
from exporter.model.times import format_time
from exporter.progress import tracked
from exporter.rating.prices import Prices
from exporter.reports.report_formats import by_currency, totals
from exporter.reports.text import csv_text, json_text, lines, money, table
from exporter.reports.unbilled import Appraiser
from exporter.usage.cloud.comparison import Compared, Export, Verdict, compare
from exporter.usage.cloud.recording import Recorded
from exporter.usage.lifetime import Lifetime

_ORDER: Sequence[Verdict] = ("unbilled", "not_in_cloud_bill", "matched", "foreign")


class InstanceRow(Struct, frozen=True):
    """`id`, `namespace` and `name` are the cluster's. `amount` is the worth of what went unbilled."""

    instance_id: str
    id: str | None
    instance_type: str
    cloud_seconds: int
    billed_seconds: int
    amount: Decimal | None
    currency: str | None
    state: Verdict
    namespace: str | None = None
    name: str | None = None
    vcpus: int | None = None
    unbilled_vcpu_seconds: int | None = None
    uncompared_seconds: int = 0


class UncomparedRow(Struct, frozen=True):
    """An instance that ran only in time that the ledger does not cover."""

    instance_id: str
    id: str
    instance_type: str
    uncompared_seconds: int


@frozen
class Reconciliation:
    instances: Sequence[InstanceRow]
    uncompared: Sequence[UncomparedRow]
    notes: Sequence[str]

    @property
    def unbilled_clusters(self) -> set[str]:
        return {row.id for row in self.instances if row.id and row.state == "unbilled"}


def reconcile(months: Months, export: Export, prices: Prices | None) -> Reconciliation:
    records, month = months.records, export.month
    appraiser = Appraiser(months, Period.containing(month.start), prices, month.max_gap)
    rows, uncompared = list[InstanceRow](), []
    for cluster_id in tracked(list(records.objects), "Comparing clusters"):
        for instance in compare(records, export, cluster_id):
            if instance.cloud_seconds or instance.billed_seconds:
                rows.append(_row(records.lifetime(cluster_id).named_at(month.end), instance, appraiser))
            else:
                uncompared.append(
                    UncomparedRow(
                        instance.instance_id, cluster_id, instance.instance_type, instance.uncompared_seconds
                    )
                )
    for foreign in export.owners.foreign:
        name = foreign.runs[-1].instance_type if foreign.runs else ""
        seconds = sum(run.used for run in foreign.runs)
        rows.append(InstanceRow(foreign.instance_id, None, name, seconds, 0, None, None, "foreign"))
    rows.sort(key=lambda row: (_ORDER.index(row.state), -(row.unbilled_vcpu_seconds or 0), row.instance_id))
    return Reconciliation(rows, uncompared, list(_notes(export, records.now, rows, uncompared)))


def _row(lifetime: Lifetime, instance: Compared, appraiser: Appraiser) -> InstanceRow:
    amount, currency = _worth(instance, appraiser)
    return InstanceRow(
        instance_id=instance.instance_id,
        id=lifetime.id,
        instance_type=instance.instance_type,
        cloud_seconds=instance.cloud_seconds,
        billed_seconds=instance.billed_seconds,
        amount=amount,
        currency=currency,
        state=instance.verdict,
        namespace=lifetime.namespace,
        name=lifetime.name,
        vcpus=instance.vcpus,
        unbilled_vcpu_seconds=instance.unbilled_vcpu_seconds,
        uncompared_seconds=instance.uncompared_seconds,
    )


def _worth(instance: Compared, appraiser: Appraiser) -> tuple[Decimal | None, str | None]:
    """The amount and currency of the instance's unbilled time, unknown if its accounts' currencies differ."""
    by_account = defaultdict(list)
    for account, finding in instance.unbilled:
        by_account[account].append(finding)
    worths = []
    for account, findings in by_account.items():
        time = min(finding.start for finding in findings), max(finding.end for finding in findings)
        worths.append(appraiser.worth(account, *time, partial(_machine_seconds, findings)))
    sums = [(amount, currency) for currency, amount in by_currency(worths).items()]
    return sums[0] if len(sums) == 1 else (None, None)


def _machine_seconds(findings: Sequence[CloudFinding], start: int, end: int) -> Counter[Item]:
    seconds = Counter[Item]()
    for finding in findings:
        seconds[finding.machine] += sum(part.seconds for part in within([finding], start, end))
    return seconds


def _notes(
    export: Export, now: int, rows: Sequence[InstanceRow], uncompared: Sequence[UncomparedRow]
) -> Iterator[str]:
    covers, month = export.grid.time, export.month
    if month.start < covers.start or covers.end < month.end:
        yield (
            f"the export covers only {format_time(covers.start)} to {format_time(covers.end)}, "
            f"so the rest of the month{' so far' * (now < month.end)} is not compared"
        )
    partly: list[InstanceRow | UncomparedRow] = [
        *uncompared,
        *(row for row in rows if row.uncompared_seconds),
    ]
    if partly:
        longest = max(partly, key=lambda row: row.uncompared_seconds)
        yield (
            f"{hours(sum(row.uncompared_seconds for row in partly))} hours of {counted(len(partly), 'instance')}, "
            f"such as {longest.instance_id}, are not compared: the cluster did not exist then, its record is "
            "incomplete, or the time was made free"
        )
    if unsized := [row for row in rows if row.state == "unbilled" and row.unbilled_vcpu_seconds is None]:
        yield (
            f"the size of {counted(len(unsized), 'unbilled instance')}, such as {unsized[0].instance_id}, is unknown, "
            "so it has no worth and cannot be recorded; `ledger amend --add-vcpus` bills it"
        )
    if rivals := export.owners.rivals:
        key = min(rivals)
        yield (
            f"another cluster's guest, witness or tag also claims {counted(len(rivals), 'instance')}, such as {key} "
            f"(cluster {rivals[key][0]}); check whose it is before you recover it"
        )
    if export.owners.foreign and not any(instance.tag for instance in export.bill.instances):
        yield "without a cluster's ID in the tag that --tag names, an instance that no witness saw is `foreign`"


def recorded_notes(recorded: Recorded) -> Iterator[str]:
    replaced = f", in place of {hours(recorded.replaced)} from before" if recorded.replaced else ""
    yield f"recorded {hours(recorded.stored)} vCPU-hours that are in no other episode{replaced}; `unbilled` lists them"
    if recorded.untouched:
        yield (
            f"{hours(recorded.untouched)} vCPU-hours that were recorded before stay open, "
            "since this export lacks their instances or hours"
        )


def render(result: Reconciliation, output_format: str, width: int | None) -> str:
    if output_format == "json":
        parts = {"instances": result.instances, "uncompared": result.uncompared, "notes": result.notes}
        return json_text(msgspec.to_builtins(parts))
    if output_format == "csv":
        return csv_text(InstanceRow.__struct_fields__, map(msgspec.structs.astuple, result.instances))
    return _table(result, width)


def _table(result: Reconciliation, width: int | None) -> str:
    """Lists only the instances that differ, since very many match."""
    counts = Counter(row.state for row in result.instances)
    summary = ", ".join(f"{counts[state]:,} {state.replace('_', ' ')}" for state in _ORDER)
    summary = f"Instances: {summary}" + (
        f", {len(result.uncompared):,} not compared" * bool(result.uncompared)
    )
    if not (shown := [row for row in result.instances if row.state in _ORDER[:2]]):
        return lines(f"{summary}.")
    priced = any(row.currency for row in shown)
    figures = ("Cloud hours", "Billed hours", "Unbilled vCPU-hours", "Worth")[: 3 + priced]

    def cells(row: InstanceRow) -> list[object]:
        unbilled = None if row.unbilled_vcpu_seconds is None else hours(row.unbilled_vcpu_seconds)
        worth = None if row.amount is None else f"{money(row.amount)} {row.currency}"
        lost = [unbilled, worth] if row.state == "unbilled" else ["", ""]
        amounts = [hours(row.cloud_seconds), hours(row.billed_seconds), *lost][: len(figures)]
        cluster = f"{row.namespace}/{row.name}"
        return [cluster, row.instance_id, row.instance_type or None, *amounts, row.state]

    unbilled = [(row.amount, row.currency) for row in shown if row.state == "unbilled" and row.currency]
    is_whole = len(unbilled) == counts["unbilled"]
    value = (
        f" What went unbilled is worth {'at least ' * (not is_whole)}{totals(unbilled)}." if unbilled else ""
    )
    text = table(("Cluster", "Instance", "Type", *figures, "State"), map(cells, shown), figures, width)
    return text + lines("", f"{summary}.{value}")
