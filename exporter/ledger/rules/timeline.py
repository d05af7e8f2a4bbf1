"""Gives each instant of a cluster's life one figure, one quality and one account."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations, groupby

from attrs import frozen
from msgspec.structs import replace

from exporter.ledger.rules.life import Amendment, Life
from exporter.ledger.rules.observations import IMPORTED_UID
from exporter.ledger.rules.spans import FOREVER, Span, coalesce, overlay, repaint, within

DEFAULT_MAX_GAP = 6 * 3600


@frozen
class Window:
    """The time to account for."""

    start: int
    end: int
    max_gap: int
    now: int

    @property
    def reach(self) -> tuple[int, int]:
        """Wide enough to tell whether an unknown stretch that crosses an edge is within `max_gap`."""
        return self.start - self.max_gap - 1, self.end + self.max_gap + 1


@frozen
class Track:
    """The intervals of one HostedCluster in one state."""

    object_id: int
    uid: str
    known: bool
    paused: bool
    recorded_until: int
    spans: Sequence[Span]  # at least those in the window's reach, and the last one before it


@frozen
class Timeline:
    life: Life
    spans: Sequence[Span]
    contested: Sequence[Span]  # when two unpaused HostedClusters held the ID
    recorded_until: int


def resolve(life: Life, tracks: Sequence[Track], amendments: Sequence[Amendment], window: Window) -> Timeline:
    amended = [each for each in amendments if each.kind != "account" and each.end_at is not None]
    recorded_until = max(
        [life.start, *(track.recorded_until for track in tracks), *(each.end_at or 0 for each in amended)]
    )
    start = max(life.start, window.reach[0])
    end = min(life.end, window.reach[1], window.now)
    if window.now < window.end and life.end == FOREVER:
        end = min(end, recorded_until)

    observed = sorted(
        (track for track in tracks if track.uid != IMPORTED_UID),
        key=lambda track: (track.paused, not track.known, track.object_id),
    )
    spans = _fill_gaps(overlay(track.spans for track in observed), start, end, life.first_account)
    for track in tracks:
        if track.uid == IMPORTED_UID and track.known:
            spans = list(_fill_from_import(spans, track.spans))
    for amendment in amendments:
        # An `ended` with no end is part of the life.
        if amendment.kind != "ended" or amendment.end_at is not None:
            until = FOREVER if amendment.end_at is None else amendment.end_at
            spans = repaint(spans, amendment.start_at, until, partial(_amend, amendment))
    spans = _estimate(spans, window.max_gap, ends_with_life=end == life.end)
    spans = [span for span in within(spans, window.start, window.end) if span.basis != "absent"]
    return Timeline(life, spans, _contested(observed, spans), recorded_until)


def _fill_gaps(recorded: Sequence[Span], start: int, end: int, first_account: str) -> list[Span]:
    """Cover the whole window. Time with no record is unknown and keeps the account before it."""
    earlier = within(recorded, -FOREVER, start)
    account = earlier[-1].account if earlier else first_account
    spans = []
    for span in within(recorded, start, end):
        if span.start > start:
            spans.append(Span(start, span.start, account=account))
        spans.append(span)
        start, account = span.end, span.account
    if start < end:
        spans.append(Span(start, end, account=account))
    return spans


def _fill_from_import(spans: Sequence[Span], imported: Sequence[Span]) -> Iterator[Span]:
    for span in spans:
        if span.basis != "unknown":
            yield span
            continue
        found = [
            Span(each.start, each.end, each.vcpus, span.account, None, "imported")
            for each in within(imported, span.start, span.end)
        ]
        yield from overlay([found, [span]])


def _amend(amendment: Amendment, span: Span) -> Span:
    applied = (*span.amendments, amendment.id)
    if amendment.account is not None:
        return replace(span, account=amendment.account, amendments=applied)
    basis = "absent" if amendment.kind == "ended" else "amended"
    return replace(span, vcpus=amendment.vcpus or 0, basis=basis, parts_id=None, amendments=applied)


def _estimate(spans: list[Span], max_gap: int, ends_with_life: bool) -> list[Span]:
    """Bridge each short unknown stretch at the lower of its neighbours; outside its life a cluster has 0."""
    unknown = [index for index, span in enumerate(spans) if span.basis == "unknown"]
    for _, neighbours in groupby(enumerate(unknown), key=lambda pair: pair[1] - pair[0]):
        stretch = [index for _, index in neighbours]
        first, last = stretch[0], stretch[-1]
        is_last = last == len(spans) - 1
        if spans[last].end - spans[first].start > max_gap or (is_last and not ends_with_life):
            continue
        lower = 0 if first == 0 or is_last else min(spans[first - 1].vcpus, spans[last + 1].vcpus)
        for index in stretch:
            spans[index] = replace(spans[index], vcpus=max(lower, spans[index].vcpus), basis="bridged")
    return spans


def _contested(observed: Sequence[Track], billed: Sequence[Span]) -> list[Span]:
    """When two unpaused objects were recorded at once, unless an amendment has settled the bill."""
    layers: defaultdict[int, list[Sequence[Span]]] = defaultdict(list)
    for track in observed:
        if not track.paused:
            layers[track.object_id].append(track.spans)
    if len(layers) < 2:
        return []
    unpaused = [_joined(overlay(each)) for each in layers.values()]
    shared = overlay(_common(one, other) for one, other in combinations(unpaused, 2))
    return _joined(_common(shared, _joined([span for span in billed if span.basis != "amended"])))


def _common(spans: Sequence[Span], windows: Sequence[Span]) -> list[Span]:
    return [span for window in windows for span in within(spans, window.start, window.end)]


def _joined(spans: Sequence[Span]) -> list[Span]:
    return coalesce(spans, key=lambda _: None)
