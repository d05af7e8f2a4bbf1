"""One pass: plan, store, send. Any number may run at once, and each may be killed at any point."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack

from attrs import frozen
from sqlalchemy import Connection, func, select

from exporter.delivery import planning, sending
from exporter.delivery.config import DeliveryConfig, Outlet
from exporter.errors import InputError
from exporter.invoicing.months import Months
from exporter.ledger import outbox, schema
from exporter.ledger.database import Database
from exporter.ledger.outbox import Delivery
from exporter.usage.billed import DEFAULT_MAX_GAP


@frozen
class PassResult:
    deliveries: Sequence[Delivery]  # the records that were waiting or are new, in their latest state
    troubles: Mapping[str, str]  # why an account gets no new records
    unusable: Mapping[str, str]  # why a destination was not tried

    @property
    def is_clean(self) -> bool:
        is_accepted = all(delivery.state == "accepted" for delivery in self.deliveries)
        return is_accepted and not (self.troubles or self.unusable)


def preview(
    database: Database, plan: DeliveryConfig, describe: planning.Describe, now: int, max_gap: int
) -> PassResult:
    """What a pass would send. Nothing is stored, and no destination is asked."""
    with database.reading() as connection:
        drafts = planning.draft_pass(Months(connection, now), plan, describe, max_gap)
        _, _, new = planning.records_of(connection, drafts, now)
        return PassResult([*outbox.in_doubt(connection), *new], _troubles(drafts), {})


async def make_pass(
    database: Database,
    plan: DeliveryConfig,
    describe: planning.Describe,
    max_gap: int = DEFAULT_MAX_GAP,
    clock: Callable[[], float] = time.time,
) -> PassResult:
    outlets = {arrangement.outlet.name: arrangement.outlet for arrangement in plan.arrangements.values()}
    async with AsyncExitStack() as stack:
        unusable = {}
        for name, outlet in outlets.items():
            try:
                await stack.enter_async_context(outlet.adapter.connected())
            except InputError as error:
                unusable[name] = str(error)

        now = int(clock())
        with database.reading() as connection:
            first_new = (connection.scalar(select(func.max(schema.deliveries.c.id))) or 0) + 1
            earlier = outbox.in_doubt(connection)
            drafts = planning.draft_pass(Months(connection, now), plan, describe, max_gap, unusable)
        with database.writing("delivery") as connection:
            waiting = _store(connection, drafts, plan, now)
        await asyncio.gather(
            *(
                sending.send(database, outlet.adapter, _bound_for(outlet, waiting), clock)
                for name, outlet in outlets.items()
                if name not in unusable
            )
        )
    with database.reading() as connection:
        new = outbox.read_deliveries(connection, schema.deliveries.c.id >= first_new)
        old = outbox.numbered(connection, [delivery.number for delivery in earlier])
        return PassResult([*old, *new], _troubles(drafts), unusable)


def _store(
    connection: Connection, drafts: Sequence[planning.Draft], plan: DeliveryConfig, now: int
) -> list[Delivery]:
    """Store the pass and return the records to send. A held account's records wait for a person, and are left out."""
    stored = outbox.read_progress(connection).values()
    held = {entry.account for entry in (*stored, *(draft.progress for draft in drafts)) if entry.is_held}
    suspect = {draft.progress.account for draft in drafts if draft.may_repeat}
    earlier = [delivery for delivery in outbox.in_doubt(connection) if delivery.route.account not in held]
    untried = (old for old in earlier if old.route.account in suspect and not old.open_attempts)
    outbox.revise(connection, [(old, old._replace(open_attempts=1)) for old in untried])
    _expire(connection, earlier, plan, now)
    planning.store(connection, *planning.records_of(connection, drafts, now))
    left = (entry for entry in stored if entry.is_listed and entry.account not in plan.arrangements)
    outbox.save_progress(connection, (entry._replace(is_listed=False) for entry in left))
    waiting = filter(sending.is_waiting, outbox.in_doubt(connection))
    return [delivery for delivery in waiting if delivery.route.account not in held]


def _bound_for(outlet: Outlet, deliveries: Sequence[Delivery]) -> list[Delivery]:
    return [delivery for delivery in deliveries if delivery.route.destination == outlet.name]


def _expire(connection: Connection, deliveries: Sequence[Delivery], plan: DeliveryConfig, now: int) -> None:
    adapters = {entry.outlet.name: entry.outlet.adapter for entry in plan.arrangements.values()}
    late, unwanted = [], []
    for delivery in deliveries:
        destination, arrangement = delivery.route.destination, plan.arrangements.get(delivery.route.account)
        if destination in adapters and not adapters[destination].is_in_time(delivery.hour, now):
            late.append(delivery.number)
        elif not (delivery.open_attempts or (arrangement and arrangement.outlet.name == destination)):
            unwanted.append(delivery.number)
    sending.expire(connection, late, "it could not be sent in time")
    sending.expire(connection, unwanted, "the price file no longer sends this account there")


def _troubles(drafts: Sequence[planning.Draft]) -> dict[str, str]:
    return {draft.progress.account: draft.progress.trouble for draft in drafts if draft.progress.trouble}
