"""The answer to a usage query, in each format."""

from fractions import Fraction
from itertools import compress

from exporter.model.display import hours
from exporter.model.times import format_time
from exporter.render.text import csv_text, json_text, lines, number, table
from exporter.usage.totals import Totals, UsageQuery, Values


def render(query: UsageQuery, totals: Totals, output_format: str, width: int | None) -> str:
    if output_format == "table":
        return _table(query, totals, width) if totals.series else lines("No usage in that time.")
    naming = ("namespace", "name") if "cluster" in query.keys else ()
    columns: tuple[str, ...] = (
        "start",
        "end",
        "meter",
        "seconds",
        *query.keys,
        *naming,
        "unknown_seconds",
        "final",
    )
    columns += ("chargeable_seconds",) if query.exemptions else ()
    times, meter = [tuple(map(format_time, step)) for step in totals.steps], query.meter
    named = {
        values: (*values, *(_name(query, totals, values) if naming else ())) for values, _ in totals.series
    }
    rows = (
        (*times[step], meter.key, number(amount, meter.scale), *named[values], unknown, final)
        + ((number(chargeable, meter.scale),) if query.exemptions else ())
        for step, values, amount, unknown, chargeable, final in totals.rows()
    )
    if output_format == "csv":
        return csv_text(columns, rows)
    return json_text({"rows": [dict(zip(columns, row, strict=True)) for row in rows]})


def _name(query: UsageQuery, totals: Totals, values: Values) -> tuple[str, str]:
    by_key = dict(zip(query.keys, values, strict=True))
    return totals.names[by_key["cluster"], by_key.get("account", "")]


def _table(query: UsageQuery, totals: Totals, width: int | None) -> str:
    """A column that would be empty is left out."""

    def in_hours(amount: int | None, unknown: int) -> str | None:
        return (
            None if amount is None else (">=" if unknown else "") + hours(Fraction(amount, query.meter.scale))
        )

    rows = [
        [
            *map(format_time, totals.steps[step]),
            *(
                "/".join(_name(query, totals, values)) if key == "cluster" else value or "-"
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
