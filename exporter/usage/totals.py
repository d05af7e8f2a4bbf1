"""Usage as a table: one meter over some time, in steps and by keys."""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, MutableSequence, Sequence
from functools import cache, partial
from itertools import pairwise, takewhile
from typing import Literal

from attrs import frozen

from exporter.errors import OptionError
from exporter.metering.meters import PROVISIONED, Meter
from exporter.metering.states import Item
from exporter.model.machines import DIMENSIONS, LABEL_PREFIX, Machine, MachineClass
from exporter.model.period import Period
from exporter.model.spans import DAY, FOREVER, HOUR, Span
from exporter.usage.billed import DEFAULT_MAX_GAP, BilledSpan, Window, differences
from exporter.usage.lookup import find_cluster
from exporter.usage.query import Timeline, cluster_spans, timelines
from exporter.usage.records import Records
from exporter.usage.tally import amounts

IsExempt = Callable[[MachineClass], bool]
StepLength = Literal["hour", "day", "month"]
_SPAN_KEYS = ("account", "cluster", "quality")
_NO_CLASS = MachineClass()
WORK_OF_A_ROW = 4  # of an answer


@frozen
class UsageQuery:
    meter: Meter
    start: int
    end: int
    step: StepLength | None = None  # None gives the whole window as one step
    keys: Sequence[str] = ()
    account: str | None = None
    cluster: str | None = None  # an ID, NAME or NAMESPACE/NAME
    max_gap: int = DEFAULT_MAX_GAP
    for_people: bool = False  # shows amended time as a quality of its own
    exemptions: Callable[[Period], IsExempt] | None = None


Values = tuple[str, ...]  # one for each key


class StepSums:
    """A sum for each step. A fleet has millions of hours, so the sums are an array, made on the first `add`."""

    def __init__(self, zeros: Sequence[int]) -> None:
        self.by_step = zeros
        self._own: MutableSequence[int] | None = None

    def add(self, first: int, steps: int, columns: Iterable[Iterable[int]]) -> None:
        own = self._own or array("q", self.by_step)
        totals = list(map(sum, zip(own[first : first + steps], *columns, strict=True)))
        try:
            own[first : first + steps] = array("q", totals)
        except OverflowError:  # Tenants choose their Nodes' sizes.
            own = [*own[:first], *totals, *own[first + steps :]]
        self.by_step = self._own = own


class UsageSeries:
    """The rows of one combination of the keys' values."""

    def __init__(self, zeros: Sequence[int]) -> None:
        self.amounts = StepSums(zeros)  # the known seconds of the meter's unit, times its scale
        self.exempt = StepSums(zeros)  # the exempt part of `amounts`
        self.is_known = bytearray(len(zeros))  # so that the amount counts even if it is 0
        self.unknown_seconds = StepSums(zeros)  # cluster-seconds in which the meter was not recorded in full
        self.final_until = FOREVER  # Only a late fact can change a step that has ended by then.


@frozen
class UsageTable:
    steps: Sequence[tuple[int, int]]
    series: Sequence[tuple[Values, UsageSeries]]  # in order
    names: dict[tuple[str, str], tuple[str, str]]  # the namespace and name, by cluster and by account or ""

    def rows(self) -> Iterator[tuple[int, Values, int | None, int, int | None, bool]]:
        """The step's number, the values, the amount, the unknown seconds, the chargeable amount, and if it is final.

        An amount is None if nothing of it is known.
        """
        columns = [
            (
                values,
                series.amounts.by_step,
                series.exempt.by_step,
                series.is_known,
                series.unknown_seconds.by_step,
                series.final_until,
            )
            for values, series in self.series
        ]
        for step, (_, end) in enumerate(self.steps):
            for values, sums, exempt, is_known, unknown, final_until in columns:
                if (amount := sums[step]) or is_known[step]:
                    yield step, values, amount, unknown[step], amount - exempt[step], end <= final_until
                elif unknown[step]:
                    yield step, values, None, unknown[step], None, end <= final_until


def parse_keys(text: str) -> tuple[str, ...]:
    return keys_among(text, (*_SPAN_KEYS, *DIMENSIONS))


def keys_among(text: str, choices: Sequence[str]) -> tuple[str, ...]:
    """Parse comma-separated keys, each one of `choices` or a label:KEY."""
    keys = tuple(dict.fromkeys(key.strip() for key in text.split(",") if key.strip()))
    for key in keys:
        if key not in choices and not (key.startswith(LABEL_PREFIX) and key != LABEL_PREFIX):
            raise ValueError(f"{key!r} is not a key; choose from {', '.join(choices)} and label:KEY")
    return keys


def query_usage(records: Records, query: UsageQuery) -> UsageTable:
    only = (
        None
        if query.cluster is None
        else [find_cluster(records, query.cluster, query.start, query.end, query.account)]
    )
    windows = list(records.windows(query.start, query.end, query.max_gap))
    table = _Table(records, query, windows)
    for window in windows:
        scope, grain = records.viewer.scope(query.account), query.step or "month"
        is_exempt = query.exemptions(Period.containing(window.start)) if query.exemptions else None
        for timeline in timelines(records, window, scope, cluster_ids=only, grain=grain, extent="now"):
            if query.account in (None, timeline.account):
                table.add(timeline, is_exempt)
    if query.account is not None and not table.names:
        raise OptionError(f"no usage in that time is of the account {query.account!r}", "account")
    table.mark_final()
    return UsageTable(table.steps, sorted(table.series.items()), table.names)


def _steps(query: UsageQuery, windows: Sequence[Window]) -> list[tuple[int, int]]:
    """The start and end of each step. Steps follow the UTC calendar, and are cut to the query's ends."""
    if query.step is None or not windows:
        return [(query.start, query.end)]
    if query.step == "month":
        edges = [
            Period.containing(windows[0].start).start,
            *(Period.containing(window.start).end for window in windows),
        ]
    else:
        length = HOUR if query.step == "hour" else DAY
        edges = list(range(windows[0].start - windows[0].start % length, windows[-1].end + length, length))
    return [(max(start, query.start), min(end, query.end)) for start, end in pairwise(edges)]


class _Table:
    def __init__(self, records: Records, query: UsageQuery, windows: Sequence[Window]) -> None:
        self.steps = _steps(query, windows)
        self.series: dict[Values, UsageSeries] = {}
        self.names: dict[tuple[str, str], tuple[str, str]] = {}
        self._records, self._query = records, query
        self._zeros = [0] * len(self.steps)
        self._starts = [start for start, _ in self.steps]
        self._trailing_gaps: dict[tuple[str, str], Span] = {}  # by cluster and account
        self._by_class = not set(query.keys) <= set(_SPAN_KEYS)

    def add(self, timeline: Timeline, is_exempt: IsExempt | None) -> None:
        lifetime, meter = timeline.lifetime, self._query.meter
        self._note_gap(timeline)
        self.names[lifetime.id, timeline.account] = self.names[lifetime.id, ""] = (
            lifetime.namespace,
            lifetime.name,
        )
        level = cache(self._level)
        series_of = cache(partial(self._series, timeline))

        @cache
        def sums_of(item: Item, quality: str) -> list[StepSums]:
            series = series_of(quality, item.machine_class if self._by_class else _NO_CLASS)  # type: ignore[union-attr]
            is_free = is_exempt and type(item) is Machine and is_exempt(item.machine_class)
            return [series.amounts, series.exempt] if is_free else [series.amounts]

        for span in timeline.spans:
            quality, step = self._quality(span), bisect_right(self._starts, span.start) - 1
            if self._query.step == "hour":
                edges, columns = span.hour_edges(), span.amounts_by_hour(level)
            else:
                edges = [span.start, span.end]
                columns = (
                    (item, [amount * level(item)]) for item, amount in amounts([span]).items() if level(item)
                )
            steps, parts = len(edges) - 1, defaultdict[StepSums, list[Iterable[int]]](list)
            for item, column in columns:
                targets = sums_of(item, quality)
                # A column can be read only once, and an exempt machine's goes into two sums.
                addend = list(column) if len(targets) > 1 else column
                for sums in targets:
                    parts[sums].append(addend)
            if not meter.is_known_in(span.state):
                for unknown in meter.unknown_classes(span.state):
                    parts[series_of(quality, unknown).unknown_seconds] = [differences(edges)]
            elif not self._by_class:  # A known 0 has no class, but must still show where none is asked for.
                series_of(quality, _NO_CLASS).is_known[step : step + steps] = b"\1" * steps
            for sums, addends in parts.items():
                sums.add(step, steps, addends)

    def mark_final(self) -> None:
        """Set each series' `final_until`. An unfinished gap may yet get any class, so its cluster's rows stay open."""
        places = [
            (at, 0 if key == "cluster" else 1)
            for at, key in enumerate(self._query.keys)
            if key in _SPAN_KEYS[:2]
        ]
        final_until: dict[Values, int] = {}
        for owner, gap in self._trailing_gaps.items():
            if not self._has_ended(owner[0], gap):
                key = tuple(owner[which] for _, which in places)
                final_until[key] = min(gap.start, final_until.get(key, FOREVER))
        for values, series in self.series.items():
            series.final_until = final_until.get(tuple(values[at] for at, _ in places), self._records.now)

    def _note_gap(self, timeline: Timeline) -> None:
        owner = timeline.lifetime.id, timeline.account
        gap = self._trailing_gaps.pop(owner, None)
        waiting = list(takewhile(self._may_be_estimated, reversed(timeline.spans)))
        if waiting and timeline.lifetime.end == FOREVER:
            start = gap.start if gap and len(waiting) == len(timeline.spans) else waiting[-1].start
            self._trailing_gaps[owner] = Span(start, waiting[0].end)

    def _has_ended(self, cluster_id: str, gap: Span) -> bool:
        windows = (
            self._records.windows(gap.end, FOREVER, self._query.max_gap)
            if gap.end < self._records.now
            else ()
        )
        later = (
            spans
            for window in windows
            for _, spans in cluster_spans(self._records, window, [cluster_id], "month")
        )
        return not all(self._may_be_estimated(span) for spans in later for span in spans)

    def _may_be_estimated(self, span: BilledSpan) -> bool:
        """Whether the span is part of a gap whose estimate can still change. Only an exporter's record ends a gap."""
        meter, is_recent = self._query.meter, span.end + self._query.max_gap >= self._records.now
        return span.basis not in ("recorded", "unverified") or (
            is_recent and meter in PROVISIONED and not meter.is_known_in(span.state)
        )

    def _level(self, item: Item) -> int:
        meter = self._query.meter
        return (meter.level(item) or 0) if type(item) is meter.measures else 0

    def _series(self, timeline: Timeline, quality: str, machine_class: MachineClass) -> UsageSeries:
        own = {"account": timeline.account, "cluster": timeline.lifetime.id, "quality": quality}
        values = tuple([own[key] if key in own else machine_class.dimension(key) for key in self._query.keys])
        if values not in self.series:
            self._records.spend(WORK_OF_A_ROW * len(self.steps))
            self.series[values] = UsageSeries(self._zeros)
        return self.series[values]

    def _quality(self, span: BilledSpan) -> str:
        if span.quality == "observed" and self._query.meter.key in span.estimated_meters:
            return "estimated"
        return span.quality_for_people if self._query.for_people else span.quality
