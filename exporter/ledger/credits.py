"""Credits and one-off charges. Like amendments, they are only ever appended, and a revocation is a row too."""

from collections.abc import Sequence
from decimal import Decimal
from typing import ClassVar, Protocol, TypeVar

from attrs import asdict, frozen
from sqlalchemy import Connection, Table, insert, select

from exporter.ledger import schema
from exporter.model.period import Period


@frozen
class Sum:
    """An amount that a person has entered for an account's month."""

    kind: ClassVar[str]
    table: ClassVar[Table]

    id: int
    account: str
    period: Period
    amount: Decimal
    currency: str
    reason: str  # internal
    made_at: int
    note: str | None = None
    revokes: int | None = None
    author: str | None = None


@frozen
class Credit(Sum):
    """Its period is the first month that it lowers."""

    kind = "credit"
    table = schema.credits


@frozen
class OneOff(Sum):
    kind = "charge"
    table = schema.charges


class _Revocable(Protocol):
    @property
    def id(self) -> int: ...
    @property
    def revokes(self) -> int | None: ...


SomeSum = TypeVar("SomeSum", bound=Sum)
Entry = TypeVar("Entry", bound=_Revocable)


def read_sums(connection: Connection, kind: type[SomeSum]) -> list[SomeSum]:
    """In the order in which they were made."""
    return [
        kind(number, account, Period.parse(period), Decimal(amount), *rest)
        for number, account, period, amount, *rest in connection.execute(select(kind.table).order_by("id"))
    ]


def unrevoked(entries: Sequence[Entry]) -> list[Entry]:
    revoked = {each.revokes for each in entries}
    return [each for each in entries if each.revokes is None and each.id not in revoked]


def append_sum(connection: Connection, entry: Sum) -> None:
    row = asdict(entry) | {"period": str(entry.period), "amount": f"{entry.amount:f}"}
    connection.execute(insert(entry.table).values(row))
