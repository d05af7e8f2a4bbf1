"""Decides which cluster owns each instance of a cloud's bill."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from attrs import frozen

from exporter.ledger.findings import CloudFinding
from exporter.ledger.machine_days import read_pages
from exporter.model.cloud_bill import CloudBill, CloudInstance
from exporter.model.spans import Span, uncovered, union, within
from exporter.model.witnesses import Sighting
from exporter.progress import tracked
from exporter.usage.records import Records


class _Evidence(IntEnum):
    """Why a cluster may own an instance, the strongest reason first."""

    DECIDED = auto()  # What was recovered from one cluster must not be charged to another.
    FIRM_AND_BILLED = auto()
    FIRM = auto()
    TAG = auto()
    RECORDED = auto()  # so that a run without the tag does not withdraw what one with it found
    GUEST = auto()


class _Claim(NamedTuple):
    evidence: _Evidence
    since: int  # A tenant can copy an ID only after its owner has shown it.
    cluster_id: str


@frozen
class Owners:
    instances: Mapping[str, Sequence[CloudInstance]]  # by cluster
    foreign: Sequence[CloudInstance]
    in_bill: frozenset[str]
    sightings: Mapping[tuple[str, str], Sighting]  # the best, by cluster and instance
    rivals: Mapping[str, Sequence[str]]  # by instance, the other clusters that had it too


def is_on_aws(sighting: Sighting) -> bool:
    return sighting.provider_id.lower().startswith("aws:")


def owners_of(records: Records, month: Span, bill: CloudBill) -> Owners:
    in_bill = frozenset(instance.instance_id for instance in bill.instances)
    claims: defaultdict[str, dict[str, _Claim]] = defaultdict(dict)
    sightings: dict[tuple[str, str], Sighting] = {}
    for cluster_id in tracked(records.objects, "Reading machines"):
        for key, claim, sighting in _claims(records, cluster_id, month):
            if key in in_bill and claim <= claims[key].setdefault(cluster_id, claim):
                claims[key][cluster_id] = claim
            known = sightings.get((cluster_id, key))
            if key in in_bill and sighting and (not known or known.standing != "billed"):
                sightings[cluster_id, key] = sighting
    owned, foreign, rivals = defaultdict[str, list[CloudInstance]](list), [], {}
    for instance in bill.instances:
        candidates = list(claims.get(instance.instance_id, {}).values())
        if instance.tag in records.objects:
            candidates.append(_Claim(_Evidence.TAG, 0, instance.tag))
        if not candidates:
            foreign.append(instance)
            continue
        owner = min(candidates).cluster_id
        owned[owner].append(instance)
        claimants = {claim.cluster_id for claim in candidates if claim.evidence != _Evidence.RECORDED}
        if others := claimants - {owner}:
            rivals[instance.instance_id] = sorted(others)
    return Owners(dict(owned), foreign, in_bill, sightings, rivals)


def _claims(records: Records, cluster_id: str, month: Span) -> Iterator[tuple[str, _Claim, Sighting | None]]:
    uids = [held.uid for held in records.objects[cluster_id]]
    for _, page in read_pages(records.connection, cluster_id, uids, month.start, month.end):
        for at, sighting, is_there in page.marks:
            if is_there and is_on_aws(sighting):
                firm = _Evidence.FIRM_AND_BILLED if sighting.standing == "billed" else _Evidence.FIRM
                evidence = _Evidence.GUEST if sighting.witness == "guest" else firm
                yield sighting.key, _Claim(evidence, at, cluster_id), sighting
    for finding in records.findings(cluster_id):
        if finding.overlaps(month.start, month.end):
            evidence = (
                _Evidence.DECIDED if decided_parts(records, cluster_id, finding) else _Evidence.RECORDED
            )
            yield finding.instance_id, _Claim(evidence, finding.start, cluster_id), None


def decided_parts(records: Records, cluster_id: str, finding: CloudFinding) -> list[Span]:
    """The finding's time that was later recovered, waived or paid by added vCPUs, less any with a stated bill."""
    first = finding.first_later(records.amendments.get(cluster_id, ()))
    later = [amendment for amendment in records.in_force(cluster_id) if amendment.id >= first]
    stated = union(Span(made.start_at, made.until) for made in later if made.kind == "vcpus")
    decided = union(
        Span(amendment.start_at, amendment.until)
        for amendment in later
        if amendment.kind in ("recover", "waive")
        or (amendment.kind == "add_vcpus" and (amendment.vcpus or 0) > 0)
    )
    return without(within(decided, finding.start, finding.end), stated)


def without(spans: Sequence[Span], others: Sequence[Span]) -> list[Span]:
    return [Span(*part) for span in spans for part in uncovered(others, span.start, span.end)]
