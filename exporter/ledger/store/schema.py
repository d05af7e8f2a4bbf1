"""The stored format. Changing it takes a new FORMAT and a migration; released formats never change."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Integer,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    UniqueConstraint,
)

FORMAT = 1

metadata = MetaData()


def _key(name: str, kind: Any = Integer) -> Column[Any]:
    # Writers take turns, so they number rows themselves and a copy needs no sequences reset.
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any, *references: ForeignKey) -> Column[Any]:
    return Column(name, kind, *references, nullable=False)


def _interval() -> list[Column[Any]]:
    return [
        _required("start_at", BigInteger),
        _required("end_at", BigInteger),
        _required("vcpus", Integer),
        _required("account", Text),
        _required("parts_id", BigInteger),
    ]


# One row. `changed_since` is the earliest instant written since corrections were last charged.
header = Table("hypershift_ledger", metadata, _key("format"), Column("changed_since", BigInteger))

objects = Table(
    "objects",
    metadata,
    _key("id"),
    _required("cluster_id", Text),
    _required("uid", Text),
    _required("management_id", Text),
    _required("namespace", Text),
    _required("name", Text),
    _required("first_account", Text),
    _required("created_at", BigInteger),
    Column("deleting_at", BigInteger),
    _required("last_seen_at", BigInteger),
    Column("gone_at", BigInteger, index=True),
    UniqueConstraint("cluster_id", "uid", name="objects_identity"),
)

# A track's intervals never overlap. The one written last is kept here, where a commit can lengthen it
# without touching the large table; the others are sealed in `intervals`.
tracks = Table(
    "tracks",
    metadata,
    _key("id"),
    _required("object_id", Integer, ForeignKey("objects.id")),
    _required("known", Boolean),
    _required("paused", Boolean),
    *_interval(),
    _required("sealed_until", BigInteger),
    Column("writer", BigInteger),
    UniqueConstraint("object_id", "known", "paused", name="tracks_identity"),
)

# Append-only. In both databases the key's index holds whole rows, so a month of one track is one range.
intervals = Table(
    "intervals",
    metadata,
    _required("track_id", Integer),
    *_interval(),
    PrimaryKeyConstraint(
        "track_id", "end_at", postgresql_include=["start_at", "vcpus", "account", "parts_id"]
    ),
    sqlite_with_rowid=False,
)

parts = Table("parts", metadata, _key("id", BigInteger), _required("document", Text))

amendments = Table(
    "amendments",
    metadata,
    _key("id"),
    _required("cluster_id", Text),
    _required("kind", Text),
    _required("start_at", BigInteger),
    Column("end_at", BigInteger),
    Column("vcpus", Integer),
    Column("account", Text),
    _required("reason", Text),
    _required("made_at", BigInteger),
)

# `lives_digest` covers when each cluster lived, as of the last time corrections were charged.
closings = Table("closings", metadata, _key("period", Text), _required("lives_digest", Text))

# A closed month as printed, so that no later release can print it differently.
closed_reports = Table(
    "closed_reports",
    metadata,
    Column("period", Text, ForeignKey("closings.period"), primary_key=True),
    _key("format", Text),
    _required("body", Text),
    _required("checksum", Text),
)
