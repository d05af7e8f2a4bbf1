"""A person's decisions about deliveries that the destination can no longer confirm or deny."""

from sqlalchemy import Connection

from exporter.delivery import planning
from exporter.delivery.config import DeliveryConfig
from exporter.delivery.restores import spans_of
from exporter.delivery.sending import in_its_place
from exporter.errors import InputError
from exporter.invoicing.months import Months
from exporter.ledger import outbox
from exporter.ledger.outbox import Delivery, DeliveryState
from exporter.model.period import Period
from exporter.model.spans import HOUR, Span
from exporter.model.times import format_time


def settle(
    connection: Connection, number: int, state: DeliveryState, quantity: int | None, author: str
) -> Delivery:
    """Settle a record that is in doubt. `quantity` is what the destination has for that hour, if it differs."""
    if not (found := outbox.numbered(connection, [number])):
        raise InputError(f"no delivery has the number {number}")
    [old] = found
    if old.state != "in_doubt":
        raise InputError(f"delivery {number} is {old.state}, and that is final")
    if quantity is not None and old.invoice:
        raise InputError(f"delivery {number} is an invoice, which has no quantity")
    cause = f"settled by {author}"
    differs = quantity not in (None, old.quantity)
    new = old._replace(state="refused" if differs else state, cause=cause, needs_person=False, author=author)
    outbox.revise(connection, [(old, new)])
    if differs and quantity:
        outbox.add(connection, [in_its_place(old, quantity, cause, author)])
    return new


def draft_resumption(
    months: Months, plan: DeliveryConfig, sent_until: int | None, max_gap: int
) -> list[planning.Draft]:
    """Draft the resumption of every held account. `sent_until` is when the lost ledger made its last pass."""
    records, drafts = months.records, []
    if sent_until is not None and sent_until > records.now:
        raise InputError(f"{format_time(sent_until)} has not come yet")
    for account, before in outbox.read_progress(records.connection).items():
        if not (before.is_held and account in plan.arrangements):
            continue
        draft = planning.begin_draft(plan.arrangements[account], before, months)
        # Planning goes on from here, so these hours raise no doubt again.
        draft.progress = draft.progress._replace(planned_until=draft.progress.planned_until - HOUR)
        if sent_until is not None and (end := sent_until - sent_until % HOUR) > before.planned_until:
            start = max(before.planned_until, Period.parse(draft.progress.since).start)
            spans = spans_of(records, account, Span(start, end), max_gap)
            if any(span.quality == "incomplete" for span in spans):
                raise InputError(
                    f"the usage of {account!r} from {format_time(start)} to {format_time(end)} is "
                    "incomplete; `import` or amend it first, or it would be sent again when you do"
                )
            draft.ends = [end]
            draft.progress = draft.progress._replace(planned_until=max(end, draft.progress.planned_until))
        drafts.append(draft)
    totals = outbox.read_totals(records.connection)
    planning.add_units(months, plan, [draft for draft in drafts if draft.ends], totals, max_gap)
    if stopped := next((draft.progress for draft in drafts if draft.progress.trouble), None):
        raise InputError(f"account {stopped.account!r}: {stopped.trouble}")
    return drafts


def resume(connection: Connection, drafts: list[planning.Draft], now: int, author: str) -> list[Delivery]:
    def as_stated(delivery: Delivery) -> Delivery:
        cause = f"sent before a restore, says {author}"
        return delivery._replace(state="accepted", cause=cause, needs_person=False, author=author)

    drafts, totals, new = planning.records_of(connection, drafts, now)
    stated = list(map(as_stated, new))
    planning.store(connection, drafts, totals, stated)
    vouched = {draft.progress.account for draft in drafts if draft.ends}
    doubtful = [delivery for delivery in outbox.in_doubt(connection) if delivery.route.account in vouched]
    outbox.revise(connection, [(delivery, as_stated(delivery)) for delivery in doubtful])
    return stated
