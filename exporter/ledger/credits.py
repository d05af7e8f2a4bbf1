"""Credits and one-off charges. Like amendments, they are only ever appended, and a revocation is a row too."""

from collections.abc import Sequence
from decimal import Decimal
from typing import ClassVar, Protocol, TypeVar

from attrs import asdict, frozen
from sqlalchemy import Connection, Table, insert, select

from exporter.ledger import schema
from exporter.model.period import Period


@frozen
class MoneyEntry:
    """An amount that a person has entered for an account's month."""

    kind: ClassVar[str]
    table: ClassVar[Table]

    id: int
    account: str
    period: Period
    amount: Decimal
    currency: str
    reason: str  # never shown to a customer
    made_at: int
    note: str | None = None
    revokes: int | None = None
    author: str | None = None


@frozen
class Credit(MoneyEntry):
    """`period` is the first month whose invoice the credit lowers."""

    kind = "credit"
    table = schema.credits


@frozen
class OneOff(MoneyEntry):
    kind = "charge"
    table = schema.charges


class _Revocable(Protocol):
    @property
    def id(self) -> int: ...
    @property
    def revokes(self) -> int | None: ...


SomeSum = TypeVar("SomeSum", bound=MoneyEntry)
Entry = TypeVar("Entry", bound=_Revocable)


def read_sums(connection: Connection, kind: type[SomeSum]) -> list[SomeSum]:
    """Return the credits or the charges in the order in which they were made."""
    return [
        kind(number, account, Period.parse(period), Decimal(amount), *rest)
        for number, account, period, amount, *rest in connection.execute(select(kind.table).order_by("id"))
    ]


def unrevoked(entries: Sequence[Entry]) -> list[Entry]:
    revoked = {entry.revokes for entry in entries}
    return [entry for entry in entries if entry.revokes is None and entry.id not in revoked]


def append_sum(connection: Connection, entry: MoneyEntry) -> None:
    row = asdict(entry) | {"period": str(entry.period), "amount": f"{entry.amount:f}"}
    connection.execute(insert(entry.table).values(row))
