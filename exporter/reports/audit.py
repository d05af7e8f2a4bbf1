"""The fleet's bills and findings, in each format."""

from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

import attrs

from exporter.counting.bill import Bill
from exporter.fleet.billed import BilledCluster
from exporter.model.clusters import HostedCluster
from exporter.model.witnesses import Witness
from exporter.reports.text import lines, table

CSV_COLUMNS = (
    *("id", "namespace", "name", "platform", "vcpus", "reported_vcpus", "live_vcpus", "unbilled_vcpus"),
    *("findings", "checked", "next_step", "witnesses"),
)
_FIGURES = ("BILLED", "REPORTED", "RUNNING", "UNBILLED")


class _Checks(TypedDict, total=False):
    reported_vcpus: int
    live_vcpus: int | None
    unbilled_vcpus: int | None
    checked: bool
    witnesses: list[Witness]  # only the witnesses that could be read
    error: str | None
    parts: list[dict[str, Any]]
    findings: list[dict[str, Any]]


class AuditedCluster(_Checks):
    """A cluster's bill and its checks. Null is unknown. A customer gets only the required keys."""

    id: str
    namespace: str
    name: str
    platform: str
    vcpus: int


class Audit(TypedDict):
    clusters: Sequence[AuditedCluster]
    clusters_without_id: list[dict[str, str]]


def document(clusters: Sequence[AuditedCluster], without_id: Sequence[HostedCluster]) -> Audit:
    waiting = [{"namespace": cluster.namespace, "name": cluster.name} for cluster in without_id]
    return {"clusters": clusters, "clusters_without_id": waiting}


def bill_document(cluster: HostedCluster, bill: Bill) -> AuditedCluster:
    """What a customer sees: the bill, and nothing of how it was checked."""
    return {
        "id": cluster.id,
        "namespace": cluster.namespace,
        "name": cluster.name,
        "platform": cluster.platform,
        "vcpus": bill.vcpus,
    }


def cluster_document(billed: BilledCluster, now: float) -> AuditedCluster:
    bill = billed.bill
    return {
        **bill_document(billed.cluster, bill),
        "reported_vcpus": bill.reported_vcpus,
        "live_vcpus": bill.live_vcpus,
        "unbilled_vcpus": bill.unbilled_vcpus,
        "checked": bill.checked,
        "witnesses": list(bill.witnesses),
        "error": bill.error,
        "parts": [part.document() for part in bill.parts],
        "findings": [attrs.asdict(finding) for finding in billed.findings(now)],
    }


def csv_row(cluster: AuditedCluster) -> list[object]:
    findings = cluster.get("findings", ())
    cells = {
        **cluster,
        "findings": " | ".join(f"{finding['kind']}: {finding['message']}" for finding in findings),
        "checked": str(cluster.get("checked", "")).lower(),
        "witnesses": " ".join(cluster.get("witnesses", ())),
        "next_step": " | ".join(finding["next_step"] for finding in findings),
    }
    return [cells.get(column) for column in CSV_COLUMNS]


def as_table(
    clusters: Sequence[BilledCluster], without_id: Sequence[HostedCluster], now: float, width: int | None
) -> str:
    if not clusters:
        return lines("No hosted cluster has an ID yet." if without_id else "No hosted clusters.")
    rows, below = [], []
    for billed in clusters:
        name, bill = billed.cluster.full_name, billed.bill
        figures = bill.vcpus, bill.reported_vcpus, bill.live_vcpus, bill.shown_unbilled()
        rows.append((name, billed.cluster.platform, *figures, ", ".join(bill.witnesses) or "none"))
        if findings := billed.findings(now):
            below += ["", name]
        for finding in findings:
            amount = f" ({finding.vcpus} vCPUs)" if finding.vcpus else ""
            below.append(f"  {finding.kind.replace('_', ' ')}{amount}: {finding.message}")
            below.append(f"    next: {finding.next_step}")
    text = table(("CLUSTER", "PLATFORM", *_FIGURES, "WITNESSES"), rows, _FIGURES, width)
    return text + lines(
        *below, "", *summary([billed.bill for billed in clusters]), *unread_witnesses(clusters)
    )


def summary(bills: Sequence[Bill]) -> Iterator[str]:
    yield (
        f"Clusters: {len(bills)}. Billed vCPUs: {sum(bill.vcpus for bill in bills if not bill.error)}. "
        f"Unbilled vCPUs found: {sum(bill.unbilled_vcpus or 0 for bill in bills)}. "
        f"Uncomputable bills (-1): {sum(bool(bill.error) for bill in bills)}."
    )
    if unchecked := sum(not bill.claims_known for bill in bills):
        yield f"Not checked in full, for want of their Nodes or NodeClaims (?): {unchecked}."


def unread_witnesses(clusters: Sequence[BilledCluster]) -> Iterator[str]:
    for witness, what in (("machines", "their Machines, which could not be read"), ("cloud", "EC2")):
        if unread := sum(
            witness in billed.asked and witness not in billed.bill.witnesses for billed in clusters
        ):
            yield f"Not checked against {what}: {unread}."
