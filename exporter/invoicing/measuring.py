"""Measures a month: each cluster's row, each account's quantities, and what is wrong with either."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction

from msgspec.structs import replace

from exporter.invoicing import audience, exceptions, payers, warnings
from exporter.invoicing.forecast import month_timelines
from exporter.invoicing.report import ClusterUsage, JoinGain, Note, Problem
from exporter.invoicing.slices import with_contracts_of
from exporter.metering.meters import CLUSTER, VCPU
from exporter.metering.states import JOIN_GAIN, OVERBILLED, REPORTED, Item
from exporter.model.accounts import Accounts
from exporter.model.machines import MachineClass
from exporter.model.period import Period
from exporter.model.spans import Span, within
from exporter.rating.lines import Charge
from exporter.rating.prices import Prices
from exporter.rating.rate import Metered, TierCounts, rate_month, worth
from exporter.rating.tariff import Tariff
from exporter.usage.billed import BilledSpan
from exporter.usage.life import Life
from exporter.usage.records import Records
from exporter.usage.tally import Tally, quantities
from exporter.usage.timeline import RULES, Timeline, Window


def by_account(spans: Sequence[BilledSpan]) -> dict[str, list[BilledSpan]]:
    found: defaultdict[str, list[BilledSpan]] = defaultdict(list)
    for span in spans:
        found[span.account].append(span)
    return found


def cluster_row(life: Life, account: str, tally: Tally) -> ClusterUsage:
    sums = tally.item_seconds
    unbilled = tally.unbilled_vcpu_seconds()
    return ClusterUsage(
        id=life.id,
        namespace=life.namespace,
        name=life.name,
        account=account,
        vcpu_seconds=int(tally.total(VCPU)),
        observed_seconds=tally.of_quality("observed"),
        estimated_seconds=tally.of_quality("estimated"),
        incomplete_seconds=tally.of_quality("incomplete"),
        cluster_seconds=int(tally.total(CLUSTER)),
        amended_seconds=tally.amended_seconds,
        unverified_seconds=tally.seconds["unverified"],
        unbilled_vcpu_seconds=unbilled if unbilled or OVERBILLED in sums else None,
        overbilled_vcpu_seconds=sums.get(OVERBILLED),
        reported_vcpu_seconds=sums.get(REPORTED),
        join_gain_vcpu_seconds=sums[JOIN_GAIN] if REPORTED in sums else None,
    )


class _AccountUsage:
    def __init__(self, account: str, prices: Prices | None, window: Window) -> None:
        self.tariff = Tariff(prices, account) if prices else None
        whole = [Span(window.start, window.end)]
        rate_spans = self.tariff.rate_spans(window.start, window.end) if self.tariff else whole
        self.item_seconds: dict[Span, Counter[Item]] = {rate_span: Counter() for rate_span in rate_spans}

    def add(self, life: Life, spans: Sequence[BilledSpan], whole: Tally) -> None:
        for rate_span, sums in self.item_seconds.items():
            is_all = len(self.item_seconds) == 1
            sums.update(
                (whole if is_all else Tally(life, within(spans, rate_span.start, rate_span.end))).item_seconds
            )


class Measurement:
    """It has the rows and problems of every cluster that the accounts ever had, but only their own quantities."""

    def __init__(
        self,
        records: Records,
        window: Window,
        prices: Prices | None,
        accounts: Accounts,
        *,
        forecast: bool = False,
        on_timeline: Callable[[Timeline], None] | None = None,
    ) -> None:
        self.clusters: list[ClusterUsage] = []
        self.exceptions: list[Problem] = []
        self.warnings: list[Problem] = []
        self.notes: list[Note] = []
        self.leans_on_later_time = False  # whether a gap at the month's end is, or may yet be, estimated
        self._records = records
        self.prices = prices
        self.window = window
        self.is_forecast = forecast
        self._chosen = accounts
        self._usage: dict[str, _AccountUsage] = {}
        self._known_accounts = records.known_accounts.union(prices.accounts if prices else ())
        only_imported = {}
        for timeline in month_timelines(records, window, prices, accounts, forecast=forecast):
            self._add(timeline)
            if on_timeline:
                on_timeline(timeline)
            if timeline.life.only_imported:
                # Retention cuts only a life's ends, so no other span need stay in memory.
                only_imported[timeline.life.id] = (
                    timeline.life,
                    [*timeline.spans[:1], *timeline.spans[1:][-1:]],
                )
        for each in exceptions.without_history(records, [life for life, _ in only_imported.values()], window):
            self.exceptions.append(
                audience.with_parts(each, *only_imported[each.id or ""], self._known_accounts)
            )

    @property
    def accounts(self) -> set[str]:
        """Those of the chosen ones that have usage."""
        return set(self._usage)

    def charges(self, period: Period, *, rules: int = RULES) -> list[Charge]:
        prices = self.prices and with_contracts_of(self.prices, self._chosen)
        return rate_month(period, self._metered(), prices, rules=rules)

    def _metered(self) -> Metered:
        return {
            account: {
                meter.key: {
                    rate_span: quantities(meter, sums.items())
                    for rate_span, sums in usage.item_seconds.items()
                }
                for meter in (usage.tariff.meters if usage.tariff else (VCPU, CLUSTER))
            }
            for account, usage in self._usage.items()
        }

    def join_gains(self, reached: TierCounts) -> Iterator[JoinGain]:
        """Status knows no classes, so the gain is valued like vCPUs that have none."""
        for account, usage in sorted(self._usage.items()):
            if any(REPORTED in sums for sums in usage.item_seconds.values()):
                gains = {rate_span: sums[JOIN_GAIN] for rate_span, sums in usage.item_seconds.items()}
                unclassed = {
                    rate_span: {MachineClass(): Fraction(gain)} for rate_span, gain in gains.items() if gain
                }
                tariff = usage.tariff
                amount = worth(tariff, {VCPU.key: unclassed}, reached) if tariff else None
                yield JoinGain(account, sum(gains.values()), amount, tariff.currency if tariff else None)

    def _add(self, timeline: Timeline) -> None:
        found: list[Problem] = []
        known = self._known_accounts
        for account, spans in by_account(timeline.spans).items():
            life = timeline.life.named_for(spans)
            whole = Tally(life, spans)
            row = cluster_row(life, account, whole)
            if life.namespace != account and life.namespace in known:
                row = replace(row, namespace_is_other_account=True)
            self.clusters.append(row)
            usage = self._usage.get(account) or _AccountUsage(account, self.prices, self.window)
            if account in self._chosen:
                self._usage[account] = usage
            usage.add(life, spans, whole)
            if usage.tariff:
                found += exceptions.unmetered(life, spans, whole, usage.tariff, self.window)
                self.warnings += warnings.of_unclassed(life, spans, usage.tariff, self.window)
            is_listed = self.prices is not None and account in self.prices.accounts
            (self.warnings if is_listed else found).extend(
                payers.unassigned(self._records, life, spans, is_listed=is_listed)
            )
            self.warnings += warnings.of_unverified(life, row, spans, self.window)
        found += exceptions.of_cluster(timeline, self.window)
        self.exceptions += (audience.with_parts(each, timeline.life, timeline.spans, known) for each in found)
        amendments = self._records.amendments[timeline.life.id]
        self.warnings += warnings.of_cluster(timeline)
        self.notes += audience.notes(timeline, amendments, self.window)
        last = timeline.spans[-1] if timeline.spans else None
        if last and last.end == self.window.end and last.basis not in ("recorded", "amended"):
            self.leans_on_later_time = True
