"""`deliveries`: what was due to each destination, and what was sent and refused."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
from attrs import frozen
from msgspec import Struct
from msgspec.structs import astuple

from exporter.delivery.passes import PassResult
from exporter.errors import InputError
from exporter.invoicing.collection import Collection, DeliveryBalance, collection_of, of_month
from exporter.invoicing.months import Months
from exporter.ledger.outbox import INVOICE, Delivery, DeliveryState, read_deliveries
from exporter.model.display import counted
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.rating.lines import Line
from exporter.reports import words
from exporter.reports.options import ACCOUNT, FORMAT, PERIOD
from exporter.reports.question import Answer, Pricing, Question, safe_name
from exporter.reports.text import csv_text, json_text, lines, table

_MOST_LISTED = 50


class DeliveryRow(Struct, frozen=True, gc=False):
    """A record that carries units of two months has a row for each."""

    number: int | None  # None in a dry run
    account: str
    destination: str
    dimension: str
    period: str
    hour: str
    quantity: int
    state: DeliveryState
    cause: str | None
    needs_person: bool


class Deliveries(Struct, frozen=True):
    deliveries: Sequence[DeliveryRow]
    totals: Sequence[DeliveryBalance]


def rows_of(deliveries: Iterable[Delivery]) -> Iterator[DeliveryRow]:
    for delivery in deliveries:
        destination, account, dimension, _ = delivery.route
        standing = delivery.state, delivery.cause or None, delivery.needs_person
        for period, quantity in delivery.parts.items():
            hour = format_time(delivery.hour)
            yield DeliveryRow(
                delivery.number or None, account, destination, dimension, period, hour, quantity, *standing
            )


@frozen(kw_only=True, slots=False)
class DeliveriesQuestion(Question):
    """What was due to each destination as of the last pass, and each record that was sent or refused."""

    name = "deliveries"
    needs_prices = False

    period: Period | None = PERIOD.field()
    account: str | None = ACCOUNT.field()
    format: str = FORMAT.field()

    def reads_prices(self, months: Months) -> bool:
        return False

    def result(self, months: Months, pricing: Pricing | None) -> Collection:
        found = collection_of(months.records.connection, self.month, self.account)
        if (
            self.account is not None
            and not found.progress
            and self.account not in months.records.known_accounts
        ):
            raise InputError(f"the ledger has no account {self.account!r}")
        return found

    def answer(self, months: Months, pricing: Pricing | None, width: int | None = None) -> Answer:
        found, name = self.result(months, pricing), self.file_name(safe_name(self.account))
        troubles = {name: progress.trouble for name, progress in found.progress.items() if progress.trouble}
        notes = [*_trouble_notes(troubles), *_cut_short_notes(found)]
        if self.format == "table":
            return Answer(
                _balances_table(found.balances, width) + _unsettled(found.unsettled, width), name, notes
            )
        rows = []
        for row in rows_of(read_deliveries(months.records.connection, *of_month(self.month, self.account))):
            months.records.spend(1)
            rows.append(row)
        if self.format == "csv":
            return Answer(csv_text(DeliveryRow.__struct_fields__, map(astuple, rows)), name, notes)
        return Answer(json_text(msgspec.to_builtins(Deliveries(rows, found.balances))), name, notes)


def render_pass(passed: PassResult, output_format: str, width: int | None, *, dry_run: bool) -> str:
    if output_format == "json":
        return json_text(
            {"deliveries": msgspec.to_builtins(list(rows_of(passed.deliveries))), "dry_run": dry_run}
        )
    if not passed.deliveries:
        return lines("Nothing was sent." if passed.troubles or passed.unusable else "Nothing is due.")
    if dry_run:
        would = [delivery._replace(cause=delivery.cause or "would be sent") for delivery in passed.deliveries]
        return _records_table(would, width, with_state=False) + lines(
            "", "This was a dry run. Nothing was sent or stored."
        )
    states = [delivery.state for delivery in passed.deliveries]
    summary = ", ".join(
        f"{states.count(state)} {state.replace('_', ' ')}" for state in ("accepted", "in_doubt", "refused")
    )
    worst_first = sorted(passed.deliveries, key=lambda delivery: delivery.state == "accepted")
    return _records_table(worst_first, width) + lines(
        "", f"{counted(len(states), 'record')}: {summary}.", *_advice(worst_first)
    )


def pass_notes(passed: PassResult) -> Iterator[str]:
    return _trouble_notes(passed.troubles)


def _trouble_notes(troubles: Mapping[str, str]) -> Iterator[str]:
    by_cause: dict[str, list[str]] = {}
    for account, trouble in sorted(troubles.items()):
        by_cause.setdefault(trouble, []).append(account)
    for trouble, accounts in by_cause.items():
        more = f" and {counted(len(accounts) - 1, 'other account')}" if accounts[1:] else ""
        yield f"nothing new is sent for {accounts[0]!r}{more}: {trouble}"


def _cut_short_notes(found: Collection) -> Iterator[str]:
    for account, period in sorted(
        {(balance.account, balance.period) for balance in found.balances if balance.dimension != INVOICE}
    ):
        if not (progress := found.progress[account]).is_listed or progress.since > period:
            yield f"{period} of {account!r} is no longer delivered, so usage since its last pass is not counted as due"


def _balances_table(balances: Sequence[DeliveryBalance], width: int | None) -> str:
    if not balances:
        return lines("No pass has found anything due for this month.")
    figures = "Due", "Accepted", "In doubt", "Outstanding", "Excess"
    rows = [
        (row.account, row.destination, row.dimension, *(f"{units:,}" for units in astuple(row)[4:]))
        for row in balances
    ]
    return table(("Account", "Destination", "Dimension", *figures), rows, figures, width)


def _unsettled(deliveries: Sequence[Delivery], width: int | None) -> str:
    return "\n" + _records_table(deliveries, width) + lines(*_advice(deliveries)) if deliveries else ""


def _records_table(deliveries: Sequence[Delivery], width: int | None, *, with_state: bool = True) -> str:
    rows = [
        (
            row.number or "",
            row.account,
            row.destination,
            row.dimension,
            row.period,
            row.hour,
            f"{row.quantity:,}",
            ": ".join(filter(None, (row.state.replace("_", " ") if with_state else None, row.cause))),
        )
        for row in rows_of(deliveries[:_MOST_LISTED])
    ]
    columns = "Number", "Account", "Destination", "Dimension", "Month", "Hour", "Quantity", "DeliveryState"
    more = len(deliveries) - _MOST_LISTED
    return table(columns, rows, ("Number", "Quantity"), width) + (
        lines(f"and {more:,} more; --format json has all") if more > 0 else ""
    )


def _advice(deliveries: Sequence[Delivery]) -> Iterator[str]:
    if stuck := [delivery.number for delivery in deliveries if delivery.needs_person]:
        yield (
            f"{counted(len(stuck), 'record')} cannot be sent again. Look each up at its destination, and then run "
            f"`deliveries settle {stuck[0]} --accepted` or `--refused`."
        )


def describe_line(line: Line) -> str:
    """An invoice line as one text, for a destination whose lines have only a text and an amount."""
    if not (line.meter and line.per and line.quantity is not None and line.price is not None):
        return ": ".join(filter(None, (words.item(line), line.note)))
    unit = words.unit(line.meter, line.per, line.per_month)
    return f"{words.item(line)}: {line.quantity:,} at {line.price:f} for {'each ' * (' ' not in unit)}{unit}"
