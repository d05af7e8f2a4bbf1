"""Format 3 stores rollups and machines. Exporters can record after this quick step; `finishing` does the rest."""

import time

from alembic.operations import Operations
from sqlalchemy import (
    BigInteger,
    Boolean,
    ForeignKeyConstraint,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    Text,
    text,
)

from exporter.migrations.tables import columns


def upgrade(op: Operations) -> None:
    for table, added in (
        (
            "hypershift_ledger",
            columns(created_at=BigInteger, migrating=Text, backed_up_at=BigInteger, nullable=True),
        ),
        ("state_tracks", columns(checksum=BigInteger, nullable=True)),
        ("amendments", columns(author=Text, nullable=True)),
        ("credits", columns(author=Text, nullable=True)),
        ("closings", columns(max_gap=BigInteger, digests=Text, nullable=True)),
    ):
        for column in added:
            op.add_column(table, column)
    op.execute(f"UPDATE hypershift_ledger SET created_at = {int(time.time())}, migrating = 'begun'")
    with op.batch_alter_table("items") as items:
        items.drop_constraint("items_digest", type_="unique")
    op.create_index("items_by_digest", "items", ["digest"])
    op.create_table(
        "rollups",
        *columns(
            cluster_id=Text, is_month=Boolean, start_at=BigInteger, end_at=BigInteger, max_gap=BigInteger
        ),
        *columns(depends_from=BigInteger, depends_until=BigInteger, digest=Text, checksum=BigInteger),
        *columns(spans=LargeBinary, hourly=LargeBinary),
        PrimaryKeyConstraint("cluster_id", "is_month", "start_at"),
    )
    op.create_table(
        "rollup_queue",
        *columns(cluster_id=Text, due_at=BigInteger, depends_until=BigInteger),
        PrimaryKeyConstraint("cluster_id"),
    )
    for name in ("due_at", "depends_until"):
        op.create_index(f"ix_rollup_queue_{name}", "rollup_queue", [name])
    op.execute("INSERT INTO rollup_queue SELECT DISTINCT cluster_id, 0, 0 FROM objects")
    op.create_table(
        "machine_days",
        *columns(cluster_id=Text, uid=Text, start_at=BigInteger, source=Text, body=LargeBinary),
        PrimaryKeyConstraint("cluster_id", "uid", "start_at", "source"),
    )
    op.create_table(
        "cloud_findings",
        *columns(id=Integer, cluster_id=Text, start_at=BigInteger, end_at=BigInteger, instance_id=Text),
        *columns(machine=Text, recorded_at=BigInteger, earlier_in_that_second=Integer),
        *columns(basis=Text, checksum=BigInteger),
        PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_cloud_findings_cluster_id", "cloud_findings", ["cluster_id"])
    for table, content in (
        ("charges", columns(amount=Text, currency=Text)),
        ("reratings", columns(prices=Text, checksum=Text)),
    ):
        op.create_table(
            table,
            *columns(id=Integer, account=Text, period=Text),
            *content,
            *columns(reason=Text, made_at=BigInteger),
            *columns(note=Text, revokes=Integer, author=Text, nullable=True),
            PrimaryKeyConstraint("id"),
        )
    _add_outbox(op)


def _add_outbox(op: Operations) -> None:
    op.create_table(
        "delivery_routes",
        *columns(id=Integer, destination=Text, account=Text, dimension=Text, customer=Text),
        PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "deliveries",
        *columns(id=BigInteger, period=Text, route_id=Integer, hour_at=BigInteger, quantity=BigInteger),
        *columns(state=Text, cause=Text, open_attempts=Integer, needs_person=Boolean),
        *columns(invoice=Text, author=Text, nullable=True),
        PrimaryKeyConstraint("id", "period"),
        ForeignKeyConstraint(["route_id"], ["delivery_routes.id"]),
    )
    op.create_index("deliveries_by_route", "deliveries", ["route_id", "period"])
    not_accepted = text("state != 'accepted'")
    op.create_index(
        "deliveries_not_accepted",
        "deliveries",
        ["state", "hour_at"],
        sqlite_where=not_accepted,
        postgresql_where=not_accepted,
    )
    op.create_table(
        "delivery_totals",
        *columns(account=Text, period=Text, destination=Text, dimension=Text, definition=Text, basis=Text),
        *columns(due_until=BigInteger, due=BigInteger, accepted=BigInteger, in_doubt=BigInteger),
        PrimaryKeyConstraint("account", "period", "destination", "dimension"),
    )
    op.create_table(
        "delivery_accounts",
        *columns(account=Text, destination=Text, title=Text, since=Text, planned_until=BigInteger),
        *columns(trouble=Text, waits_for=Text, is_listed=Boolean),
        PrimaryKeyConstraint("account"),
    )


def drop_leftovers(op: Operations) -> None:
    # Readers lock the header before any other table, so changing it first cannot deadlock with them.
    for table, column in (("hypershift_ledger", "changed_since"), ("closings", "lives_digest")):
        with op.batch_alter_table(table) as altered:
            altered.drop_column(column)
    for table in ("intervals", "tracks", "parts", "closed_reports", "settled_days", "changes", "shared_work"):
        op.drop_table(table)
    op.execute("DELETE FROM closed_texts WHERE name = 'terms'")
    op.execute("UPDATE hypershift_ledger SET migrating = NULL")
