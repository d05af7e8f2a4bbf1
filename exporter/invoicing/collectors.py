"""What an invoice can truly say of who collects it, and warnings of the money that nobody does."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace
from sqlalchemy import Connection

from exporter.invoicing.collection import balances
from exporter.invoicing.problems import of_account
from exporter.invoicing.report import Problem
from exporter.ledger import outbox
from exporter.ledger.outbox import INVOICE, Progress, Total, TotalKey
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.rating.lines import Collected, Invoice

_TERMS = {"discount": "the discount", "minimum": "the minimum"}  # `prices check` warns of these
_ONE_OFFS = {"charge": "one-off charges", "credit": "credits"}


def with_collectors(
    connection: Connection, period: Period, invoices: Sequence[Invoice]
) -> tuple[list[Invoice], list[Problem]]:
    accounts = {invoice.account for invoice in invoices}
    only = next(iter(accounts)) if len(accounts) == 1 else None
    progress = outbox.read_progress(connection, only)
    metered = defaultdict[str, dict[TotalKey, Total]](dict)
    for key, total in outbox.read_totals(connection, only).items():
        if key.dimension != INVOICE:
            metered[key.account][key] = total
    found, warnings = [], list[Problem]()
    for invoice in invoices:
        if entry := progress.get(invoice.account):
            collector = _Collector(period, invoice, entry, metered[invoice.account])
            collected, times = collector.collected(), (format_time(period.start), format_time(period.end))
            warnings += (
                of_account("uncollected", entry.account, *times, each) for each in collector.doubts()
            )
        found.append(replace(invoice, collected=collected) if entry and collected else invoice)
    return found, warnings


class _Collector:
    def __init__(
        self, period: Period, invoice: Invoice, progress: Progress, metered: Mapping[TotalKey, Total]
    ) -> None:
        self._period, self._invoice, self._progress, self._metered = period, invoice, progress, metered
        # The marketplace that has each month, and up to when.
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
            each.dimension: units
            for each in balances(self._metered)
            if each.period == month and (units := each.outstanding + each.in_doubt)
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
        if any(len(each) > 1 for each in signs.values()):
            yield "changes of price in earlier months"
        yield from (
            f"corrections of {each}" for each in self._invoice.corrected_months if each not in self._months
        )

    def doubts(self) -> Iterator[str]:
        month = str(self._period)
        if month in self._months:
            destination, until = self._months[month]
            if until < self._period.end and not self._goes_on(month):
                yield f"{destination} got its usage only until {format_time(until)}; collect the rest in another way"
            if lacking := ", ".join(self._not_covered()):
                yield f"{destination} takes only usage; collect or refund in another way: {lacking}"
        for earlier in self._invoice.corrected_months:
            if earlier in self._months and not self._goes_on(earlier):
                yield (
                    f"it corrects {earlier}, which no longer goes to {self._months[earlier][0]}; "
                    "see in `deliveries` whether the correction was collected there"
                )
