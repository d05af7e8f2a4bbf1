"""Measures a month: each cluster's row, each account's quantities, and what is wrong with either."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from msgspec.structs import replace

from exporter.invoicing import blockers, payers, warnings
from exporter.invoicing.problems import Doubt, joined
from exporter.invoicing.report import ClusterUsage, JoinGain, Note, Problem
from exporter.ledger.amendments import Amendment, in_force
from exporter.metering.meters import CLUSTER, VCPU
from exporter.metering.states import JOIN_GAIN, OVERBILLED, REPORTED, Item, Provisioned
from exporter.model.accounts import Accounts
from exporter.model.machines import Machine, MachineClass
from exporter.model.period import Period
from exporter.model.spans import Span, within
from exporter.model.times import format_time
from exporter.rating.lines import Charge
from exporter.rating.prices import Prices
from exporter.rating.rate import TierCounts, rate_month, worth
from exporter.rating.rate_list import RateList
from exporter.rating.tariff import Tariff
from exporter.usage.amended import apply_statements
from exporter.usage.billed import BilledSpan, Window
from exporter.usage.query import Extent, Timeline, timelines
from exporter.usage.records import Records
from exporter.usage.tally import amounts, levels, quantities, seconds_by_quality, unbilled_vcpu_seconds


def cluster_row(timeline: Timeline, sums: Mapping[Item, int]) -> ClusterUsage:
    lifetime, spans = timeline.lifetime, timeline.spans
    seconds, unbilled = seconds_by_quality(spans), unbilled_vcpu_seconds(sums)
    return ClusterUsage(
        id=lifetime.id,
        namespace=lifetime.namespace,
        name=lifetime.name,
        account=timeline.account,
        vcpu_seconds=sum(levels(VCPU, sums.items()).values()),
        observed_seconds=seconds["observed"] + seconds["amended"],
        estimated_seconds=seconds["estimated"],
        incomplete_seconds=seconds["incomplete"],
        cluster_seconds=sum([span.seconds for span in spans if not span.deleting]),
        amended_seconds=seconds["amended"],
        unverified_seconds=sum([span.seconds for span in spans if span.basis == "unverified"]),
        unbilled_vcpu_seconds=unbilled if unbilled or OVERBILLED in sums else None,
        overbilled_vcpu_seconds=sums.get(OVERBILLED),
        reported_vcpu_seconds=sums.get(REPORTED),
        join_gain_vcpu_seconds=sums.get(JOIN_GAIN, 0) if REPORTED in sums else None,
    )


class _AccountUsage:
    def __init__(self, tariff: Tariff | None, window: Window) -> None:
        self.tariff = tariff
        whole = [Span(window.start, window.end)]
        rate_spans = self.tariff.rate_spans(window.start, window.end) if self.tariff else whole
        self.item_seconds: dict[Span, Counter[Item]] = {rate_span: Counter() for rate_span in rate_spans}

    def add(self, spans: Sequence[BilledSpan], whole: Mapping[Item, int]) -> None:
        for time, sums in self.item_seconds.items():
            sums.update(
                whole if len(self.item_seconds) == 1 else amounts(within(spans, time.start, time.end))
            )


class Measurement:
    """The usage, exceptions, warnings and notes of the accounts in a scope, over one window."""

    def __init__(
        self,
        records: Records,
        window: Window,
        prices: Prices | None,
        scope: Accounts,
        *,
        forecast: bool = False,
    ) -> None:
        self.clusters: list[ClusterUsage] = []
        self.warnings: list[Problem] = []
        self.notes: list[Note] = []
        self.prices = prices
        self.window = window
        self.is_forecast = forecast
        self._records = records
        self._scope = scope
        self._general = RateList("general", prices.rates if prices else ())
        self._usage: dict[str, _AccountUsage] = {}
        self._doubts: list[Doubt] = []
        self._known_accounts = records.known_accounts.union(prices.accounts if prices else ())
        only_imported, of_ended = [], dict[str, list[Timeline]]()
        extent: Extent = "forecast" if forecast else "last record"
        for timeline in timelines(
            records, window, scope, extent=extent, cuts=prices.rate_changes if prices else None
        ):
            self._add(timeline)
            if timeline.lifetime.only_imported:
                only_imported.append(timeline)
            if timeline.lifetime.contradictions:
                of_ended.setdefault(timeline.lifetime.id, []).append(timeline)
        self._doubts += blockers.without_history(records, only_imported, window)
        for lifetime in records.lifetimes(scope):
            self._doubts += blockers.seen_after_end(lifetime, window, of_ended.get(lifetime.id, ()))
        self.exceptions = list(joined(self._doubts, self._known_accounts))

    @property
    def accounts(self) -> set[str]:
        """The accounts that have usage."""
        return set(self._usage)

    @property
    def classes(self) -> set[MachineClass]:
        items = {
            item for usage in self._usage.values() for sums in usage.item_seconds.values() for item in sums
        }
        return {item.machine_class for item in items if isinstance(item, Machine | Provisioned)}

    def charges(self, period: Period) -> list[Charge]:
        metered = {
            account: {
                meter.key: {
                    time: quantities(meter, sums.items()) for time, sums in usage.item_seconds.items()
                }
                for meter in (usage.tariff.meters if usage.tariff else (VCPU, CLUSTER))
            }
            for account, usage in self._usage.items()
        }
        return rate_month(period, metered, self.prices and self.prices.of(self._scope))

    def join_gains(self, reached: TierCounts) -> Iterator[JoinGain]:
        """What the join added to each account's bill, priced as vCPUs without a class, since status knows none."""
        for account, usage in sorted(self._usage.items()):
            if any(REPORTED in sums for sums in usage.item_seconds.values()):
                gains = {time: sums[JOIN_GAIN] for time, sums in usage.item_seconds.items()}
                unclassed = {time: {MachineClass(): Fraction(gain)} for time, gain in gains.items() if gain}
                tariff = usage.tariff
                amount = worth(tariff, {VCPU.key: unclassed}, reached) if tariff else None
                yield JoinGain(account, sum(gains.values()), amount, tariff.currency if tariff else None)

    def _add(self, timeline: Timeline) -> None:
        lifetime, account, records = timeline.lifetime, timeline.account, self._records
        sums = amounts(timeline.spans)
        row = cluster_row(timeline, sums)
        if lifetime.namespace != account and lifetime.namespace in self._known_accounts:
            row = replace(row, namespace_is_other_account=True)
        self.clusters.append(row)
        if account not in self._usage:
            tariff = Tariff(self.prices, account, self._general) if self.prices else None
            self._usage[account] = _AccountUsage(tariff, self.window)
        usage = self._usage[account]
        usage.add(timeline.spans, sums)

        self._doubts += blockers.of_timeline(records, timeline)
        if usage.tariff:
            self._doubts += blockers.unmetered(timeline, usage.tariff, self.window)
        if self.prices and account in self.prices.accounts:
            lacking = payers.unassigned(records, timeline, is_listed=True)
            self.warnings += (doubt.cause.of(lifetime, doubt.time.start, doubt.time.end) for doubt in lacking)
        else:
            self._doubts += payers.unassigned(records, timeline, is_listed=False)
        self.warnings += warnings.of_timeline(timeline, usage.tariff, self.window)
        if lifetime.id in records.amendments:
            self.notes += _notes(timeline, records.amendments[lifetime.id], self.window)


def _notes(timeline: Timeline, amendments: Sequence[Amendment], window: Window) -> Iterator[Note]:
    """The amendments' notes for this account: for time that it is billed for, or that borders on an absence."""
    for noted in in_force(amendments):
        start, end = max(noted.start_at, window.start), min(noted.until, window.end)
        if noted.note and start < end:
            nearest = (start - 1, start) if start > window.start else (end, end + 1)
            about = within(timeline.spans, *(nearest if noted.kind == "ended" else (start, end)))
            if _was_written_for(noted, about, amendments):
                times = map(format_time, (start, end, noted.made_at))
                yield Note(timeline.account, timeline.lifetime.id, timeline.lifetime.name, noted.note, *times)


def _was_written_for(noted: Amendment, spans: Sequence[BilledSpan], amendments: Sequence[Amendment]) -> bool:
    """Whether the account had any of these spans when the note was written, and did not only get them later."""
    then = [
        move
        for move in in_force([amendment for amendment in amendments if amendment.id <= noted.id])
        if move.account
    ]
    now = [move for move in in_force(amendments) if move.account]
    if then == now:
        return bool(spans)

    def as_recorded(span: BilledSpan) -> BilledSpan:
        is_moved = any(move.id in span.amendments for move in now)
        return replace(span, account=span.state.setting.account) if is_moved else span

    return any(
        old.account == span.account for span in spans for old in apply_statements([as_recorded(span)], then)
    )
