"""Keeps a figure that the join has refuted off the bill, and fills unknown time from imported samples."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from fractions import Fraction

from msgspec.structs import replace

from exporter.counting.parts import KARPENTER, NO_AUTONODE_STATUS, NO_COUNT, NO_POOL_STATUS, NODEPOOLS
from exporter.metering.states import (
    ANY_FIGURE,
    JOIN_GAIN,
    NO_KARPENTER_STATUS,
    REPORTED,
    UNCLASSED_VCPU,
    Counted,
    Missing,
    Provisioned,
    Refuted,
    State,
    Unbacked,
    UnbilledNode,
)
from exporter.model.machines import WITNESSED, Machine
from exporter.model.spans import START, overlay, within
from exporter.usage.best_records import NOT_RESTORED
from exporter.usage.billed import BilledSpan
from exporter.usage.gaps import like, part_of

REFUTED_STATUS = "refuted status"
FALLEN_STATUS = "status fell while the guest was away"
_ALSO_WRONG_IN_SAMPLES = (NO_COUNT, NO_POOL_STATUS, FALLEN_STATUS, NOT_RESTORED.reason)
DOUBTED_SAMPLE = Missing("", "", "the imported sample is not believed")
_NO_KARPENTER_FIGURE = Missing(KARPENTER, "", NO_AUTONODE_STATUS)


def apply_trust(
    spans: Sequence[BilledSpan], samples: Sequence[BilledSpan], recorded: Sequence[BilledSpan]
) -> Iterator[BilledSpan]:
    """Mark time with doubtful status as unknown, and fill unknown time from `samples`.

    `spans` must have no holes, and begin no later than the last join that refuted anything.
    """
    known = [span for span in recorded if span.basis != "unknown"] if samples else []
    joined = [span for span in known if span.basis == "recorded"]
    # A gap may stand in for a HostedCluster that was not recorded.
    recorded = [span for span in recorded if span.source] if samples else []
    last_joined: State | None = None  # examined only when needed, which is rare
    refuted: set[Refuted] = set()
    counts: dict[str, Fraction] = {}  # of each pool's machines, as last believed
    for span in spans:
        if span.source == "measured":
            last_joined = span.state
            if span.basis == "recorded":
                yield span
                continue
        if last_joined:
            refuted = {item for item, _ in last_joined.each(Refuted)}
            counts, last_joined = _pool_counts(last_joined), None
        if span.source in ("pools_joined", "status"):
            span, refuted = _check_status(span, refuted)
            span = _check_fall(span, counts)
        if span.basis == "unknown" and samples:
            sides = [_sides(some, span) for some in (joined, known)]
            around = [span] if span.source else _sides(recorded, span)
            found = (
                _from_sample(span, sample, refuted, sides, around)
                for sample in within(samples, span.start, span.end)
            )
            yield from overlay([list(found), [span]])
        else:
            yield span


def _check_status(span: BilledSpan, refuted: set[Refuted]) -> tuple[BilledSpan, set[Refuted]]:
    """Mark the parts for which status still shows a refuted figure as missing. Also return what stays refuted."""
    state = span.state
    own, is_average = {item for item, _ in state.each(Refuted)}, state.seconds > 1
    if is_average:
        refuted = refuted | own  # An average may hold seconds of the join too.
    if span.source == "pools_joined":
        refuted = {figure for figure in refuted if figure.component in (KARPENTER, "")}
    stale = {figure for figure in refuted if figure.component and _may_show(state, figure)}
    reported = state.count_of(REPORTED)
    # While any part is stale, so is the total, whatever the other parts do.
    still = {
        figure
        for figure in refuted
        if not figure.component and (is_average or figure.vcpus in (reported, ANY_FIGURE))
    }
    if stale and reported is not None:
        still.add(Refuted("", "", reported // state.seconds))
    still |= stale | own
    if not stale:
        return span, still
    parts = {(figure.component, figure.pool) for figure in stale}
    kept = [
        (item, count)
        for item, count in state.counts
        if not (isinstance(item, Machine) and part_of(item) in parts) and item != JOIN_GAIN
    ]
    missing = [(Missing(*part, REFUTED_STATUS), state.seconds) for part in sorted(parts)]
    return replace(span, state=state.with_counts([*kept, *missing]), basis="unknown"), still


def _check_fall(span: BilledSpan, counts: dict[str, Fraction]) -> BilledSpan:
    """Mark a pool as missing if its status fell while its spec did not. Update `counts` for the other pools."""
    state = span.state
    own = _pool_counts(state)
    unbacked = (item.pool for item, _ in state.each(Unbacked))
    fallen = sorted(pool for pool in unbacked if pool in own and own[pool] < counts.get(pool, 0))
    counts.update({pool: count for pool, count in own.items() if pool not in fallen})
    if not fallen:
        return span
    missing = [(Missing(NODEPOOLS, pool, FALLEN_STATUS), state.seconds) for pool in fallen]
    return replace(span, state=state.with_counts([*state.counts, *missing]), basis="unknown")


def _pool_counts(state: State) -> dict[str, Fraction]:
    counts: dict[str, Fraction] = {}
    for machine, count in state.each(Machine):
        if pool := machine.machine_class.pool:
            counts[pool] = counts.get(pool, 0) + Fraction((machine.nodes or 0) * count, state.seconds)
    return counts


def _may_show(state: State, refuted: Refuted) -> bool:
    """Whether status may still show the refuted figure. An average may hide any figure, so it always may."""
    by_status = [
        machine.size.vcpus * count
        for machine, count in state.each(Machine)
        if part_of(machine) == (refuted.component, refuted.pool)
        and machine.counted_by not in ("frozen_status", *WITNESSED)
    ]
    return bool(by_status) and (state.seconds > 1 or refuted.vcpus in (sum(by_status), ANY_FIGURE))


def _sides(spans: Sequence[BilledSpan], gap: BilledSpan) -> Sequence[BilledSpan]:
    after = bisect_left(spans, gap.end, key=START)
    return spans[max(after - 1, 0) : after + 1]


def _lacks_karpenter(state: State) -> bool:
    """Whether the operator's gauge showed a number without Karpenter's part, and not -1."""
    missing = (item for item, _ in state.each(Missing) if item.reason != REFUTED_STATUS)
    return bool(state.count_of(NO_KARPENTER_STATUS)) or any(item.component == KARPENTER for item in missing)


def _from_sample(
    gap: BilledSpan,
    sample: BilledSpan,
    refuted: set[Refuted],
    sides: Sequence[Sequence[BilledSpan]],
    around: Sequence[BilledSpan],
) -> BilledSpan:
    """What to bill for the part of a gap that an imported sample covers.

    `sides` has the nearest joins and the nearest known bills, and `around` the nearest records of any kind.
    """
    state, vcpus = gap.state, sample.state.vcpu_count
    lacks_karpenter = bool(around) and all(_lacks_karpenter(span.state) for span in around)
    is_wrong = sample.basis == "unknown" or any(
        item.reason in _ALSO_WRONG_IN_SAMPLES for item, _ in state.each(Missing)
    )
    is_refuted = not refuted.isdisjoint([Refuted("", "", vcpus), Refuted("", "", ANY_FIGURE)])
    # Status cannot vouch for a figure that the join has refuted.
    witnesses = sides[:1] if is_refuted else sides
    for before, after in (pair for pair in witnesses if len(pair) == 2 and not is_wrong):
        is_steady = (
            before.uid == after.uid and before.state.vcpus == vcpus == after.state.vcpus >= state.vcpus
        )
        # A sample that has Karpenter's machines in it is not the operator's.
        has_karpenter = any(
            count and machine.machine_class.component == KARPENTER
            for machine, count in before.state.each(Machine)
        )
        if is_steady and (has_karpenter or not lacks_karpenter):
            return replace(sample, state=like(before.state, state), account=gap.account)

    known = [
        pair for pair in state.counts if isinstance(pair[0], Machine | UnbilledNode | Provisioned | Counted)
    ]
    with_rest = state.with_counts(
        [*known, (UNCLASSED_VCPU, max(vcpus * state.seconds - state.vcpu_count, 0))]
    )
    if lacks_karpenter and not is_wrong:
        doubts = [(item, state.seconds) for item in (_NO_KARPENTER_FIGURE, DOUBTED_SAMPLE)]
        state = with_rest.with_counts([*with_rest.counts, *doubts])
    elif is_wrong or is_refuted:
        state = state.with_counts([*state.counts, (DOUBTED_SAMPLE, state.seconds)])
    else:
        return replace(sample, state=with_rest, account=gap.account)
    return replace(gap, start=sample.start, end=sample.end, state=state)
