"""The table of what was held in each cluster on each day. A row needs no other table, so it can be pruned."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import msgspec
from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from exporter.errors import CorruptError
from exporter.ledger.database import Database, among
from exporter.ledger.schema import showback_days
from exporter.model.spans import DAY
from exporter.model.times import format_time
from exporter.showback.holdings.days import AccountSection, covered_by, days_of, merged, with_span
from exporter.showback.holdings.journal import HeldSpan, Part

RowKey = tuple[str, int, Part]  # a cluster ID, the start of a day, and a part
_Rows = Mapping[RowKey, Sequence[AccountSection]]

_SECTIONS = msgspec.msgpack.Decoder(list[AccountSection])
_ROWS_AT_ONCE = 200
_column = showback_days.c
_OF_CLUSTER = select(_column.start_at, _column.body).where(
    _column.cluster_id == bindparam("cluster"),
    _column.start_at >= bindparam("start"),
    _column.start_at < bindparam("end"),
    _column.part == bindparam("part"),
)
_REPLACE = update(showback_days).where(
    _column.cluster_id == bindparam("cluster"),
    _column.start_at == bindparam("day"),
    _column.part == bindparam("of"),
)


class ShowbackDays:
    """Reads the stored days within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def of_cluster(
        self, cluster_id: str, part: Part, start: int, end: int
    ) -> dict[int, list[AccountSection]]:
        """The sections of each stored day from `start` to before `end`, by the start of the day."""
        rows = self._connection.execute(
            _OF_CLUSTER, {"cluster": cluster_id, "part": part, "start": start, "end": end}
        )
        return {day: _decode(body, cluster_id, day) for day, body in rows.all()}


def write_held(connection: Connection, spans: Sequence[HeldSpan]) -> None:
    """Add the spans to their days' rows, leaving out the seconds that a row covers already."""
    offers: defaultdict[RowKey, list[HeldSpan]] = defaultdict(list)
    for span in spans:
        for day in days_of(span):
            offers[span.subject.cluster_id, day, span.subject.part].append(span)
    stored, rows = _load(connection, offers), {}
    for key, its_spans in offers.items():
        sections = stored.get(key, ())
        for span in its_spans:
            sections = with_span(sections, key[1], span)
        rows[key] = sections
    _save(connection, stored, rows)


def merge_held(reader: Connection, writer: Connection) -> int:
    """Return how many rows of the target are new or changed."""
    changed = 0
    for source in _batches(reader):
        stored = _load(writer, source)
        changed += _save(writer, stored, {key: merged(stored.get(key, ()), source[key]) for key in source})
    return changed


def count_before(connection: Connection, moment: int) -> int:
    days = select(_column.cluster_id, _column.start_at).where(_column.start_at < moment).distinct()
    return connection.scalar(select(func.count()).select_from(days.subquery())) or 0


def prune_before(database: Database, moment: int) -> None:
    """Delete the days before `moment`, one in each transaction so that no other writer waits for long."""
    start_at = showback_days.alias().c.start_at
    oldest = select(func.min(start_at)).where(start_at < moment).scalar_subquery()
    deleted = True
    while deleted:
        with database.writing("showback") as connection:
            deleted = connection.execute(delete(showback_days).where(_column.start_at == oldest)).rowcount > 0


def held_faults(connection: Connection) -> Iterator[str]:
    try:
        for rows in _batches(connection):
            for (cluster_id, day, _), sections in rows.items():
                covered = covered_by(sections)
                is_once = sum(span.seconds for span in covered) == sum(
                    section.seconds for section in sections
                )
                if not (is_once and all(day <= span.start < span.end <= day + DAY for span in covered)):
                    yield f"cluster {cluster_id} at {format_time(day)}: showback counts some time twice"
    except CorruptError as error:
        yield str(error)


def _batches(connection: Connection) -> Iterator[_Rows]:
    with connection.execute(select(showback_days).execution_options(yield_per=_ROWS_AT_ONCE)) as result:
        for rows in result.partitions():
            yield {(cluster, day, part): _decode(body, cluster, day) for cluster, day, part, body in rows}


def _load(connection: Connection, keys: Collection[RowKey]) -> _Rows:
    wanted = select(showback_days).where(
        _column.cluster_id.in_({key[0] for key in keys}), among(_column.start_at, {key[1] for key in keys})
    )
    rows = connection.execute(wanted).all()
    return {
        (id_, day, part): _decode(body, id_, day) for id_, day, part, body in rows if (id_, day, part) in keys
    }


def _save(connection: Connection, stored: _Rows, rows: _Rows) -> int:
    new, replaced = [], []
    for (cluster_id, day, part), sections in rows.items():
        old = stored.get((cluster_id, day, part))
        if sections and sections is not old:
            body = zlib.compress(msgspec.msgpack.encode(sections), 1)
            if old is None:
                new.append({"cluster_id": cluster_id, "start_at": day, "part": part, "body": body})
            else:
                replaced.append({"cluster": cluster_id, "day": day, "of": part, "body": body})
    if new:
        connection.execute(insert(showback_days), new)
    if replaced:
        connection.execute(_REPLACE, replaced)
    return len(new) + len(replaced)


def _decode(body: bytes, cluster_id: str, day: int) -> list[AccountSection]:
    try:
        return _SECTIONS.decode(zlib.decompress(body))
    except (zlib.error, msgspec.DecodeError):
        raise CorruptError(
            f"the ledger is corrupt: the showback detail of cluster {cluster_id} on {format_time(day)[:10]} is damaged"
        ) from None
