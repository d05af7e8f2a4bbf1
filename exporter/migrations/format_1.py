"""The first format, from an empty database."""

from alembic.operations import Operations
from sqlalchemy import (
    BigInteger,
    Boolean,
    ForeignKeyConstraint,
    Integer,
    PrimaryKeyConstraint,
    Text,
    UniqueConstraint,
)

from exporter.migrations.tables import columns


def upgrade(op: Operations) -> None:
    header = op.create_table(
        "hypershift_ledger",
        *columns(format=Integer),
        *columns(changed_since=BigInteger, nullable=True),
        PrimaryKeyConstraint("format"),
    )
    op.bulk_insert(header, [{"format": 1}])
    op.create_table(
        "objects",
        *columns(id=Integer, cluster_id=Text, uid=Text, management_id=Text, namespace=Text, name=Text),
        *columns(first_account=Text, created_at=BigInteger, last_seen_at=BigInteger),
        *columns(deleting_at=BigInteger, gone_at=BigInteger, nullable=True),
        PrimaryKeyConstraint("id"),
        UniqueConstraint("cluster_id", "uid", name="objects_identity"),
    )
    op.create_index("ix_objects_gone_at", "objects", ["gone_at"])
    op.create_table(
        "tracks",
        *columns(id=Integer, object_id=Integer, known=Boolean, paused=Boolean, sealed_until=BigInteger),
        *columns(start_at=BigInteger, end_at=BigInteger, vcpus=Integer, account=Text, parts_id=BigInteger),
        *columns(writer=BigInteger, nullable=True),
        PrimaryKeyConstraint("id"),
        ForeignKeyConstraint(["object_id"], ["objects.id"]),
        UniqueConstraint("object_id", "known", "paused", name="tracks_identity"),
    )
    op.create_table(
        "intervals",
        *columns(track_id=Integer),
        *columns(start_at=BigInteger, end_at=BigInteger, vcpus=Integer, account=Text, parts_id=BigInteger),
        PrimaryKeyConstraint(
            "track_id", "end_at", postgresql_include=["start_at", "vcpus", "account", "parts_id"]
        ),
        sqlite_with_rowid=False,
    )
    op.create_table("parts", *columns(id=BigInteger, document=Text), PrimaryKeyConstraint("id"))
    op.create_table(
        "amendments",
        *columns(
            id=Integer, cluster_id=Text, kind=Text, start_at=BigInteger, reason=Text, made_at=BigInteger
        ),
        *columns(end_at=BigInteger, vcpus=Integer, account=Text, nullable=True),
        PrimaryKeyConstraint("id"),
    )
    op.create_table("closings", *columns(period=Text, lives_digest=Text), PrimaryKeyConstraint("period"))
    op.create_table(
        "closed_reports",
        *columns(period=Text, format=Text, body=Text, checksum=Text),
        PrimaryKeyConstraint("period", "format"),
        ForeignKeyConstraint(["period"], ["closings.period"]),
    )
