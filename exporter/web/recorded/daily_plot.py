"""An account's days as a plot, stacked by cluster: its usage charges, or without prices its vCPU-hours."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction

from exporter.invoicing.detail import ClusterDetail, Day, Detail, allot
from exporter.invoicing.report import Report
from exporter.model.spans import DAY, HOUR
from exporter.rating.money import places, rounded
from exporter.reports.statement import marks_of
from exporter.web import wording
from exporter.web.plot import Bar, Plot, draw, largest_groups, regrouped


def daily_plot(report: Report, detail: Detail) -> Plot | None:
    lines = [(invoice.currency, line) for invoice, line in report.lines() if line.kind == "usage"]
    amounts = [line.amount for _, line in lines if line.amount is not None]
    currency = lines[0][0] if lines and len(amounts) == len(lines) else None
    decimals = max(map(places, amounts)) if currency else 1
    if currency:
        allotments = (each for _, its in allot((line for _, line in lines), detail) for each in its)
        parts = ((each.cluster, each.day, Fraction(each.amount)) for each in allotments)
    else:
        parts = ((cluster, day, Fraction(day.vcpu_seconds, HOUR)) for cluster, day in _days(detail))

    uses = Counter(cluster.name for cluster in detail.clusters)
    totals = defaultdict[str, Fraction](Fraction)
    by_day = defaultdict[int, defaultdict[str, Fraction]](lambda: defaultdict(Fraction))
    for cluster, day, amount in parts:
        name = cluster.name if uses[cluster.name] == 1 else f"{cluster.name} ({cluster.id})"
        totals[name] += amount
        by_day[day.start][name] += amount
    marks = defaultdict[int, set[str]](set)
    for _, day in _days(detail):
        marks[day.start].update(marks_of(day))
    if not marks:
        return None

    def text(amount: Fraction) -> str:
        return wording.money(rounded(amount, decimals))

    def tip(start: int, heights: Mapping[str, Fraction]) -> Iterator[str]:
        yield ", ".join([wording.day(start), *(f"partly {mark}" for mark in sorted(marks[start]))])
        yield f"{currency or 'vCPU-hours'}: {text(sum(heights.values(), Fraction()))}"
        yield from (f"{name}: {text(amount)}" for name, amount in reversed(list(heights.items())))

    names, bars = largest_groups(totals), []
    for start in sorted(marks):
        heights = regrouped(by_day[start], names)
        bars.append(Bar(start, start + DAY, heights, marks[start], tip(start, heights)))
    return draw(bars, regrouped(totals, names), unit=currency or "vCPU-hours", text=text, gap=0.2)


def _days(detail: Detail) -> Iterator[tuple[ClusterDetail, Day]]:
    return ((cluster, day) for cluster in detail.clusters for day in cluster.days)
