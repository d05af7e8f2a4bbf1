"""Reads clusters' timelines, one cluster at a time so that memory does not grow with the fleet."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

from attrs import evolve
from sqlalchemy import Connection, select

from exporter.errors import InputError
from exporter.ledger import closings, schema
from exporter.ledger.amendments import Amendment, in_force, read_amendments
from exporter.ledger.format_1 import daily_sums
from exporter.ledger.later_accounts import Pair, later_accounts
from exporter.ledger.objects import RecordedObject
from exporter.ledger.settled_days import SETTLED_TRACK, settled_between
from exporter.ledger.tracks import Track, TrackReader, sealed_intervals
from exporter.metering.observations import IMPORTED_UID
from exporter.metering.states import Refuted, StateSpan
from exporter.model.accounts import ALL_ACCOUNTS, Accounts
from exporter.model.period import Period
from exporter.model.spans import FOREVER, START, Span, uncovered, union, within
from exporter.model.text import storable
from exporter.model.times import parse_time
from exporter.progress import tracked
from exporter.usage.amended import apply_statements
from exporter.usage.billed import BASIS_OF_SOURCE, BilledSpan
from exporter.usage.life import Life, life_of
from exporter.usage.settled import usable_sums
from exporter.usage.timeline import DEFAULT_MAX_GAP, Timeline, TrackSpans, Window, resolve


class Records:
    """The clusters of a ledger, or one of them, as one transaction sees them at `now`."""

    def __init__(self, connection: Connection, now: int, cluster_id: str | None = None) -> None:
        self.now = now
        self.closed = closings.closed_periods(connection)
        self.objects: defaultdict[str, list[RecordedObject]] = defaultdict(list)
        self.amendments: defaultdict[str, list[Amendment]] = defaultdict(list)  # the revoked ones too
        self._connection = connection
        self._reader = TrackReader(connection)
        self._tracks: dict[str, list[Track]] = {}
        self._closed_under: dict[Period, closings.ClosedUnder] = {}

        objects = select(schema.objects).order_by(schema.objects.c.id)
        if cluster_id is not None:
            cluster_id = storable(cluster_id)
            objects = objects.where(schema.objects.c.cluster_id == cluster_id)
        for row in connection.execute(objects).all():
            self.objects[row.cluster_id].append(RecordedObject(*row))
        for amendment in read_amendments(connection, cluster_id):
            self.amendments[amendment.cluster_id].append(amendment)

    def window(self, period: Period, max_gap: int = DEFAULT_MAX_GAP) -> Window:
        """A closed month keeps the `max_gap` and the rules that it was closed under."""
        window = Window(period.start, period.end, max_gap, self.now, is_running=self.now < period.end)
        if period not in self.closed:
            return window
        window = evolve(window, max_gap=self.closed_under(period).max_gap_seconds)
        if self.closed_under(period).rules > 1:
            return window
        closed_at = max(each.closed_at for each in map(self.closed_under, self.closed) if each.rules == 1)
        return evolve(window, format_1_until=parse_time(closed_at))

    def windows(self, start: int, end: int, max_gap: int = DEFAULT_MAX_GAP) -> Iterator[Window]:
        """Any range of time, month by month, without the months before the first cluster and after now."""
        start = max(start, min((each.start for each in self.lives()), default=self.now))
        end = min(end, self.now)
        while start < end:
            window = self.window(Period.containing(start), max_gap)
            yield evolve(window, start=start, end=min(window.end, end))
            start = window.end

    def life(self, cluster_id: str, window: Window | None = None) -> Life:
        unbroken_until = window.format_1_until if window and window.format_1_until else -FOREVER
        amendments = in_force(self.amendments[cluster_id])
        return life_of(
            self.objects[cluster_id], amendments, partial(self._sampled_until, cluster_id), unbroken_until
        )

    def lives(self, window: Window | None = None, accounts: Accounts = ALL_ACCOUNTS) -> list[Life]:
        return [self.life(cluster_id, window) for cluster_id in self.clusters_of(accounts)]

    def clusters_of(self, accounts: Accounts) -> list[str]:
        """The IDs of all that may have belonged to these accounts at any time."""
        if accounts.folded is None:
            return list(self.objects)
        return [key for key, names in self._accounts.items() if any(name in accounts for name in names)]

    def accounts_of(self, cluster_ids: Iterable[str]) -> set[str]:
        """All that these clusters may have belonged to at any time."""
        return {name for each in cluster_ids for name in self._accounts[each]}

    @functools.cached_property
    def known_accounts(self) -> set[str]:
        """Those that a cluster was recorded with or an amendment gave time to, in any month."""
        known = {name for _, name in self._later_accounts}
        for cluster_id, objects in self.objects.items():
            stated = {each.account for each in in_force(self.amendments[cluster_id]) if each.account}
            recorded = {each.first_account for each in objects if each.uid != IMPORTED_UID}
            known |= stated | recorded or {objects[0].account_at_first}
        return known

    def recorded_accounts(self, cluster_ids: Iterable[str] | None = None) -> set[str]:
        """Those that HostedClusters were recorded with, whatever amendments say."""
        held = (
            each
            for key in cluster_ids or self.objects
            for each in self.objects[key]
            if each.uid != IMPORTED_UID
        )
        return {
            name for each in held for name in (each.first_account, *self._later_by_object.get(each.id, ()))
        }

    @functools.cached_property
    def labels_are_in_use(self) -> bool:
        return not self.recorded_accounts() <= {
            each.namespace for its in self.objects.values() for each in its
        }

    def tracks_of(self, cluster_id: str) -> list[Track]:
        self._load_tracks([cluster_id])
        return self._tracks[cluster_id]

    def names(self) -> dict[str, tuple[str, str]]:
        """The namespace and name of each cluster ID."""
        return {life.id: (life.namespace, life.name) for life in self.lives()}

    def timelines(
        self, window: Window, cuts: Collection[int] | None = (), only: str | None = None
    ) -> Iterator[Timeline]:
        for life in self.lives_in(window, self.objects if only is None else [only]):
            yield self.timeline(life, window, cuts)

    def lives_in(self, window: Window, cluster_ids: Iterable[str]) -> Iterator[Life]:
        """Those that have something to report in the window, ready for `timeline`."""
        lives = (self.life(each, window) for each in cluster_ids)
        found = [life for life in lives if life.overlaps(window.start, window.end) or life.contradicted_end]
        self._load_tracks(life.id for life in found)
        return tracked(found, f"Reading {Period.containing(window.start)}")

    def timeline(
        self, life: Life, window: Window, cuts: Collection[int] | None = None, *, with_words: bool = False
    ) -> Timeline:
        """A settled day is one span, unless the caller will cut it at one of `cuts`. None asks for every interval."""
        amendments = in_force(self.amendments[life.id])
        settled = [] if cuts is None else self._settled(life, window, amendments, cuts)
        rest = (
            evolve(
                window,
                start=start,
                end=end,
                is_settled_before=start > window.start,
                is_settled_after=end < window.end,
            )
            for start, end in uncovered(settled, window.start, window.end)
        )
        pieces = [self._resolve(life, amendments, each, with_words) for each in rest]
        return Timeline(
            life,
            spans=sorted([*settled, *(span for piece in pieces for span in piece.spans)], key=START),
            contested=[span for piece in pieces for span in piece.contested],
            overridden=[pair for piece in pieces for pair in piece.overridden],
            recorded_until=max((piece.recorded_until for piece in pieces), default=window.end),
        )

    def without_any_data(self, start: int, end: int) -> list[Span]:
        """The spans in which nothing was recorded or imported for any cluster."""
        covered: list[Span] = []
        for track in self._reader.tracks():
            holes = list(uncovered(covered, start, end))
            if not holes:
                break
            rows = self._reader.rows(track, holes[0][0], holes[-1][1])
            covered = union([*covered, *(Span(row[0], row[1]) for row in rows)])
        return [Span(*hole) for hole in uncovered(covered, start, end)]

    def find(self, reference: str, start: int, end: int, account: str | None = None) -> str:
        """The ID meant by an ID, NAME or NAMESPACE/NAME. Of several, the one that lived in the window.

        With an `account`, other customers' clusters neither make a name ambiguous nor show in an error.
        """
        candidates = self.clusters_of(Accounts.one_or_all(account))
        if reference in candidates:
            return reference
        matches = [
            self.life(cluster_id)
            for cluster_id in candidates
            if any(
                reference in (each.name, f"{each.namespace}/{each.name}") for each in self.objects[cluster_id]
            )
        ]
        matches = [life for life in matches if life.overlaps(start, end)] or matches
        if not matches:
            owner = "the ledger" if account is None else f"the account {account!r}"
            raise InputError(f"{owner} has no cluster with the name or ID {reference!r}")
        if len(matches) > 1:
            choices = ", ".join(
                f"{life.id} ({life.subject})" if account is None else life.id for life in matches
            )
            raise InputError(f"{reference!r} names {len(matches)} clusters; give one of the IDs: {choices}")
        return matches[0].id

    def closed_under(self, period: Period) -> closings.ClosedUnder:
        if period not in self._closed_under:
            self._closed_under[period] = closings.closed_under(self._connection, period)
        return self._closed_under[period]

    @functools.cached_property
    def _later_accounts(self) -> set[Pair]:
        return later_accounts(self._connection)

    @functools.cached_property
    def _later_by_object(self) -> dict[int, list[str]]:
        later = defaultdict[int, list[str]](list)
        for number, name in self._later_accounts:
            later[number].append(name)
        return later

    @functools.cached_property
    def _accounts(self) -> dict[str, set[str]]:
        later = self._later_by_object
        return {
            cluster_id: {
                *(name for each in objects for name in (each.account_at_first, *later.get(each.id, ()))),
                *(each.account for each in self.amendments.get(cluster_id, ()) if each.account),
            }
            for cluster_id, objects in self.objects.items()
        }

    def _load_tracks(self, cluster_ids: Iterable[str]) -> None:
        if found := {each: list[Track]() for each in cluster_ids if each not in self._tracks}:
            for track in self._reader.tracks([held.id for each in found for held in self.objects[each]]):
                found[track.cluster_id].append(track)
            self._tracks |= found

    def _sampled_until(self, cluster_id: str, moment: int) -> int:
        imported = (track for track in self.tracks_of(cluster_id) if track.uid == IMPORTED_UID)
        rows = (row for track in imported for row in self._reader.rows(track, moment, moment))
        return max((min(row[1], moment) for row in rows if row[0] < moment), default=0)

    def _resolve(
        self, life: Life, amendments: Sequence[Amendment], window: Window, with_words: bool
    ) -> Timeline:
        since, until = window.reach
        tracks = self._spans(life.id, since, until, with_words)
        # Whether status still shows a refuted figure depends on all that it has shown since.
        if (refuted_at := _last_refutation(tracks, since)) is not None:
            since = refuted_at
            tracks = self._spans(life.id, since, until, with_words)
        return resolve(life, tracks, amendments, window, since)

    def _spans(self, cluster_id: str, since: int, until: int, with_words: bool) -> TrackSpans:
        found = []
        for track in self.tracks_of(cluster_id):
            basis = BASIS_OF_SOURCE[track.source] if track.known else "unknown"
            source, uid, old = track.source, track.uid or None, track.of_format_1
            spans = [
                BilledSpan(start, end, state, state.setting.account, basis, source, uid, old)
                for start, end, state in self._reader.intervals(track, since, until, with_words=with_words)
            ]
            found.append((track, spans))
        return found

    def _settled(
        self, life: Life, window: Window, amendments: Sequence[Amendment], cuts: Collection[int]
    ) -> list[BilledSpan]:
        tracks = [track for track in self.tracks_of(life.id) if track.uid != IMPORTED_UID]
        created_at = {each.id: each.created_at for each in self.objects[life.id]}
        found: list[BilledSpan] = []
        for track in (each for each in tracks if (each.source, each.known, each.paused) == SETTLED_TRACK):
            rivals = [
                Span(created_at[other.object_id], other.recorded_until)
                for other in tracks
                if other.object_id != track.object_id or (other.of_format_1 and not track.of_format_1)
            ]
            sums = self._sums(track, window.start, min(window.end, window.now))
            found += usable_sums(
                sums, track, life, amendments, rivals=rivals, cuts=cuts, max_gap=window.max_gap
            )
        return apply_statements(
            sorted(found, key=START), [each for each in amendments if each.kind == "account"]
        )

    def _sums(self, track: Track, start: int, end: int) -> Iterable[StateSpan]:
        if track.of_format_1:
            return daily_sums(
                sealed_intervals(self._connection, track.id, start, end, of_format_1=True), start, end
            )
        return settled_between(self._connection, self._reader.items, track.id, start, end)


def _last_refutation(tracks: TrackSpans, moment: int) -> int | None:
    """A second of the last join before `moment`, if that ended earlier and refuted a figure."""

    def last(source: str) -> BilledSpan | None:
        ends = (within(spans, -FOREVER, moment + 1)[-1:] for track, spans in tracks if track.source == source)
        return max((span for found in ends for span in found), key=lambda span: span.end, default=None)

    joined, partly_joined = last("measured"), last("pools_joined")
    if joined and partly_joined and partly_joined.end <= joined.end:
        partly_joined = None
    for span in (joined, partly_joined):
        if span and span.end <= moment and span.state.each(Refuted):
            return span.end - 1
    return None
