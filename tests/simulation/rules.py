"""What docs/ledger.md says is billed for each instant. This shares no code with the exporter."""

from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import NamedTuple

from tests.simulation.history import JOIN, SLOT, STATUS, VIEWS
from tests.simulation.world import HOUR, KARPENTER, Cluster, spot_vcpus_of, vcpus_of

MAX_GAP = 6 * HOUR


class Bill(NamedTuple):
    vcpus: int = 0
    spot: int | None = 0  # how many of them are priced as spot; None where the model does not tell


@dataclass(slots=True)
class Due:
    """A span in which nothing changes."""

    start: int
    end: int
    cluster: Cluster | None = field(repr=False)  # as it was recorded, or else as it was
    view: str | None  # the best that reached the ledger
    is_empty: bool  # like a HostedCluster that is restored before its pools and guest
    quality: str = "incomplete"  # or "absent"
    bill: Bill = field(default_factory=Bill)
    shown: Bill | None = field(default=None, repr=False)  # by a record that has all parts
    size: Bill | None = field(default=None, repr=False)  # as evidence for a gap beside it
    unbilled: frozenset = field(default=frozenset(), repr=False)  # Nodes
    unbilled_vcpus: int = 0
    amended: bool = False
    account: str | None = None  # if an amendment gives it
    shows_refuted: bool = False  # status does
    averaged: bool = False  # it may be stored as part of an average
    certain: bool = True  # False where an average leaves the rules more than one answer
    rule: str | None = None  # a rare one that gave the bill


def dues(history, edges, is_alive):
    """`is_alive` says when the ledger takes the cluster to exist, which is checked on its own."""
    found = [Due(start, end, *_billed_record(history, start)) for start, end in pairwise(edges)]
    _apply_samples(found, _apply_records(found, history))
    statements = list(history.statements.values())
    absent = {due.start for _, due in _stated(statements, found, "ended")}
    for due in found:
        # A stated absence is told from the rest of a gap only once the gap has been judged.
        if not is_alive(due.start) and not (due.start in absent and history.truth.at(due.start)):
            due.quality, due.bill = "absent", Bill()
        due.size = due.bill
    gaps = list(_gaps(found, lambda due: due.quality == "incomplete"))
    for _, due in _stated(statements, found, "ended"):
        due.quality, due.bill, due.size, due.unbilled = "absent", Bill(), Bill(), frozenset()
    for statement, due in _stated(statements, found, "vcpus"):
        due.unbilled_vcpus -= min(max(statement.value - due.bill.vcpus, 0), due.unbilled_vcpus)
        due.quality, due.bill, due.amended = "observed", Bill(statement.value), True
        if statement.value:  # Time that was made free says nothing of its size.
            due.size = due.bill
    # What amendments leave of a short gap keeps its estimate. What they leave of a long one is a gap of its own.
    _bridge(gaps)
    pieces = _gaps(found, lambda due: due.quality == "incomplete")
    _bridge([piece for piece in pieces if not (_is_free(piece[0]) or _is_free(piece[2]))])
    _bridge_unbilled(found)
    for statement, due in _stated(statements, found, "add_vcpus"):
        due.unbilled_vcpus -= min(max(statement.value, 0), due.unbilled_vcpus)
        spot = due.bill.spot if statement.value > 0 else None
        due.bill, due.amended = Bill(max(due.bill.vcpus + statement.value, 0), spot), True
    for _, due in _stated(statements, found, "recover"):
        if due.unbilled_vcpus:
            spot = None if due.bill.spot is None else due.bill.spot + spot_vcpus_of(due.unbilled)
            due.bill, due.unbilled_vcpus, due.amended = (
                Bill(due.bill.vcpus + due.unbilled_vcpus, spot),
                0,
                True,
            )
    for statement, due in _stated(statements, found, "account"):
        due.account = statement.value
    return found


def _stated(statements, found, kind):
    for statement in (each for each in statements if each.kind == kind and each.end):
        for due in found:
            if statement.start <= due.start < statement.end and due.quality != "absent":
                yield statement, due


def _billed_record(history, moment):
    """The HostedCluster that is billed, the view of it, and whether it is empty."""
    truth, records = history.truth.at(moment), history.records(moment)
    if not records or (truth and truth.companion and truth.uid not in (each.uid for each, _ in records)):
        return truth, None, False
    first_created = min(each.created_at for each in history.sighted.values())

    def is_empty(cluster, view):
        if cluster.created_at == first_created or sum(filter(None, _parts(cluster, view).values())):
            return False
        return view == STATUS or not (cluster.pools or (view == JOIN and not cluster.unbilled()))

    def rank(record):
        cluster, view = record
        lacks_part = None in _parts(cluster, view).values()
        return (
            cluster.paused or is_empty(*record),
            cluster.created_at,
            is_empty(*record),
            lacks_part,
            VIEWS.index(view),
        )

    best = min(records, key=rank)
    return *best, is_empty(*best)


def _joined_parts(cluster, view):
    """Karpenter's status is not used for a cluster that is being deleted."""
    pools = {pool.name for pool in cluster.pools if view != STATUS}
    return pools | {KARPENTER} if view == JOIN or cluster.deleting_at is not None else pools


def _parts(cluster, view):
    true = cluster.true_parts() | ({} if view == JOIN else {KARPENTER: 0})
    return cluster.status_parts() | {part: true[part] for part in _joined_parts(cluster, view)}


def _bill(cluster, view, parts):
    """Karpenter's status has no classes."""
    spot = sum(parts.get(pool.name, 0) for pool in cluster.pools if pool.capacity_type == "spot")
    return Bill(sum(filter(None, parts.values())), spot + spot_vcpus_of(cluster.claimed) * (view == JOIN))


def _apply_records(found, history):
    """Return the unknown spans that have a sample, each with that and with whether the join has refuted it."""
    busy, flapping = history.busy_slots(), history.flapping_slots()
    refuted, refuted_gauge, blurred, samples = {}, None, False, []
    for due in found:
        cluster, slot = due.cluster, due.start // SLOT
        due.averaged = slot in busy
        may_be_empty, due.is_empty = due.is_empty and due.averaged, due.is_empty and not due.averaged
        if due.view:
            status, parts = cluster.status_parts(), _parts(cluster, due.view)
            by_status = parts.keys() - _joined_parts(cluster, due.view)
            stale = {part for part in by_status if refuted.get(part, -1) == status[part]}
            refuted = {part: status[part] for part in parts if part in stale or parts[part] != status[part]}
            shown, gauge = _bill(cluster, due.view, parts), cluster.gauge()
            is_as_before = gauge == refuted_gauge and due.view != JOIN
            refuted_gauge = gauge if stale or shown.vcpus != gauge or is_as_before else None
            due.bill = _bill(cluster, due.view, {part: parts[part] for part in parts.keys() - stale})
            due.shown = None if parts[KARPENTER] is None or due.is_empty else shown
            due.shows_refuted = bool(stale)
            if due.is_empty:
                due.rule = "restored clusters that are empty"
            elif due.view == JOIN:
                due.quality, due.unbilled = "observed", cluster.unbilled()
                due.unbilled_vcpus = vcpus_of(due.unbilled)
            elif due.shown and not stale:
                due.quality = "estimated"
            blurred = due.averaged or (blurred and due.view != JOIN)
        due.certain = slot not in flapping and not may_be_empty and (due.view == JOIN or not blurred)
        if due.quality == "incomplete" and not due.is_empty and (sampled := history.sampled(due.start)):
            sample = max(each.gauge() for each in sampled)
            samples.append((due, sample, sample == refuted_gauge))
    return samples


def _apply_samples(found, samples):
    recorded = [due for due in found if due.view]
    whole = [due for due in recorded if due.shown]
    joined = [due for due in whole if due.view == JOIN]
    for due, sample, is_refuted in samples:
        around = [due] if due.view else _sides(recorded, due)
        lacks_karpenter = around and all(map(_lacks_karpenter, around))
        # Only the join can speak for a figure that it has refuted.
        witnesses = [_sides(some, due) for some in (joined, whole)[: 1 if is_refuted else 2]]
        confirming = [
            pair[0].shown
            for pair in witnesses
            if len(pair) == 2
            and pair[0].cluster.uid == pair[1].cluster.uid
            and pair[0].shown.vcpus == sample == pair[1].shown.vcpus >= due.bill.vcpus
            and (not lacks_karpenter or _parts(pair[0].cluster, pair[0].view)[KARPENTER])
        ]
        if confirming:
            due.quality, due.bill, due.rule = "estimated", confirming[0], "samples with classes"
        elif lacks_karpenter:
            due.bill, due.rule = (
                due.bill._replace(vcpus=max(due.bill.vcpus, sample)),
                "samples without Karpenter",
            )
        elif not is_refuted:
            due.quality, due.bill = "estimated", due.bill._replace(vcpus=max(due.bill.vcpus, sample))
        if any(side.averaged for sides in (around, *witnesses) for side in sides):
            due.bill = due.bill._replace(spot=None)
            due.certain &= not (is_refuted or any(map(_lacks_karpenter, around)))


def _sides(some, due):
    after = bisect_left(some, due.end, key=lambda each: each.start)
    return some[max(after - 1, 0) : after + 1]


def _lacks_karpenter(due):
    return due.cluster.status is None


def _is_free(due):
    return due.amended and not due.bill.vcpus


def _bridge(gaps):
    for before, gap, after in gaps:
        is_certain = all(due.certain for due in (before, *gap, after))
        is_short = gap[-1].end - gap[0].start <= MAX_GAP
        rest = [due for due in gap if due.quality == "incomplete"]
        for due in rest:
            due.certain = is_certain and not (is_short and (before.averaged or after.averaged))
            if is_short:
                lower = min(before.size, after.size, key=lambda bill: bill.vcpus)
                due.quality, due.bill = "estimated", max(lower, due.bill, key=lambda bill: bill.vcpus)
                due.rule = "short gaps with an amendment" if len(rest) < len(gap) else due.rule


def _bridge_unbilled(found):
    for before, gap, after in _gaps(found, lambda due: due.quality not in ("absent", "observed")):
        if gap[-1].end - gap[0].start <= MAX_GAP:
            is_plain = all(due.certain and not (due.averaged or due.amended) for due in (before, after))
            for due in gap:
                due.unbilled = before.unbilled & after.unbilled
                due.unbilled_vcpus = vcpus_of(due.unbilled)
                due.certain &= is_plain or not (
                    before.unbilled or after.unbilled or before.averaged or after.averaged
                )


def _gaps(found, belongs):
    """Each unbroken span with its two neighbours. A run begins and ends outside any."""
    groups = [(inside, list(group)) for inside, group in groupby(found, belongs)]
    for (_, before), (inside, gap), (_, after) in zip(groups, groups[1:], groups[2:], strict=False):
        if inside:
            yield before[-1], gap, after[0]
