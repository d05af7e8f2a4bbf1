"""New prices for one account's closed month. They are only ever appended, and the latest in force applies."""

from attrs import asdict, frozen
from sqlalchemy import Connection, insert, select

from exporter.errors import CorruptError
from exporter.ledger import schema
from exporter.ledger.closings import checksum
from exporter.model.period import Period


@frozen
class Rerating:
    id: int
    account: str
    period: Period
    prices: str  # as JSON
    reason: str  # never shown to a customer
    made_at: int
    note: str | None = None
    revokes: int | None = None
    author: str | None = None


def read_reratings(connection: Connection) -> list[Rerating]:
    """Return the reratings in the order in which they were made."""
    found = []
    rows = connection.execute(select(schema.reratings).order_by("id")).all()
    for number, account, period, prices, stored, *rest in rows:
        if _checksum(account, period, prices) != stored:
            raise CorruptError(f"the prices of entry {number} do not match their checksum")
        found.append(Rerating(number, account, Period.parse(period), prices, *rest))
    return found


def append_rerating(connection: Connection, entry: Rerating) -> None:
    period = str(entry.period)
    row = asdict(entry) | {"period": period, "checksum": _checksum(entry.account, period, entry.prices)}
    connection.execute(insert(schema.reratings).values(row))


def _checksum(account: str, period: str, prices: str) -> str:
    return checksum(f"{period}/{account}/{prices}")
