"""Rollups: resolved spans, with each run of alike ones summed into one. A healthy month is a single span."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from exporter.ledger.items import ItemTable
from exporter.ledger.rollups import Rollup
from exporter.metering.meters import traits_of
from exporter.metering.states import Item, Refuted, State, Summand, Unbacked
from exporter.model.spans import within
from exporter.usage.billed import Basis, BilledSpan

_UNSUMMED = (Refuted, Unbacked, Summand)  # Only the resolver and `explain` read these.
_Numbers = tuple[int, ...]
# The fields of a BilledSpan but the last, with the state as the ledger stores it.
_SPANS = msgspec.msgpack.Decoder(
    list[
        tuple[
            int,
            int,
            bytes,
            str,
            Basis,
            Any,
            str | None,
            _Numbers,
            bool,
            tuple[str, ...],
            bool,
            bool,
            _Numbers,
        ]
    ]
)


def rolled_up(
    spans: Iterable[BilledSpan], cuts: Collection[int] = (), *, hourly: bool = False
) -> list[BilledSpan]:
    """Sum each run of alike spans, never across one of `cuts`. `hourly` keeps each hour's part of unsummed spans."""
    runs: list[list[BilledSpan]] = []
    last_end, last_kind = None, None
    for span in spans:
        kind = astuple(span)[3:-1], traits_of(span.state)
        if span.start != last_end or kind != last_kind or span.start in cuts:
            runs.append([])
        runs[-1].append(span)
        last_end, last_kind = span.end, kind
    return [_sum(run, hourly) for run in runs]


def cut_at(spans: Sequence[BilledSpan], edges: Iterable[int]) -> Iterator[BilledSpan]:
    """The spans between the first and the last edge. A sum can be cut only after `by_hour`."""
    for start, end in pairwise(edges):
        yield from within(spans, start, end)


def by_hour(spans: Iterable[BilledSpan]) -> Iterator[BilledSpan]:
    """Split each summed span that has hourly parts into one span for each hour."""
    for span in spans:
        if not span.hourly:
            yield span
            continue
        columns = [(item, list(column)) for item, column in span.amounts_by_hour(lambda _: 1)][
            : len(span.hourly)
        ]
        for hour, (start, end) in enumerate(pairwise(span.hour_edges())):
            state = State(
                span.state.setting, tuple((item, column[hour]) for item, column in columns), end - start
            )
            yield replace(span, start=start, end=end, state=state, hourly=())


def digest_of(spans: Sequence[BilledSpan]) -> str:
    return hashlib.blake2s(msgspec.msgpack.encode(spans), digest_size=10).hexdigest()


def encode(spans: Sequence[BilledSpan], items: ItemTable) -> tuple[bytes, bytes]:
    """The values of a rollup's columns `spans` and `hourly`."""
    items.prepare(span.state for span in spans)
    rows = [(span.start, span.end, items.encode(span.state), *astuple(span)[3:-1]) for span in spans]
    hourly = [span.hourly for span in spans]
    return msgspec.msgpack.encode(rows), msgspec.msgpack.encode(hourly) if any(hourly) else b""


class RollupDecoder:
    """Decodes rollups. Items are read for all clusters at once, but spans are built for one, to save memory."""

    def __init__(self, rollups: Iterable[Rollup], items: ItemTable) -> None:
        self._items = items
        self.rollups: dict[str, list[tuple[Rollup, Sequence[Any]]]] = {}  # by cluster, each with its rows
        for rollup in rollups:
            self.rollups.setdefault(rollup.cluster_id, []).append((rollup, _SPANS.decode(rollup.spans)))
        self._numbers = items.unpack(
            [row[2] for decoded in self.rollups.values() for _, rows in decoded for row in rows]
        )

    def spans(self, cluster_id: str) -> dict[int, list[BilledSpan]]:
        """The cluster's spans, by the start of their rollup."""
        state, numbers = self._items.state, self._numbers
        return {
            rollup.start_at: [
                BilledSpan(start, end, state(numbers[encoded]), *rest, hourly or ())  # type: ignore[call-arg]
                for (start, end, encoded, *rest), hourly in zip_longest(
                    rows, msgspec.msgpack.decode(rollup.hourly) if rollup.hourly else ()
                )
            ]
            for rollup, rows in self.rollups.get(cluster_id, ())
        }


def _sum(run: Sequence[BilledSpan], hourly: bool) -> BilledSpan:
    first, end = run[0], run[-1].end
    if all(span.state == first.state for span in run):
        return replace(first, end=end, hourly=())
    edges = replace(first, end=end).hour_edges() if hourly else [first.start, end]
    parts = [item_seconds(within(run, *pair)) for pair in pairwise(edges)]
    items = [item for item in {key: None for part in parts for key in part} if type(item) not in _UNSUMMED]
    columns = [[part.get(item, 0) for part in parts] for item in items]
    state = State(first.state.setting, tuple(zip(items, map(sum, columns), strict=True)), end - first.start)
    if not hourly:
        return replace(first, end=end, state=state, hourly=())
    lengths = [later - earlier for earlier, later in pairwise(edges)]
    steady = ([column[0] // lengths[0] * length for length in lengths] for column in columns)
    stored = [None if column == even else column for column, even in zip(columns, steady, strict=True)]
    return replace(first, end=end, state=state, hourly=stored)


def item_seconds(spans: Iterable[BilledSpan]) -> dict[Item, int]:
    """The seconds of each item. Rolling up spends most of its time here, hence the plain loops."""
    sums: defaultdict[Item, int] = defaultdict(int)
    for span in spans:
        times, rest = divmod(span.end - span.start, span.state.seconds)
        if rest:
            for item, amount in span.state.item_seconds(span.start, span.end):
                sums[item] += amount
        else:
            for item, count in span.state.counts:
                sums[item] += count * times
    return sums
