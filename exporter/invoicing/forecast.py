"""The rest of the running month, if every cluster stays as it is."""

from collections.abc import Iterator

from attrs import evolve

from exporter.ledger.amendments import in_force
from exporter.metering.meters import PROVISIONED
from exporter.metering.states import Missing
from exporter.model.accounts import Accounts
from exporter.model.machines import Machine
from exporter.model.spans import FOREVER
from exporter.rating.prices import Prices
from exporter.usage.amended import apply_statements
from exporter.usage.billed import Basis, BilledSpan
from exporter.usage.gaps import provisioned_like
from exporter.usage.records import Records
from exporter.usage.timeline import Timeline, Window


def month_timelines(
    records: Records, window: Window, prices: Prices | None, accounts: Accounts, *, forecast: bool = False
) -> Iterator[Timeline]:
    """The timeline of each cluster of the accounts, fit to be cut wherever one of its rates changes."""
    for life in records.lives_in(window, records.clusters_of(accounts)):
        cuts = prices.rate_changes(records.accounts_of([life.id])) if prices else ()
        timeline = records.timeline(life, window, cuts)
        yield _continued(timeline, records, window) if forecast and life.end == FOREVER else timeline


def _continued(timeline: Timeline, records: Records, window: Window) -> Timeline:
    # A cluster's last record may lie in the month before, just after midnight or when its exporter is down.
    last_second = evolve(window, start=timeline.recorded_until - 1, end=timeline.recorded_until)
    spans = timeline.spans or records.timeline(timeline.life, last_second).spans
    if not spans:
        return timeline
    start = max(spans[-1].end, window.start)
    recent = [span for span in reversed(spans) if span.end >= spans[-1].end - window.max_gap]
    last = next((span for span in recent if span.basis != "unknown"), spans[-1])
    counts = [pair for pair in last.state.counts if isinstance(pair[0], Machine | Missing)]
    for meter in PROVISIONED:
        # Just after a start of the exporter, the latest record has no volumes yet.
        known = next((span.state for span in recent if meter.is_known_in(span.state)), None)
        counts += provisioned_like(known, meter, last.state.seconds) if known else ()
    state = last.state.with_counts(counts)
    basis: Basis = "unknown" if last.basis == "unknown" else "bridged"
    rest = [BilledSpan(start, window.end, state, spans[-1].account, basis)]
    rest = apply_statements(rest, in_force(records.amendments[timeline.life.id]))
    return evolve(timeline, spans=[*timeline.spans, *(span for span in rest if span.basis != "absent")])
