"""One cluster's month as a page shows it: its figures, plot and changes. It needs only the ledger."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING

from attrs import evolve, frozen

from exporter.metering.limits import SLOT_SECONDS
from exporter.model.accounts import Viewer
from exporter.model.period import Period
from exporter.model.spans import HOUR
from exporter.reports.options import one_of
from exporter.usage.outline import GROUPINGS, Change, History, Level, Sums
from exporter.web.calendar import Calendar, chosen_period
from exporter.web.errors import RequestError, parameter
from exporter.web.ledger_reader import LedgerReader
from exporter.web.links import Links
from exporter.web.plot import Bar, Plot, draw, largest_groups, regrouped
from exporter.web.table import Column, Table, TableView
from exporter.web.wording import UNKNOWN, ShownFigure, duration, moment, number

if TYPE_CHECKING:
    from sqlalchemy import Connection

_GROUPING_TITLES = {key: key.replace("_", " ") for key in GROUPINGS} | {"arch": "architecture"}
_MOST_DIFFERENCES = 6
LONGEST_USUAL_LAG = 2 * SLOT_SECONDS
_ARROW = "\N{NO-BREAK SPACE}→\N{NO-BREAK SPACE}"
_MARKS: Mapping[str, Callable[[Sums], int]] = {
    "unbilled": lambda sums: sums.unbilled_vcpu_seconds,
    "estimated": lambda sums: sums.seconds["estimated"],
    "amended": lambda sums: sums.amended_seconds,
    "incomplete": lambda sums: sums.seconds["incomplete"],
}


@frozen
class ChangeRow:
    at: int
    vcpus: ShownFigure | None  # None while the cluster did not exist
    step: Fraction | None  # None unless both sides are known in full
    level: Level | None
    words: str


_CHANGES = Table[ChangeRow](
    id="changes",
    prefix="changes_",
    columns=[
        Column("time", "From (UTC)", lambda row: row.at, newest_first=True),
        Column("vcpus", "Billed vCPUs", lambda row: row.vcpus and row.vcpus.value, numeric=True),
        Column("step", "Change", lambda row: row.step, numeric=True),
        Column("what", "What changed"),
    ],
    default_sort="-time",
    tie=lambda row: -row.at,
    page_size=8,
)


@frozen
class MonthView:
    """What month.html shows."""

    calendar: Calendar
    by: str
    history: History | None = None
    plot: Plot | None = None
    changes: TableView[ChangeRow] | None = None
    has_ledger: bool = True
    error: RequestError | None = None  # why the ledger gave no answer
    groupings = _GROUPING_TITLES

    @property
    def lags(self) -> bool:
        """Whether the running month's record stops well short of now."""
        if not (self.history and self.history.buckets and self.calendar.is_running):
            return False
        return self.calendar.now - self.history.total.end > LONGEST_USUAL_LAG

    @property
    def vcpu_hours(self) -> ShownFigure:
        if not (self.history and self.history.buckets):
            return UNKNOWN
        sums = self.history.total
        return ShownFigure.of(Fraction(sums.vcpu_seconds.total(), HOUR), whole=not sums.seconds["incomplete"])

    @property
    def unbilled_vcpu_hours(self) -> ShownFigure | None:
        """None if no Node was ever compared with the bill."""
        sums = self.history.total if self.history else None
        if not (sums and (sums.compared_seconds or sums.unbilled_vcpu_seconds)):
            return None
        was_compared = sums.compared_seconds == sums.seconds.total()
        return ShownFigure.of(Fraction(sums.unbilled_vcpu_seconds, HOUR), whole=was_compared)


async def read_month(ledger: LedgerReader | None, links: Links, viewer: Viewer, cluster_id: str) -> MonthView:
    """The month that `period` and `by` ask for. A ledger's failure goes into `error`, so the page still shows."""
    now = int(time.time())
    period = chosen_period(links.query, now)
    by = parameter(links.query, "by", one_of(GROUPINGS), "pool")
    month = MonthView(Calendar(period, now), by, has_ledger=ledger is not None)
    if not ledger:
        return month
    try:
        found, rows = await ledger.read(partial(_read, month, viewer, cluster_id), check=False)
    except RequestError as error:
        return evolve(month, error=error)
    return evolve(found, changes=await _CHANGES.view(links, rows))


def _read(
    month: MonthView, viewer: Viewer, cluster_id: str, connection: "Connection"
) -> tuple[MonthView, list[ChangeRow]]:
    from exporter.usage.history import cluster_history  # These import SQLAlchemy.
    from exporter.usage.records import Records

    period, now = month.calendar.period, month.calendar.now
    history = cluster_history(Records(connection, now, cluster_id, viewer), cluster_id, period, month.by)
    if not history:
        return month, []
    rows = [_row(change, period, viewer) for change in history.changes]
    calendar = Calendar(period, now, history.first_period, history.closed)
    return evolve(month, calendar=calendar, history=history, plot=vcpu_plot(history)), rows


def _row(change: Change, period: Period, viewer: Viewer) -> ChangeRow:
    before, after = change.before, change.after
    # To a customer, a cluster that moves to or from another account must look like one that ends or begins.
    ends, begins = (
        ("The cluster did not exist", "The cluster appears")
        if viewer.is_staff
        else ("Billing ends", "Billing begins")
    )
    if after is None:
        return ChangeRow(change.at, None, None, None, ends)
    vcpus, step = _vcpus(after), None
    if before is None:
        words = ["Start of the month" if change.at == period.start else begins]
    elif vcpus.is_exact and _vcpus(before).is_exact:
        step = Fraction(sum(after.vcpus.values()) - sum(before.vcpus.values()))
        words = _differences(before, after)
    else:
        words = []
    if before and before.account != after.account:
        words.append(f"Account {before.account}{_ARROW}{after.account}")
    if before and before.quality != after.quality == "observed":
        words.append(f"Observed, after {before.quality} time")
    if before and before.unbilled_vcpus and not after.unbilled_vcpus:
        words.append("No unbilled Node is seen any more")
    return ChangeRow(change.at, vcpus, step, after, " · ".join(words))


def _vcpus(level: Level) -> ShownFigure:
    return ShownFigure.of(sum(level.vcpus.values()), whole=level.quality != "incomplete")


def _differences(before: Level, after: Level) -> list[str]:
    pairs = {
        name: (before.vcpus.get(name, 0), after.vcpus.get(name, 0)) for name in {*before.vcpus, *after.vcpus}
    }
    words = [
        f"{name} {number(old)}{_ARROW}{number(new)}"
        for name, (old, new) in sorted(pairs.items())
        if old != new
    ]
    more = len(words) - _MOST_DIFFERENCES
    return [*words[:_MOST_DIFFERENCES], f"and {more} more"] if more > 0 else words


def vcpu_plot(history: History) -> Plot | None:
    """A cluster's billed vCPUs over a month."""
    if not history.buckets:
        return None
    totals = history.total.vcpu_seconds
    names = largest_groups(totals)
    bars = [_bar(bucket, names) for bucket in history.buckets]
    return draw(bars, regrouped(totals, names, HOUR), unit="vCPU-hours", text=number)


def _bar(bucket: Sums, names: Sequence[str]) -> Bar:
    # Time of which nothing is known is left out, since it would pull the average down as if it were 0.
    averages = regrouped(bucket.vcpu_seconds, names, bucket.known_seconds)
    unbilled = Fraction(bucket.unbilled_vcpu_seconds, bucket.witnessed_seconds or 1)
    marks = [mark for mark, amount in _MARKS.items() if amount(bucket)]
    return Bar(bucket.start, bucket.end, averages, marks, _tip(bucket, averages, unbilled), unbilled)


def _tip(bucket: Sums, averages: Mapping[str, Fraction], unbilled: Fraction) -> Iterator[str]:
    yield f"{moment(bucket.start)} to {moment(bucket.end)}"
    is_whole = bucket.known_seconds > 0 and bucket.seconds["incomplete"] == bucket.blank_seconds
    billed = ShownFigure.of(sum(averages.values()), whole=is_whole)
    label = "Billed vCPUs, while known" if bucket.blank_seconds and bucket.known_seconds else "Billed vCPUs"
    yield f"{label}: {'unknown' if billed.value is None else billed}"
    yield from (f"{name}: {number(vcpus)}" for name, vcpus in reversed(list(averages.items())))
    if unbilled:
        label = "Unbilled vCPUs" + ", while known" * (bucket.witnessed_seconds < bucket.seconds.total())
        yield f"{label}: {ShownFigure.of(unbilled, whole=bucket.compared_seconds == bucket.witnessed_seconds)}"
    for mark, amount in _MARKS.items():
        if mark != "unbilled" and amount(bucket):
            yield f"{mark.capitalize()}: {duration(amount(bucket))}"
