"""When a cluster existed, from the HostedClusters that held its ID, from imports and from amendments."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from attrs import evolve, frozen
from msgspec.structs import replace

from exporter.ledger.amendments import Amendment
from exporter.ledger.objects import RecordedObject
from exporter.metering.observations import IMPORTED_UID
from exporter.model.spans import DAY, FOREVER, START, Span, uncovered, union, within
from exporter.usage.billed import BilledSpan

# A cluster that was recorded for this much longer did not end when an amendment says: that date is mistyped.
MAX_RECORD_AFTER_END = 31 * DAY


class Sampled(Span, frozen=True, gc=False):
    """From the first to the last of a run of imported samples with one namespace."""

    namespace: str  # empty if they do not say


class Samples(Protocol):
    def __call__(self, start: int, end: int, *, clear_of_edges: bool = False) -> list[Sampled]: ...


class Existence(Span, frozen=True, gc=False):
    """An unbroken part of a lifetime. Its end is FOREVER while it lasts."""

    meter_end: int  # of the cluster meter


class Holding(NamedTuple):
    """The time in which one object held the ID, or in which only samples show it in use."""

    start: int
    end: int
    deleting_at: int | None = None
    uid: str | None = None


class Contradiction(NamedTuple):
    """A HostedCluster was recorded after an amendment had ended it."""

    ending: Amendment
    seen_at: int


@frozen
class Lifetime:
    id: str
    namespace: str
    name: str
    first_account: str
    takeovers: Sequence[tuple[int, str]]  # when another began to use the ID, in order, and its first account
    holdings: Sequence[Holding]
    recorded: Sequence[Existence]  # as if no amendment had ended it
    existences: Sequence[Existence]
    only_imported: bool
    last_seen_at: int
    contradictions: Sequence[Contradiction]
    holders: Sequence[RecordedObject] = ()  # the HostedClusters that held the ID
    sampled: Sequence[Sampled] = ()  # when only samples show the ID in use
    imported: RecordedObject | None = None  # which has the name in the last of the samples

    @property
    def start(self) -> int:
        return self.existences[0].start

    @property
    def end(self) -> int:
        return self.existences[-1].end

    @property
    def subject(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def overlaps(self, start: int, end: int) -> bool:
        return any(each.overlaps(start, end) for each in self.existences)

    def named_at(self, moment: int) -> "Lifetime":
        """Named after the last HostedCluster that was created before then."""
        earlier = (held for held in self.holders if held.created_at < moment)
        held = max(earlier, key=lambda held: held.created_at, default=None)
        return evolve(self, namespace=held.namespace, name=held.name) if held else self

    def bounded(self, amendment: Amendment) -> Amendment:
        """An account that is given from then on does not get another's cluster that later uses the ID again."""
        if amendment.account is not None and amendment.end_at is None:
            for existence in within(self.existences, amendment.start_at, FOREVER)[1:]:
                before = [account for at, account in self.takeovers if at < existence.start]
                if any(at == existence.start and [account] != before[-1:] for at, account in self.takeovers):
                    return evolve(amendment, end_at=existence.start)
        return amendment

    def named_for(self, spans: Sequence[BilledSpan]) -> "Lifetime":
        """Named after the HostedCluster that held the ID in one account's spans. A later one may be another's."""
        if not spans or len(self.holders) + len(self.sampled) < 2:
            return self
        # Time that an amendment gave to the account may be that of another customer's object.
        last = max(spans, key=lambda s: (s.account == _recorded_account(s), s.uid is not None, s.end))
        for run in within(self.sampled, last.end - 1, last.end):
            if run.namespace and self.imported:
                name = self.imported.name if self.imported.namespace == run.namespace else self.id
                return evolve(self, namespace=run.namespace, name=name, holders=())
        if len(self.holders) < 2:
            return self

        def fit(held: RecordedObject) -> tuple[bool, bool, bool, bool, int]:
            """Where no object was read, it is the nearest in time that the account had."""
            was_created = held.created_at < last.end
            return (
                held.uid == last.uid,
                was_created,
                held.first_account == _recorded_account(last),
                held.gone_at is None or held.gone_at >= last.end,
                held.created_at if was_created else -held.created_at,
            )

        holder = max(self.holders, key=fit)
        return evolve(self, namespace=holder.namespace, name=holder.name, holders=[holder])


def ended_by(end: int, objects: Sequence[RecordedObject], life_start: int) -> list[RecordedObject]:
    """The HostedClusters that an ending is about: those created before it, and always the first of the lifetime."""
    return [held for held in objects if held.created_at < end or held.created_at <= life_start]


def _recorded_account(span: BilledSpan) -> str:
    return span.state.setting.account or span.account


def lifetime_of(
    recorded: Sequence[RecordedObject],
    amendments: Sequence[Amendment],
    samples: Samples,
) -> Lifetime:
    """The objects and the amendments in force are of one cluster ID, in the order of their `id`."""
    objects = [each for each in recorded if each.uid != IMPORTED_UID]
    imported = next((each for each in recorded if each.uid == IMPORTED_UID), None)
    latest = max(objects or recorded, key=lambda each: (each.gone_at is None, each.last_seen_at))

    def holding(held: RecordedObject) -> Holding:
        if held.gone_at is None:
            return Holding(held.created_at, FOREVER, held.deleting_at, held.uid)
        # Imported samples show how long it lasted into a gap, but cannot outlast a list that lacked it.
        # Those from after the ID was created again, or in another namespace, are of a new object.
        end = max(held.created_at, held.last_seen_at)
        if imported and held.gone_at > end:
            successors = (o.created_at for o in objects if o is not held and o.created_at >= end)
            own = _namespaces_at(objects, end)
            for run in samples(end, min([held.gone_at, *successors])):
                if run.namespace not in own:
                    break
                end = run.end
        return Holding(held.created_at, end, held.deleting_at, held.uid)

    def account_of(run: Sampled) -> str:
        """That of the nearest HostedCluster in the namespace, an earlier one first, unless its name is another."""
        same = (held for held in objects if held.namespace == run.namespace)
        nearest = min(
            same, key=lambda o: (o.created_at > run.start, abs(o.created_at - run.start)), default=None
        )
        name = imported.name if imported and imported.namespace == run.namespace else ""
        return nearest.first_account if nearest and name in ("", nearest.name) else run.namespace

    holdings, sampled = sorted(map(holding, objects), key=START), []
    if imported and not objects:
        sampled = samples(-FOREVER, FOREVER)
        stated = [each for each in amendments if each.extends_life]
        sampled[0] = replace(sampled[0], start=min([sampled[0].start, *(each.start_at for each in stated)]))
        sampled[-1] = replace(sampled[-1], end=max([sampled[-1].end, *(each.until for each in stated)]))
    elif imported:
        sampled = [*samples(-FOREVER, holdings[0].start), *_in_use_again(objects, holdings, samples)]
    holdings = sorted([*holdings, *(Holding(run.start, run.end) for run in sampled)], key=START)
    takeovers = [(held.created_at, held.first_account) for held in objects]
    takeovers += [(run.start, account_of(run)) for run in sampled if run.namespace]

    existences, endings = _existences(holdings, [a for a in amendments if a.kind == "ended"])
    contradictions = []
    for ending in endings:
        ended = ended_by(ending.start_at, objects, holdings[0].start)
        seen_at = max((held.last_seen_at for held in ended), default=0)
        if seen_at > min(ending.made_at, ending.start_at + MAX_RECORD_AFTER_END):
            contradictions.append(Contradiction(ending, seen_at))
    return Lifetime(
        id=latest.cluster_id,
        namespace=latest.namespace,
        name=latest.name,
        first_account=objects[0].first_account if objects else latest.namespace,
        takeovers=sorted(takeovers),
        holdings=holdings,
        recorded=_unbroken(holdings) if endings else existences,
        existences=existences,
        only_imported=not objects,
        last_seen_at=max((held.last_seen_at for held in objects), default=0),
        contradictions=contradictions,
        holders=objects,
        sampled=sampled,
        imported=imported,
    )


def _namespaces_at(objects: Sequence[RecordedObject], moment: int) -> set[str]:
    """Those that a sample may have without showing that a new HostedCluster holds the ID."""
    return {"", *(o.namespace for o in objects if o.created_at <= moment <= (o.gone_at or FOREVER))}


def _in_use_again(
    objects: Sequence[RecordedObject], holdings: Sequence[Holding], samples: Samples
) -> Iterator[Sampled]:
    """Samples from when no HostedCluster held the ID. Those that only linger after one went do not count."""
    held = union(Span(holding.start, holding.end) for holding in holdings)
    for start, end in uncovered(held, holdings[0].start, FOREVER):
        ended = {holding.uid for holding in holdings if holding.end == start}
        gone_at = max((held.gone_at or start for held in objects if held.uid in ended), default=start)
        own = _namespaces_at(objects, start)
        clear = [run for run in samples(start, end, clear_of_edges=True) if run.namespace not in own]
        if clear := clear or samples(gone_at, end, clear_of_edges=True):
            first = clear[0].start
            goes_on = [run.start for run in samples(start, first) if run.end == first]
            yield from samples(min([first, *goes_on]), end)


def _existences(
    holdings: Sequence[Holding], absences: Sequence[Amendment]
) -> tuple[list[Existence], list[Amendment]]:
    """Also returns the amendments that end them. What takes the ID after an ending is a new cluster."""
    for position, holding in enumerate(holdings[1:], 1):
        ending = _final_ending([absence for absence in absences if absence.start_at <= holding.start])
        if ending:
            later = [absence for absence in absences if absence.start_at > holding.start]
            rest, endings = _existences(holdings[position:], later)
            return _ended(_unbroken(holdings[:position]), ending) + rest, [ending, *endings]
    ending = _final_ending(absences)
    return _ended(_unbroken(holdings), ending), [ending] if ending else []


def _unbroken(holdings: Sequence[Holding]) -> list[Existence]:
    groups: list[list[Holding]] = []
    for holding in holdings:
        if groups and _continues(_existence(groups[-1]), holding):
            groups[-1].append(holding)
        else:
            groups.append([holding])
    limits = [*(group[0].start for group in groups[1:]), FOREVER]
    return [
        replace(each, end=min(each.end, limit))
        for each, limit in zip(map(_existence, groups), limits, strict=True)
    ]


def _continues(existence: Existence, holding: Holding) -> bool:
    """One that follows a deletion begins anew even with no time between, since the cluster meter had stopped."""
    follows_deletion = existence.meter_end < holding.start and existence.end <= holding.end
    return holding.start <= existence.end and not follows_deletion


def _existence(group: Sequence[Holding]) -> Existence:
    end = max(each.end for each in group)
    # The meter stops with the object that is deleted last: a move deletes one while another runs on.
    last = [each for each in group if each.end == end]
    if any(each.deleting_at is None for each in last):
        return Existence(group[0].start, end, FOREVER)
    deleted_at = max(each.end if each.deleting_at is None else each.deleting_at for each in group)
    return Existence(group[0].start, end, deleted_at)


def _ended(existences: Sequence[Existence], ending: Amendment | None) -> list[Existence]:
    """An amendment can put the end earlier, or later."""
    if ending is None:
        return list(existences)
    *earlier, last = existences
    return [*earlier, replace(last, end=max(ending.start_at, last.start))]


def _final_ending(absences: Sequence[Amendment]) -> Amendment | None:
    """The latest with no end, unless a later one says when that absence was over."""
    ending = None
    for amendment in absences:
        if amendment.end_at is None:
            ending = amendment
        elif ending and amendment.end_at > ending.start_at:
            ending = None
    return ending
