"""Traces a correction to its clusters and days. Only the account's own usage is read, so no other is named."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from exporter.invoicing.closed import CORRECTED, ClosedMonths
from exporter.invoicing.detail import Detail, details_of
from exporter.invoicing.report import Report
from exporter.ledger.closings import PackedText
from exporter.model.accounts import Accounts
from exporter.model.period import Period
from exporter.model.spans import DAY, Span, union
from exporter.model.times import format_time
from exporter.rating.lines import Charge, ClusterDays, Line
from exporter.usage.records import Records

_Day = tuple[str, int]  # a cluster's ID, and the day's start
_Amounts = defaultdict[tuple[str | None, str], Counter[_Day]]  # by meter and rate


def traced(records: Records, closed: ClosedMonths, period: Period, charges: Sequence[Charge]) -> list[Charge]:
    """The corrections of one month, each with its clusters and days."""
    accounts = {charge.account for charge in charges if charge.line.rate}
    before, after = (
        closed.charged_details(period, accounts),
        _details_today(records, closed, period, accounts),
    )
    changes = {name: _Change(before.get(name, Detail()), after.get(name, Detail())) for name in accounts}
    taken_back = {_tier(charge) for charge in charges if charge.line.after and not charge.line.after.quantity}
    repriced = {
        _tier(charge) for charge in charges if charge.line.before and not charge.line.before.quantity
    } & taken_back

    def behind(charge: Charge) -> list[ClusterDays]:
        return changes[charge.account].behind(charge.line, is_repriced=_tier(charge) in repriced)

    return [
        charge._replace(line=replace(charge.line, clusters=behind(charge))) if charge.line.rate else charge
        for charge in charges
    ]


def _tier(charge: Charge) -> object:
    return charge.account, charge.line.meter, charge.line.rate and charge.line.rate.tier


def corrected_details(records: Records, closed: ClosedMonths, report: Report) -> Iterator[PackedText]:
    """The details to store with a month's corrections, so that later ones name only what has changed since."""
    accounts = defaultdict[str, set[str]](set)
    for account, _, line in report.charges():
        if line.kind == "correction" and line.rate:
            accounts[line.period].add(account)
    for month, names in accounts.items():
        details = _details_today(records, closed, Period.parse(month), names)
        yield from (
            PackedText.of(f"{CORRECTED}{month}:{name}", details.get(name, Detail())) for name in names
        )


def _details_today(
    records: Records, closed: ClosedMonths, period: Period, accounts: Collection[str]
) -> dict[str, Detail]:
    return {
        account: detail
        for prices, names in closed.prices_in_force(period, accounts)
        for account, detail in details_of(
            records, records.window(period), prices, Accounts.named(names)
        ).items()
        if account in names
    }


class _Change:
    def __init__(self, before: Detail, after: Detail) -> None:
        self._before, self._after = _amounts(before), _amounts(after)
        # An account that lost a cluster knows it only by the name that it had.
        self._names = {cluster.id: cluster.name for cluster in (*after.clusters, *before.clusters)}

    def behind(self, line: Line, *, is_repriced: bool) -> list[ClusterDays]:
        assert line.rate
        was, now = (amounts[line.meter, line.rate.id] for amounts in (self._before, self._after))
        days = {day for day in was.keys() | now.keys() if was[day] != now[day]}
        # New prices take a whole line back, and charge a whole new one.
        if line.before and line.after and (is_repriced or not (days and line.rate.tier)):
            days = set(now) if not line.before.quantity else set(was) if not line.after.quantity else days
        return sorted(self._runs(days), key=lambda run: (run.name, run.id, run.start))

    def _runs(self, days: Iterable[_Day]) -> Iterator[ClusterDays]:
        by_cluster = defaultdict[str, list[Span]](list)
        for key, start in sorted(days):
            by_cluster[key].append(Span(start, start + DAY))
        for key, spans in by_cluster.items():
            for run in union(spans):
                yield ClusterDays(key, self._names[key], format_time(run.start), format_time(run.end))


def _amounts(detail: Detail) -> _Amounts:
    found: _Amounts = defaultdict(Counter)
    for cluster in detail.clusters:
        for day in cluster.days:
            for share in day.shares:
                found[share.meter, share.rate_id][cluster.id, day.start] += share.amount
    return found
