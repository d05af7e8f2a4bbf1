"""The table of each cluster's machines on each day. No bill depends on it."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

import msgspec
from msgspec.structs import astuple
from sqlalchemy import Connection, bindparam, func, insert, select, update

from exporter.errors import CorruptError
from exporter.ledger.database import among
from exporter.ledger.schema import machine_days, objects
from exporter.metering.history import Mark, Page, PageKey, Roll, recalled, with_rolls
from exporter.model.spans import midnight
from exporter.model.times import format_time
from exporter.model.witnesses import Sighting, Standing, Witness

# The first roll's moment, the distinct sightings, each mark's seconds since the one before, and the place of its
# sighting, inverted if the machine goes. Like values lie together, which compresses best.
_BODY = msgspec.msgpack.Decoder(
    tuple[int, list[tuple[str, str, str, int | None, Standing, str, str, Witness]], list[int], list[int]]
)
_ROWS_AT_ONCE = 200
_column = machine_days.c
_OF_CLUSTER = select(machine_days).where(
    _column.cluster_id == bindparam("cluster"),
    _column.uid.in_(bindparam("uids", expanding=True)),
    _column.start_at >= bindparam("start"),
    _column.start_at < bindparam("end"),
)
_REPLACE = update(machine_days).where(
    *(key == bindparam(f"of_{key.name}") for key in machine_days.primary_key)
)


def write_rolls(connection: Connection, rolls: Iterable[Roll]) -> None:
    """Store the rolls, in the transaction of `record`.

    Each day needs a roll at its first recorded second, under the readings' source.
    """
    offers: defaultdict[PageKey, list[Roll]] = defaultdict(list)
    for roll in rolls:
        offers[roll.page].append(roll)
    stored, changed = load_bodies(connection, offers), {}
    for key, page_rolls in offers.items():
        with suppress(CorruptError):  # The damage stays for `verify` to find, and must not hold up bills.
            page = decode(key, stored[key]) if key in stored else None
            # What this writer dropped, another may have written.
            usable = {
                roll.at: roll.sightings or ()
                for roll in page_rolls
                if roll.sightings is not None or (page and roll.at >= page.changed_at)
            }
            if usable and (new := with_rolls(page, usable)) != page:
                changed[key] = encode(new)
    save_bodies(connection, changed, stored)


def read_pages(
    connection: Connection, cluster_id: str, uids: Collection[str], start: int, end: int
) -> Iterator[tuple[PageKey, Page]]:
    """Yield a cluster's pages for the days that overlap the window."""
    wanted = {"cluster": cluster_id, "uids": list(uids), "start": midnight(start), "end": end}
    for row in connection.execute(_OF_CLUSTER, wanted).all():
        key = PageKey(*row[:-1])
        yield key, decode(key, row.body)


class Recalled(Mapping[str, Sequence[Mark]]):
    """By uid, the last two stored days of each HostedCluster that is not gone.

    A cluster is decoded each time that it is asked for, so a shard does not pay for the others' clusters.
    """

    def __init__(self, connection: Connection) -> None:
        other = machine_days.alias().c
        days = select(other.start_at).where(
            other.cluster_id == objects.c.cluster_id, other.uid == objects.c.uid
        )
        last_but_one = days.distinct().order_by(other.start_at.desc()).limit(1).offset(1).correlate(objects)
        statement = select(machine_days).where(
            objects.c.gone_at.is_(None),
            _column.cluster_id == objects.c.cluster_id,
            _column.uid == objects.c.uid,
            _column.start_at >= func.coalesce(last_but_one.scalar_subquery(), 0),
        )
        self._bodies: dict[str, list[tuple[PageKey, bytes]]] = {}
        for row in connection.execute(statement).all():
            self._bodies.setdefault(row.uid, []).append((PageKey(*row[:-1]), row.body))

    def __getitem__(self, uid: str) -> Sequence[Mark]:
        pages = []
        for key, body in self._bodies[uid]:
            with suppress(CorruptError):
                pages.append((key.source, decode(key, body)))
        return recalled(sorted(pages, key=lambda pair: pair[1].since))

    def __iter__(self) -> Iterator[str]:
        return iter(self._bodies)

    def __len__(self) -> int:
        return len(self._bodies)


def machine_faults(connection: Connection) -> Iterator[str]:
    """Describe each stored day that is damaged or has no HostedCluster. zlib's checksum finds a changed body."""
    known = set(map(tuple, connection.execute(select(objects.c.cluster_id, objects.c.uid))))
    for bodies in all_bodies(connection):
        for key, body in bodies.items():
            try:
                _unpack(key, body)
            except CorruptError as error:
                yield str(error)
            if key[:2] not in known:
                yield f"cluster {key.cluster_id} at {format_time(key.day)}: its machines belong to no HostedCluster"


def all_bodies(connection: Connection) -> Iterator[dict[PageKey, bytes]]:
    with connection.execute(select(machine_days).execution_options(yield_per=_ROWS_AT_ONCE)) as result:
        for rows in result.partitions():
            yield {PageKey(*row[:-1]): row[-1] for row in rows}


def load_bodies(connection: Connection, keys: Collection[PageKey]) -> dict[PageKey, bytes]:
    if not keys:
        return {}
    statement = select(machine_days).where(
        _column.cluster_id.in_({key.cluster_id for key in keys}),
        among(_column.start_at, {key.day for key in keys}),
    )
    rows = connection.execute(statement).all()
    return {key: row[-1] for row in rows if (key := PageKey(*row[:-1])) in keys}


def save_bodies(connection: Connection, bodies: Mapping[PageKey, bytes], stored: Collection[PageKey]) -> None:
    new, replaced = [], []
    for key, body in bodies.items():
        row: dict[str, object] = dict(zip(_column.keys(), key, strict=False))
        if key in stored:
            replaced.append({f"of_{name}": value for name, value in row.items()} | {"body": body})
        else:
            new.append(row | {"body": body})
    if new:
        connection.execute(insert(machine_days), new)
    if replaced:
        connection.execute(_REPLACE, replaced)


def encode(page: Page) -> bytes:
    places: dict[Sighting, int] = {}
    codes = [places.setdefault(mark.sighting, len(places)) ^ -(not mark.is_there) for mark in page.marks]
    steps = [later - earlier for earlier, later in pairwise([page.since, *(mark.at for mark in page.marks)])]
    return zlib.compress(msgspec.msgpack.encode((page.since, list(map(astuple, places)), steps, codes)))


def decode(key: PageKey, body: bytes) -> Page:
    since, sightings, steps, codes = _unpack(key, body)
    _, *moments = accumulate(steps, initial=since)
    return Page(
        since,
        [
            Mark(at, sightings[code if code >= 0 else ~code], code >= 0)
            for at, code in zip(moments, codes, strict=True)
        ],
    )


def _unpack(key: PageKey, body: bytes) -> tuple[int, list[Sighting], list[int], list[int]]:
    with suppress(zlib.error, msgspec.DecodeError):
        since, rows, steps, codes = _BODY.decode(zlib.decompress(body))
        is_in_order = midnight(since) == key.day == midnight(since + sum(steps)) and min([0, *steps]) == 0
        has_sightings = not codes or -len(rows) <= min(codes) <= max(codes) < len(rows)
        if is_in_order and has_sightings and len(steps) == len(codes):
            return since, [Sighting(*row) for row in rows], steps, codes
    raise CorruptError(
        f"the ledger is corrupt: the machines of cluster {key.cluster_id} on {format_time(key.day)[:10]} are damaged"
    )
