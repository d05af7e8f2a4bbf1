"""`unbilled`: each episode in which Nodes ran without being billed, and its worth."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal

import msgspec
from attrs import evolve, frozen
from msgspec import Struct

from exporter.invoicing.measuring import Measurement
from exporter.invoicing.months import Months
from exporter.invoicing.problems import COMMAND
from exporter.metering.states import Decision, Item
from exporter.model.accounts import Accounts
from exporter.model.display import counted, hours
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.rating.lines import Charge
from exporter.rating.prices import Prices
from exporter.rating.rate import TierCounts, tier_counts, worth
from exporter.rating.tariff import Tariff
from exporter.reports.options import FORMAT, MAX_GAP, PERIOD, SECONDS, Option
from exporter.reports.question import Answer, Pricing, Question
from exporter.reports.report_formats import totals
from exporter.reports.text import csv_text, first_few, json_text, lines, money, table
from exporter.usage.billed import Window
from exporter.usage.episodes import DEFAULT_MIN_DURATION, Episode, episodes_of, unchecked_seconds
from exporter.usage.query import timelines
from exporter.usage.records import Records
from exporter.usage.tally import quantities


class EpisodeNode(Struct, frozen=True):
    name: str
    provider_id: str
    instance_type: str
    vcpu_seconds: int


class PricedEpisode(Struct, frozen=True):
    id: str
    namespace: str
    name: str
    account: str
    start: str
    end: str
    vcpu_seconds: int
    amount: Decimal | None
    currency: str | None
    state: Decision
    nodes: Sequence[EpisodeNode]


class Appraiser:
    """Says what unbilled time is worth in one month, at each account's prices and the tiers that it reached."""

    def __init__(
        self,
        months: Months,
        period: Period,
        prices: Prices | None,
        max_gap: int,
        reached: TierCounts | None = None,
    ) -> None:
        self.prices = months.closed.prices(period) if period in months.closed else prices
        self._new = months.closed.new_prices(period)  # by account, in place of `prices`
        self._reached = tier_counts(self._charges(months, period, max_gap)) if reached is None else reached

    def _charges(self, months: Months, period: Period, max_gap: int) -> Iterator[Charge]:
        if self.prices and self.prices.has_tiers():
            report = months.report(period, self.prices, max_gap)
            yield from (charge for charge in report.charges() if charge.account not in self._new)
        for account, prices in self._new.items():
            window = months.records.window(period)
            measured = Measurement(months.records, window, prices, Accounts.named([account]))
            yield from (charge for charge in measured.charges(period) if charge.account == account)

    def rate_changes(self, accounts: Iterable[str]) -> set[int]:
        in_force = {name: self._new.get(name, self.prices) for name in accounts}
        return {at for name, own in in_force.items() if own for at in own.rate_changes([name])}

    def worth(
        self, account: str, start: int, end: int, machine_seconds: Callable[[int, int], Counter[Item]]
    ) -> tuple[Decimal | None, str | None]:
        """The amount and currency for the machines that `machine_seconds` gives between two times."""
        if self.prices is None:
            return None, None
        tariff = Tariff(self._new.get(account, self.prices), account)
        by_span = {span: machine_seconds(span.start, span.end) for span in tariff.rate_spans(start, end)}
        usage = {
            meter.key: {span: quantities(meter, seconds.items()) for span, seconds in by_span.items()}
            for meter in tariff.meters
        }
        return worth(tariff, usage, self._reached), tariff.currency


def unbilled_episodes(
    months: Months,
    period: Period,
    prices: Prices | None,
    max_gap: int,
    min_duration: int,
    reached: TierCounts | None = None,
) -> list[PricedEpisode]:
    """The month's episodes, the largest first. Each is cut to the month, but `min_duration` takes it whole.

    A caller that has the month's report passes the tiers `reached`, so that the report is not made again.
    """
    appraiser = Appraiser(months, period, prices, max_gap, reached)
    window = months.records.window(period, max_gap)
    cuts = appraiser.rate_changes if appraiser.prices else None
    found = [
        _priced(episode, appraiser)
        for timeline in timelines(months.records, window, cuts=cuts)
        for episode in episodes_of(timeline)
        if _lasts(months.records, episode, window, min_duration)
    ]
    # Amounts in different currencies cannot be ranked against each other.
    by_worth = len({episode.currency for episode in found}) == 1
    found.sort(key=lambda row: (-(row.amount or 0) if by_worth else 0, -row.vcpu_seconds, row.start, row.id))
    return found


def unchecked_clusters(months: Months, period: Period, max_gap: int) -> list[str]:
    """The names of the clusters whose Nodes went uncompared with the bill for more than `max_gap` in all."""
    window = months.records.window(period, max_gap)
    unchecked, names = Counter[str](), {}
    for timeline in timelines(months.records, window):
        unchecked[timeline.lifetime.id] += unchecked_seconds(timeline.spans)
        names[timeline.lifetime.id] = timeline.lifetime.subject
    return sorted(names[key] for key, seconds in unchecked.items() if seconds > window.max_gap)


def _lasts(records: Records, episode: Episode, month: Window, seconds: int) -> bool:
    if episode.end - episode.start >= seconds:
        return True
    if month.start < episode.start and episode.end < month.end:
        return False
    around = evolve(month, start=episode.start - seconds, end=episode.end + seconds)
    return any(
        whole.end - whole.start >= seconds and whole.start <= episode.start < whole.end
        for timeline in timelines(records, around, cluster_ids=[episode.lifetime.id], grain="interval")
        for whole in episodes_of(timeline)
        if whole.decision == episode.decision
    )


def _priced(episode: Episode, appraiser: Appraiser) -> PricedEpisode:
    nodes = Counter[tuple[str, str, str]]()
    for node, seconds in episode.node_seconds(episode.start, episode.end).items():
        key = node.name, node.provider_id, node.machine.machine_class.instance_type
        nodes[key] += node.machine.size.vcpus * seconds
    lifetime = episode.lifetime
    amount, currency = appraiser.worth(episode.account, episode.start, episode.end, episode.machine_seconds)
    return PricedEpisode(
        id=lifetime.id,
        namespace=lifetime.namespace,
        name=lifetime.name,
        account=episode.account,
        start=format_time(episode.start),
        end=format_time(episode.end),
        vcpu_seconds=nodes.total(),
        amount=amount,
        currency=currency,
        state=episode.decision,
        nodes=[
            EpisodeNode(*key, seconds)
            for key, seconds in sorted(nodes.items(), key=lambda pair: (-pair[1], pair[0]))
        ],
    )


@frozen
class Unbilled:
    episodes: Sequence[PricedEpisode]  # the largest first
    unchecked: Sequence[str]  # clusters in which more may have run unbilled

    def notes(self) -> Iterator[str]:
        if self.unchecked:
            yield (
                f"more may have run unbilled: for longer than --max-gap, no Nodes are on record for "
                f"{counted(len(self.unchecked), 'cluster')}, such as {self.unchecked[0]}"
            )


@frozen(kw_only=True, slots=False)
class UnbilledQuestion(Question):
    """Each span in which Nodes ran unbilled, and its worth, the largest first."""

    name = "unbilled"

    period: Period | None = PERIOD.field()
    min_duration: int = Option(
        SECONDS, "Leave out shorter episodes.", f"{DEFAULT_MIN_DURATION // 60}m"
    ).field()
    format: str = FORMAT.field()
    max_gap: int = MAX_GAP.field()

    def result(self, months: Months, pricing: Pricing | None) -> Unbilled:
        prices = self.prices(months, pricing)
        return Unbilled(
            unbilled_episodes(months, self.month, prices, self.max_gap, self.min_duration),
            unchecked_clusters(months, self.month, self.max_gap),
        )

    def answer(self, months: Months, pricing: Pricing | None, width: int | None = None) -> Answer:
        result = self.result(months, pricing)
        text = render(result.episodes, self.format, width)
        return Answer(text, self.file_name(), tuple(result.notes()))


_NODES_SHOWN = 3


def render(episodes: Sequence[PricedEpisode], output_format: str, width: int | None) -> str:
    if output_format == "json":
        return json_text({"episodes": msgspec.to_builtins(episodes)})
    if output_format == "csv":
        columns = PricedEpisode.__struct_fields__
        rows = (
            [*msgspec.structs.astuple(episode)[:-1], "; ".join(map(_node, episode.nodes))]
            for episode in episodes
        )
        return csv_text(columns, rows)
    return _table(episodes, width) if episodes else lines("No unbilled episode is recorded for this month.")


def _table(episodes: Sequence[PricedEpisode], width: int | None) -> str:
    priced = any(episode.currency for episode in episodes)
    figures = ("vCPU-hours", "Worth") if priced else ("vCPU-hours",)

    def cells(episode: PricedEpisode) -> list[object]:
        worth = None if episode.amount is None else f"{money(episode.amount)} {episode.currency}"
        sizes = [hours(episode.vcpu_seconds), worth][: len(figures)]
        nodes = first_few(list(map(_node, episode.nodes)), _NODES_SHOWN)
        cluster = f"{episode.namespace}/{episode.name}"
        return [episode.account, cluster, episode.start, episode.end, *sizes, episode.state, nodes]

    text = table(
        ("Account", "Cluster", "From", "To", *figures, "State", "Nodes"), map(cells, episodes), figures, width
    )
    if not (still_open := [episode for episode in episodes if episode.state == "open"]):
        return text
    value = (
        f", worth {totals((episode.amount, episode.currency) for episode in still_open)}" if priced else ""
    )
    size = hours(sum(episode.vcpu_seconds for episode in still_open))
    return text + lines(
        "",
        f"Open: {counted(len(still_open), 'episode')} of {size} vCPU-hours{value}.",
        "To bill the largest (or `waive` in place of `recover`):",
        f"  {recover_command(still_open[0])}",
    )


def recover_command(episode: PricedEpisode) -> str:
    window = f"--start {episode.start} --end {episode.end}"
    return f"{COMMAND} ledger recover {shlex.quote(episode.id)} {window} --reason TEXT"


def _node(node: EpisodeNode) -> str:
    details = ", ".join(filter(None, (node.instance_type, node.provider_id)))
    return (node.name or "further Nodes") + (f" ({details})" if details else "")
