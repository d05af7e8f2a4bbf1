"""The answer to a usage query, in each format."""

from collections.abc import Mapping, Sequence

from exporter.model.display import hours
from exporter.model.times import format_time
from exporter.render.text import csv_text, json_text, lines, number, table
from exporter.usage.query import UsageQuery, UsageRow


def render(
    query: UsageQuery,
    rows: Sequence[UsageRow],
    names: Mapping[str, tuple[str, str]],
    output_format: str,
    width: int | None,
) -> str:
    """`names` has the namespace and name of each cluster ID."""
    if output_format == "table":
        return _table(query, rows, names, width) if rows else lines("No usage in that time.")
    naming = ("namespace", "name") if "cluster" in query.keys else ()
    columns = ("start", "end", "meter", "seconds", *query.keys, *naming, "unknown_seconds")
    values = [
        (
            *map(format_time, (row.start, row.end)),
            query.meter.key,
            None if row.seconds is None else number(*row.seconds.as_integer_ratio()),
            *row.values,
            *(names[row.values[query.keys.index("cluster")]] if naming else ()),
            row.unknown_seconds,
        )
        for row in rows
    ]
    if output_format == "csv":
        return csv_text(columns, values)
    return json_text({"rows": [dict(zip(columns, each, strict=True)) for each in values]})


def _table(
    query: UsageQuery, rows: Sequence[UsageRow], names: Mapping[str, tuple[str, str]], width: int | None
) -> str:
    figures = [
        f"{query.meter.unit}-hours",
        *["Unknown cluster-hours"][: any(row.unknown_seconds for row in rows)],
    ]

    def cells(row: UsageRow) -> list[object]:
        keys = [
            "/".join(names[value]) if key == "cluster" else value or "-"
            for key, value in zip(query.keys, row.values, strict=True)
        ]
        known = None if row.seconds is None else f"{'>=' if row.unknown_seconds else ''}{hours(row.seconds)}"
        unknown = hours(row.unknown_seconds) if row.unknown_seconds else ""
        return [format_time(row.start), format_time(row.end), *keys, *[known, unknown][: len(figures)]]

    return table(("From", "To", *query.keys, *figures), map(cells, rows), right=figures, width=width)
