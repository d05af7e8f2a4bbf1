"""What was due to each destination, and what was sent. A record is stored before it is sent, and never changes."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, bindparam, delete, func, insert, select, update

from exporter.ledger.database import among
from exporter.ledger.schema import deliveries, delivery_accounts, delivery_routes, delivery_totals

DeliveryState = Literal["accepted", "in_doubt", "refused"]
INVOICE = "invoice"  # the dimension of a destination that takes invoices
_sent, _route = deliveries.c, delivery_routes.c
UNSETTLED = _sent.state != "accepted"  # the condition of a partial index


class Route(NamedTuple):
    destination: str
    account: str
    dimension: str
    customer: str  # JSON

    @classmethod
    def of(cls, destination: str, account: str, dimension: str, customer: Mapping[str, str]) -> "Route":
        return cls(destination, account, dimension, json.dumps(customer, sort_keys=True))


class Delivery(NamedTuple):
    """One record. It has a row for each month whose units it carries."""

    number: int
    route: Route
    hour: int
    parts: Mapping[str, int]  # by month
    state: DeliveryState = "in_doubt"
    cause: str = ""
    open_attempts: int = 0  # the attempts that may have reached the destination
    needs_person: bool = False  # Sending it again would tell nothing, or could bill it twice.
    invoice: str | None = None  # JSON
    author: str | None = None  # who settled it

    @property
    def quantity(self) -> int:
        return sum(self.parts.values())


class TotalKey(NamedTuple):
    account: str
    period: str
    destination: str
    dimension: str


class Total(NamedTuple):
    definition: str = ""  # of the dimension
    basis: str = ""  # what `due` was worked out from, once the month has ended
    due_until: int = 0  # the end of the usage that `due` counts
    due: int = 0
    accepted: int = 0
    in_doubt: int = 0

    @property
    def sent(self) -> int:
        return self.accepted + self.in_doubt


# What must show that the ledger is not a restored backup: new usage recorded by `serve`, or a person.
Awaited = Literal["", "record", "person"]


class Progress(NamedTuple):
    """How far one account's delivery has come."""

    account: str
    destination: str
    title: str  # of the destination's kind
    since: str  # its first month
    planned_until: int
    trouble: str = ""  # why nothing more is planned
    waits_for: Awaited = ""
    is_listed: bool = True  # in the price file of the last pass

    @property
    def is_held(self) -> bool:
        return self.waits_for == "person"


def read_progress(connection: Connection, account: str | None = None) -> dict[str, Progress]:
    rows = connection.execute(_of_account(select(delivery_accounts), delivery_accounts, account))
    return {row.account: Progress(*row) for row in rows}


def read_totals(connection: Connection, account: str | None = None) -> dict[TotalKey, Total]:
    rows = connection.execute(_of_account(select(delivery_totals), delivery_totals, account)).all()
    return {TotalKey(*row[:4]): Total(*row[4:]) for row in rows}


def by_account(totals: Mapping[TotalKey, Total]) -> defaultdict[str, dict[TotalKey, Total]]:
    found = defaultdict[str, dict[TotalKey, Total]](dict)
    for key, total in totals.items():
        found[key.account][key] = total
    return found


def _read_routes(connection: Connection) -> dict[Route, int]:
    return {Route(*row[1:]): row[0] for row in connection.execute(select(delivery_routes)).all()}


def save_progress(connection: Connection, progress: Iterable[Progress]) -> None:
    _replace(connection, delivery_accounts, [entry._asdict() for entry in progress])


def save_totals(connection: Connection, totals: Mapping[TotalKey, Total]) -> None:
    _replace(connection, delivery_totals, [key._asdict() | total._asdict() for key, total in totals.items()])


def read_deliveries(connection: Connection, *conditions: ColumnElement[bool]) -> Iterator[Delivery]:
    """Yield the matching records by number. A condition on the month leaves out a record's parts of other months."""
    columns = _sent.id, *list(_route)[1:], _sent.hour_at, _sent.period, _sent.quantity, *list(_sent)[5:]
    statement = select(*columns).join_from(deliveries, delivery_routes).where(*conditions)
    with connection.execute(
        statement.order_by(_sent.id, _sent.period).execution_options(yield_per=5000)
    ) as rows:
        for number, group in groupby(rows, lambda row: row[0]):
            first, *_ = parts = list(group)
            yield Delivery(
                number, Route(*first[1:5]), first[5], {row[6]: row[7] for row in parts}, *first[8:]
            )


def numbered(connection: Connection, numbers: Collection[int]) -> list[Delivery]:
    return list(read_deliveries(connection, among(_sent.id, numbers)))


def in_doubt(connection: Connection) -> list[Delivery]:
    return list(read_deliveries(connection, UNSETTLED, _sent.state == "in_doubt"))


def add(connection: Connection, new: Sequence[Delivery]) -> None:
    """Number and store new records, and count them in their months' totals, which must exist."""
    if not new:
        return
    routes = _read_routes(connection)
    if unknown := list(dict.fromkeys(delivery.route for delivery in new if delivery.route not in routes)):
        routes |= {route: number for number, route in enumerate(unknown, len(routes) + 1)}
        connection.execute(
            insert(delivery_routes), [{"id": routes[route], **route._asdict()} for route in unknown]
        )
    last = connection.scalar(select(func.max(_sent.id))) or 0
    rows = [
        {"id": number, "period": period, "route_id": routes[delivery.route], "hour_at": delivery.hour}
        | {"quantity": quantity, "invoice": delivery.invoice, **_standing(delivery)}
        for number, delivery in enumerate(new, last + 1)
        for period, quantity in delivery.parts.items()
    ]
    connection.execute(insert(deliveries), rows)
    _count(connection, [(delivery, 1) for delivery in new])


def revise(connection: Connection, changes: Sequence[tuple[Delivery, Delivery]]) -> None:
    """Store new states of records, given as pairs of old and new, and update the totals."""
    if rows := [{"number": old.number, **_standing(new)} for old, new in changes if old != new]:
        connection.execute(update(deliveries).where(_sent.id == bindparam("number")), rows)
        _count(connection, [pair for old, new in changes for pair in ((old, -1), (new, 1))])


def total_faults(connection: Connection) -> Iterator[str]:
    keys = _route.account, _sent.period, _route.destination, _route.dimension, _sent.state
    sums = select(*keys, func.sum(_sent.quantity)).join_from(deliveries, delivery_routes).group_by(*keys)
    found = {
        (TotalKey(*row[:4]), row[4]): int(row[5]) for row in connection.execute(sums) if row[4] != "refused"
    }
    stated = {
        (key, state): getattr(total, state)
        for key, total in read_totals(connection).items()
        for state in ("accepted", "in_doubt")
    }
    wrong = {pair[0] for pair in found.keys() | stated if found.get(pair, 0) != stated.get(pair, 0)}
    for key in sorted(wrong):
        yield f"account {key.account!r}: its deliveries of {key.period} do not add up to their total"


def _standing(delivery: Delivery) -> dict[str, object]:
    return {
        name: getattr(delivery, name)
        for name in ("state", "cause", "open_attempts", "needs_person", "author")
    }


def _count(connection: Connection, signed: Iterable[tuple[Delivery, int]]) -> None:
    steps = {"accepted": Counter[TotalKey](), "in_doubt": Counter[TotalKey](), "refused": Counter[TotalKey]()}
    for delivery, sign in signed:
        destination, account, dimension, _ = delivery.route
        for period, quantity in delivery.parts.items():
            steps[delivery.state][TotalKey(account, period, destination, dimension)] += sign * quantity
    column = delivery_totals.c
    rows = [
        {
            "more_accepted": steps["accepted"][key],
            "more_in_doubt": steps["in_doubt"][key],
            **_prefixed(key._asdict()),
        }
        for key in steps["accepted"].keys() | steps["in_doubt"]
        if steps["accepted"][key] or steps["in_doubt"][key]
    ]
    if rows:
        sums = {name: column[name] + bindparam(f"more_{name}") for name in ("accepted", "in_doubt")}
        connection.execute(update(delivery_totals).where(*_by_key(delivery_totals)).values(sums), rows)


def _replace(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        keys = [_prefixed({key.name: row[key.name] for key in table.primary_key}) for row in rows]
        connection.execute(delete(table).where(*_by_key(table)), keys)
        connection.execute(insert(table), rows)


def _by_key(table: Table) -> list[ColumnElement[bool]]:
    return [key == bindparam(f"of_{key.name}") for key in table.primary_key]


def _prefixed(key: Mapping[str, object]) -> dict[str, object]:
    return {f"of_{name}": value for name, value in key.items()}


def _of_account(statement: Any, table: Table, account: str | None) -> Any:
    return statement if account is None else statement.where(table.c.account == account)
