"""The fleet's bills and findings, as JSON and CSV."""

from collections.abc import Sequence
from typing import Any, TypedDict

import attrs

from exporter.fleet.billed import BilledCluster
from exporter.model.clusters import HostedCluster

CSV_COLUMNS = (
    *("id", "namespace", "name", "platform", "vcpus", "reported_vcpus", "live_vcpus", "unbilled_vcpus"),
    *("findings", "checked", "next_step"),
)


class AuditedCluster(TypedDict):
    """Null is unknown."""

    id: str
    namespace: str
    name: str
    platform: str
    vcpus: int
    reported_vcpus: int
    live_vcpus: int | None
    unbilled_vcpus: int | None
    checked: bool
    error: str | None
    parts: list[dict[str, Any]]
    findings: list[dict[str, Any]]


class Audit(TypedDict):
    clusters: Sequence[AuditedCluster]
    clusters_without_id: list[dict[str, str]]


def document(clusters: Sequence[AuditedCluster], without_id: Sequence[HostedCluster]) -> Audit:
    waiting = [{"namespace": cluster.namespace, "name": cluster.name} for cluster in without_id]
    return {"clusters": clusters, "clusters_without_id": waiting}


def cluster_document(billed: BilledCluster, now: float) -> AuditedCluster:
    cluster, bill = billed.cluster, billed.bill
    return {
        "id": cluster.id,
        "namespace": cluster.namespace,
        "name": cluster.name,
        "platform": cluster.platform,
        "vcpus": bill.vcpus,
        "reported_vcpus": bill.reported_vcpus,
        "live_vcpus": bill.live_vcpus,
        "unbilled_vcpus": bill.unbilled_vcpus,
        "checked": bill.checked,
        "error": bill.error,
        "parts": [part.document() for part in bill.parts],
        "findings": [attrs.asdict(finding) for finding in billed.findings(now)],
    }


def csv_row(cluster: AuditedCluster) -> list[object]:
    findings = cluster["findings"]
    cells = {
        **cluster,
        "findings": " | ".join(f"{finding['kind']}: {finding['message']}" for finding in findings),
        "checked": str(cluster["checked"]).lower(),
        "next_step": " | ".join(finding["next_step"] for finding in findings),
    }
    return [cells[column] for column in CSV_COLUMNS]
