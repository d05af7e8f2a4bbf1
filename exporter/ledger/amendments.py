"""People's changes to what a cluster is billed. They are only ever appended, and a revocation is a row too."""

from collections.abc import Sequence
from typing import Literal

from attrs import asdict, frozen
from sqlalchemy import Connection, func, insert, select

from exporter.ledger import schema
from exporter.ledger.rollups import outdate
from exporter.model.spans import FOREVER, Span

AmendmentKind = Literal["vcpus", "add_vcpus", "account", "ended", "recover", "waive", "revoke"]


@frozen
class Amendment:
    id: int
    cluster_id: str
    kind: AmendmentKind
    start_at: int
    end_at: int | None  # None for "from then on"
    vcpus: int | None
    account: str | None
    reason: str  # never shown to a customer
    made_at: int
    note: str | None = None  # the only text that a customer sees
    revokes: int | None = None
    extends_life: bool | None = None  # only for a cluster that is known from imports alone
    author: str | None = None

    @property
    def until(self) -> int:
        return FOREVER if self.end_at is None else self.end_at

    @property
    def ends_lifetime(self) -> bool:
        return self.kind == "ended" and self.end_at is None


def read_amendments(connection: Connection, cluster_id: str | None = None) -> list[Amendment]:
    """Return the amendments in the order in which they were made."""
    table = schema.amendments
    statement = select(table).order_by(table.c.id)
    if cluster_id is not None:
        statement = statement.where(table.c.cluster_id == cluster_id)
    return [Amendment(**row._asdict()) for row in connection.execute(statement)]


def in_force(amendments: Sequence[Amendment]) -> list[Amendment]:
    revoked = {amendment.revokes for amendment in amendments}
    return [made for made in amendments if made.kind != "revoke" and made.id not in revoked]


def next_number(connection: Connection) -> int:
    """The next free number. Amendments, credits, charges and reratings share a sequence, so a number is unique."""
    return max(connection.scalar(select(func.max(table.c.id))) or 0 for table in schema.NUMBERED) + 1


def append_amendment(connection: Connection, amendment: Amendment) -> None:
    connection.execute(insert(schema.amendments).values(asdict(amendment)))
    # Changing the cluster's lifetime, or revoking what may have, affects more than the amendment's own span.
    is_local = amendment.kind not in ("ended", "revoke") and not amendment.extends_life
    touched = Span(amendment.start_at, amendment.until) if is_local else Span(-FOREVER, FOREVER)
    outdate(connection, {amendment.cluster_id: touched})
