"""Usage as a table: one meter over some time, in steps and by keys."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import add
from typing import Literal

from attrs import frozen

from exporter.errors import InputError
from exporter.metering.meters import Meter
from exporter.metering.states import Item
from exporter.model.accounts import Accounts
from exporter.model.machines import DIMENSIONS, LABEL_PREFIX, MachineClass
from exporter.model.period import Period
from exporter.model.spans import DAY, HOUR
from exporter.usage.billed import DEFAULT_MAX_GAP, BilledSpan, Window
from exporter.usage.query import Timeline, timelines
from exporter.usage.records import Records
from exporter.usage.tally import amounts

Step = Literal["hour", "day", "month"]
_SPAN_KEYS = ("account", "cluster", "quality")
_NO_CLASS = MachineClass()
WORK_OF_A_ROW = 4  # of an answer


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


Values = tuple[str, ...]  # one for each key


class Series:
    """The rows of one combination of the keys' values. Each list has an entry for each step."""

    def __init__(self, steps: int) -> None:
        self.amounts = [0] * steps  # seconds of the meter's unit times its scale, as far as they are known
        self.known_seconds = [0] * steps
        self.unknown_seconds = [0] * steps  # cluster-seconds in which the meter was not recorded in full


@frozen
class Totals:
    steps: Sequence[tuple[int, int]]
    series: Sequence[tuple[Values, Series]]  # in order
    names: dict[tuple[str, str], tuple[str, str]]  # the namespace and name, by cluster and by account or ""

    def rows(self) -> Iterator[tuple[int, Values, int | None, int]]:
        """Each step's number, the values, the amount or None if nothing of it is known, and the unknown seconds."""
        for step in range(len(self.steps)):
            for values, series in self.series:
                amount, unknown = series.amounts[step], series.unknown_seconds[step]
                if amount or series.known_seconds[step]:
                    yield step, values, amount, unknown
                elif unknown:
                    yield step, values, None, unknown


def parse_keys(text: str) -> tuple[str, ...]:
    return keys_among(text, (*_SPAN_KEYS, *DIMENSIONS))


def keys_among(text: str, choices: Sequence[str]) -> tuple[str, ...]:
    """Keys that are separated by commas. Any label:KEY is a choice too."""
    keys = tuple(dict.fromkeys(key.strip() for key in text.split(",") if key.strip()))
    for key in keys:
        if key not in choices and not (key.startswith(LABEL_PREFIX) and key != LABEL_PREFIX):
            raise ValueError(f"{key!r} is not a key; choose from {', '.join(choices)} and label:KEY")
    return keys


def query_usage(records: Records, query: UsageQuery) -> Totals:
    only = (
        None
        if query.cluster is None
        else [records.find(query.cluster, query.start, query.end, query.account)]
    )
    windows = list(records.windows(query.start, query.end, query.max_gap))
    table = _Table(records, query, windows)
    for window in windows:
        scope, grain = Accounts.one_or_all(query.account), query.step or "month"
        for timeline in timelines(records, window, scope, cluster_ids=only, grain=grain):
            if query.account in (None, timeline.account):
                table.add(timeline)
    if query.account is not None and not table.names:
        raise InputError(f"no usage in that time is of the account {query.account!r}")
    return Totals(table.steps, sorted(table.series.items()), table.names)


def _steps(query: UsageQuery, windows: Sequence[Window]) -> list[tuple[int, int]]:
    """Steps follow the UTC calendar, and are cut to the query's own ends."""
    if query.step is None or not windows:
        return [(query.start, query.end)]
    if query.step == "month":
        edges = [
            Period.containing(windows[0].start).start,
            *(Period.containing(w.start).end for w in windows),
        ]
    else:
        length = HOUR if query.step == "hour" else DAY
        edges = list(range(windows[0].start - windows[0].start % length, windows[-1].end + length, length))
    return [(max(start, query.start), min(end, query.end)) for start, end in pairwise(edges)]


class _Table:
    def __init__(self, records: Records, query: UsageQuery, windows: Sequence[Window]) -> None:
        self.steps = _steps(query, windows)
        self.series: dict[Values, Series] = {}
        self.names: dict[tuple[str, str], tuple[str, str]] = {}
        self._records, self._query = records, query
        self._starts = [start for start, _ in self.steps]
        self._by_class = not set(query.keys) <= set(_SPAN_KEYS)

    def add(self, timeline: Timeline) -> None:
        life, meter = timeline.life, self._query.meter
        self.names[life.id, timeline.account] = self.names[life.id, ""] = life.namespace, life.name
        for span in timeline.spans:
            own = {"account": span.account, "cluster": life.id, "quality": self._quality(span)}
            step = bisect_right(self._starts, span.start) - 1
            if self._query.step == "hour":
                seconds = [end - start for start, end in pairwise(span.hour_edges())]
                columns = span.amounts_by_hour(self._level)
            else:
                seconds = [span.seconds]
                columns = ((item, [amount]) for item, amount in amounts([span]).items() if self._level(item))
            unclassed = None if self._by_class else self._series(own, _NO_CLASS)
            for item, column in columns:
                series, level = unclassed or self._series(own, item.machine_class), self._level(item)  # type: ignore[union-attr]
                _add(series.amounts, step, [level * amount for amount in column])
            if not meter.is_known_in(span.state):
                for series in {self._series(own, unknown) for unknown in meter.unknown_classes(span.state)}:
                    _add(series.unknown_seconds, step, seconds)
            elif unclassed:  # A known 0 has no class, but must still show as 0 where no class is asked for.
                _add(unclassed.known_seconds, step, seconds)

    def _level(self, item: Item) -> int:
        meter = self._query.meter
        return (meter.level(item) or 0) if type(item) is meter.measures else 0

    def _series(self, own: dict[str, str], machine_class: MachineClass) -> Series:
        values = tuple([own[key] if key in own else machine_class.dimension(key) for key in self._query.keys])
        if values not in self.series:
            self._records.spend(WORK_OF_A_ROW * len(self.steps))
            self.series[values] = Series(len(self.steps))
        return self.series[values]

    def _quality(self, span: BilledSpan) -> str:
        if span.quality == "observed" and self._query.meter.key in span.estimated_meters:
            return "estimated"
        return span.quality_for_people if self._query.for_people else span.quality


def _add(sums: list[int], first: int, more: Sequence[int]) -> None:
    sums[first : first + len(more)] = map(add, sums[first : first + len(more)], more)
