"""The answer to a usage query, in each format."""

from collections.abc import Iterator
from fractions import Fraction

from exporter.model.display import hours
from exporter.model.times import format_time
from exporter.render.text import csv_text, json_text, lines, number, table
from exporter.usage.totals import Totals, UsageQuery, Values


def render(query: UsageQuery, totals: Totals, output_format: str, width: int | None) -> str:
    if output_format == "table":
        return _table(query, totals, width) if totals.series else lines("No usage in that time.")
    naming = ("namespace", "name") if "cluster" in query.keys else ()
    columns = ("start", "end", "meter", "seconds", *query.keys, *naming, "unknown_seconds")
    times, meter = [tuple(map(format_time, step)) for step in totals.steps], query.meter
    named = {
        values: (*values, *(_name(query, totals, values) if naming else ())) for values, _ in totals.series
    }
    rows = (
        (*times[step], meter.key, number(amount, meter.scale), *named[values], unknown)
        for step, values, amount, unknown in totals.rows()
    )
    if output_format == "csv":
        return csv_text(columns, rows)
    return json_text({"rows": [dict(zip(columns, row, strict=True)) for row in rows]})


def _name(query: UsageQuery, totals: Totals, values: Values) -> tuple[str, str]:
    by_key = dict(zip(query.keys, values, strict=True))
    return totals.names[by_key["cluster"], by_key.get("account", "")]


def _table(query: UsageQuery, totals: Totals, width: int | None) -> str:
    has_unknown = any(any(series.unknown_seconds) for _, series in totals.series)
    figures = [f"{query.meter.unit}-hours", *["Unknown cluster-hours"][:has_unknown]]

    def rows() -> Iterator[list[object]]:
        for step, values, amount, unknown in totals.rows():
            keys = [
                "/".join(_name(query, totals, values)) if key == "cluster" else value or "-"
                for key, value in zip(query.keys, values, strict=True)
            ]
            known = (
                None
                if amount is None
                else (">=" if unknown else "") + hours(Fraction(amount, query.meter.scale))
            )
            yield [
                *map(format_time, totals.steps[step]),
                *keys,
                *[known, hours(unknown) if unknown else ""][: len(figures)],
            ]

    return table(("From", "To", *query.keys, *figures), rows(), right=figures, width=width)
