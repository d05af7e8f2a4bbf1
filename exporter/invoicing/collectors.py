"""Says on each invoice who collects it, and warns of money that nobody collects."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from attrs import evolve
from msgspec.structs import replace

from exporter.invoicing.collection import balances
from exporter.invoicing.problems import of_account
from exporter.invoicing.report import Problem
from exporter.ledger import outbox
from exporter.ledger.outbox import INVOICE, Progress, Total, TotalKey
from exporter.model.accounts import Accounts
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.rating.lines import Collected, Invoice
from exporter.usage.query import timelines
from exporter.usage.records import Records

_TERMS = {"discount": "the discount", "minimum": "the minimum"}  # `prices check` warns of these
_ONE_OFFS = {"charge": "one-off charges", "credit": "credits"}


def with_collectors(
    records: Records, period: Period, invoices: Sequence[Invoice]
) -> tuple[list[Invoice], list[Problem]]:
    accounts = {invoice.account for invoice in invoices}
    only = next(iter(accounts)) if len(accounts) == 1 else None
    progress = outbox.read_progress(records.connection, only)
    totals = outbox.by_account(outbox.read_totals(records.connection, only))
    found, warnings = [], list[Problem]()
    for invoice in invoices:
        if entry := progress.get(invoice.account):
            collector = _Collector(period, invoice, entry, totals[invoice.account])
            collected, times = collector.collected(), (format_time(period.start), format_time(period.end))
            warnings += (
                of_account("uncollected", entry.account, *times, detail)
                for detail in collector.doubts(records)
            )
        found.append(replace(invoice, collected=collected) if entry and collected else invoice)
    return found, warnings


class _Collector:
    def __init__(
        self, period: Period, invoice: Invoice, progress: Progress, totals: Mapping[TotalKey, Total]
    ) -> None:
        metered = {key: total for key, total in totals.items() if key.dimension != INVOICE}
        self._sent = {key.period for key, total in totals.items() if total.sent}
        self._period, self._invoice, self._progress, self._metered = period, invoice, progress, metered
        # By month: the marketplace that takes its usage, and until when.
        self._months = {
            key.period: (key.destination, total.due_until)
            for key, total in sorted(metered.items(), key=lambda pair: pair[1].sent)
            if total.sent or key.destination == progress.destination
        }

    def _goes_on(self, month: str) -> bool:
        return self._progress.is_listed and self._progress.since <= month

    def collected(self) -> Collected | None:
        month, progress = str(self._period), self._progress
        if month not in self._months:
            takes_invoices = progress.destination not in {key.destination for key in self._metered}
            return Collected(progress.title) if takes_invoices and self._goes_on(month) else None
        destination, until = self._months[month]
        short = {
            balance.dimension: units
            for balance in balances(self._metered)
            if balance.period == month and (units := balance.outstanding + balance.in_doubt)
        }
        terms = [
            text for kind, text in _TERMS.items() if any(line.about == kind for line in self._invoice.lines)
        ]
        title = progress.title if destination == progress.destination else destination
        return Collected(title, format_time(until), short, [*terms, *self._not_covered()])

    def _not_covered(self) -> Iterator[str]:
        lines = self._invoice.lines
        yield from (text for kind, text in _ONE_OFFS.items() if any(line.about == kind for line in lines))
        signs = defaultdict[tuple[str, str], set[bool]](set)
        for line in lines:
            if line.kind == "correction" and line.meter and line.amount:
                signs[line.period, line.meter].add(line.amount > 0)
        # New prices take one line back and charge another.
        if any(len(seen) > 1 for seen in signs.values()):
            yield "changes of price in earlier months"
        yield from (
            f"corrections of {month}" for month in self._invoice.corrected_months if month not in self._months
        )

    def _has_usage_after(self, records: Records, moment: int) -> bool:
        rest = evolve(records.window(self._period), start=moment)
        return any(
            timeline.spans for timeline in timelines(records, rest, Accounts.named([self._invoice.account]))
        )

    def doubts(self, records: Records) -> Iterator[str]:
        month, progress = str(self._period), self._progress
        is_stopped = bool(progress.trouble) or not self._goes_on(month)
        was_delivered = str(self._period.previous) in self._sent or (
            progress.since <= month and progress.planned_until > self._period.start
        )
        if month not in self._months and is_stopped and was_delivered:
            yield "its delivery has stopped or ended, so this invoice is not sent; see `deliveries`"
        if month in self._months:
            destination, until = self._months[month]
            if until < self._period.end and is_stopped and self._has_usage_after(records, until):
                yield f"{destination} got its usage only until {format_time(until)}; see `deliveries`"
            if lacking := ", ".join(self._not_covered()):
                yield f"{destination} takes only usage; collect or refund in another way: {lacking}"
        for earlier in self._invoice.corrected_months:
            if earlier in self._months and not self._goes_on(earlier):
                yield (
                    f"it corrects {earlier}, which no longer goes to {self._months[earlier][0]}; "
                    "see in `deliveries` whether the correction was collected there"
                )
