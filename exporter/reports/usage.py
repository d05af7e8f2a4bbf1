"""`usage`: quantities over time."""

import json
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, partial
from itertools import compress, islice

from attrs import evolve, frozen

from exporter.errors import OptionError
from exporter.invoicing.months import Months
from exporter.metering.meters import METERS
from exporter.model.display import hours
from exporter.model.machines import DIMENSIONS
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.rating.tariff import Tariff
from exporter.reports.options import (
    ACCOUNT,
    CLUSTER,
    FORMAT,
    MAX_GAP,
    PERIOD,
    TIME,
    Option,
    choice,
    keys,
)
from exporter.reports.question import Answer, Pricing, Question, safe_name
from exporter.reports.text import csv_text, lines, number, table
from exporter.usage.totals import (
    IsExempt,
    StepLength,
    UsageQuery,
    UsageTable,
    Values,
    parse_keys,
    query_usage,
)

_ROWS_AT_ONCE = 1000


@frozen(kw_only=True, slots=False)
class UsageQuestion(Question):
    """Billed quantities over time. With prices, also what is chargeable of them."""

    name = "usage"
    is_for_customers = True
    needs_prices = False

    period: Period | None = PERIOD.field()
    start: int | None = Option(TIME, "In place of --period: from when.").field()
    end: int | None = Option(TIME, "Until when, not included.").field()
    meter: str = Option(choice(METERS), "What to measure.", "vcpu").field()
    step: StepLength | None = Option(
        choice(["hour", "day", "month"]), "A row for each. Default: one for the whole time."
    ).field()
    by: tuple[str, ...] = Option(
        keys(parse_keys, "account,instance_type"),
        f"Split by account, cluster, quality, {', '.join(DIMENSIONS)} or label:KEY.",
        "",
    ).field()
    account: str | None = ACCOUNT.field()
    cluster: str | None = CLUSTER.field()
    format: str = FORMAT.field()
    max_gap: int = MAX_GAP.field()

    def __attrs_post_init__(self) -> None:
        _ = self.query

    @property
    def query(self) -> UsageQuery:
        start, end = self.start, self.end
        if start is None and end is None:
            start, end = self.month.start, self.month.end
        elif start is None or end is None or self.period:
            culprit = "period" if self.period else "start" if start is None else "end"
            raise OptionError("give either --period, or both --start and --end", culprit)
        elif start >= end:
            raise OptionError("--start must be before --end", "start")
        meter, for_people = METERS[self.meter], self.format == "table"
        return UsageQuery(
            meter, start, end, self.step, self.by, self.account, self.cluster, self.max_gap, for_people
        )

    def reads_prices(self, months: Months) -> bool:
        return True

    def answer(self, months: Months, pricing: Pricing | None, width: int | None = None) -> Answer:
        query = self.query
        if pricing:

            def exemptions(period: Period) -> IsExempt:
                closed, account = months.closed, self.account or months.records.viewer.sole_account
                prices = closed.prices_of(period, account or "") if period in closed else pricing.prices
                return cache(partial(Tariff(prices, "").is_exempt, query.meter))

            query = evolve(query, exemptions=exemptions)
        text = render(query, query_usage(months.records, query), self.format, width)
        when = self.period or format_time(query.start).partition("T")[0]
        return Answer(text, self._file_name(when, safe_name(self.account), self.name))


def render(
    query: UsageQuery, totals: UsageTable, output_format: str, width: int | None
) -> str | Iterator[str]:
    """JSON and CSV may have millions of rows, so they come in pieces and shared cells are formatted once."""
    times = [(format_time(start), format_time(end)) for start, end in totals.steps]
    if output_format == "table":
        return _table(query, totals, times, width) if totals.series else lines("No usage in that time.")
    naming = ("namespace", "name") if "cluster" in query.keys else ()
    named = {
        values: (*values, *(_name(query, totals, values) if naming else ())) for values, _ in totals.series
    }
    return (_csv if output_format == "csv" else _json)(query, totals, times, (*query.keys, *naming), named)


def _csv(
    query: UsageQuery,
    totals: UsageTable,
    times: list[tuple[str, str]],
    keys: Values,
    named: dict[Values, Values],
) -> Iterator[str]:
    figure, finals = _figure(query.meter.scale, unknown=""), (",False", ",True")
    priced = ["chargeable_seconds"] if query.exemptions else []
    yield csv_text(["start", "end", "meter", "seconds", *keys, "unknown_seconds", "final", *priced], ())
    heads = [f"{start},{end},{query.meter.key}," for start, end in times]
    cells = {values: csv_text(["", *texts, ""], ()).removesuffix("\r\n") for values, texts in named.items()}
    yield from _joined(
        f"{heads[step]}{figure(amount)}{cells[values]}{unknown}{finals[final]}"
        + (f",{figure(chargeable)}\r\n" if priced else "\r\n")
        for step, values, amount, unknown, chargeable, final in totals.rows()
    )


def _json(
    query: UsageQuery,
    totals: UsageTable,
    times: list[tuple[str, str]],
    keys: Values,
    named: dict[Values, Values],
) -> Iterator[str]:
    def members(names: Values, texts: Values) -> str:
        return "".join(
            f"{json.dumps(name)}: {json.dumps(text)}{comma}" for name, text in zip(names, texts, strict=True)
        )

    figure, comma = _figure(query.meter.scale, unknown="null"), ",\n      "
    heads = ["{\n      " + members(("start", "end", "meter"), (*pair, query.meter.key)) for pair in times]
    cells = {values: comma + members(keys, texts) for values, texts in named.items()}
    finals = [f'{comma}"final": {word}' for word in ("false", "true")]
    pieces = _joined(
        f',\n    {heads[step]}"seconds": {figure(amount)}{cells[values]}"unknown_seconds": {unknown}{finals[final]}'
        + (f'{comma}"chargeable_seconds": {figure(chargeable)}\n    }}' if query.exemptions else "\n    }")
        for step, values, amount, unknown, chargeable, final in totals.rows()
    )
    first = next(pieces, "").removeprefix(",")
    yield '{\n  "rows": [' + first
    yield from pieces
    yield "\n  ]\n}\n" if first else "]\n}\n"


def _figure(scale: int, unknown: str) -> Callable[[int | None], object]:
    return lambda amount: unknown if amount is None else amount if scale == 1 else number(amount, scale)


def _joined(rows: Iterator[str]) -> Iterator[str]:
    while piece := "".join(islice(rows, _ROWS_AT_ONCE)):
        yield piece


def _name(query: UsageQuery, totals: UsageTable, values: Values) -> tuple[str, str]:
    by_key = dict(zip(query.keys, values, strict=True))
    return totals.names[by_key["cluster"], by_key.get("account", "")]


def _table(query: UsageQuery, totals: UsageTable, times: list[tuple[str, str]], width: int | None) -> str:
    """A column that would be empty is left out."""

    def in_hours(amount: int | None, unknown: int) -> str | None:
        return (
            None if amount is None else (">=" if unknown else "") + hours(Fraction(amount, query.meter.scale))
        )

    rows = [
        [
            *times[step],
            *(
                "/".join(filter(None, _name(query, totals, values))) if key == "cluster" else value or "-"
                for key, value in zip(query.keys, values, strict=True)
            ),
            in_hours(amount, unknown),
            in_hours(chargeable, unknown) if query.exemptions else "",
            hours(unknown) if unknown else "",
            "" if final else "not yet",
        ]
        for step, values, amount, unknown, chargeable, final in totals.rows()
    ]
    figures = [f"{query.meter.unit}-hours", "Chargeable", "Unknown cluster-hours"]
    headers = ["From", "To", *query.keys, *figures, "Final"]
    shown = [any(row[column] != "" for row in rows) for column in range(len(headers))]
    return table(list(compress(headers, shown)), (list(compress(row, shown)) for row in rows), figures, width)
