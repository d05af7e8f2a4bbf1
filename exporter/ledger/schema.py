"""The stored format. Changing it takes a new FORMAT and a migration; released formats never change."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    UniqueConstraint,
    event,
    text,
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


# One row. While `migrating` says how far a migration has come, usage can be recorded but not read.
header = Table(
    "hypershift_ledger",
    metadata,
    _key("format"),
    Column("created_at", BigInteger),
    Column("migrating", Text),
    Column("backed_up_at", BigInteger),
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

# The accounts that a HostedCluster has had besides its first. They lead from an account to its clusters.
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
    Index("items_by_digest", "digest"),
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
    Column("checksum", BigInteger),  # of the sealed intervals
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

# The resolver's output for a cluster's day, or for its month so far. Any row may be deleted at any time, and is
# when a fact arrives about the time that it depends on.
rollups = Table(
    "rollups",
    metadata,
    _key("cluster_id", Text),
    _key("is_month", Boolean),
    _key("start_at", BigInteger),
    _required("end_at", BigInteger),
    _required("max_gap", BigInteger),
    _required("depends_from", BigInteger),
    _required("depends_until", BigInteger),
    _required("digest", Text),
    _required("checksum", BigInteger),
    _required("spans", LargeBinary),
    _required("hourly", LargeBinary),
)

# For each cluster: when it next has a day to roll up, and the latest `depends_until` of its rollups.
rollup_queue = Table(
    "rollup_queue",
    metadata,
    _key("cluster_id", Text),
    Column("due_at", BigInteger, nullable=False, index=True),
    Column("depends_until", BigInteger, nullable=False, index=True),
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

# The machines of one HostedCluster on one day as one source saw them, as compressed MessagePack.
machine_days = Table(
    "machine_days",
    metadata,
    _key("cluster_id", Text),
    _key("uid", Text),
    _key("start_at", BigInteger),
    _key("source", Text),
    _required("body", LargeBinary),
)

# What `reconcile --record` found to have run unbilled. `machine` is JSON.
cloud_findings = Table(
    "cloud_findings",
    metadata,
    _key("id"),
    Column("cluster_id", Text, nullable=False, index=True),
    *_span(),
    _required("instance_id", Text),
    _required("machine", Text),
    _required("recorded_at", BigInteger),
    _required("earlier_in_that_second", Integer),
    _required("basis", Text),
    _required("checksum", BigInteger),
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
    Column("author", Text),
)


def _entries(name: str, *content: Column[Any]) -> Table:
    """A table of decisions on accounts' months and their revocations, numbered in one sequence with amendments."""
    return Table(
        name,
        metadata,
        _key("id"),
        _required("account", Text),
        _required("period", Text),
        *content,
        _required("reason", Text),
        _required("made_at", BigInteger),
        Column("note", Text),
        Column("revokes", Integer),
        Column("author", Text),
    )


# An amount is a decimal number, which SQLite would otherwise turn into a float.
credits = _entries("credits", _required("amount", Text), _required("currency", Text))
charges = _entries("charges", _required("amount", Text), _required("currency", Text))
# `prices` is JSON.
reratings = _entries("reratings", _required("prices", Text), _required("checksum", Text))

NUMBERED = amendments, credits, charges, reratings

# `digests` has each cluster's usage in that month, as of the last time that corrections were charged.
closings = Table(
    "closings", metadata, _key("period", Text), Column("max_gap", BigInteger), Column("digests", Text)
)

# A closed month as printed, so that no later release can print it differently. Each body is compressed.
closed_texts = Table(
    "closed_texts",
    metadata,
    Column("period", Text, ForeignKey("closings.period"), primary_key=True),
    _key("name", Text),
    _required("body", LargeBinary),
    _required("checksum", Text),
)

# Where a record goes, and for whom.
delivery_routes = Table(
    "delivery_routes",
    metadata,
    _key("id"),
    _required("destination", Text),
    _required("account", Text),
    _required("dimension", Text),
    _required("customer", Text),
)

_NOT_ACCEPTED = text("state != 'accepted'")

# The outbox. A record has a row for each month whose usage it carries.
deliveries = Table(
    "deliveries",
    metadata,
    _key("id", BigInteger),
    _key("period", Text),
    _required("route_id", Integer, ForeignKey("delivery_routes.id")),
    _required("hour_at", BigInteger),
    _required("quantity", BigInteger),
    _required("state", Text),
    _required("cause", Text),
    _required("open_attempts", Integer),
    _required("needs_person", Boolean),
    Column("invoice", Text),
    Column("author", Text),
    Index("deliveries_by_route", "route_id", "period"),
    _partial := Index("deliveries_not_accepted", "state", "hour_at"),
)


@event.listens_for(_partial, "before_create")
def _leave_out_accepted(index: Index, connection: Connection, **_: object) -> None:
    """Make the index partial. Saying so in its arguments would import PostgreSQL's dialect at every start."""
    index.dialect_options[connection.dialect.name]["where"] = _NOT_ACCEPTED


# What is due and what was sent, for each account, month and dimension.
delivery_totals = Table(
    "delivery_totals",
    metadata,
    _key("account", Text),
    _key("period", Text),
    _key("destination", Text),
    _key("dimension", Text),
    _required("definition", Text),
    _required("basis", Text),
    _required("due_until", BigInteger),
    _required("due", BigInteger),
    _required("accepted", BigInteger),
    _required("in_doubt", BigInteger),
)

# Where each account is collected, and how far that has come.
delivery_accounts = Table(
    "delivery_accounts",
    metadata,
    _key("account", Text),
    _required("destination", Text),
    _required("title", Text),
    _required("since", Text),
    _required("planned_until", BigInteger),
    _required("trouble", Text),
    _required("waits_for", Text),
    _required("is_listed", Boolean),
)
