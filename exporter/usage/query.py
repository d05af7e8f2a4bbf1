"""The one query over resolved usage. It returns nothing of an account outside its scope or its viewer's."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Literal

from attrs import evolve, frozen

from exporter.ledger.rollups import month_digests, read_rollups
from exporter.metering.states import Provisioned
from exporter.model.accounts import ALL_ACCOUNTS, Accounts
from exporter.model.machines import Machine
from exporter.model.period import Period
from exporter.model.spans import DAY, FOREVER, HOUR, Span, midnight, within
from exporter.progress import tracked
from exporter.usage.billed import BilledSpan, Window
from exporter.usage.forecast import rest_of_month
from exporter.usage.lifetime import Lifetime
from exporter.usage.records import Records
from exporter.usage.resolver import resolve
from exporter.usage.rollups import RollupDecoder, by_hour, cut_at, digest_of, rolled_up

# How far spans are summed. At "hour" they are sums of a day that have their `hourly` parts.
Grain = Literal["month", "day", "hour", "interval"]
# How far a cluster that still exists is counted in the running month.
Extent = Literal["last record", "now", "forecast"]
# Given some accounts, the moments that no sum may cross.
Cuts = Callable[[Iterable[str]], Collection[int]]

DAYS_AT_ONCE = 8
_CLUSTERS_AT_ONCE = 100
_WORK_OF_A_DAY = 2  # to read its rollup
_WORK_OF_RESOLVING = 40  # besides that of the intervals
_MOST_DAYS_KEPT = 20_000


class AccountSpan(Span, frozen=True, gc=False):
    """When a cluster was one account's, and under which account's name that time was recorded."""

    recorded_as: str  # differs from the account that pays if an amendment moved this time
    is_own: bool
    is_amended: bool  # in its quantities
    has_bill: bool = True  # False where nothing was recorded, estimated or amended


@frozen
class Timeline:
    """One account's part of one cluster."""

    lifetime: Lifetime  # under the name that this account knows
    account: str
    spans: Sequence[BilledSpan]
    ownerships: Sequence[AccountSpan]


def timelines(
    records: Records,
    window: Window,
    scope: Accounts = ALL_ACCOUNTS,
    *,
    cluster_ids: Iterable[str] | None = None,
    grain: Grain = "month",
    extent: Extent = "last record",
    cuts: Cuts | None = None,
) -> Iterator[Timeline]:
    chosen = records.clusters_of(scope) if cluster_ids is None else cluster_ids
    is_running = records.now < Period.containing(window.start).end
    for lifetime, spans in cluster_spans(records, window, chosen, grain, cuts):
        if is_running and lifetime.end == FOREVER and extent != "now":
            spans = within(spans, window.start, records.recorded_until(lifetime))
            if extent == "forecast":
                spans += rest_of_month(records, lifetime, window)
        by_account = defaultdict[str, list[BilledSpan]](list)
        for span in spans:
            by_account[span.account].append(span)
        for account, own in by_account.items():
            if account in scope and records.viewer.sees(account):
                yield Timeline(_as_named(records, lifetime, own), account, own, _ownerships(spans, account))


def _as_named(records: Records, lifetime: Lifetime, own: Sequence[BilledSpan]) -> Lifetime:
    named = lifetime.named_for(own)
    return evolve(named, namespace="") if records.names_hidden_account(named.namespace) else named


def digests(records: Records, window: Window, scope: Accounts = ALL_ACCOUNTS) -> dict[str, str]:
    """For each cluster that existed in a month, a digest of its usage in that month."""
    stored = month_digests(records.connection, Period.containing(window.start), window.max_gap)
    found, lacking = {}, []
    for lifetime in records.lifetimes(scope):
        until, digest = stored.get(lifetime.id, (-FOREVER, ""))
        is_usable = lifetime.id not in records.unlike_stored and until + window.max_gap < records.now
        if (
            is_usable
            and until >= min(window.end, lifetime.end)
            and lifetime.overlaps(window.start, window.end)
        ):
            found[lifetime.id] = digest
        else:
            lacking.append(lifetime.id)
    return found | {
        lifetime.id: digest_of(spans) for lifetime, spans in cluster_spans(records, window, lacking, "month")
    }


def cluster_spans(
    records: Records, window: Window, cluster_ids: Iterable[str], grain: Grain, cuts: Cuts | None = None
) -> Iterator[tuple[Lifetime, list[BilledSpan]]]:
    """Each cluster's spans up to now, for all accounts: from rollups where stored, and else resolved here."""
    lifetimes = [
        lifetime
        for lifetime in map(records.lifetime, cluster_ids)
        if lifetime.overlaps(window.start, window.end)
    ]
    if grain != "month":
        records.spend(_WORK_OF_A_DAY * sum(len(_days(records, lifetime, window)) for lifetime in lifetimes))
    batches = [lifetimes[at : at + _CLUSTERS_AT_ONCE] for at in range(0, len(lifetimes), _CLUSTERS_AT_ONCE)]
    for batch in tracked(batches, f"Reading {Period.containing(window.start)}"):
        if grain == "interval":
            yield from ((lifetime, list(resolve(records, lifetime, window).spans)) for lifetime in batch)
            continue
        inner = {lifetime.id: _inner_cuts(records, lifetime, window, cuts) for lifetime in batch}
        months = _stored(
            records, window, [key for key in inner if grain == "month" and not inner[key]], is_month=True
        )
        begin = dict.fromkeys(inner, window.start)
        begin |= {key: rollups[0][0].end_at for key, rollups in months.rollups.items()}
        unfinished = {lifetime.id for lifetime in batch if begin[lifetime.id] < min(lifetime.end, window.end)}
        hourly = grain == "hour" or any(at % DAY for moments in inner.values() for at in moments)
        rest = evolve(window, start=midnight(min(map(begin.__getitem__, unfinished), default=0)))
        days = _stored(records, rest, unfinished, hourly=hourly)
        records.load_tracks(unfinished)
        for lifetime in batch:
            key = lifetime.id
            spans = [span for stored in months.spans(key).values() for span in stored]
            if key in unfinished:
                spans += _by_day(
                    records, lifetime, evolve(window, start=begin[key]), days.spans(key), inner[key]
                )
                spans = rolled_up(spans, inner[key]) if grain == "month" else spans
            yield lifetime, spans


def _days(records: Records, lifetime: Lifetime, window: Window) -> range:
    start, end = max(window.start, lifetime.start), min(window.end, lifetime.end, records.now)
    return range(midnight(start), end, DAY) if start < end else range(0)


def _inner_cuts(records: Records, lifetime: Lifetime, window: Window, cuts: Cuts | None) -> set[int]:
    """The moments inside the cluster's time in this month that no sum may cross: `cuts` and the window's edges."""
    month = Period.containing(window.start)
    moments = {window.start, window.end, *(cuts(records.accounts_of([lifetime.id])) if cuts else ())}
    start, end = max(month.start, lifetime.start), min(month.end, lifetime.end, records.now)
    return {at for at in moments if start < at < end and window.start <= at <= window.end}


def _stored(
    records: Records,
    window: Window,
    cluster_ids: Collection[str],
    *,
    is_month: bool = False,
    hourly: bool = False,
) -> RollupDecoder:
    if not (wanted := set(cluster_ids) - records.unlike_stored):
        return RollupDecoder((), records.reader.items)
    since = Period.containing(window.start).start if is_month else window.start
    rows = read_rollups(records.connection, wanted, Span(since, window.end), is_month=is_month, hourly=hourly)
    # A rollup was worked out with all of its reach in the past.
    usable = [row for row in rows if row.max_gap == window.max_gap and row.end_at + row.max_gap < records.now]
    return RollupDecoder(usable, records.reader.items)


def _by_day(
    records: Records,
    lifetime: Lifetime,
    window: Window,
    days: dict[int, list[BilledSpan]],
    cuts: Collection[int],
) -> list[BilledSpan]:
    """The window's spans, summed by day. `days` has the stored days, and the rest are resolved and added to it."""
    wanted = _days(records, lifetime, window)
    for day in wanted if records.resolved_days else ():
        if (kept := records.resolved_days.get((lifetime.id, day, window.max_gap))) is not None:
            days[day] = kept
    for day in wanted:
        if day not in days:
            lacking = range(day, min(day + DAYS_AT_ONCE * DAY, wanted.stop), DAY)
            end = next((at for at in lacking if at in days), lacking[-1] + DAY)
            records.spend(_WORK_OF_RESOLVING)
            resolved = resolve(records, lifetime, evolve(window, start=day, end=end)).spans
            for at in range(day, end, DAY):
                days[at] = rolled_up(within(resolved, at, at + DAY), hourly=True)
                if len(records.resolved_days) < _MOST_DAYS_KEPT:
                    records.resolved_days[lifetime.id, at, window.max_gap] = days[at]
    for day in {midnight(at) for at in cuts if at % DAY}.intersection(wanted):
        start, end = max(day, window.start), min(day + DAY, window.end)
        edges = [start, *sorted(at for at in cuts if start < at < end), end]
        if any(at % HOUR for at in edges):
            whole = resolve(records, lifetime, evolve(window, start=day, end=day + DAY)).spans
        else:
            whole = list(by_hour(days[day]))
        days[day] = rolled_up(cut_at(whole, edges), edges, hourly=True)
    return [span for day in wanted for span in days[day]]


def _ownerships(spans: Sequence[BilledSpan], account: str) -> list[AccountSpan]:
    """When the cluster was the account's. Showback needs this where time recorded under one name was split."""
    runs: list[tuple[int, tuple[str, bool, bool, bool]]] = []
    ends: list[int] = []
    for span in spans:
        recorded_as = span.state.setting.account if span.amendments else span.account
        has_bill = span.source is not None or any(
            count and type(item) in (Machine, Provisioned) for item, count in span.state.counts
        )
        facts = recorded_as, span.account == account, span.amended, has_bill
        if runs and ends[-1] == span.start and runs[-1][1] == facts:
            ends[-1] = span.end
        else:
            runs.append((span.start, facts))
            ends.append(span.end)
    return [AccountSpan(start, end, *facts) for (start, facts), end in zip(runs, ends, strict=True)]
