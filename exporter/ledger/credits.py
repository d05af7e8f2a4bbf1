"""Credits to accounts. Like amendments, they are only ever appended, and a revocation is a row too."""

from collections.abc import Sequence
from decimal import Decimal

from attrs import asdict, frozen
from sqlalchemy import Connection, insert, select

from exporter.ledger import schema
from exporter.model.period import Period


@frozen
class Credit:
    id: int
    account: str
    period: Period  # the first month that it lowers
    amount: Decimal
    currency: str
    reason: str  # internal
    made_at: int
    note: str | None = None
    revokes: int | None = None
    author: str | None = None


def read_credits(connection: Connection) -> list[Credit]:
    """In the order in which they were made."""
    return [
        Credit(number, account, Period.parse(period), Decimal(amount), *rest)
        for number, account, period, amount, *rest in connection.execute(
            select(schema.credits).order_by("id")
        )
    ]


def credits_in_force(credits: Sequence[Credit]) -> list[Credit]:
    revoked = {each.revokes for each in credits}
    return [each for each in credits if each.revokes is None and each.id not in revoked]


def append_credit(connection: Connection, credit: Credit) -> None:
    row = asdict(credit) | {"period": str(credit.period), "amount": f"{credit.amount:f}"}
    connection.execute(insert(schema.credits).values(row))
