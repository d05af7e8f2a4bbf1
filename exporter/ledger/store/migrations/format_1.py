"""The first format, from an empty database."""

from typing import Any

from alembic.operations import Operations
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKeyConstraint,
    Integer,
    PrimaryKeyConstraint,
    Text,
    UniqueConstraint,
)


def _columns(*, nullable: bool = False, **kinds: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=nullable, autoincrement=False) for name, kind in kinds.items()]


def upgrade(op: Operations) -> None:
    header = op.create_table(
        "hypershift_ledger",
        *_columns(format=Integer),
        *_columns(changed_since=BigInteger, nullable=True),
        PrimaryKeyConstraint("format"),
    )
    op.bulk_insert(header, [{"format": 1}])
    op.create_table(
        "objects",
        *_columns(id=Integer, cluster_id=Text, uid=Text, management_id=Text, namespace=Text, name=Text),
        *_columns(first_account=Text, created_at=BigInteger, last_seen_at=BigInteger),
        *_columns(deleting_at=BigInteger, gone_at=BigInteger, nullable=True),
        PrimaryKeyConstraint("id"),
        UniqueConstraint("cluster_id", "uid", name="objects_identity"),
    )
    op.create_index("ix_objects_gone_at", "objects", ["gone_at"])
    op.create_table(
        "tracks",
        *_columns(id=Integer, object_id=Integer, known=Boolean, paused=Boolean, sealed_until=BigInteger),
        *_columns(start_at=BigInteger, end_at=BigInteger, vcpus=Integer, account=Text, parts_id=BigInteger),
        *_columns(writer=BigInteger, nullable=True),
        PrimaryKeyConstraint("id"),
        ForeignKeyConstraint(["object_id"], ["objects.id"]),
        UniqueConstraint("object_id", "known", "paused", name="tracks_identity"),
    )
    op.create_table(
        "intervals",
        *_columns(track_id=Integer),
        *_columns(start_at=BigInteger, end_at=BigInteger, vcpus=Integer, account=Text, parts_id=BigInteger),
        PrimaryKeyConstraint(
            "track_id", "end_at", postgresql_include=["start_at", "vcpus", "account", "parts_id"]
        ),
        sqlite_with_rowid=False,
    )
    op.create_table("parts", *_columns(id=BigInteger, document=Text), PrimaryKeyConstraint("id"))
    op.create_table(
        "amendments",
        *_columns(
            id=Integer, cluster_id=Text, kind=Text, start_at=BigInteger, reason=Text, made_at=BigInteger
        ),
        *_columns(end_at=BigInteger, vcpus=Integer, account=Text, nullable=True),
        PrimaryKeyConstraint("id"),
    )
    op.create_table("closings", *_columns(period=Text, lives_digest=Text), PrimaryKeyConstraint("period"))
    op.create_table(
        "closed_reports",
        *_columns(period=Text, format=Text, body=Text, checksum=Text),
        PrimaryKeyConstraint("period", "format"),
        ForeignKeyConstraint(["period"], ["closings.period"]),
    )
