"""Format 2 records states in new tables, and leaves every row of format 1 as it is."""

from alembic.operations import Operations
from sqlalchemy import (
    BigInteger,
    Boolean,
    Double,
    ForeignKeyConstraint,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    Text,
    UniqueConstraint,
)

from exporter.migrations.tables import columns


def upgrade(op: Operations) -> None:
    op.create_table(
        "items",
        *columns(id=Integer, digest=BigInteger, document=Text),
        PrimaryKeyConstraint("id"),
        UniqueConstraint("digest", name="items_digest"),
    )
    op.create_table(
        "state_tracks",
        *columns(id=Integer, object_id=Integer, source=Text, known=Boolean, paused=Boolean),
        *columns(start_at=BigInteger, end_at=BigInteger, state=LargeBinary, sealed_until=BigInteger),
        *columns(writer=BigInteger, nullable=True),
        PrimaryKeyConstraint("id"),
        ForeignKeyConstraint(["object_id"], ["objects.id"]),
        UniqueConstraint("object_id", "source", "known", "paused", name="state_tracks_identity"),
    )
    op.create_table(
        "state_intervals",
        *columns(track_id=Integer, start_at=BigInteger, end_at=BigInteger, state=LargeBinary),
        PrimaryKeyConstraint("track_id", "end_at"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "settled_days",
        *columns(track_id=Integer, start_at=BigInteger, state=LargeBinary),
        PrimaryKeyConstraint("track_id", "start_at"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "showback_days",
        *columns(cluster_id=Text, start_at=BigInteger, part=Text, body=LargeBinary),
        PrimaryKeyConstraint("cluster_id", "start_at", "part"),
    )
    op.create_index("showback_days_by_age", "showback_days", ["start_at"])
    op.create_table(
        "shared_work",
        *columns(key=Text, claimed_until=Double, begun_at=Double, work_seconds=Double),
        *columns(body=LargeBinary, nullable=True),
        PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "credits",
        *columns(
            id=Integer, account=Text, period=Text, amount=Text, currency=Text, reason=Text, made_at=BigInteger
        ),
        *columns(note=Text, revokes=Integer, nullable=True),
        PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "closed_texts",
        *columns(period=Text, name=Text, body=LargeBinary, checksum=Text),
        PrimaryKeyConstraint("period", "name"),
        ForeignKeyConstraint(["period"], ["closings.period"]),
    )
    op.create_table(
        "changes",
        *columns(batch=Integer, object_id=Integer, since=BigInteger),
        PrimaryKeyConstraint("batch", "object_id"),
        ForeignKeyConstraint(["object_id"], ["objects.id"]),
    )
    op.create_table(
        "later_accounts",
        *columns(object_id=Integer, account=Text),
        PrimaryKeyConstraint("object_id", "account"),
        ForeignKeyConstraint(["object_id"], ["objects.id"]),
    )
    for column in columns(note=Text, revokes=Integer, extends_life=Boolean, nullable=True):
        op.add_column("amendments", column)
