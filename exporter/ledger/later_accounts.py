"""The accounts that a HostedCluster has had besides its first. They lead from an account to its clusters."""

from collections.abc import Collection

from sqlalchemy import Connection, insert, select, union

from exporter.ledger import schema
from exporter.ledger.database import among, format_of

Pair = tuple[int, str]  # an object's ID, and an account
_TABLE = schema.later_accounts


def later_accounts(connection: Connection) -> set[Pair]:
    """Format 1 has no table of them, so all its intervals are read."""
    if format_of(connection) > 1:
        return {(number, account) for number, account in connection.execute(select(_TABLE))}
    tracks, intervals = schema.format_1_tracks, schema.format_1_intervals
    owned = tracks.join(schema.objects)
    sources = [(tracks, owned), (intervals, owned.join(intervals, intervals.c.track_id == tracks.c.id))]
    statements = (
        select(tracks.c.object_id, table.c.account)
        .select_from(source)
        .where(table.c.account != schema.objects.c.first_account, table.c.account != "")
        for table, source in sources
    )
    return {(number, account) for number, account in connection.execute(union(*statements))}


def note_later_accounts(connection: Connection, pairs: Collection[Pair]) -> None:
    if pairs:
        stored = select(_TABLE).where(among(_TABLE.c.object_id, {number for number, _ in pairs}))
        if new := set(pairs) - set(map(tuple, connection.execute(stored))):
            connection.execute(insert(_TABLE), [{"object_id": key, "account": name} for key, name in new])
