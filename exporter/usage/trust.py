"""Keeps a figure that the join has refuted off the bill, and fills unknown time from imported samples."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from exporter.billing.parts import KARPENTER, NO_COUNT
from exporter.metering.states import (
    JOIN_GAIN,
    REPORTED,
    UNCLASSED_VCPU,
    Counted,
    Item,
    Missing,
    Provisioned,
    Refuted,
    State,
    UnbilledNode,
)
from exporter.model.machines import Machine
from exporter.model.spans import overlay, within
from exporter.usage.billed import BilledSpan

REFUTED_STATUS = "refuted status"


def apply_trust(spans: Sequence[BilledSpan], samples: Sequence[BilledSpan]) -> Iterator[BilledSpan]:
    """`spans` has no holes, and begins no later than the last join that refuted anything."""
    last_joined: State | None = None  # not looked into until it matters, which is rare
    refuted: set[Refuted] = set()
    for span in spans:
        if span.source == "measured":
            last_joined = span.state
            if span.basis == "recorded":
                yield span
                continue
        if last_joined:
            refuted, last_joined = {item for item, _ in last_joined.each(Refuted)}, None
        if span.source in ("pools_joined", "status"):
            span, refuted = _check_status(span, refuted)
        if span.basis == "unknown" and samples:
            found = [_from_sample(span, each, refuted) for each in within(samples, span.start, span.end)]
            yield from overlay([list(filter(None, found)), [span]])
        else:
            yield span


def _check_status(span: BilledSpan, refuted: set[Refuted]) -> tuple[BilledSpan, set[Refuted]]:
    """Take out the parts for which status still shows a refuted figure. Return what stays refuted, too."""
    state = span.state
    own, is_average = {item for item, _ in state.each(Refuted)}, state.seconds > 1
    if is_average:
        refuted = refuted | own  # It may hold seconds of the join too.
    if span.source == "pools_joined":
        refuted = {each for each in refuted if each.component in (KARPENTER, "")}
    stale = {each for each in refuted if each.component and _may_show(state, each)}
    reported = state.count_of(REPORTED)
    # While any part is stale, so is the total, whatever the other parts do.
    still = {each for each in refuted if not each.component and (is_average or each.vcpus == reported)}
    if stale and reported is not None:
        still.add(Refuted("", "", reported // state.seconds))
    still |= stale | own
    if not stale:
        return span, still
    parts = {(each.component, each.pool) for each in stale}
    kept = [
        (item, count) for item, count in state.counts if _part_of(item) not in parts and item != JOIN_GAIN
    ]
    missing = [(Missing(*part, REFUTED_STATUS), state.seconds) for part in sorted(parts)]
    return replace(span, state=state.with_counts([*kept, *missing]), basis="unknown"), still


def _may_show(state: State, refuted: Refuted) -> bool:
    """An average does not tell which figures it is made of, so any of them may be the refuted one."""
    by_status = [
        machine.size.vcpus * count
        for machine, count in state.each(Machine)
        if _part_of(machine) == (refuted.component, refuted.pool) and machine.counted_by != "frozen_status"
    ]
    return bool(by_status) and (state.seconds > 1 or sum(by_status) == refuted.vcpus)


def _part_of(item: Item) -> tuple[str, str] | None:
    return (item.machine_class.component, item.machine_class.pool) if isinstance(item, Machine) else None


def _counts_as_0(missing: Missing) -> bool:
    """Whether the gauge showed a number without this part, and not -1."""
    return missing.reason == NO_COUNT or (missing.component == KARPENTER and missing.reason != REFUTED_STATUS)


def _from_sample(span: BilledSpan, sample: BilledSpan, refuted: set[Refuted]) -> BilledSpan | None:
    """The sample as part of the span, unless it cannot be believed."""
    state, vcpus = span.state, sample.state.vcpu_count
    if any(_counts_as_0(item) for item, _ in state.each(Missing)) or Refuted("", "", vcpus) in refuted:
        return None
    known = [
        pair for pair in state.counts if isinstance(pair[0], Machine | UnbilledNode | Provisioned | Counted)
    ]
    rest = UNCLASSED_VCPU, max(vcpus * state.seconds - state.vcpu_count, 0)
    return replace(sample, state=state.with_counts([*known, rest]), account=span.account)
