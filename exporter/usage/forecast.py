"""The rest of the running month, if a cluster stays as it is."""

from attrs import evolve
from msgspec.structs import replace

from exporter.metering.meters import PROVISIONED
from exporter.metering.states import Missing
from exporter.model.machines import Machine
from exporter.usage.amended import apply_statements
from exporter.usage.billed import Basis, BilledSpan, Window
from exporter.usage.gaps import provisioned_like
from exporter.usage.lifetime import Lifetime
from exporter.usage.records import Records
from exporter.usage.resolver import resolve


def rest_of_month(records: Records, lifetime: Lifetime, window: Window) -> list[BilledSpan]:
    # A cluster's last record may lie in the month before, just after midnight or when its exporter is down.
    end = min(records.recorded_until(lifetime), records.now)
    recent = resolve(records, lifetime, Window(end - 1, end, 0)).spans
    is_known = recent and recent[0].basis != "unknown"
    if not (is_known and all(meter.is_known_in(recent[0].state) for meter in PROVISIONED)):
        longer = evolve(window, start=end - window.max_gap - 1, end=end)
        recent = resolve(records, lifetime, longer).spans[::-1]
    if not recent:
        return []
    last = next((span for span in recent if span.basis != "unknown"), recent[0])
    counts = [pair for pair in last.state.counts if isinstance(pair[0], Machine | Missing)]
    for meter in PROVISIONED:
        # Just after a start of the exporter, the latest record has no volumes yet.
        known = next((span.state for span in recent if meter.is_known_in(span.state)), None)
        counts += provisioned_like(known, meter, last.state.seconds) if known else ()
    basis: Basis = "unknown" if last.basis == "unknown" else "bridged"
    rest = BilledSpan(
        max(end, window.start), window.end, last.state.with_counts(counts), recent[0].account, basis
    )
    rest = replace(rest, deleting=recent[0].deleting, estimated_meters=last.estimated_meters)
    return [
        span for span in apply_statements([rest], records.in_force(lifetime.id)) if span.basis != "absent"
    ]
