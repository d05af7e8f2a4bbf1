"""An account's statement as one HTML file that needs nothing else, and prints well."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from exporter.invoicing.detail import Day, Detail, shares_by_cluster
from exporter.invoicing.report import ClusterUsage, Report
from exporter.invoicing.statement import invoice_number
from exporter.metering.meters import METERS
from exporter.model.display import day_and_month, hours
from exporter.model.period import Period
from exporter.model.spans import DAY, HOUR
from exporter.model.times import parse_time
from exporter.rating.money import places, rounded, total
from exporter.reports import compare, showback, words
from exporter.reports.compare import Comparison
from exporter.reports.text import money, upfirst, without_controls
from exporter.showback.query import Showback

if TYPE_CHECKING:
    import jinja2


class Statement(NamedTuple):
    report: Report  # of one account
    detail: Detail
    comparisons: Sequence[Comparison]
    checksum: str  # of its JSON form
    showbacks: Sequence[Showback]  # by namespace, and by each label


class _Bar(NamedTuple):
    number: int  # of the day in its month
    day: Day | None
    height: int  # in percent
    mark: str  # "", "estimated", "incomplete" or "amended"


class _Cluster(NamedTuple):
    row: ClusterUsage
    bars: Sequence[_Bar]
    charge: Decimal | None
    days_differ: bool  # whether the days miss the row's total, which only a rebuilt detail can


def render(statements: Sequence[Statement]) -> str:
    """One HTML file, in which each statement starts on a new page."""
    return _template().render(statements=statements, clusters_of=_clusters)


def cluster_charges(report: Report, detail: Detail) -> dict[str, Decimal | None]:
    """Each cluster's share of one account's usage lines, by cluster ID. Empty while a line has no price."""
    charges: defaultdict[str, list[Decimal | None]] = defaultdict(list)
    lines = [line for _, line in report.lines()]
    if any(line.amount is None for line in lines):
        return {}
    for _, shares in shares_by_cluster(lines, detail):
        for number, amount in shares.items():
            charges[detail.clusters[number].id].append(amount)
    return {cluster_id: total(amounts) for cluster_id, amounts in charges.items()}


def _clusters(statement: Statement) -> list[_Cluster]:
    period, detail = Period.parse(statement.report.period), statement.detail
    charges = cluster_charges(statement.report, detail)
    days_of = {cluster.id: cluster.days for cluster in detail.clusters}
    found = []
    for row in statement.report.clusters:
        days = days_of.get(row.id, ())
        days_differ = row.vcpu_seconds != sum(day.vcpu_seconds for day in days)
        found.append(_Cluster(row, list(_bars(days, period)), charges.get(row.id), days_differ))
    return found


def _bars(days: Sequence[Day], period: Period) -> Iterator[_Bar]:
    by_start = {day.start: day for day in days}
    highest = max((day.vcpu_seconds for day in days), default=0) or 1
    for number, start in enumerate(range(period.start, period.end, DAY), 1):
        if day := by_start.get(start):
            yield _Bar(number, day, 100 * day.vcpu_seconds // highest, next(iter(marks_of(day)), ""))
        else:
            yield _Bar(number, None, 0, "")


def marks_of(day: Day) -> list[str]:
    """Which of "incomplete", "estimated" and "amended" apply to the day, the gravest first."""
    marks = {
        "incomplete": day.incomplete_seconds,
        "estimated": day.estimated_seconds,
        "amended": day.amended_seconds,
    }
    return [mark for mark, seconds in marks.items() if seconds]


def _short_hours(seconds: int) -> str:
    """Whole hours, for a narrow cell. The exact sum stands above the table."""
    whole = round(Fraction(seconds, HOUR))
    return f"{whole:,}" if whole or not seconds else "<1"


def _date(text: str) -> str:
    moment = parse_time(text)
    time_of_day = f", {datetime.fromtimestamp(moment, UTC):%H:%M} UTC" if moment % DAY else ""
    return f"{day_and_month(moment)} {Period.containing(moment).year}{time_of_day}"


@functools.cache
def _template() -> "jinja2.Template":
    import jinja2  # Most processes never write a statement.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("exporter.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: without_controls(value) if type(value) is str else value,
    )
    environment.globals |= {
        "METERS": METERS,
        "words": words,
        "compare": compare,
        "showback": showback,
        "invoice_number": invoice_number,
        "month": Period.parse,
    }
    environment.filters |= {
        "money": lambda amount: money(amount) or "not priced",
        "signed": compare.signed,
        "plain": lambda number: f"{number:,f}" if isinstance(number, Decimal) else f"{number:,}",
        "upfirst": upfirst,
        "hours": hours,
        "list_price": lambda price: (
            f"{price:,f}" if places(price) <= 4 else f"{rounded(Fraction(price), 4):,f}"
        ),
        "short_hours": _short_hours,
        "date": _date,
        "total": total,
    }
    return environment.get_template("statement.html")
