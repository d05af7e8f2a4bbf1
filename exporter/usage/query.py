"""The one kind of question that usage answers: a meter over a window, in steps and by keys."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Literal

from attrs import define, evolve, frozen

from exporter.errors import InputError
from exporter.metering.meters import Meter
from exporter.model.accounts import Accounts
from exporter.model.machines import DIMENSIONS, LABEL_PREFIX, MachineClass
from exporter.model.period import Period
from exporter.model.spans import DAY, HOUR, within
from exporter.usage.billed import BilledSpan
from exporter.usage.records import Records
from exporter.usage.tally import Tally
from exporter.usage.timeline import DEFAULT_MAX_GAP, Timeline, Window

Step = Literal["hour", "day", "month"]
_SPAN_KEYS = ("account", "cluster", "quality")


@frozen
class UsageQuery:
    meter: Meter
    start: int
    end: int
    step: Step | None = None  # None gives the whole window as one step
    keys: Sequence[str] = ()
    account: str | None = None
    cluster: str | None = None  # an ID, NAME or NAMESPACE/NAME
    max_gap: int = DEFAULT_MAX_GAP
    for_people: bool = False  # who see amended time as a quality of its own


@frozen
class UsageRow:
    start: int
    end: int
    values: tuple[str, ...]  # one for each key
    seconds: Fraction | None  # of the meter's unit, as far as they are known; None if none are
    unknown_seconds: int  # cluster-seconds in which the meter was not recorded in full


@define
class _Sum:
    seconds: Fraction = Fraction()
    unknown_seconds: int = 0
    has_known_time: bool = False


def parse_keys(text: str) -> tuple[str, ...]:
    return keys_among(text, (*_SPAN_KEYS, *DIMENSIONS))


def keys_among(text: str, choices: Sequence[str]) -> tuple[str, ...]:
    """Keys that are separated by commas. Any label:KEY is a choice too."""
    keys = tuple(dict.fromkeys(key.strip() for key in text.split(",") if key.strip()))
    for key in keys:
        if key not in choices and not (key.startswith(LABEL_PREFIX) and key != LABEL_PREFIX):
            raise ValueError(f"{key!r} is not a key; choose from {', '.join(choices)} and label:KEY")
    return keys


def query_usage(records: Records, query: UsageQuery) -> list[UsageRow]:
    only = (
        None if query.cluster is None else records.find(query.cluster, query.start, query.end, query.account)
    )
    chosen = records.clusters_of(Accounts.one_or_all(query.account)) if only is None else [only]
    sums: defaultdict[tuple[int, int, tuple[str, ...]], _Sum] = defaultdict(_Sum)
    accounts = set()
    for window in records.windows(query.start, query.end, query.max_gap):
        for timeline, steps in _timelines(records, query, window, chosen):
            accounts |= {span.account for span in timeline.spans}
            for start, end in steps:
                for values, part in _sums_of(query, timeline, within(timeline.spans, start, end)):
                    whole = sums[start, end, values]
                    whole.seconds += part.seconds
                    whole.unknown_seconds += part.unknown_seconds
                    whole.has_known_time |= part.has_known_time
    if query.account is not None and query.account not in accounts:
        raise InputError(f"no usage in that time is of the account {query.account!r}")
    return [
        UsageRow(*key, each.seconds if each.seconds or each.has_known_time else None, each.unknown_seconds)
        for key, each in sorted(sums.items())
    ]


def _timelines(
    records: Records, query: UsageQuery, month: Window, cluster_ids: Sequence[str]
) -> Iterator[tuple[Timeline, Sequence[tuple[int, int]]]]:
    """Each with its steps. Hours need every interval, so they are read a day at a time to bound the memory."""
    by_hour = query.step == "hour"
    days = (
        evolve(month, start=max(at, month.start), end=min(at + DAY, month.end)) for at in _starts(month, DAY)
    )
    windows = list(days) if by_hour else [month]
    steps = [list(_steps(query, window)) for window in windows]
    for life in records.lives_in(month, cluster_ids):
        for window, its_steps in zip(windows, steps, strict=True):
            yield records.timeline(life, window, None if by_hour else ()), its_steps


def _steps(query: UsageQuery, window: Window) -> Iterator[tuple[int, int]]:
    """Steps follow the UTC calendar, and are cut to the query's own ends."""
    if query.step is None:
        yield query.start, query.end
    elif query.step == "month":
        month = Period.containing(window.start)
        yield max(month.start, query.start), min(month.end, query.end)
    else:
        length = HOUR if query.step == "hour" else DAY
        for start in _starts(window, length):
            yield max(start, query.start), min(start + length, query.end)


def _starts(window: Window, length: int) -> range:
    return range(window.start - window.start % length, window.end, length)


def _sums_of(
    query: UsageQuery, timeline: Timeline, spans: Sequence[BilledSpan]
) -> Iterator[tuple[tuple[str, ...], _Sum]]:
    groups: defaultdict[tuple[str, str], list[BilledSpan]] = defaultdict(list)
    for span in spans:
        if query.account in (None, span.account):
            groups[span.account, _quality(query, span)].append(span)

    for (account, quality), group in groups.items():
        own = {"account": account, "cluster": timeline.life.id, "quality": quality}

        def values(machine_class: MachineClass, own: dict[str, str] = own) -> tuple[str, ...]:
            return tuple(own[key] if key in own else machine_class.dimension(key) for key in query.keys)

        tally = Tally(timeline.life, group)
        for machine_class, seconds in tally.by_class(query.meter).items():
            yield values(machine_class), _Sum(seconds)
        unknown = _unknown_by_values(query, group, values) if tally.unknown_seconds(query.meter) else {}
        yield from ((key, _Sum(unknown_seconds=seconds)) for key, seconds in unknown.items())
        # A known 0 has no class, but must still show as 0 where no class is asked for.
        if own.keys() >= set(query.keys) and sum(unknown.values()) < tally.seconds.total():
            yield values(MachineClass()), _Sum(has_known_time=True)


def _quality(query: UsageQuery, span: BilledSpan) -> str:
    if span.quality == "observed" and query.meter.key in span.estimated_meters:
        return "estimated"
    return span.quality_for_people if query.for_people else span.quality


def _unknown_by_values(
    query: UsageQuery, spans: Sequence[BilledSpan], values: Callable[[MachineClass], tuple[str, ...]]
) -> dict[tuple[str, ...], int]:
    unknown: defaultdict[tuple[str, ...], int] = defaultdict(int)
    for span in spans:
        for key in set(map(values, query.meter.unknown_classes(span.state))):
            unknown[key] += span.seconds
    return unknown
