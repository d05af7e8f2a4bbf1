"""The records of one kind from one API server, and how far they can be trusted."""

import contextlib
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import structlog
from attrs import Factory, define, evolve, frozen

from exporter.fleet.budget import MemoryAccount
from exporter.fleet.signal import Signal
from exporter.model.clusters import Malformed
from exporter.model.kinds import RARE_KINDS, Kind
from exporter.model.memory import ENTRY_BYTES, size_of, small_cache
from exporter.model.workloads import Holding, Ownership, Placed, Pod, PodResources, unplaced
from exporter.time_slices import TimeSlicer

log = structlog.get_logger()

Record = TypeVar("Record")
# Beyond this a store only counts its bad objects, so that no tenant can flood the log.
_MAX_LOGGED = 1000
_PLACED_BYTES = 48
_COPY_BYTES = 96 + ENTRY_BYTES
# The workload index gives each distinct record an entry, and at worst a dict or a set of its own.
_INDEX_BYTES = 224 + 2 * ENTRY_BYTES


@define
class ReadCounts:
    """Counts of what happened while reading. They outlive the clusters that they came from."""

    lists: Counter[tuple[str, str]] = Factory(Counter)  # plane, kind
    events: Counter[tuple[str, str]] = Factory(Counter)
    skipped: Counter[tuple[str, str]] = Factory(Counter)
    watch_errors: Counter[tuple[str, str, str]] = Factory(Counter)  # plane, kind, reason
    bad_annotations: Counter[tuple[str]] = Factory(Counter)  # plane
    kubelet_errors: Counter[tuple[str, str]] = Factory(Counter)  # endpoint, reason
    workload_drops: Counter[tuple[str]] = Factory(Counter)  # reason
    ec2_errors: int = 0


class Failure(NamedTuple):
    reason: str  # one of a few fixed words, fit for a label
    message: str

    @property
    def ask_again(self) -> bool:
        return self.reason in ("throttled", "expired")


@frozen
class Origin:
    """Where a store's objects come from."""

    plane: str  # "management" or "guest"
    cluster: str  # a guest's NAMESPACE/NAME
    read_counts: ReadCounts
    progress: Signal = Factory(Signal)  # sent when a store is first complete, and when it fails


class Store(Generic[Record]):
    """The records by key. Times are on the monotonic clock, and memory is counted in `account` if one is given."""

    def __init__(
        self,
        kind: Kind,
        origin: Origin,
        on_change: Callable[[object, object], None] | None = None,
        account: MemoryAccount | None = None,
    ) -> None:
        self.kind = kind
        self.origin = origin
        self.account = account or MemoryAccount()
        self.records: dict[str, Record | Malformed] = {}
        self.listed: dict[str, Record | Malformed] = {}  # what a list in progress has brought so far
        self.version = 0  # grows with every change to the records
        self.crd_absent = False
        self.wanted = kind not in RARE_KINDS  # A rare kind is wanted while a pod refers to it.
        self.on_wanted: Callable[[], object] | None = None
        self.confirmed_at: float | None = None
        self._failure: Failure | None = None
        self._current_until = -math.inf
        self._on_change = on_change
        self._reported = 0
        self._waited_enough = False
        self._pool = _RecordPool(account) if account else None
        self.account.on_close.add(self._discard)

    @property
    def unused(self) -> bool:
        """Whether nothing suggests that such objects exist. Lacking the right to list them is then no failure."""
        return not (self.wanted or self.records or (self._failure and self._failure.reason != "forbidden"))

    @property
    def failure(self) -> Failure | None:
        return None if self.unused else self._failure

    @failure.setter
    def failure(self, failure: Failure | None) -> None:
        self._failure = failure
        self.origin.progress.send()

    @property
    def tried(self) -> bool:
        """Whether a first list has ended or failed. Being told to ask again is neither."""
        has_failed = self._failure is not None and not self._failure.ask_again
        return self.confirmed_at is not None or has_failed or self._waited_enough

    def stop_waiting(self) -> None:
        """Count the store as tried although nothing will fill it, as when a dump lacks its kind."""
        self._waited_enough = True

    def is_current(self, now: float) -> bool:
        return self.confirmed_at is not None and now < self._current_until

    def want(self, wanted: bool) -> None:
        self.wanted = wanted
        if wanted and self.on_wanted:
            self.on_wanted()

    def readable(self) -> Iterator[Record]:
        return (record for record in self.records.values() if not isinstance(record, Malformed))

    def first_malformed(self) -> str | None:
        for key, record in self.records.items():
            if isinstance(record, Malformed):
                return f"{self.kind.name} {key} is malformed: {record.problem}"
        return None

    def confirm(self, now: float, trusted_for: float) -> None:
        """The records were complete at `now`. They stay current for `trusted_for`, unless `fail` shortens that."""
        if self.account.closed:
            return
        if self.confirmed_at is None or self._failure:
            self.origin.progress.send()
        self.confirmed_at = now
        self._current_until = now + trusted_for
        self._failure = None

    def fail(self, failure: Failure, current_until: float) -> None:
        self.failure = failure
        self._current_until = min(self._current_until, current_until)

    def put(self, key: str, record: Record | Malformed | None) -> None:
        """Add or replace a record, or delete it if `record` is None."""
        old = self.records.get(key)
        if old is record or old == record or self.account.closed:
            return
        record = self._assign(self.records, key, record)
        self.version += 1
        problem = getattr(unplaced(record), "problem", "")
        if problem and problem != getattr(unplaced(old), "problem", ""):
            self._report(key, unplaced(record), problem)
        if self._on_change:
            self._on_change(old, record)

    def replace(self, records: Mapping[str, Record | Malformed]) -> None:
        for key in self.records.keys() - records.keys():
            self.put(key, None)
        for key, record in records.items():
            self.put(key, record)

    @contextlib.contextmanager
    def listing(self) -> Iterator[None]:
        """Let `add_listed` gather a list's records beside those in use, and release them on leaving."""
        try:
            yield
        finally:
            for key in list(self.listed):
                self._assign(self.listed, key, None)
            self.listed = {}  # An emptied dict keeps its table.

    def add_listed(self, key: str, record: Record | Malformed | None) -> None:
        if not self.account.closed:
            self._assign(self.listed, key, record)

    async def forget(self) -> None:
        """Free the records, of which there may be very many. The kind is then unknown, not empty."""
        self.confirmed_at = None
        async for key in TimeSlicer().over(list(self.records)):
            self.put(key, None)

    def reopen(self, account: MemoryAccount) -> None:
        """Take records again after the old account was closed. Whatever fed the store must have stopped."""
        self.account, self._pool = account, _RecordPool(account)
        account.on_close.add(self._discard)

    def _assign(
        self, records: dict[str, Record | Malformed], key: str, record: Record | Malformed | None
    ) -> Record | Malformed | None:
        old = records.get(key)
        if record is None:
            records.pop(key, None)
        else:
            record = records[key] = self._pool.hold(key, record) if self._pool else record
        if old is not None and self._pool:
            self._pool.release(key, old)
        return record

    def _discard(self) -> None:
        """Free the records, and break the reference cycle through the store's owner."""
        self.confirmed_at = self._on_change = None
        self.version += 1
        self.records.clear()
        self.listed.clear()
        if self._pool:
            self._pool.clear()

    def _report(self, key: str, record: object, problem: str) -> None:
        origin = self.origin
        if isinstance(record, Pod):
            origin.read_counts.bad_annotations[origin.plane,] += 1
            event = "ignoring a resource annotation"
        else:
            origin.read_counts.skipped[origin.plane, self.kind.name] += 1
            event = "skipping a malformed object"
        self._reported += 1
        if self._reported > _MAX_LOGGED:
            return
        log.warning(
            event, cluster=origin.cluster or "management", kind=self.kind.name, object=key, problem=problem
        )


@define(weakref_slot=False)
class _Copy:
    value: Any
    size: int
    holders: int = 0


class _RecordPool:
    """Keeps one copy of equal records, and counts its size once."""

    def __init__(self, account: MemoryAccount) -> None:
        self._account = account
        self._copies: dict[object, _Copy] = {}

    def hold(self, key: str, record: object) -> Any:
        """Return the copy to keep under `key`, until `release` is called for it."""
        self._account.add(_entry_size(key, record))
        if isinstance(record, Placed):
            shared = self._hold(record.record)
            return record if shared is record.record else Placed(shared, record.node)
        return self._hold(record)

    def release(self, key: str, record: object) -> None:
        self._account.add(-_entry_size(key, record))
        self._release(unplaced(record))

    def clear(self) -> None:
        self._copies.clear()

    def _hold(self, value: object) -> Any:
        copy = self._copies.get(value)
        if copy is None:
            size, resources = _COPY_BYTES, None
            if isinstance(value, Pod | Holding | Ownership):
                size += _INDEX_BYTES
            if isinstance(value, Pod):  # The pods of different Jobs differ, but mostly request the same.
                resources = self._hold(value.resources)
                value = value if resources is value.resources else evolve(value, resources=resources)
            copy = self._copies[value] = _Copy(value, size + _own_size(value, resources))
            self._account.add(copy.size)
        copy.holders += 1
        return copy.value

    def _release(self, value: object) -> None:
        copy = self._copies[value]
        copy.holders -= 1
        if not copy.holders:
            del self._copies[value]
            self._account.add(-copy.size)
            if isinstance(value, Pod):
                self._release(value.resources)


_size_of_shared = small_cache(size_of)


def _own_size(value: object, without: object) -> int:
    """The bytes of a value. Those of resources are cached, since many stores have the same and measuring is slow."""
    return _size_of_shared(value) if isinstance(value, PodResources) else size_of(value, without=without)


def _entry_size(key: str, record: object) -> int:
    """The bytes of one entry. Its Node's name counts in full, since a tenant can give each pod another."""
    placement = _PLACED_BYTES + len(record.node) if isinstance(record, Placed) else 0
    return sys.getsizeof(key) + ENTRY_BYTES + placement
