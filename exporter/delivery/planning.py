"""Works out what is due, and turns the part not yet sent into records."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence

import msgspec
from attrs import Factory, define
from sqlalchemy import Connection

from exporter.delivery import dues, repeats
from exporter.delivery.config import AccountDelivery, DeliveryConfig
from exporter.delivery.destinations import InvoiceLine, OutgoingInvoice
from exporter.delivery.restores import Silences
from exporter.invoicing.months import Months
from exporter.ledger import outbox, schema
from exporter.ledger.outbox import INVOICE, Delivery, Progress, Route, Total, TotalKey
from exporter.model.accounts import Accounts
from exporter.model.period import Period
from exporter.model.spans import DAY, HOUR
from exporter.rating.lines import Line

Describe = Callable[[Line], str]
_Totals = Mapping[TotalKey, Total]


@define
class Draft:
    """One account's part of a pass. It is worked out without a lock, and then checked against the outbox."""

    arrangement: AccountDelivery
    before: Progress | None
    progress: Progress
    ends: Sequence[int] = ()  # of the hours that get a record
    units: dict[Period, dict[int, dues.Units]] = Factory(dict)  # by month, up to each end or the month's
    bases: dict[Period, str] = Factory(dict)
    invoices: list[OutgoingInvoice] = Factory(list)
    corrected: dict[str, list[str]] = Factory(dict)  # the months that each invoice has corrections of
    may_repeat: bool = False  # whether its records may repeat ones that a lost ledger sent

    def stop(self, trouble: str, waits_for: outbox.Awaited = "") -> None:
        planned_until = self.before.planned_until if self.before else 0
        self.progress = self.progress._replace(
            planned_until=planned_until, trouble=trouble, waits_for=waits_for
        )
        self.ends, self.units = (), {}

    def key(self, period: object, dimension: str) -> TotalKey:
        return TotalKey(self.progress.account, str(period), self.progress.destination, dimension)

    def totals_of(self, period: Period, totals: _Totals) -> dict[str, Total]:
        names = (dimension.name for dimension in self.arrangement.outlet.dimensions)
        return {name: totals.get(self.key(period, name), Total()) for name in names}

    def route(self, dimension: str) -> Route:
        return Route.of(
            self.progress.destination, self.progress.account, dimension, self.arrangement.customer
        )


def draft_pass(
    months: Months, plan: DeliveryConfig, describe: Describe, max_gap: int, unusable: Container[str] = ()
) -> list[Draft]:
    """Draft each account's part of a pass, but for the accounts of `unusable` destinations."""
    connection, now = months.records.connection, months.records.now
    stored, totals = outbox.read_progress(connection), outbox.read_totals(connection)
    by_account = outbox.by_account(totals)
    last_pass = max((progress.planned_until for progress in stored.values()), default=0)
    silences, drafts = Silences(months.records, max_gap, last_pass), []
    left = {account: progress for account, progress in stored.items() if account not in plan.arrangements}
    reassignments = repeats.Reassignments(months.records, left, by_account)
    for account, arrangement in plan.arrangements.items():
        if arrangement.outlet.name in unusable:
            continue
        draft = begin_draft(arrangement, stored.get(account), months)
        since, takes_units = draft.progress.since, arrangement.outlet.adapter.takes == "units"
        first = Period.parse(since).start if takes_units else 0  # An invoice may correct any month.
        trouble = repeats.renaming_trouble(arrangement.outlet, since, by_account[account])
        if trouble := trouble or reassignments.trouble(account, first):
            draft.stop(trouble, draft.before.waits_for if draft.before else "")
        elif takes_units:
            draft.ends = _ends(draft, now)
            draft.may_repeat = bool(draft.ends) and silences.may_have_forgotten(draft.before)
            if doubt := silences.doubt(account, Period.parse(since), draft.before, draft.ends):
                draft.stop(*doubt)
        drafts.append(draft)
    add_units(months, plan, [draft for draft in drafts if draft.ends], totals, max_gap)
    _add_invoices(months, drafts, totals, describe)
    return drafts


def begin_draft(arrangement: AccountDelivery, before: Progress | None, months: Months) -> Draft:
    outlet, now = arrangement.outlet, months.records.now
    since = Period.containing(now)
    if before and before.destination == outlet.name:
        since = Period.parse(before.since)
    elif outlet.adapter.takes == "invoices":
        # Older invoices have been collected in some other way, and only a draft can be thrown away unseen.
        closed = list(months.closed) or [since.previous]
        since = closed[-1] if outlet.adapter.is_binding else closed[0]
    planned_until = max(now - now % HOUR, before.planned_until if before else 0)
    progress = Progress(
        arrangement.account, outlet.name, outlet.adapter.title, str(arrangement.since or since), planned_until
    )
    return Draft(arrangement, before, progress)


def _ends(draft: Draft, now: int) -> list[int]:
    """The ends of the hours since the last pass that can still be sent.

    Each hour gets its own record, so that after a restore from backup the destination recognises the repeats.
    """
    last, adapter = now - now % HOUR, draft.arrangement.outlet.adapter
    first = (
        max(draft.before.planned_until + HOUR, last - 2 * DAY)
        if draft.before and draft.before.planned_until
        else last
    )
    # An hour near its deadline is skipped: if the answer were lost, there would be no time to retry.
    return [end for end in range(first, last + 1, HOUR) if adapter.is_in_time(end - HOUR, now + HOUR // 4)]


def add_units(
    months: Months, plan: DeliveryConfig, drafts: Sequence[Draft], totals: _Totals, max_gap: int
) -> None:
    records = months.records
    if not drafts:
        return
    first = max(
        Period.parse(min(draft.progress.since for draft in drafts)), Period.containing(records.first_start)
    )
    for period in dues.months_between(first, Period.containing(records.now)):
        owing = {
            draft.progress.account: draft
            for draft in drafts
            if draft.ends and draft.ends[-1] > period.start and draft.progress.since <= str(period)
        }
        window = records.window(period, max_gap)
        # A closed month keeps its own prices.
        groups = (
            months.closed.prices_in_force(period, owing)
            if period in months.closed
            else [(plan.prices, set(owing))]
        )
        for prices, accounts in groups if owing else ():
            moments = {}
            bases = dues.bases(records, window, prices, accounts) if period.end <= records.now else {}
            for account in accounts:
                draft, basis = owing[account], bases.get(account)
                ends = sorted({min(end, period.end) for end in draft.ends if end > period.start})
                known = draft.totals_of(period, totals)
                if basis and ends[-1] == period.end:
                    dimensions = draft.arrangement.outlet.dimensions
                    basis += "".join(dimension.name + dimension.definition for dimension in dimensions)
                    draft.bases[period] = basis
                if ends == [period.end] and all(total.basis == basis for total in known.values()):
                    draft.units[period] = {period.end: {name: total.due for name, total in known.items()}}
                else:
                    moments[account] = ends
            for account, units in dues.units_due(records, window, prices, plan.arrangements, moments):
                draft = owing[account]
                if isinstance(units, dues.UndeliverableError):
                    draft.stop(f"in {period} {units}")
                elif trouble := repeats.new_dimension_trouble(
                    draft.arrangement.outlet, period, draft.totals_of(period, totals), units[max(units)]
                ):
                    draft.stop(trouble)
                else:
                    draft.units[period] = units


def _add_invoices(months: Months, drafts: Sequence[Draft], totals: _Totals, describe: Describe) -> None:
    drafts = [draft for draft in drafts if draft.arrangement.outlet.adapter.takes == "invoices"]
    drafts = [draft for draft in drafts if not draft.progress.trouble]
    for period in months.closed:
        owing = {
            draft.progress.account: draft
            for draft in drafts
            for total in [totals.get(draft.key(period, INVOICE))]
            if draft.progress.since <= str(period) and not (total and total.sent >= total.due)
        }
        for invoice in months.closed.report(period, Accounts.named(owing)).accounts if owing else ():
            if invoice.account in owing and invoice.currency and invoice.total is not None:
                number = invoice.number or f"{period}-{invoice.account}-{invoice.currency}"
                lines = [
                    InvoiceLine(describe(line), line.amount)
                    for line in invoice.lines
                    if line.amount is not None
                ]
                found = OutgoingInvoice(
                    number, invoice.account, str(period), invoice.currency, invoice.total, lines
                )
                owing[invoice.account].invoices.append(found)
                owing[invoice.account].corrected[number] = invoice.corrected_months


def records_of(
    connection: Connection, drafts: Sequence[Draft], now: int
) -> tuple[list[Draft], dict[TotalKey, Total], list[Delivery]]:
    """Return the drafts that no other process has overtaken, the totals that they change, and their new records."""
    stored, totals = outbox.read_progress(connection), outbox.read_totals(connection)
    drafts = [draft for draft in drafts if stored.get(draft.progress.account) == draft.before]
    changed: dict[TotalKey, Total] = {}
    new: list[Delivery] = []
    for draft in drafts:
        for dimension in draft.arrangement.outlet.dimensions if draft.ends else ():
            for period, units in draft.units.items():
                key = draft.key(period, dimension.name)
                basis, due = draft.bases.get(period, ""), units[max(units)][dimension.name]
                changed[key] = totals.get(key, Total())._replace(
                    definition=dimension.definition, basis=basis, due_until=max(units), due=due
                )
            new += _unit_records(draft, dimension.name, totals)
        for month, count in Counter(invoice.period for invoice in draft.invoices).items():
            key = draft.key(month, INVOICE)
            changed[key] = totals.get(key, Total())._replace(definition=INVOICE, due=count)
    new += _invoice_records(connection, [draft for draft in drafts if draft.invoices], totals, now)
    new.sort(key=lambda delivery: delivery.hour)
    return drafts, {key: total for key, total in changed.items() if totals.get(key) != total}, new


def _unit_records(draft: Draft, dimension: str, totals: _Totals) -> Iterator[Delivery]:
    sent = {period: totals.get(draft.key(period, dimension), Total()).sent for period in draft.units}
    for end in draft.ends:
        owed = {
            period: (units[min(end, period.end)][dimension] if end > period.start else 0) - sent[period]
            for period, units in sorted(draft.units.items())
        }
        # Sent units cannot be taken back, so one month's excess is set against the other months.
        left, parts = min(sum(owed.values()), draft.arrangement.outlet.adapter.most_units), {}
        for period, units_owed in owed.items():
            if (part := min(units_owed, left)) > 0:
                parts[str(period)], left = part, left - part
                sent[period] += part
        if (
            not parts
            and draft.may_repeat
            and draft.arrangement.outlet.adapter.takes_zero
            and any(count for period, count in sent.items() if period.start < end)
        ):
            parts[str(max(period for period in owed if period.start < end))] = 0
        if parts:
            yield Delivery(0, draft.route(dimension), end - HOUR, parts, open_attempts=int(draft.may_repeat))


def _invoice_records(
    connection: Connection, drafts: Sequence[Draft], totals: _Totals, now: int
) -> Iterator[Delivery]:
    """Yield a record for each unsent invoice. A refused one is retried in a later hour, or at once if rerouted."""
    hour, column = now - now % HOUR, schema.deliveries.c
    periods = {invoice.period for draft in drafts for invoice in draft.invoices}
    of_periods = schema.delivery_routes.c.dimension == INVOICE, column.period.in_(periods)
    earlier = defaultdict[str, list[Delivery]](list)
    for delivery in outbox.read_deliveries(connection, *of_periods) if periods else ():
        if delivery.invoice:
            earlier[msgspec.json.decode(delivery.invoice, type=OutgoingInvoice).number].append(delivery)
    metered = {
        (key.account, key.period): key.destination
        for key, total in totals.items()
        if total.sent and key.dimension != INVOICE
    }
    for draft in drafts:
        route = draft.route(INVOICE)
        for invoice in draft.invoices:
            if all(
                delivery.state == "refused"
                and (delivery.author or (delivery.route, delivery.hour) != (route, hour))
                for delivery in earlier[invoice.number]
            ):
                new = Delivery(
                    0, route, hour, {invoice.period: 1}, invoice=msgspec.json.encode(invoice).decode()
                )
                shared = [
                    month for month in draft.corrected[invoice.number] if (route.account, month) in metered
                ]
                if shared and not any(delivery.author for delivery in earlier[invoice.number]):
                    cause = (
                        f"it corrects {shared[0]}, which {metered[route.account, shared[0]]} collected, perhaps with "
                        "that correction; enter it by hand and settle it as accepted, or as refused to have it sent"
                    )
                    new = new._replace(needs_person=True, cause=cause)
                yield new


def store(connection: Connection, drafts: Sequence[Draft], totals: _Totals, new: Sequence[Delivery]) -> None:
    outbox.save_progress(connection, (draft.progress for draft in drafts if draft.progress != draft.before))
    outbox.save_totals(connection, totals)
    outbox.add(connection, new)
