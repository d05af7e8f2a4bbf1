"""What docs/ledger.md says is billed for each instant. This shares no code with the exporter."""

from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from tests.simulation.history import JOIN, NODES, SLOT
from tests.simulation.world import HOUR, KARPENTER, Cluster, vcpus_of

MAX_GAP = 6 * HOUR


@dataclass(slots=True)
class Due:
    """A span in which nothing changes."""

    start: int
    end: int
    cluster: Cluster | None = field(repr=False)
    view: str | None  # the best that reached the ledger
    quality: str = "incomplete"  # or "absent"
    vcpus: int = 0
    size: int = 0  # as evidence for a gap beside it. Being made free does not change it
    unbilled: frozenset = field(default=frozenset(), repr=False)  # Nodes
    unbilled_vcpus: int = 0
    amended: bool = False
    account: str | None = None  # if an amendment gives it
    shows_refuted: bool = False  # status does
    averaged: bool = False  # it may be stored as part of an average
    certain: bool = True  # False where an average leaves the rules more than one answer


def dues(history, edges, is_alive):
    """`is_alive` says when the ledger takes the cluster to exist, which is checked on its own."""
    found = [
        Due(start, end, history.truth.at(start), history.best_view(start)) for start, end in pairwise(edges)
    ]
    _apply_sources(found, history)
    for due in found:
        if not is_alive(due.start):
            due.quality, due.vcpus = "absent", 0
    statements = list(history.statements.values())
    for due in found:
        due.size = due.vcpus
    gaps = list(_gaps(found, lambda due: due.quality == "incomplete"))
    for statement, due in _stated(statements, found, "vcpus"):
        due.unbilled_vcpus -= min(max(statement.value - due.vcpus, 0), due.unbilled_vcpus)
        due.quality, due.vcpus, due.amended = "observed", statement.value, True
        due.size = statement.value or due.size
    # What amendments leave of a short gap keeps its estimate. What they leave of a long one is a gap of its own.
    _bridge(gaps)
    pieces = _gaps(found, lambda due: due.quality == "incomplete")
    _bridge([piece for piece in pieces if not (_is_free(piece[0]) or _is_free(piece[2]))])
    _bridge_unbilled(found)
    for statement, due in _stated(statements, found, "add_vcpus"):
        due.unbilled_vcpus -= min(max(statement.value, 0), due.unbilled_vcpus)
        due.vcpus, due.amended = max(due.vcpus + statement.value, 0), True
    for _, due in _stated(statements, found, "recover"):
        if due.unbilled_vcpus:
            due.vcpus, due.unbilled_vcpus, due.amended = due.vcpus + due.unbilled_vcpus, 0, True
    for statement, due in _stated(statements, found, "account"):
        due.account = statement.value
    return found


def _stated(statements, found, kind):
    for statement in (each for each in statements if each.kind == kind):
        for due in found:
            if statement.start <= due.start < statement.end and due.quality != "absent":
                yield statement, due


def _apply_sources(found, history):
    busy, flapping = history.busy_slots(), history.flapping_slots()
    refuted, refuted_gauge, blurred, samples = {}, None, False, []
    for due in found:
        cluster, slot = due.cluster, due.start // SLOT
        due.averaged = slot in busy
        if due.view:
            status, true = cluster.status_parts(), cluster.true_parts()
            joined = {part for part in true if due.view == JOIN or (due.view == NODES and part != KARPENTER)}
            parts = {part: true[part] if part in joined else status[part] for part in true}
            if cluster.deleting_at is not None and KARPENTER not in joined:
                parts[KARPENTER] = 0
                joined.add(KARPENTER)
            stale = {part for part in parts.keys() - joined if refuted.get(part, -1) == status[part]}
            refuted = {part: status[part] for part in parts if part in stale or parts[part] != status[part]}
            total, gauge = sum(vcpus or 0 for vcpus in parts.values()), cluster.gauge()
            is_as_before = gauge == refuted_gauge and due.view != JOIN
            refuted_gauge = gauge if stale or total != gauge or is_as_before else None
            lacks_karpenter = parts[KARPENTER] is None
            due.vcpus = sum(vcpus or 0 for part, vcpus in parts.items() if part not in stale)
            due.shows_refuted = bool(stale)
            if due.view == JOIN:
                due.quality, due.unbilled = "observed", cluster.unbilled()
                due.unbilled_vcpus = vcpus_of(due.unbilled)
            elif not (stale or lacks_karpenter):
                due.quality = "estimated"
            blurred = due.averaged or (blurred and due.view != JOIN)
        due.certain = slot not in flapping and (due.view == JOIN or not blurred)
        if due.quality == "incomplete" and (scraped := history.last_scrape(due.start)):
            samples.append((due, scraped.gauge(), refuted_gauge))
    recorded = [due for due in found if due.view]
    joined = [due for due in recorded if due.view == JOIN]
    for due, sample, refuted_gauge in samples:
        around, joins = [due] if due.view else _sides(recorded, due), _sides(joined, due)
        due.certain &= not any(side.averaged and side.cluster.status is None for side in around)
        lacks_karpenter = around and all(_lacks_karpenter(side) for side in around)
        is_confirmed = (
            len(joins) == 2
            and joins[0].cluster.uid == joins[1].cluster.uid
            and joins[0].vcpus == sample == joins[1].vcpus >= due.vcpus
            and (joins[0].cluster.claimed or not lacks_karpenter)
        )
        if is_confirmed or not (lacks_karpenter or sample == refuted_gauge):
            due.quality, due.vcpus = "estimated", max(due.vcpus, sample)
        elif lacks_karpenter:
            due.vcpus = max(due.vcpus, sample)


def _sides(some, due):
    after = bisect_left(some, due.end, key=lambda each: each.start)
    return some[max(after - 1, 0) : after + 1]


def _lacks_karpenter(due):
    return due.cluster.status is None and (due.view == JOIN or due.cluster.deleting_at is None)


def _is_free(due):
    return due.amended and not due.vcpus


def _bridge(gaps):
    for before, gap, after in gaps:
        is_certain = all(due.certain for due in (before, *gap, after))
        is_short = gap[-1].end - gap[0].start <= MAX_GAP
        for due in (due for due in gap if not due.amended):
            due.certain = is_certain and not (is_short and (before.averaged or after.averaged))
            if is_short:
                due.quality, due.vcpus = "estimated", max(due.vcpus, min(before.size, after.size))


def _bridge_unbilled(found):
    for before, gap, after in _gaps(
        found, lambda due: due.view != JOIN and due.quality not in ("absent", "observed")
    ):
        if gap[-1].end - gap[0].start <= MAX_GAP:
            is_plain = all(due.certain and not (due.averaged or due.amended) for due in (before, after))
            for due in gap:
                due.unbilled_vcpus = vcpus_of(before.unbilled & after.unbilled)
                due.certain &= is_plain or not (
                    before.unbilled or after.unbilled or before.averaged or after.averaged
                )


def _gaps(found, belongs):
    """Each unbroken span with its two neighbours. A run begins and ends outside any."""
    groups = [(inside, list(group)) for inside, group in groupby(found, belongs)]
    for (_, before), (inside, gap), (_, after) in zip(groups, groups[1:], groups[2:], strict=False):
        if inside:
            yield before[-1], gap, after[0]
