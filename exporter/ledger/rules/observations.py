"""What a writer hands to the store. Times are whole seconds since the epoch."""

import hashlib

import msgspec
from msgspec import Struct

from exporter.model.metering import Coverage, Part, Reading

# Far above any real cluster. A tenant can put any capacity on a Node, and one total that overflowed
# its column would fail the commit of every cluster.
MAX_VCPUS = 2**31 - 1
IMPORTED_UID = ""


class Holder(Struct, frozen=True, gc=False):
    """A HostedCluster object that holds a cluster ID."""

    id: str
    uid: str
    namespace: str
    name: str
    created_at: int | None = None
    deleting_at: int | None = None


class Bill(Struct, frozen=True, gc=False):
    vcpus: int  # the known parts alone unless `known`
    known: bool
    paused: bool = False
    account: str = ""
    parts: str = "[]"


class Observation(Struct, frozen=True, gc=False):
    holder: Holder
    bill: Bill
    start: int
    end: int
    departed: bool = False  # the object was seen to go at `end`


class Census(Struct, frozen=True):
    """Every HostedCluster that a writer's confirmed, complete list held at one moment."""

    at: int
    coverage: Coverage
    present_uids: frozenset[str]


def storable(text: str) -> str:
    """Spell out NULs and lone surrogates, which a database refuses."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def holder_of(reading: Reading) -> Holder:
    names = (reading.id, reading.uid, reading.namespace, reading.name)
    cluster_id, uid, namespace, name = map(storable, names)
    return Holder(cluster_id, uid, namespace, name, reading.created_at, reading.deleting_at)


def bill_of(reading: Reading) -> Bill:
    limit = MAX_VCPUS // max(len(reading.parts), 1)
    rows = [
        (part.component, storable(part.name), part.vcpus, storable(part.source))
        if 0 <= (part.vcpus or 0) <= limit
        else (part.component, storable(part.name), None, "out of range")
        for part in reading.parts
    ]
    sizes = [vcpus for _, _, vcpus, _ in rows]
    return Bill(
        vcpus=sum(size or 0 for size in sizes),
        known=None not in sizes,
        paused=reading.paused,
        account=storable(reading.account),
        parts=msgspec.json.encode(rows).decode(),
    )


def decode_parts(document: str) -> tuple[Part, ...]:
    rows = msgspec.json.decode(document, type=list[tuple[str, str, int | None, str]])
    return tuple(Part(*row) for row in rows)


def parts_id(document: str) -> int:
    """A key that every writer derives alike, so that a list of parts is stored once."""
    return int.from_bytes(hashlib.sha256(document.encode()).digest()[:8], signed=True)
