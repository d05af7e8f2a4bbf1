"""Shares a span's billed vCPU-seconds among the machines that ran in it. What none of them explains is unnamed."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from exporter.metering.history import Stay
from exporter.metering.meters import traits_of
from exporter.metering.states import UnbilledNode
from exporter.model.witnesses import Sighting
from exporter.usage.billed import BilledSpan
from exporter.usage.presence import Presence


class MachineTime(Struct, gc=False):
    """One machine's time at one size."""

    key: str
    sighting: Sighting
    start: int
    end: int
    seconds: int = 0  # that the machine ran
    billed_seconds: int = 0
    vcpu_seconds: int = 0  # billed ones only
    forgiven: int = 0  # vCPU-seconds that an amendment took off the bill


class Attribution(NamedTuple):
    span: BilledSpan
    uses: Sequence[MachineTime]  # A machine has one for each of its stays.
    unnamed: int  # vCPU-seconds


def attribute(presence: Presence) -> Attribution:
    """Share out the span's bill: to recovered machines, then seen, then inferred, and pro rata within each."""
    span = presence.span
    seen, inferred = map(_uses, (presence.seen, presence.inferred))
    recovered = _recovered(span) if "recovered" in traits_of(span.state).decisions else []
    claims = [(use, node.machine.size.vcpus, seconds) for node, use, seconds in recovered]
    left = _share(span, span.vcpu_seconds, claims)
    for uses in (seen, inferred if span.quality != "incomplete" else ()):
        billed = (use for use in uses if use.sighting.standing == "billed")
        left = _share(span, left, [(use, use.sighting.vcpus or 0, use.seconds) for use in billed])
    uses = [*seen, *inferred]
    return Attribution(span, _with_recovered(uses, recovered, span) if recovered else uses, left)


def sighting_of(node: UnbilledNode) -> Sighting:
    of_class = node.machine.machine_class
    # An item that is no whole machine does not tell the machine's size.
    vcpus = node.machine.size.vcpus if node.machine.nodes else None
    return Sighting(
        node.provider_id,
        node.name,
        of_class.instance_type,
        vcpus,
        "unbilled",
        of_class.component,
        of_class.pool,
        "guest",
    )


def _uses(stays: Sequence[Stay]) -> list[MachineTime]:
    return [
        MachineTime(stay.key, stay.sighting, stay.start, stay.end, stay.end - stay.start)
        for stay in stays
        if stay.sighting.standing != "stopped"
    ]


def _share(span: BilledSpan, room: int, claims: Sequence[tuple[MachineTime, int, int]]) -> int:
    """Share `room` vCPU-seconds among claims of (use, vCPUs, seconds). Return the vCPU-seconds that are left."""
    wanted = sum(vcpus * seconds for _, vcpus, seconds in claims)
    left = room
    for use, vcpus, seconds in claims:
        use.billed_seconds = seconds if wanted <= room else seconds * room // wanted
        use.vcpu_seconds = vcpus * use.billed_seconds
        use.forgiven = vcpus * seconds - use.vcpu_seconds if span.amended else 0
        left -= use.vcpu_seconds
    return left


def _recovered(span: BilledSpan) -> list[tuple[UnbilledNode, MachineTime, int]]:
    """The span's recovered Nodes, with their seconds. The state names them, so no machine history is needed."""
    return [
        (item, MachineTime(sighting.key, sighting, span.start, span.end), seconds)
        for item, seconds in span.state.item_seconds(span.start, span.end)
        if type(item) is UnbilledNode and item.decision == "recovered" and seconds
        if (sighting := sighting_of(item)).key
    ]


def _with_recovered(
    uses: list[MachineTime], recovered: Sequence[tuple[UnbilledNode, MachineTime, int]], span: BilledSpan
) -> list[MachineTime]:
    """Merge recovered Nodes into `uses`. A machine billed as a smaller one gains vCPU-seconds, but no seconds."""
    hosts = {use.key: use for use in uses}
    ran, billed = Counter[str](), Counter[str]()
    for use in uses:
        ran[use.key] += use.seconds
        billed[use.key] += use.billed_seconds
    for node, added, _ in sorted(recovered, key=lambda recovery: not recovery[0].machine.nodes):
        key = added.key
        if key not in hosts:
            hosts[key] = MachineTime(key, added.sighting, span.start, span.end)
            uses.append(hosts[key])
        host, seconds = hosts[key], added.billed_seconds
        total = min(billed[key] + seconds if node.machine.nodes else max(billed[key], seconds), span.seconds)
        host.billed_seconds += total - billed[key]
        host.seconds += max(total - ran[key], 0)
        host.vcpu_seconds += added.vcpu_seconds
        host.forgiven += added.forgiven
        billed[key], ran[key] = total, max(total, ran[key])
    return uses
