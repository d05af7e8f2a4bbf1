"""Unbilled episodes and their worth."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from attrs import evolve
from msgspec import Struct

from exporter.invoicing.months import Months
from exporter.metering.states import Decision
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.rating.prices import Prices
from exporter.rating.rate import TierCounts, tier_counts, worth
from exporter.rating.tariff import Tariff
from exporter.usage.billed import Window
from exporter.usage.episodes import Episode, episodes_of, unchecked_seconds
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


def unbilled_episodes(
    months: Months,
    period: Period,
    prices: Prices | None,
    max_gap: int,
    min_duration: int,
    reached: TierCounts | None = None,
) -> list[PricedEpisode]:
    """The largest first. Each is cut to the month, but its duration is judged by its whole length.

    A caller that has the month's report gives the tiers `reached`, which spares making it again.
    """
    prices = months.closed.prices(period) if period in months.closed else prices
    reached = _tiers_reached(months, period, prices, max_gap) if reached is None else reached
    window = months.records.window(period, max_gap)
    found = [
        _priced(episode, Tariff(prices, episode.account) if prices else None, reached)
        for timeline in timelines(months.records, window, cuts=prices.rate_changes if prices else None)
        for episode in episodes_of(timeline)
        if _lasts(months.records, episode, window, min_duration)
    ]
    # Amounts in different currencies cannot be ranked against each other.
    by_worth = len({each.currency for each in found}) == 1
    return sorted(found, key=lambda e: (-(e.amount or 0) if by_worth else 0, -e.vcpu_seconds, e.start, e.id))


def unchecked_clusters(months: Months, period: Period, max_gap: int) -> list[str]:
    """Those whose Nodes were not compared with the bill for longer than `max_gap` in all."""
    window = months.records.window(period, max_gap)
    unchecked, names = Counter[str](), {}
    for timeline in timelines(months.records, window):
        unchecked[timeline.life.id] += unchecked_seconds(timeline.spans)
        names[timeline.life.id] = timeline.life.subject
    return sorted(names[key] for key, seconds in unchecked.items() if seconds > window.max_gap)


def _lasts(records: Records, episode: Episode, month: Window, seconds: int) -> bool:
    if episode.end - episode.start >= seconds:
        return True
    if month.start < episode.start and episode.end < month.end:
        return False
    around = evolve(month, start=episode.start - seconds, end=episode.end + seconds)
    return any(
        whole.end - whole.start >= seconds and whole.start <= episode.start < whole.end
        for timeline in timelines(records, around, cluster_ids=[episode.life.id], grain="interval")
        for whole in episodes_of(timeline)
        if whole.decision == episode.decision
    )


def _tiers_reached(months: Months, period: Period, prices: Prices | None, max_gap: int) -> TierCounts:
    if not (prices and prices.has_tiers()):
        return {}
    return tier_counts(months.report(period, prices, max_gap).charges())


def _worth(episode: Episode, tariff: Tariff, reached: TierCounts) -> Decimal | None:
    rate_spans = {
        each: episode.machine_seconds(each.start, each.end)
        for each in tariff.rate_spans(episode.start, episode.end)
    }
    usage = {
        meter.key: {each: quantities(meter, seconds.items()) for each, seconds in rate_spans.items()}
        for meter in tariff.meters
    }
    return worth(tariff, usage, reached)


def _priced(episode: Episode, tariff: Tariff | None, reached: TierCounts) -> PricedEpisode:
    nodes: dict[tuple[str, str, str], int] = {}
    for node, seconds in episode.node_seconds(episode.start, episode.end).items():
        key = node.name, node.provider_id, node.machine.machine_class.instance_type
        nodes[key] = nodes.get(key, 0) + node.machine.size.vcpus * seconds
    life = episode.life
    return PricedEpisode(
        id=life.id,
        namespace=life.namespace,
        name=life.name,
        account=episode.account,
        start=format_time(episode.start),
        end=format_time(episode.end),
        vcpu_seconds=sum(nodes.values()),
        amount=_worth(episode, tariff, reached) if tariff else None,
        currency=tariff.currency if tariff else None,
        state=episode.decision,
        nodes=[
            EpisodeNode(*key, seconds) for key, seconds in sorted(nodes.items(), key=lambda n: (-n[1], n[0]))
        ],
    )
