"""A format-1 ledger whose one cluster changes its size all the time."""

from itertools import islice, pairwise

from sqlalchemy import insert

from exporter.ledger import schema
from exporter.ledger.database import Database
from exporter.metering.observations import DUMP_MANAGEMENT_ID


def write_format_1(location, month, count):
    """The cluster acme/c1 has this many intervals of 8 to 32 vCPUs, which fill the month. Returns their sum."""
    edges = (month.start + (month.end - month.start) * number // count for number in range(count + 1))
    rows = ((1, start, end, 8 + 4 * (n % 7), "acme", 0) for n, (start, end) in enumerate(pairwise(edges)))
    identity = {
        "cluster_id": "c1",
        "uid": "uid-c1",
        "namespace": "acme",
        "name": "c1",
        "first_account": "acme",
    }
    life = {"management_id": DUMP_MANAGEMENT_ID, "created_at": month.start, "last_seen_at": month.end + 1}
    latest = {"start_at": month.end, "end_at": month.end + 1, "vcpus": 8, "account": "acme", "parts_id": 0}
    track = {"object_id": 1, "known": True, "paused": False, "sealed_until": month.end}
    vcpu_seconds = 0
    with Database(location, "create", upgrade=False) as database, database.upgrading(1) as connection:
        connection.execute(insert(schema.objects).values(id=1, **identity, **life))
        connection.execute(insert(schema.format_1_tracks).values(id=1, **track, **latest))
        while batch := list(islice(rows, 50_000)):
            database.load(connection, list(schema.format_1_intervals.c), batch)
            vcpu_seconds += sum((end - start) * vcpus for _, start, end, vcpus, *_ in batch)
    return vcpu_seconds
