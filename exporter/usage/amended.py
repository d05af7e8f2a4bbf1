"""What each kind of amendment does to a span."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from exporter.counting.parts import KARPENTER
from exporter.ledger.amendments import Amendment
from exporter.ledger.findings import CloudFinding
from exporter.metering.states import UNCLASSED_VCPU, Decision, Item, Missing, State, Summand, UnbilledNode
from exporter.model.machines import Machine, MachineClass, Size
from exporter.model.spans import repaint
from exporter.usage.billed import BilledSpan

_RELATIVE_KINDS = ("add_vcpus", "recover", "waive")


def apply_statements(spans: list[BilledSpan], amendments: Sequence[Amendment]) -> list[BilledSpan]:
    """Apply the amendments that state an account, a bill or an absence. Estimates come later, and may use them."""
    for amendment in amendments:
        # An ending is part of the lifetime, and is applied there.
        if amendment.kind not in _RELATIVE_KINDS and not amendment.ends_lifetime:
            spans = repaint(spans, amendment.start_at, amendment.until, partial(_apply_statement, amendment))
    return spans


def apply_changes(
    spans: list[BilledSpan],
    amendments: Sequence[Amendment],
    findings: Sequence[tuple[int, CloudFinding]] = (),
) -> list[BilledSpan]:
    """Apply findings and the amendments that change a figure, even an estimate: add_vcpus, recover and waive.

    Each finding comes with the number of the first amendment made after it. No earlier one may recover or waive it.
    """
    stated_bills = {amendment.id for amendment in amendments if amendment.kind == "vcpus"}
    changes = [(amendment.id, amendment) for amendment in amendments if amendment.kind in _RELATIVE_KINDS]
    steps: list[tuple[int, CloudFinding | Amendment]] = [*findings, *changes]
    for place, step in sorted(steps, key=lambda pair: pair[0]):
        later_statements = {number for number in stated_bills if number >= place}
        if isinstance(step, CloudFinding):
            spans = repaint(spans, step.start, step.end, partial(_apply_finding, step, later_statements))
        else:
            spans = repaint(spans, step.start_at, step.until, partial(_apply_change, step, later_statements))
    return spans


def _apply_finding(finding: CloudFinding, later_statements: set[int], span: BilledSpan) -> BilledSpan:
    """Add the finding's unbilled Node to the span, unless a whole bill stated since then may cover it already."""
    if span.basis != finding.basis or not later_statements.isdisjoint(span.amendments):
        return span
    return replace(
        span, state=span.state.with_counts([*span.state.counts, (finding.node, span.state.seconds)])
    )


def _apply_statement(amendment: Amendment, span: BilledSpan) -> BilledSpan:
    applied = (*span.amendments, amendment.id)
    if amendment.account is not None:
        return replace(span, account=amendment.account, amendments=applied)
    if amendment.kind == "ended":
        return replace(span, state=State(span.state.setting, ()), basis="absent", amendments=applied)
    state = _with_vcpus(span.state, amendment.vcpus or 0)
    return replace(span, state=state, basis="amended", amended=True, amendments=applied)


def _apply_change(amendment: Amendment, later_statements: set[int], span: BilledSpan) -> BilledSpan:
    state = span.state
    if span.basis == "absent" or (
        amendment.kind != "waive" and not later_statements.isdisjoint(span.amendments)
    ):
        return span
    if amendment.kind == "add_vcpus":
        state = _plus_vcpus(state, amendment.vcpus or 0)
    else:
        state = _decided(state, "recovered" if amendment.kind == "recover" else "waived")
    if state == span.state:
        return span
    amended = span.amended or amendment.kind != "waive"
    return replace(span, state=state, amended=amended, amendments=(*span.amendments, amendment.id))


def _with_vcpus(state: State, vcpus: int) -> State:
    """The state with exactly these vCPUs, which have no class. The other meters stay as recorded, or unknown."""
    stated = _vcpu_of(MachineClass()) if state.known and state.vcpu_count else UNCLASSED_VCPU
    kept = [
        (_without_vcpus(item), count)
        for item, count in state.counts
        if not isinstance(item, Missing | Summand) and (item != UNCLASSED_VCPU or vcpus)
    ]
    # The rise pays for an unknown pool first. With only the seed unknown, Karpenter's machines are unbilled.
    may_cover = all(item.component == KARPENTER for item, _ in state.each(Missing))
    raised_by = vcpus * state.seconds - state.vcpu_count if may_cover else 0
    return _settle_unbilled(state.with_counts([*kept, (stated, vcpus * state.seconds)]), raised_by)


def _plus_vcpus(state: State, vcpus: int) -> State:
    """Add vCPUs without a class, or take them away from the largest class first, never going below 0."""
    if vcpus > 0:
        added = _vcpu_of(MachineClass()), vcpus * state.seconds
        return _settle_unbilled(state.with_counts([*state.counts, added]), vcpus * state.seconds)
    by_class: Counter[MachineClass] = Counter()
    for machine, count in state.each(Machine):
        by_class[machine.machine_class] += machine.size.vcpus * count
    counts = [(_without_vcpus(item), count) for item, count in state.counts]
    to_take = -vcpus * state.seconds
    for machine_class, count in by_class.most_common():
        taken = min(count, to_take)
        to_take -= taken
        counts.append((_vcpu_of(machine_class), count - taken))
    return state.with_counts(counts)


def _decided(state: State, decision: Decision) -> State:
    def counts() -> Iterator[tuple[Item, int]]:
        for item, count in state.counts:
            if isinstance(item, UnbilledNode) and item.decision == "open":
                yield replace(item, decision=decision), count
                if decision == "recovered":
                    yield item.machine, count
            else:
                yield item, count

    return state.with_counts(counts())


def _settle_unbilled(state: State, raised_by: int) -> State:
    """Mark unbilled Nodes as recovered as far as a raised bill covers them, so that they are not billed twice.

    Like the counts, `raised_by` is a sum over the state's seconds.
    """
    counts: list[tuple[Item, int]] = []
    for item, count in state.counts:
        if not (raised_by > 0 and isinstance(item, UnbilledNode) and item.decision == "open") or not (
            vcpus := item.machine.size.vcpus
        ):
            counts.append((item, count))
            continue
        covered = min(vcpus * count, raised_by)
        raised_by -= covered
        whole, part = divmod(covered, vcpus)
        shares = [(_covered(item, vcpus), whole), (item, count - whole - bool(part))]
        if part:
            rest = replace(item.machine, size=item.machine.size._replace(vcpus=vcpus - part))
            shares += [(_covered(item, part), 1), (replace(item, machine=rest), 1)]
        counts += [share for share in shares if share[1]]
    return state.with_counts(counts)


def _covered(node: UnbilledNode, vcpus: int) -> UnbilledNode:
    return replace(node, machine=replace(node.machine, size=Size(vcpus, 0, 0), nodes=0), decision="recovered")


def _vcpu_of(machine_class: MachineClass) -> Machine:
    """One vCPU that adds nothing to any other meter."""
    return Machine(machine_class, Size(1, 0, 0), nodes=0)


def _without_vcpus(item: Item) -> Item:
    return replace(item, size=item.size._replace(vcpus=0)) if isinstance(item, Machine) else item
