"""Chooses, for each instant, the record that is billed. Time with no record is unknown."""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, pairwise

from msgspec.structs import replace

from exporter.ledger.tracks import Track
from exporter.metering.meters import traits_of
from exporter.metering.observations import IMPORTED_UID, SOURCES
from exporter.metering.states import OVERBILLED, UNRECORDED, Missing, Setting, State, UnbilledNode
from exporter.model.machines import Machine
from exporter.model.spans import FOREVER, Span, overlay, uncovered, union, within
from exporter.usage.billed import BilledSpan
from exporter.usage.lifetime import Lifetime

TrackSpans = Sequence[tuple[Track, Sequence[BilledSpan]]]

NOT_RESTORED = Missing("", "", "it took the ID over, and had neither pools nor Nodes yet")


def rank(track: Track) -> tuple[bool, bool, int, int]:
    """The sort key that puts the most trusted track first, whichever replica wrote first."""
    return track.key.paused, not track.key.known, track.key.object_id, SOURCES.index(track.key.source)


def best_records(tracks: TrackSpans, lifetime: Lifetime) -> tuple[list[BilledSpan], list[Span]]:
    """The best record for each instant, and the spans in which two unpaused HostedClusters held the ID.

    `tracks` must be sorted by `rank`.
    """
    observed = [(track, spans) for track, spans in tracks if track.uid != IMPORTED_UID]
    if len(lifetime.holders) < 2:
        return overlay(spans for _, spans in observed), []
    by_age = [holding for holding in lifetime.holdings if holding.uid]
    running: list[Sequence[BilledSpan]] = []
    idle: dict[str | None, list[Sequence[BilledSpan]]] = {holding.uid: [] for holding in by_age}
    for track, spans in observed:
        hollow = {span.state for span in spans if track.uid != by_age[0].uid and _is_hollow(span)}
        whole = [span for span in spans if span.state not in hollow]
        (idle[track.uid] if track.key.paused else running).append(whole)
        idle[track.uid].append([_doubted(span) for span in spans if span.state in hollow])

    ran, outages = [], list[BilledSpan]()
    for holding in by_age:
        own = overlay([span for span in spans if span.uid == holding.uid] for spans in running)
        ran.append(union(own))
        outages += _outages(overlay([own, *idle[holding.uid]]), ran[-1], holding.start, holding.end)
    # Of two unrecorded HostedClusters, the one that was seen last is the likelier to run.
    outages.sort(key=lambda span: -span.start)
    contested = union(
        span
        for one, other in combinations(ran, 2)
        for time in other
        for span in within(one, time.start, time.end)
    )
    # Among paused or empty HostedClusters, the original comes before a copy.
    return overlay([*running, *([span] for span in outages), *chain(*idle.values())]), contested


def without_holes(
    recorded: Sequence[BilledSpan], start: int, end: int, lifetime: Lifetime
) -> list[BilledSpan]:
    earlier = within(recorded, -FOREVER, start)
    last = earlier[-1] if earlier else None
    spans: list[BilledSpan] = []
    for span in within(recorded, start, end):
        if span.start > start:
            spans += _hole(start, span.start, last, lifetime)
        spans.append(span)
        start, last = span.end, span
    return spans + _hole(start, end, last, lifetime)


def _is_hollow(span: BilledSpan) -> bool:
    """Whether the span looks like a HostedCluster restored before its pools and Nodes, while its machines run on."""
    if span.state.vcpu_count:
        return False
    has_pools = any(machine.machine_class.pool for machine, _ in span.state.each(Machine))
    return not has_pools or (span.source == "status" and not _has_empty_guest(span))


def _has_empty_guest(span: BilledSpan) -> bool:
    traits = traits_of(span.state)
    return traits.nodes_were_compared and not traits.decisions


def _doubted(span: BilledSpan) -> BilledSpan:
    """Mark a hollow span as unknown, and drop its unbilled Nodes, which only seem so for want of their pools."""
    if _has_empty_guest(span):  # Unless another HostedCluster shows the machines, there are none.
        return span
    kept = [
        pair for pair in span.state.counts if not (isinstance(pair[0], UnbilledNode) or pair[0] == OVERBILLED)
    ]
    state = span.state.with_counts([*kept, (NOT_RESTORED, span.state.seconds)])
    return replace(span, state=state, basis="unknown", source="status")


def _outages(own: Sequence[BilledSpan], ran: Sequence[Span], start: int, end: int) -> Iterator[BilledSpan]:
    """Unknown spans for when one HostedCluster was neither recorded nor known to be paused, so no copy fills them."""
    for since, until in uncovered(own, start, end):
        for nearest in within(own, -FOREVER, since)[-1:] or own[:1]:
            if within(ran, nearest.end - 1, nearest.end):
                yield _unrecorded(
                    since, until, nearest.state.setting if nearest.end <= since else Setting(nearest.account)
                )


def _hole(start: int, end: int, last: BilledSpan | None, lifetime: Lifetime) -> list[BilledSpan]:
    """Unknown spans for unrecorded time. They keep the last setting until another HostedCluster takes the ID."""
    since, before = (last.end, last.state.setting) if last else (-FOREVER, Setting(lifetime.first_account))
    settings = {since: before} | {at: Setting(account) for at, account in lifetime.takeovers if at >= since}
    return within(
        [_unrecorded(at, until, settings[at]) for at, until in pairwise([*settings, FOREVER])], start, end
    )


def _unrecorded(start: int, end: int, setting: Setting) -> BilledSpan:
    return BilledSpan(start, end, State(setting, ((UNRECORDED, 1),)), setting.account, "unknown")
