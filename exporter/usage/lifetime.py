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

    namespace: str  # empty if the samples have none


class _SampleReader(Protocol):
    def __call__(self, start: int, end: int, *, clear_of_edges: bool = False) -> list[Sampled]: ...


class Existence(Span, frozen=True, gc=False):
    """An unbroken part of a lifetime. Its end is FOREVER while it lasts."""

    meter_end: int  # of the cluster meter


class IdHolding(NamedTuple):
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
    takeovers: Sequence[tuple[int, str]]  # when each holder began to use the ID, and its first account
    holdings: Sequence[IdHolding]
    recorded: Sequence[Existence]  # as if no amendment had ended it
    existences: Sequence[Existence]
    only_imported: bool
    last_seen_at: int
    contradictions: Sequence[Contradiction]
    holders: Sequence[RecordedObject] = ()  # the HostedClusters that held the ID
    sampled: Sequence[Sampled] = ()  # when only samples show the ID in use
    imported: RecordedObject | None = None  # stands for the samples, with the name in the last one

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
        return any(existence.overlaps(start, end) for existence in self.existences)

    def named_at(self, moment: int) -> "Lifetime":
        """This lifetime, named after the last HostedCluster that was created before `moment`."""
        earlier = (held for held in self.holders if held.created_at < moment)
        held = max(earlier, key=lambda held: held.created_at, default=None)
        return evolve(self, namespace=held.namespace, name=held.name) if held else self

    def bounded(self, amendment: Amendment) -> Amendment:
        """End an open-ended change of account where another customer's cluster reuses the ID."""
        if amendment.account is not None and amendment.end_at is None:
            for existence in within(self.existences, amendment.start_at, FOREVER)[1:]:
                before = [account for at, account in self.takeovers if at < existence.start]
                if any(at == existence.start and [account] != before[-1:] for at, account in self.takeovers):
                    return evolve(amendment, end_at=existence.start)
        return amendment

    def named_for(self, spans: Sequence[BilledSpan]) -> "Lifetime":
        """This lifetime, named after the HostedCluster behind one account's spans. A later one may be another's."""
        if not spans or len(self.holders) + len(self.sampled) < 2:
            return self
        # Time that an amendment gave to the account may be that of another customer's object.
        last = max(
            spans, key=lambda span: (span.account == _recorded_account(span), span.uid is not None, span.end)
        )
        for run in within(self.sampled, last.end - 1, last.end):
            if run.namespace and self.imported:
                name = self.imported.name if self.imported.namespace == run.namespace else self.id
                return evolve(self, namespace=run.namespace, name=name, holders=())
        if len(self.holders) < 2:
            return self

        def fit(held: RecordedObject) -> tuple[bool, bool, bool, bool, int]:
            """Rank a holder: the one that was read is best, and then the account's nearest in time."""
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


def ended_by(end: int, objects: Sequence[RecordedObject], lifetime_start: int) -> list[RecordedObject]:
    """The HostedClusters that an ending is about: those created before it, and always the first of the lifetime."""
    return [held for held in objects if held.created_at < end or held.created_at <= lifetime_start]


def _recorded_account(span: BilledSpan) -> str:
    return span.state.setting.account or span.account


def lifetime_of(
    recorded: Sequence[RecordedObject],
    amendments: Sequence[Amendment],
    samples: _SampleReader,
) -> Lifetime:
    """The lifetime of one cluster ID, from its objects and its amendments in force, both in the order of `id`."""
    objects = [held for held in recorded if held.uid != IMPORTED_UID]
    imported = next((held for held in recorded if held.uid == IMPORTED_UID), None)
    latest = max(objects or recorded, key=lambda held: (held.gone_at is None, held.last_seen_at))

    def holding(held: RecordedObject) -> IdHolding:
        if held.gone_at is None:
            return IdHolding(held.created_at, FOREVER, held.deleting_at, held.uid)
        # Imported samples show how far the object lasted into a gap, at most until it was seen to be gone.
        # Samples from after the ID was reused, or from another namespace, are of a new object.
        end = max(held.created_at, held.last_seen_at)
        if imported and held.gone_at > end:
            successors = (
                other.created_at for other in objects if other is not held and other.created_at >= end
            )
            own = _namespaces_at(objects, end)
            for run in samples(end, min([held.gone_at, *successors])):
                if run.namespace not in own:
                    break
                end = run.end
        return IdHolding(held.created_at, end, held.deleting_at, held.uid)

    def account_of(run: Sampled) -> str:
        """The account of the nearest HostedCluster in the namespace, if its name fits, or else the namespace."""
        same = (held for held in objects if held.namespace == run.namespace)
        nearest = min(
            same,
            key=lambda held: (held.created_at > run.start, abs(held.created_at - run.start)),
            default=None,
        )
        name = imported.name if imported and imported.namespace == run.namespace else ""
        return nearest.first_account if nearest and name in ("", nearest.name) else run.namespace

    holdings, sampled = sorted(map(holding, objects), key=START), []
    if imported and not objects:
        sampled = samples(-FOREVER, FOREVER)
        stated = [Span(made.start_at, made.until) for made in amendments if made.extends_life]
        sampled[0] = replace(sampled[0], start=min([sampled[0].start, *(span.start for span in stated)]))
        sampled[-1] = replace(sampled[-1], end=max([sampled[-1].end, *(span.end for span in stated)]))
    elif imported:
        sampled = [*samples(-FOREVER, holdings[0].start), *_in_use_again(objects, holdings, samples)]
    holdings = sorted([*holdings, *(IdHolding(run.start, run.end) for run in sampled)], key=START)
    takeovers = [(held.created_at, held.first_account) for held in objects]
    takeovers += [(run.start, account_of(run)) for run in sampled if run.namespace]

    absences = [amendment for amendment in amendments if amendment.kind == "ended"]
    existences, endings = _existences(holdings, absences)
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
    """The namespaces that a sample may have without showing that a new HostedCluster holds the ID."""
    return {
        "",
        *(held.namespace for held in objects if held.created_at <= moment <= (held.gone_at or FOREVER)),
    }


def _in_use_again(
    objects: Sequence[RecordedObject], holdings: Sequence[IdHolding], samples: _SampleReader
) -> Iterator[Sampled]:
    """Samples from when no HostedCluster held the ID, except ones that only linger after a deletion."""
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
    holdings: Sequence[IdHolding], absences: Sequence[Amendment]
) -> tuple[list[Existence], list[Amendment]]:
    """The existences, and the amendments that end them. Whatever takes the ID after an ending is a new cluster."""
    for position, holding in enumerate(holdings[1:], 1):
        ending = _final_ending([absence for absence in absences if absence.start_at <= holding.start])
        if ending:
            later = [absence for absence in absences if absence.start_at > holding.start]
            rest, endings = _existences(holdings[position:], later)
            return _ended(_unbroken(holdings[:position]), ending) + rest, [ending, *endings]
    ending = _final_ending(absences)
    return _ended(_unbroken(holdings), ending), [ending] if ending else []


def _unbroken(holdings: Sequence[IdHolding]) -> list[Existence]:
    groups: list[list[IdHolding]] = []
    for holding in holdings:
        if groups and _continues(_existence(groups[-1]), holding):
            groups[-1].append(holding)
        else:
            groups.append([holding])
    limits = [*(group[0].start for group in groups[1:]), FOREVER]
    return [
        replace(existence, end=min(existence.end, limit))
        for existence, limit in zip(map(_existence, groups), limits, strict=True)
    ]


def _continues(existence: Existence, holding: IdHolding) -> bool:
    """Whether the holding extends the existence. After a deletion it does not: the cluster meter had stopped."""
    follows_deletion = existence.meter_end < holding.start and existence.end <= holding.end
    return holding.start <= existence.end and not follows_deletion


def _existence(group: Sequence[IdHolding]) -> Existence:
    end = max(holding.end for holding in group)
    # The meter stops with the object that is deleted last: a move deletes one while another runs on.
    last = [holding for holding in group if holding.end == end]
    if any(holding.deleting_at is None for holding in last):
        return Existence(group[0].start, end, FOREVER)
    deleted_at = max(holding.end if holding.deleting_at is None else holding.deleting_at for holding in group)
    return Existence(group[0].start, end, deleted_at)


def _ended(existences: Sequence[Existence], ending: Amendment | None) -> list[Existence]:
    """The existences with the last one's end moved, earlier or later, to the time that `ending` states."""
    if ending is None:
        return list(existences)
    *earlier, last = existences
    return [*earlier, replace(last, end=max(ending.start_at, last.start))]


def _final_ending(absences: Sequence[Amendment]) -> Amendment | None:
    """The latest absence with no end, unless a later amendment says when that absence was over."""
    ending = None
    for amendment in absences:
        if amendment.end_at is None:
            ending = amendment
        elif ending and amendment.end_at > ending.start_at:
            ending = None
    return ending
