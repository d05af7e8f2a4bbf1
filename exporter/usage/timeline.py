"""Gives each instant of a cluster's life one state, one quality and one account."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, pairwise

from attrs import frozen

from exporter.ledger.amendments import Amendment
from exporter.ledger.tracks import Track
from exporter.metering.meters import PROVISIONED
from exporter.metering.observations import IMPORTED_UID, SOURCES
from exporter.metering.states import UNRECORDED, Setting, State
from exporter.model.spans import FOREVER, HOUR, Span, overlay, repaint, uncovered, union, within
from exporter.usage.amended import apply_changes, apply_statements
from exporter.usage.billed import BilledSpan
from exporter.usage.gaps import bridge_provisioned, bridge_unbilled, bridge_unknown
from exporter.usage.life import Life
from exporter.usage.trust import apply_trust

DEFAULT_MAX_GAP = 6 * HOUR
RULES = 2  # a closed month keeps the version that it was closed under

TrackSpans = Sequence[tuple[Track, Sequence[BilledSpan]]]


@frozen
class Window:
    """The time to account for, and the rules to do it by."""

    start: int
    end: int
    max_gap: int
    now: int
    is_running: bool  # its month has not ended, so a living cluster counts only up to its last record
    # If the month was closed under rules 1, this is when the last such month was closed.
    format_1_until: int | None = None
    is_settled_before: bool = False  # no unknown span can cross an edge that has settled time beyond it
    is_settled_after: bool = False

    @property
    def reach(self) -> tuple[int, int]:
        """Wide enough to tell whether an unknown span that crosses an edge is within `max_gap`."""
        before, after = (
            1 if each else self.max_gap + 1 for each in (self.is_settled_before, self.is_settled_after)
        )
        return self.start - before, self.end + after


@frozen
class Timeline:
    life: Life
    spans: Sequence[BilledSpan]
    contested: Sequence[Span]  # when two unpaused HostedClusters held the ID
    overridden: Sequence[tuple[Amendment, Span]]  # time that was recorded after an amendment of it was made
    recorded_until: int


def resolve(
    life: Life, tracks: TrackSpans, amendments: Sequence[Amendment], window: Window, since: int
) -> Timeline:
    """The tracks hold their intervals from `since`, which is not after the window's reach, and the one before."""
    stated = [each.end_at or 0 for each in amendments if each.kind in ("vcpus", "ended")]
    recorded_until = max([life.start, *(track.recorded_until for track, _ in tracks), *stated])
    start = max(life.start, window.reach[0])
    end = min(life.end, window.reach[1], window.now)
    if window.is_running and life.end == FOREVER:
        end = min(end, recorded_until)

    observed = sorted(
        (pair for pair in tracks if pair[0].uid != IMPORTED_UID), key=lambda pair: _rank(pair[0])
    )
    imported = sorted(
        (pair for pair in tracks if pair[0].uid == IMPORTED_UID), key=lambda pair: _rank(pair[0])
    )
    recorded = overlay(spans for _, spans in observed)
    samples = overlay(spans for track, spans in imported if track.known)

    spans = _without_holes(recorded, min(since, start), end, life)
    spans = within(list(apply_trust(spans, samples, old_rules=window.format_1_until is not None)), start, end)
    spans = apply_statements(spans, amendments)
    for hole in uncovered(life.existences, start, end):
        spans = repaint(spans, *hole, _absent)
    bridge_unknown(spans, window.max_gap, ends_with_life=end == life.end)
    for meter in PROVISIONED:
        bridge_provisioned(
            spans, meter, window.max_gap, starts_with_life=start == life.start, ends_with_life=end == life.end
        )
    bridge_unbilled(spans, window.max_gap)
    spans = within(apply_changes(spans, amendments), window.start, window.end)
    overridden = _overridden(within(recorded, window.start, window.end), spans, amendments)
    spans = [span for span in spans if span.basis != "absent"]
    return Timeline(life, spans, _contested(observed, spans), overridden, recorded_until)


def _rank(track: Track) -> tuple[bool, bool, int, bool, int]:
    """The best first, whichever replica wrote it first."""
    return track.paused, not track.known, track.object_id, not track.of_format_1, SOURCES.index(track.source)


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


def _overridden(
    recorded: Sequence[BilledSpan], billed: Sequence[BilledSpan], amendments: Sequence[Amendment]
) -> list[tuple[Amendment, Span]]:
    found = []
    for amendment in amendments:
        if amendment.kind == "waive" or amendment.ends_life:
            continue
        later = within(recorded, max(amendment.start_at, amendment.made_at), amendment.until)
        changed = [
            span
            for record in later
            for span in within(billed, record.start, record.end)
            if amendment.id in span.amendments and _differs(amendment, span, record)
        ]
        if changed:
            found.append((amendment, Span(changed[0].start, changed[-1].end)))
    return found


def _differs(amendment: Amendment, billed: BilledSpan, record: BilledSpan) -> bool:
    if amendment.account is not None:
        return record.account != billed.account == amendment.account
    return billed.basis == "absent" or billed.state.vcpus != record.state.vcpus


def _contested(observed: TrackSpans, billed: Sequence[BilledSpan]) -> list[Span]:
    """When two unpaused objects were recorded at once, unless an amendment has settled the bill."""
    by_object: defaultdict[int, list[Span]] = defaultdict(list)
    if len({track.object_id for track, _ in observed}) < 2:
        return []
    for track, spans in observed:
        if not track.paused:
            by_object[track.object_id] += spans
    pairs = combinations(map(union, by_object.values()), 2)
    shared = union(span for one, other in pairs for span in _common(one, other))
    return _common(shared, union(span for span in billed if span.basis != "amended"))


def _common(spans: Sequence[Span], windows: Sequence[Span]) -> list[Span]:
    return [span for window in windows for span in within(spans, window.start, window.end)]
