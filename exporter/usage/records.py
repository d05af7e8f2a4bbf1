"""The ledger's facts about its clusters: their HostedClusters, lifetimes, accounts, tracks and amendments."""

import copy
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby

from attrs import evolve
from sqlalchemy import Connection, select

from exporter.errors import InputError
from exporter.ledger import closings, schema
from exporter.ledger.amendments import Amendment, in_force, read_amendments
from exporter.ledger.findings import CloudFinding, clusters_with_findings, read_findings
from exporter.ledger.objects import RecordedObject, read_later_accounts
from exporter.ledger.tracks import Track, TrackReader
from exporter.metering.observations import IMPORTED_UID
from exporter.metering.samples import HOLD_SECONDS
from exporter.model.accounts import ALL_ACCOUNTS, STAFF, Accounts, Viewer
from exporter.model.period import Period
from exporter.model.spans import FOREVER, HOUR, Span, overlay, uncovered, union, within
from exporter.model.text import storable
from exporter.usage.billed import DEFAULT_MAX_GAP, BilledSpan, Window
from exporter.usage.lifetime import Lifetime, Sampled, lifetime_of


class TooMuchWorkError(InputError):
    """The question takes more work than one request may. A narrower one may get an answer."""


class Records:
    """The clusters of a ledger, or one of them, as one transaction sees them at `now`, for one viewer."""

    def __init__(
        self, connection: Connection, now: int, cluster_id: str | None = None, viewer: Viewer = STAFF
    ) -> None:
        self.connection = connection
        self.viewer = viewer
        self.now = now
        self.closed = closings.closed_periods(connection)
        self.reader = TrackReader(connection)
        self.objects: defaultdict[str, list[RecordedObject]] = defaultdict(list)
        self.amendments: defaultdict[str, list[Amendment]] = defaultdict(list)  # the revoked ones too
        self.unlike_stored: frozenset[str] = frozenset()  # the clusters whose rollups are not to be used
        self.resolved_days: dict[tuple[str, int, int], list[BilledSpan]] = {}  # days with no rollup
        self.work_left = FOREVER
        self._tracks: dict[str, list[Track]] = {}
        self._lifetimes: dict[str, Lifetime] = {}
        self._findings: dict[str, list[CloudFinding]] = {}
        objects = select(schema.objects).order_by(schema.objects.c.id)
        if cluster_id is not None:
            cluster_id = storable(cluster_id)
            objects = objects.where(schema.objects.c.cluster_id == cluster_id)
        for row in connection.execute(objects).all():
            self.objects[row[1]].append(RecordedObject(*row))
        for amendment in read_amendments(connection, cluster_id):
            self.amendments[amendment.cluster_id].append(amendment)

    def assuming(self, amendments: Mapping[str, Sequence[Amendment]]) -> "Records":
        """A copy of the records in which these clusters have these amendments, and their rollups are not used."""
        other = copy.copy(self)
        other.amendments = defaultdict(
            list, self.amendments | {key: list(assumed) for key, assumed in amendments.items()}
        )
        other.unlike_stored = self.unlike_stored.union(amendments)
        other.resolved_days, other._lifetimes = {}, {}
        for derived in ("_accounts", "first_start", "known_accounts"):
            vars(other).pop(derived, None)
        return other

    def with_findings(self, cluster_id: str, findings: list[CloudFinding]) -> "Records":
        """The records as they would be if this cluster had these findings."""
        if findings == self.findings(cluster_id):
            return self
        other = self.assuming({cluster_id: self.amendments[cluster_id]})
        other._findings = self._findings | {cluster_id: findings}
        return other

    def findings(self, cluster_id: str) -> list[CloudFinding]:
        if cluster_id not in self._findings and cluster_id in self._clusters_with_findings:
            self._findings[cluster_id] = read_findings(self.connection, cluster_id)
        return self._findings.get(cluster_id, [])

    def spend(self, work: int) -> None:
        """Count work against the request's limit. One unit is about the work of resolving an interval."""
        self.work_left -= work
        if self.work_left < 0:
            raise TooMuchWorkError("the question takes more work than one request may")

    def window(self, period: Period, max_gap: int = DEFAULT_MAX_GAP) -> Window:
        """The month as a window. A closed month keeps the `max_gap` that it was closed with."""
        return Window(period.start, period.end, self.closed.get(period, max_gap))

    def windows(self, start: int, end: int, max_gap: int = DEFAULT_MAX_GAP) -> Iterator[Window]:
        """Any range of time, month by month, without the months before the first cluster and after now."""
        start = max(start, self.first_start)
        end = min(end, self.now)
        while start < end:
            window = self.window(Period.containing(start), max_gap)
            yield evolve(window, start=start, end=min(window.end, end))
            start = window.end

    def in_force(self, cluster_id: str) -> list[Amendment]:
        return in_force(self.amendments[cluster_id]) if cluster_id in self.amendments else []

    def lifetime(self, cluster_id: str) -> Lifetime:
        if cluster_id not in self._lifetimes:
            sampled = partial(self._sampled, cluster_id)
            self._lifetimes[cluster_id] = lifetime_of(
                self.objects[cluster_id], self.in_force(cluster_id), sampled
            )
        return self._lifetimes[cluster_id]

    def lifetimes(self, accounts: Accounts = ALL_ACCOUNTS) -> list[Lifetime]:
        return list(map(self.lifetime, self.clusters_of(accounts)))

    def silent(
        self, longer_than: int, accounts: Accounts = ALL_ACCOUNTS, before: int = FOREVER
    ) -> list[Lifetime]:
        """The clusters whose record has stopped although nobody saw them go, the longest silent first."""
        before = min(before, self.now - longer_than)
        living = (
            lifetime
            for lifetime in self.lifetimes(accounts)
            if lifetime.end == FOREVER and not lifetime.only_imported
        )
        return sorted(
            (lifetime for lifetime in living if lifetime.last_seen_at < before),
            key=lambda lifetime: (lifetime.last_seen_at, lifetime.subject),
        )

    def clusters_of(self, accounts: Accounts) -> list[str]:
        """The IDs of the clusters that may ever have belonged to these accounts, as far as the viewer sees them."""
        if accounts.folded is None and self.viewer.is_staff:
            return list(self.objects)
        return [
            key
            for key, names in self._accounts.items()
            if any(name in accounts and self.viewer.sees(name) for name in names)
        ]

    def accounts_of(self, cluster_ids: Iterable[str]) -> set[str]:
        """The accounts that these clusters may ever have belonged to."""
        return {name for key in cluster_ids for name in self._accounts[key]}

    def names_hidden_account(self, namespace: str) -> bool:
        """Whether the namespace has the name of an account that the viewer may not see, as a moved cluster's can."""
        return not self.viewer.sees(namespace) and namespace in self.known_accounts

    def amended_account(self, cluster_id: str) -> str | None:
        """The account that an amendment gives this cluster to at present."""
        amendments = map(self.lifetime(cluster_id).bounded, self.in_force(cluster_id))
        current = [
            made.account for made in amendments if made.account and made.start_at <= self.now < made.until
        ]
        return current[-1] if current else None

    def recorded_accounts(self, cluster_ids: Iterable[str]) -> set[str]:
        """The accounts that these clusters' HostedClusters were recorded with, whatever amendments say."""
        objects = (held for key in cluster_ids for held in self.objects[key] if held.uid != IMPORTED_UID)
        return {
            name for held in objects for name in (held.first_account, *self._later_accounts.get(held.id, ()))
        }

    @functools.cached_property
    def known_accounts(self) -> set[str]:
        """Every account that a cluster was recorded with, or that an amendment gave time to."""
        known = {name for names in self._later_accounts.values() for name in names}
        for cluster_id, objects in self.objects.items():
            stated = {amendment.account for amendment in self.in_force(cluster_id) if amendment.account}
            recorded = {held.first_account for held in objects if held.uid != IMPORTED_UID}
            if recorded and len(objects) > 1:
                recorded |= {account for _, account in self.lifetime(cluster_id).takeovers}
            known |= stated | recorded or {objects[0].account_at_first}
        return known

    @functools.cached_property
    def accounts_if_labelled(self) -> set[str]:
        """The recorded accounts, or none if all of them are just namespaces, so that no label is in use."""
        recorded = self.recorded_accounts(self.objects)
        namespaces = {held.namespace for objects in self.objects.values() for held in objects}
        return set() if recorded <= namespaces else recorded

    def tracks_of(self, cluster_id: str) -> list[Track]:
        self.load_tracks([cluster_id])
        return self._tracks[cluster_id]

    def load_tracks(self, cluster_ids: Iterable[str]) -> None:
        if found := {key: list[Track]() for key in cluster_ids if key not in self._tracks}:
            for track in self.reader.tracks([held.id for key in found for held in self.objects[key]]):
                found[track.key.cluster_id].append(track)
            self._tracks |= found

    def recorded_until(self, lifetime: Lifetime) -> int:
        """The latest time for which anything about the cluster was recorded or stated."""
        stated = [
            amendment.end_at or 0
            for amendment in self.in_force(lifetime.id)
            if amendment.kind in ("vcpus", "ended")
        ]
        return max(
            [lifetime.start, *(track.recorded_until for track in self.tracks_of(lifetime.id)), *stated]
        )

    def without_any_data(self, start: int, end: int, *, imports: bool = True) -> list[Span]:
        """The spans in which nothing was recorded for any cluster, nor imported if `imports` count."""
        covered: list[Span] = []
        for track in (track for track in self.reader.tracks() if imports or track.uid != IMPORTED_UID):
            holes = list(uncovered(covered, start, end))
            if not holes:
                break
            rows = self.reader.rows(track, holes[0][0], holes[-1][1])
            covered = union([*covered, *(Span(row[0], row[1]) for row in rows)])
        return [Span(*hole) for hole in uncovered(covered, start, end)]

    @functools.cached_property
    def _clusters_with_findings(self) -> set[str]:
        return clusters_with_findings(self.connection)

    @functools.cached_property
    def first_start(self) -> int:
        return min((lifetime.start for lifetime in map(self.lifetime, self.objects)), default=self.now)

    @functools.cached_property
    def _later_accounts(self) -> dict[int, list[str]]:
        later = defaultdict[int, list[str]](list)
        for number, name in read_later_accounts(self.connection):
            later[number].append(name)
        return later

    @functools.cached_property
    def _accounts(self) -> dict[str, set[str]]:
        accounts = {}
        for cluster_id, objects in self.objects.items():
            names = {made.account for made in self.amendments.get(cluster_id, ()) if made.account}
            for held in objects:
                names.update([held.account_at_first], self._later_accounts.get(held.id, ()))
            accounts[cluster_id] = names
        return accounts

    def _sampled(
        self, cluster_id: str, start: int, end: int, *, clear_of_edges: bool = False
    ) -> list[Sampled]:
        imported = next(held for held in self.objects[cluster_id] if held.uid == IMPORTED_UID)
        others = {imported.first_account, *self._later_accounts.get(imported.id, ())} - {
            "",
            imported.namespace,
        }
        if not (others or clear_of_edges) and start <= imported.created_at and imported.last_seen_at <= end:
            return [Sampled(imported.created_at, imported.last_seen_at, imported.namespace)]
        layers = []
        for track in (track for track in self.tracks_of(cluster_id) if track.uid == IMPORTED_UID):
            margin = clear_of_edges * (
                HOUR + HOLD_SECONDS if track.key.source == "downsampled" else HOLD_SECONDS
            )
            since, until = start + margin, end - margin
            if others:
                spans = self.reader.intervals(track, since, until)
                found = [Sampled(span.start, span.end, span.state.setting.account) for span in spans]
            else:  # Only the first and the last matter.
                rows = [
                    *self.reader.rows(track, since + 1, since + 1),
                    *self.reader.rows(track, until, until),
                ]
                times = union(Span(row[0], row[1]) for row in rows)
                found = [Sampled(time.start, time.end, imported.namespace) for time in times]
            layers.append(within(found, since, until))
        runs = (list(run) for _, run in groupby(overlay(layers), lambda span: span.namespace))
        return [Sampled(run[0].start, run[-1].end, run[0].namespace) for run in runs]
