"""The stored format. Changing it takes a new FORMAT and a migration; released formats never change."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    UniqueConstraint,
)

FORMAT = 3

metadata = MetaData()


def _key(name: str, kind: Any = Integer) -> Column[Any]:
    # Writers take turns, so they number rows themselves and a copy needs no sequences reset.
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any, *references: ForeignKey) -> Column[Any]:
    return Column(name, kind, *references, nullable=False)


def _span() -> list[Column[Any]]:
    return [_required("start_at", BigInteger), _required("end_at", BigInteger)]


# One row. Only format 1 set `changed_since`, which marks every cluster as `changes` marks one.
header = Table(
    "hypershift_ledger",
    metadata,
    _key("format"),
    Column("changed_since", BigInteger),
    Column("created_at", BigInteger),
)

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

# The earliest instant written for an object since corrections were last charged.
changes = Table(
    "changes",
    metadata,
    _key("batch"),
    Column("object_id", Integer, ForeignKey("objects.id"), primary_key=True, autoincrement=False),
    _required("since", BigInteger),
)

later_accounts = Table(
    "later_accounts",
    metadata,
    Column("object_id", Integer, ForeignKey("objects.id"), primary_key=True, autoincrement=False),
    _key("account", Text),
)

# Each distinct item, as JSON. A stored state is a list of these numbers, each with its count.
items = Table(
    "items",
    metadata,
    _key("id"),
    _required("digest", BigInteger),
    _required("document", Text),
    UniqueConstraint("digest", name="items_digest"),
)

# A track is what one source says of one object, and its intervals never overlap. The one written last is kept
# here, where a commit can lengthen it without touching the large table. The others are sealed.
tracks = Table(
    "state_tracks",
    metadata,
    _key("id"),
    _required("object_id", Integer, ForeignKey("objects.id")),
    _required("source", Text),
    _required("known", Boolean),
    _required("paused", Boolean),
    *_span(),
    _required("state", LargeBinary),
    _required("sealed_until", BigInteger),
    Column("writer", BigInteger),
    UniqueConstraint("object_id", "source", "known", "paused", name="state_tracks_identity"),
)

# Sealed intervals. They are only ever added, and a month of one track is one range of the key.
intervals = Table(
    "state_intervals",
    metadata,
    _required("track_id", Integer),
    *_span(),
    _required("state", LargeBinary),
    PrimaryKeyConstraint("track_id", "end_at"),
    sqlite_with_rowid=False,
)

# The sum of a day that a track's sealed intervals cover in full. Those never change, so it is never out of date.
settled_days = Table(
    "settled_days",
    metadata,
    _key("track_id"),
    _key("start_at", BigInteger),
    _required("state", LargeBinary),
    sqlite_with_rowid=False,
)

# What workloads held in one part of a cluster on one day, as compressed MessagePack. No bill depends on it.
showback_days = Table(
    "showback_days",
    metadata,
    _key("cluster_id", Text),
    _key("start_at", BigInteger),
    _key("part", Text),
    _required("body", LargeBinary),
    Index("showback_days_by_age", "start_at"),
)

# Recent results that exporters share, such as the running month's totals. Any row may be deleted at any time.
shared_work = Table(
    "shared_work",
    metadata,
    _key("key", Text),
    _required("claimed_until", Double),
    _required("begun_at", Double),
    _required("work_seconds", Double),
    Column("body", LargeBinary),
)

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
    Column("note", Text),
    Column("revokes", Integer),
    Column("extends_life", Boolean),
)

# Credits to accounts, and their revocations. They are numbered in one sequence with the amendments.
credits = Table(
    "credits",
    metadata,
    _key("id"),
    _required("account", Text),
    _required("period", Text),
    _required("amount", Text),  # a decimal number, which SQLite would otherwise turn into a float
    _required("currency", Text),
    _required("reason", Text),
    _required("made_at", BigInteger),
    Column("note", Text),
    Column("revokes", Integer),
)

# `lives_digest` covers when each cluster lived, as of the last time corrections were charged.
closings = Table("closings", metadata, _key("period", Text), _required("lives_digest", Text))

# A closed month as printed, so that no later release can print it differently. Each body is compressed.
closed_texts = Table(
    "closed_texts",
    metadata,
    Column("period", Text, ForeignKey("closings.period"), primary_key=True),
    _key("name", Text),
    _required("body", LargeBinary),
    _required("checksum", Text),
)


def _format_1_interval() -> list[Column[Any]]:
    return [
        *_span(),
        _required("vcpus", Integer),
        _required("account", Text),
        _required("parts_id", BigInteger),
    ]


# What format 1 recorded stays where it is, so a migration rewrites nothing. Only a merge adds to it.
format_1_tracks = Table(
    "tracks",
    metadata,
    _key("id"),
    _required("object_id", Integer, ForeignKey("objects.id")),
    _required("known", Boolean),
    _required("paused", Boolean),
    *_format_1_interval(),
    _required("sealed_until", BigInteger),
    Column("writer", BigInteger),
    UniqueConstraint("object_id", "known", "paused", name="tracks_identity"),
)
format_1_intervals = Table(
    "intervals",
    metadata,
    _required("track_id", Integer),
    *_format_1_interval(),
    PrimaryKeyConstraint(
        "track_id", "end_at", postgresql_include=["start_at", "vcpus", "account", "parts_id"]
    ),
    sqlite_with_rowid=False,
)
format_1_parts = Table("parts", metadata, _key("id", BigInteger), _required("document", Text))
format_1_reports = Table(
    "closed_reports",
    metadata,
    Column("period", Text, ForeignKey("closings.period"), primary_key=True),
    _key("format", Text),
    _required("body", Text),
    _required("checksum", Text),
)

_NEW_IN_FORMAT_2 = (
    changes,
    later_accounts,
    items,
    tracks,
    intervals,
    settled_days,
    showback_days,
    shared_work,
    credits,
    closed_texts,
)
_COLUMNS_NEW_IN_FORMAT_2 = amendments.c["note", "revokes", "extends_life"]


def tables_of(stored_format: int) -> list[Table]:
    """Each comes after those that it refers to."""
    return [table for table in metadata.sorted_tables if stored_format > 1 or table not in _NEW_IN_FORMAT_2]


def columns_of(table: Table, stored_format: int) -> list[Column[Any]]:
    absent = set() if stored_format > 1 else set(_COLUMNS_NEW_IN_FORMAT_2)
    return [column for column in table.columns if column not in absent]
