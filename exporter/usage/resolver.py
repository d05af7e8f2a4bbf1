"""Gives each instant of a cluster's lifetime one state, one quality and one account."""

from collections.abc import Sequence
from functools import partial

from attrs import frozen
from msgspec.structs import replace

from exporter.ledger.amendments import Amendment
from exporter.metering.meters import OF_MACHINES, PROVISIONED
from exporter.metering.observations import IMPORTED_UID
from exporter.metering.states import Refuted, State, Unbacked
from exporter.model.spans import FOREVER, Span, overlay, repaint, uncovered, union, within
from exporter.usage.amended import apply_changes, apply_statements
from exporter.usage.best_records import TrackSpans, best_records, rank, without_holes
from exporter.usage.billed import BASIS_OF_SOURCE, BilledSpan, Window
from exporter.usage.gaps import bridge_provisioned, bridge_unbilled, bridge_unknown, mark_estimated
from exporter.usage.lifetime import Lifetime
from exporter.usage.records import Records
from exporter.usage.trust import apply_trust


@frozen
class Resolved:
    spans: Sequence[BilledSpan]  # without the time in which the cluster did not exist
    joined: Sequence[Span]  # intervals of the join; no fact has an effect across one
    samples: Sequence[Span]
    unseen: Sequence[Span]  # from a HostedCluster's creation to its first record, which decides the account

    def depends_on(self, window: Window) -> Span:
        """The time in which a new fact can change the window's spans."""
        since, until = window.reach
        if within(self.samples, since, until):  # Samples are judged by the records around their gap.
            after = within(self.joined, until, FOREVER)
            until = after[0].start + 1 if after else FOREVER
        until = max([until, *(span.end + 1 for span in self.unseen if span.start < until)])
        before = within(self.joined, -FOREVER, since)
        return Span(before[-1].end - 1 if before else -FOREVER, until)


def resolve(records: Records, lifetime: Lifetime, window: Window) -> Resolved:
    """Resolve the window from the intervals around it. The result is the same however time is cut into windows."""
    since, until = window.reach
    amendments = [
        amendment
        for amendment in map(lifetime.bounded, records.in_force(lifetime.id))
        if amendment.start_at < until and amendment.until > since
    ]
    tracks = _read(records, lifetime, since, until)
    if (doubted_at := _first_doubt(tracks, lifetime, since)) < since:
        since = doubted_at
        tracks = _read(records, lifetime, since, until)
    recorded, contested = best_records(tracks, lifetime)
    # Where several HostedClusters held the ID, the last join of all may be of one that is not billed.
    while len(lifetime.holders) > 1 and _lacks_last_join(tracks, recorded, since, window.reach[0]):
        since -= until - since
        tracks = _read(records, lifetime, since, until)
        recorded, contested = best_records(tracks, lifetime)
    records.spend(sum(len(spans) for _, spans in tracks) + len(amendments))

    samples = overlay(spans for track, spans in tracks if track.uid == IMPORTED_UID)
    start = max(lifetime.start, window.reach[0])
    end = min(max(lifetime.end, lifetime.recorded[-1].end), until, records.now)
    spans = without_holes(recorded, min(since, start), end, lifetime)
    spans = within(list(apply_trust(spans, samples, recorded)), start, end)

    stated = _within_lifetime(apply_statements(spans, amendments), lifetime.existences)
    if amendments or lifetime.recorded != lifetime.existences:
        stated = _with_estimates_of(stated, _unamended(spans, lifetime, amendments, window.max_gap))
    spans = _estimated(stated, lifetime.existences, window.max_gap)
    findings = [
        (finding.first_later(records.amendments.get(lifetime.id, ())), finding)
        for finding in records.findings(lifetime.id)
        if finding.overlaps(window.start, window.end)
    ]
    records.spend(len(findings))
    spans = within(apply_changes(spans, amendments, findings), window.start, window.end)
    spans = _with_marks(spans, lifetime, contested, recorded, amendments)
    joined = [span for span in recorded if span.basis == "recorded"] if len(lifetime.holders) == 1 else []
    spans = [span for span in spans if span.basis != "absent"]
    return Resolved(spans, joined, samples, _before_first_records(tracks, lifetime))


def _before_first_records(tracks: TrackSpans, lifetime: Lifetime) -> list[Span]:
    """The span from each HostedCluster's creation to its first record, if several held the ID."""
    return [
        Span(
            held.created_at,
            min(
                (spans[0].start for track, spans in tracks if spans and track.uid == held.uid),
                default=FOREVER,
            ),
        )
        for held in (lifetime.holders if len(lifetime.holders) > 1 else ())
    ]


def _read(records: Records, lifetime: Lifetime, since: int, until: int) -> TrackSpans:
    found = []
    # Only a clock that ran ahead can have recorded a HostedCluster after it went.
    ends = {held.uid: held.last_seen_at for held in lifetime.holders if held.gone_at is not None}
    for track in sorted(records.tracks_of(lifetime.id), key=rank):
        source, uid = track.key.source, track.uid or None
        basis = BASIS_OF_SOURCE[source] if track.key.known else "unknown"
        spans = [
            BilledSpan(span.start, span.end, span.state, span.state.setting.account, basis, source, uid)
            for span in records.reader.intervals(track, since, until)
        ]
        found.append((track, within(spans, -FOREVER, ends.get(track.uid, FOREVER))))
    return found


def _lacks_last_join(tracks: TrackSpans, recorded: Sequence[BilledSpan], since: int, moment: int) -> bool:
    """Whether the last billed join up to `moment` may lie before what was read."""
    return not any(span.source == "measured" for span in within(recorded, since, moment + 1)) and any(
        spans[0].start < since for track, spans in tracks if spans and track.key.source == "measured"
    )


def _first_doubt(tracks: TrackSpans, lifetime: Lifetime, moment: int) -> int:
    """The time to read from: a second of the last join if status is in doubt at `moment`, and else `moment`.

    Whether status has fallen, or still shows a refuted figure, depends on all that it has shown since the last join.
    """

    def last(source: str) -> BilledSpan | None:
        ends = (
            within(spans, -FOREVER, moment + 1)[-1:] for track, spans in tracks if track.key.source == source
        )
        return max((span for found in ends for span in found), key=lambda span: span.end, default=None)

    joined, partly_joined = last("measured"), last("pools_joined")
    if joined and partly_joined and partly_joined.end <= joined.end:
        partly_joined = None
    for span in (joined, partly_joined):
        if span and span.end <= moment and span.state.each(Refuted):
            return span.end - 1
    by_status = (span for track, spans in tracks if track.key.source == "status" for span in spans)
    if any(span.end > moment and span.state.each(Unbacked) for span in by_status):
        last_join = partly_joined or joined
        return min(last_join.end - 1 if last_join else lifetime.start, moment)
    return moment


def _unamended(
    spans: list[BilledSpan], lifetime: Lifetime, amendments: Sequence[Amendment], max_gap: int
) -> list[BilledSpan]:
    """Estimate the gaps as if no amendment lay inside them. Time that was made free is not used as a neighbour."""
    beside = [amendment for amendment in amendments if amendment.vcpus or amendment.kind == "ended"]
    stated = apply_statements(spans, beside)
    lived = union([*lifetime.recorded, *lifetime.existences])
    gaps = [span for span in spans if span.basis == "unknown"]
    return _estimated(_within_lifetime(overlay([gaps, stated]), lived), lived, max_gap)


def _with_estimates_of(spans: Sequence[BilledSpan], estimated: Sequence[BilledSpan]) -> list[BilledSpan]:
    """Fill unknown spans from `estimated`, so that what an amendment leaves of a short gap keeps its estimate."""
    kept = [
        replace(part, account=span.account, amendments=span.amendments)
        for span in spans
        if span.basis == "unknown"
        for part in within(estimated, span.start, span.end)
        if part.basis == "bridged"
    ]
    return overlay([kept, spans])


def _within_lifetime(spans: list[BilledSpan], lived: Sequence[Span]) -> list[BilledSpan]:
    spans = within(spans, -FOREVER, lived[-1].end)
    for hole in uncovered(lived, spans[0].start, spans[-1].end) if spans else ():
        spans = repaint(spans, *hole, _absent)
    return spans


def _absent(span: BilledSpan) -> BilledSpan:
    return BilledSpan(span.start, span.end, State(span.state.setting, ()), span.account, "absent")


def _estimated(spans: list[BilledSpan], lived: Sequence[Span], max_gap: int) -> list[BilledSpan]:
    if not spans:
        return spans
    from_creation, until_gone = spans[0].start == lived[0].start, spans[-1].end == lived[-1].end
    bridge_unknown(spans, max_gap, until_gone=until_gone)
    for meter in PROVISIONED:
        bridge_provisioned(spans, meter, max_gap, from_creation=from_creation, until_gone=until_gone)
    for meter in OF_MACHINES:
        mark_estimated(spans, meter, max_gap, until_gone=until_gone)
    bridge_unbilled(spans, max_gap)
    return spans


def _with_marks(
    spans: list[BilledSpan],
    lifetime: Lifetime,
    contested: Sequence[Span],
    recorded: Sequence[BilledSpan],
    amendments: Sequence[Amendment],
) -> list[BilledSpan]:
    for existence in lifetime.existences:
        if existence.meter_end < existence.end:
            spans = repaint(spans, existence.meter_end, existence.end, partial(replace, deleting=True))
    for shared in contested:
        # An amendment that states the bill settles it.
        spans = repaint(
            spans, shared.start, shared.end, lambda span: replace(span, contested=span.basis != "amended")
        )
    for amendment in amendments:
        if amendment.kind != "waive" and not amendment.ends_lifetime:
            later = within(recorded, max(amendment.start_at, amendment.made_at), amendment.until)
            for record in later:
                spans = repaint(spans, record.start, record.end, partial(_overriding, amendment, record))
    return spans


def _overriding(amendment: Amendment, record: BilledSpan, billed: BilledSpan) -> BilledSpan:
    if amendment.account is not None:
        differs = record.account != billed.account == amendment.account
    else:
        differs = billed.basis == "absent" or billed.state.vcpus != record.state.vcpus
    applies = differs and amendment.id in billed.amendments
    return replace(billed, overrides=(*billed.overrides, amendment.id)) if applies else billed
