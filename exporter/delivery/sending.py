"""Sends the records that are in doubt, and stores what came of each.

An attempt is counted before it is made, and uncounted only if it certainly left nothing. So a record is refused, and
its units are due again, only once no attempt by any process can have reached the destination.
"""

import asyncio
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

import msgspec
import structlog
from sqlalchemy import Connection

from exporter.delivery.destinations import Destination, OutgoingInvoice, OutgoingRecord, SendResult
from exporter.faults import log_fault
from exporter.ledger import outbox
from exporter.ledger.database import Database
from exporter.ledger.outbox import Delivery

log = structlog.get_logger()

_CALLS_AT_ONCE = 8  # A crash leaves at most this many calls' records in doubt.


async def send(
    database: Database, destination: Destination, waiting: Sequence[Delivery], clock: Callable[[], float]
) -> None:
    """Send the waiting records. After a round with no usable answer, the rest wait for the next pass."""

    def change(work: Callable[[Connection], list[Delivery]]) -> list[Delivery]:
        with database.writing("delivery") as connection:
            return work(connection)

    batches = list(_batches(destination, waiting))
    for start in range(0, len(batches), _CALLS_AT_ONCE):
        chosen = batches[start : start + _CALLS_AT_ONCE]
        numbers = [delivery.number for batch in chosen for delivery in batch]
        begun = change(partial(_begin, numbers=numbers, destination=destination, now=int(clock())))
        records = {delivery.number: _record(delivery) for delivery in begun}
        calls = [[records[sent.number] for sent in batch if sent.number in records] for batch in chosen]
        answers = await asyncio.gather(*(_call(destination, call) for call in calls if call))
        outcomes = {number: outcome for answer in answers for number, outcome in answer}
        change(partial(_conclude, outcomes=outcomes))
        if outcomes and all(outcome.result in ("unsent", "unknown") for outcome in outcomes.values()):
            return


def expire(connection: Connection, numbers: Sequence[int], cause: str) -> None:
    """Give up on these records: refuse them, or leave them to a person if an attempt may have arrived."""
    waiting = [delivery for delivery in outbox.numbered(connection, numbers) if is_waiting(delivery)]
    outbox.revise(connection, [(delivery, _given_up(delivery, cause)) for delivery in waiting])


def is_waiting(delivery: Delivery) -> bool:
    return delivery.state == "in_doubt" and not delivery.needs_person


def _given_up(delivery: Delivery, cause: str) -> Delivery:
    if delivery.open_attempts:
        return delivery._replace(needs_person=True, cause=f"{cause}, and an earlier attempt may have arrived")
    return delivery._replace(state="refused", cause=cause)


def _batches(destination: Destination, waiting: Sequence[Delivery]) -> Iterator[list[Delivery]]:
    """Yield one batch for each call. Untried records go first, so that one that always hangs blocks no others."""

    def key(delivery: Delivery) -> tuple[bool, int, str]:
        return bool(delivery.cause), delivery.hour, destination.batch_key(json.loads(delivery.route.customer))

    for _, group in groupby(sorted(waiting, key=key), key):
        alike = list(group)
        yield from (
            alike[at : at + destination.batch_size] for at in range(0, len(alike), destination.batch_size)
        )


def _record(delivery: Delivery) -> OutgoingRecord:
    invoice = msgspec.json.decode(delivery.invoice, type=OutgoingInvoice) if delivery.invoice else None
    route = delivery.route
    return OutgoingRecord(
        delivery.number,
        json.loads(route.customer),
        route.dimension,
        delivery.hour,
        delivery.quantity,
        invoice,
    )


def _begin(
    connection: Connection, numbers: Sequence[int], destination: Destination, now: int
) -> list[Delivery]:
    waiting = filter(is_waiting, outbox.numbered(connection, numbers))
    begun = [delivery for delivery in waiting if destination.is_in_time(delivery.hour, now)]
    outbox.revise(connection, [(old, old._replace(open_attempts=old.open_attempts + 1)) for old in begun])
    return begun


async def _call(destination: Destination, records: Sequence[OutgoingRecord]) -> list[tuple[int, SendResult]]:
    numbers = [record.number for record in records]
    try:
        return list(zip(numbers, await destination.send(records), strict=True))
    except Exception as fault:  # One customer's record must not stop the others'.
        return [(number, SendResult("unknown", f"an unexpected {log_fault(fault)}")) for number in numbers]


def _conclude(connection: Connection, outcomes: dict[int, SendResult]) -> list[Delivery]:
    changes, found = [], []
    for old in outbox.numbered(connection, outcomes):
        result, cause, quantity = outcomes[old.number]
        if old.state != "in_doubt":  # Another process or a person came first, and that stands.
            if result == "accepted" and old.state == "refused":
                log.error("a record that was settled as refused has been accepted", number=old.number)
            continue
        new = old._replace(cause=cause, open_attempts=old.open_attempts - (result in ("refused", "unsent")))
        if result == "accepted":
            new = new._replace(state="accepted", cause="", needs_person=False)
        elif result == "refused":
            new = _given_up(new, cause)
        elif result == "conflict" and quantity is not None:
            new = new._replace(state="refused", needs_person=False)
            found.append(in_its_place(old, quantity, "found at the destination"))
        elif result == "conflict":
            new = new._replace(needs_person=True)
        changes.append((old, new))
    outbox.revise(connection, changes)
    outbox.add(connection, found)
    return found


def in_its_place(delivery: Delivery, quantity: int, cause: str, author: str | None = None) -> Delivery:
    """The record that the destination has for the same hour, which this ledger had forgotten."""
    return Delivery(
        0, delivery.route, delivery.hour, {max(delivery.parts): quantity}, "accepted", cause, author=author
    )
