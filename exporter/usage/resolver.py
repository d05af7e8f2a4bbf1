"""Gives each instant of a cluster's life one state, one quality and one account."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import combinations, pairwise

from attrs import frozen
from msgspec.structs import replace

from exporter.ledger.amendments import Amendment
from exporter.ledger.tracks import Track
from exporter.metering.meters import OF_MACHINES, PROVISIONED
from exporter.metering.observations import IMPORTED_UID, SOURCES
from exporter.metering.states import UNRECORDED, Refuted, Setting, State
from exporter.model.spans import FOREVER, START, Span, overlay, repaint, uncovered, union, within
from exporter.usage.amended import apply_changes, apply_statements
from exporter.usage.billed import BASIS_OF_SOURCE, BilledSpan, Window
from exporter.usage.gaps import bridge_provisioned, bridge_unbilled, bridge_unknown, mark_estimated
from exporter.usage.life import Life
from exporter.usage.records import Records
from exporter.usage.trust import apply_trust

_TrackSpans = Sequence[tuple[Track, Sequence[BilledSpan]]]


@frozen
class Resolved:
    spans: Sequence[BilledSpan]  # without the time in which the cluster did not exist
    joined: Sequence[Span]  # intervals of the join, each of which ends the influence of all before it

    def depends_on(self, window: Window) -> Span:
        """Only a fact about this time can change a window's spans."""
        since, until = window.reach
        before = bisect_left(self.joined, since, key=START)
        return Span(min(self.joined[before - 1].end - 1, since) if before else -FOREVER, until)


def resolve(records: Records, life: Life, window: Window) -> Resolved:
    """It reads only the intervals around the window, and gives the same spans however time is cut into windows."""
    since, until = window.reach
    amendments = [each for each in records.in_force(life.id) if each.start_at < until and each.until > since]
    tracks = _read(records, life.id, since, until)
    # Whether status still shows a refuted figure depends on all that it has shown since.
    if (refuted_at := _last_refutation(tracks, since)) is not None:
        since = refuted_at
        tracks = _read(records, life.id, since, until)
    records.spend(sum(len(spans) for _, spans in tracks) + len(amendments))

    start, end = max(life.start, window.reach[0]), min(life.end, until, records.now)
    observed = [(track, spans) for track, spans in tracks if track.uid != IMPORTED_UID]
    recorded = overlay(spans for _, spans in observed)
    samples = overlay(spans for track, spans in tracks if track.uid == IMPORTED_UID and track.key.known)

    spans = _without_holes(recorded, min(since, start), end, life)
    spans = within(list(apply_trust(spans, samples)), start, end)
    spans = apply_statements(spans, amendments)
    for hole in uncovered(life.existences, start, end):
        spans = repaint(spans, *hole, _absent)
    _estimate(spans, window.max_gap, starts_with_life=start == life.start, ends_with_life=end == life.end)
    spans = within(apply_changes(spans, amendments), window.start, window.end)
    spans = _with_marks(spans, life, observed, recorded, amendments)
    joined = [span for span in recorded if span.basis == "recorded"] if len(life.holders) == 1 else []
    return Resolved([span for span in spans if span.basis != "absent"], joined)


def _read(records: Records, cluster_id: str, since: int, until: int) -> _TrackSpans:
    """The best track first, whichever replica wrote it first."""

    def rank(track: Track) -> tuple[bool, bool, int, int]:
        return track.key.paused, not track.key.known, track.key.object_id, SOURCES.index(track.key.source)

    found = []
    for track in sorted(records.tracks_of(cluster_id), key=rank):
        source, uid = track.key.source, track.uid or None
        basis = BASIS_OF_SOURCE[source] if track.key.known else "unknown"
        spans = [
            BilledSpan(span.start, span.end, span.state, span.state.setting.account, basis, source, uid)
            for span in records.reader.intervals(track, since, until)
        ]
        found.append((track, spans))
    return found


def _last_refutation(tracks: _TrackSpans, moment: int) -> int | None:
    """A second of the last join before `moment`, if that ended earlier and refuted a figure."""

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
    return None


def _without_holes(recorded: Sequence[BilledSpan], start: int, end: int, life: Life) -> list[BilledSpan]:
    earlier = within(recorded, -FOREVER, start)
    last = earlier[-1] if earlier else None
    spans: list[BilledSpan] = []
    for span in within(recorded, start, end):
        if span.start > start:
            spans += _hole(start, span.start, last, life)
        spans.append(span)
        start, last = span.end, span
    return spans + _hole(start, end, last, life)


def _hole(start: int, end: int, last: BilledSpan | None, life: Life) -> list[BilledSpan]:
    """Time with no record is unknown. It keeps the setting before it, until the ID is created again."""
    since, before = (last.end, last.state.setting) if last else (-FOREVER, Setting(life.first_account))
    # A HostedCluster that takes the ID over may be another customer's.
    settings = {since: before} | {at: Setting(account) for at, account in life.creations if at >= since}
    spans = [
        BilledSpan(at, until, State(settings[at], ((UNRECORDED, 1),)), settings[at].account, "unknown")
        for at, until in pairwise([*settings, FOREVER])
    ]
    return within(spans, start, end)


def _absent(span: BilledSpan) -> BilledSpan:
    return BilledSpan(span.start, span.end, State(span.state.setting, ()), span.account, "absent")


def _estimate(spans: list[BilledSpan], max_gap: int, *, starts_with_life: bool, ends_with_life: bool) -> None:
    bridge_unknown(spans, max_gap, ends_with_life=ends_with_life)
    for meter in PROVISIONED:
        bridge_provisioned(
            spans, meter, max_gap, starts_with_life=starts_with_life, ends_with_life=ends_with_life
        )
    for meter in OF_MACHINES:
        mark_estimated(spans, meter, max_gap, ends_with_life=ends_with_life)
    bridge_unbilled(spans, max_gap)


def _with_marks(
    spans: list[BilledSpan],
    life: Life,
    observed: _TrackSpans,
    recorded: Sequence[BilledSpan],
    amendments: Sequence[Amendment],
) -> list[BilledSpan]:
    for existence in life.existences:
        if existence.meter_end < existence.end:
            spans = repaint(spans, existence.meter_end, existence.end, partial(replace, deleting=True))
    for shared in _held_twice(observed):
        # An amendment that states the bill settles it.
        spans = repaint(spans, shared.start, shared.end, lambda s: replace(s, contested=s.basis != "amended"))
    for amendment in amendments:
        if amendment.kind != "waive" and not amendment.ends_life:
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


def _held_twice(observed: _TrackSpans) -> list[Span]:
    """When two unpaused objects were recorded at once."""
    by_object: defaultdict[int, list[Span]] = defaultdict(list)
    for track, spans in observed:
        if not track.key.paused:
            by_object[track.key.object_id] += spans
    pairs = combinations(map(union, by_object.values()), 2) if len(by_object) > 1 else ()
    return union(span for one, other in pairs for time in other for span in within(one, time.start, time.end))
