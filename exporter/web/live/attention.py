"""The rows of the fleet's page, and why each needs attention."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from attrs import field, frozen

from exporter.counting.findings import Finding
from exporter.fleet.billed import BilledCluster
from exporter.fleet.fleet import Fleet
from exporter.model.clusters import HostedCluster, NodePool
from exporter.web.wording import UNKNOWN, ShownFigure


class Concern(NamedTuple):
    key: str
    title: str
    tone: str
    meaning: str
    kinds: tuple[str, ...]  # of the findings that raise it


# The gravest comes first. The last takes every kind of finding that is named nowhere else.
CONCERNS = (
    Concern(
        "no_bill",
        "Uncomputable",
        "bad",
        "Its bill cannot be computed, it has no cluster ID, or it is a pool without a cluster.",
        ("uncomputable", "no_id", "no_cluster"),
    ),
    Concern(
        "unbilled",
        "Unbilled",
        "bad",
        "Machines run that nobody is billed for.",
        ("unbilled", "machine_without_node"),
    ),
    Concern(
        "contradiction",
        "Contradiction",
        "warn",
        "The guest says something of a machine that cannot be true.",
        ("contradiction",),
    ),
    Concern(
        "unchecked",
        "Not checked",
        "warn",
        "A witness cannot be read, so its bill could not be compared with all that runs.",
        (
            "cloud_trouble",
            "witness_lost",
            "guest_trouble",
            "guest_unknown",
            "being_tried",
            "claims_unknown",
            "no_seed",
            "no_count",
        ),
    ),
    Concern("overbilled", "Overbilled", "warn", "More is billed than runs.", ("overbilled",)),
    Concern("duplicate_id", "Duplicate ID", "warn", "Another HostedCluster has its ID.", ("duplicate_id",)),
    Concern("stale", "Stale status", "warn", "Its status disagrees with its NodeClaims.", ("stale_status",)),
    Concern("other", "Other", "warn", "Any other finding, such as a size that differs from the spec.", ()),
)
# These findings are part of a healthy cluster's lifetime, or follow from the options.
_HARMLESS = ("transitional", "guests_off")
_RANKS = {kind: rank for rank, concern in enumerate(CONCERNS) for kind in concern.kinds}


def _rank(finding: Finding) -> int:
    return len(CONCERNS) if finding.kind in _HARMLESS else _RANKS.get(finding.kind, len(CONCERNS) - 1)


def _gravest_first(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=_rank)


@frozen
class FleetRow:
    """A HostedCluster, or a NodePool that has none."""

    subject: HostedCluster | NodePool
    findings: list[Finding] = field(converter=_gravest_first)
    billed: ShownFigure = UNKNOWN
    running: ShownFigure = UNKNOWN
    unbilled: ShownFigure = UNKNOWN
    has_page: bool = False
    source: BilledCluster | None = None
    concerns: list[Concern] = field(init=False)

    @concerns.default
    def _concerns(self) -> list[Concern]:
        return [CONCERNS[rank] for rank in sorted(set(map(_rank, self.findings))) if rank < len(CONCERNS)]

    @property
    def is_cluster(self) -> bool:
        return isinstance(self.subject, HostedCluster)

    @property
    def name(self) -> tuple[str, str]:
        return self.subject.namespace, self.subject.name

    @property
    def urgency(self) -> tuple[int, int]:
        """A sort key, the most urgent first: by the gravest concern, and then by the vCPUs at stake in it."""
        if not self.concerns:
            return len(CONCERNS), 0
        rank = _rank(self.findings[0])
        return rank, -sum(abs(finding.vcpus or 0) for finding in self.findings if _rank(finding) == rank)

    @property
    def text(self) -> str:
        subject = self.subject
        more = (
            f"{subject.id} {subject.account}" if isinstance(subject, HostedCluster) else subject.cluster_name
        )
        return f"{subject.namespace}/{subject.name} {subject.platform} {more}"

    @staticmethod
    def tone_of(finding: Finding) -> str:
        return "quiet" if finding.kind in _HARMLESS else CONCERNS[_rank(finding)].tone


BEING_TRIED = Finding(
    "being_tried",
    "its guest is being tried for the first time, and it has no bill until that ends",
    next_step="Wait a moment.",
)
NO_ID = Finding(
    "no_id",
    "it has no spec.clusterID, and is not billed until it has one",
    next_step="A new cluster gets its ID within moments. If this lasts, check the HyperShift operator.",
)
_GUESTS_OFF = Finding(
    "guests_off",
    "its guest is not read, so its bill is not compared with its Nodes",
    next_step="To compare, leave out --no-guests.",
)
_GUEST_UNKNOWN = Finding(
    "guest_unknown",
    "the guest's Nodes or NodeClaims are not known, or are out of date",
    next_step="Check that the guest's API server answers. A dump must hold the guest's Nodes and NodeClaims.",
)


def entries(fleet: Fleet) -> Iterator[FleetRow]:
    """A row for each HostedCluster, and for each NodePool that has none. The caller may pause between them."""
    if not fleet.listed:
        return
    unseen = {cluster.key: cluster for cluster in fleet.own_clusters()}
    for billed in fleet.billed(time.monotonic()):
        unseen.pop(billed.cluster.key, None)
        yield entry_of(fleet, billed)
    yield from (FleetRow(cluster, [BEING_TRIED], has_page=True) for cluster in unseen.values())
    yield from (FleetRow(cluster, [NO_ID]) for cluster in fleet.without_id())
    for pool in fleet.roster.pools_without_cluster():
        message = f"this NodePool is not billed: its HostedCluster {pool.cluster_name} does not exist"
        next_step = "Delete the NodePool, and look for machines left in the cloud account."
        yield FleetRow(pool, [Finding("no_cluster", message, next_step=next_step)])


def entry_of(fleet: Fleet, billed: BilledCluster) -> FleetRow:
    bill, findings = billed.bill, billed.findings(time.time())
    if not bill.claims_known and not any(
        finding.kind in ("guest_trouble", "claims_unknown") for finding in findings
    ):
        findings.append(_GUEST_UNKNOWN if fleet.settings.read_guests else _GUESTS_OFF)
    is_whole = all(part.vcpus is not None for part in bill.parts)
    return FleetRow(
        billed.cluster,
        findings,
        billed=UNKNOWN if bill.error else ShownFigure.of(bill.vcpus, whole=is_whole),
        running=ShownFigure(bill.live_vcpus),
        unbilled=ShownFigure.of(bill.unbilled_vcpus, whole=bill.checked),
        has_page=True,
        source=billed,
    )
