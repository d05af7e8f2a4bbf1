"""Keep one copy of equal records, and count its size once."""

import sys
from typing import Any, TypeVar

from attrs import define, evolve

from exporter.fleet.budget import MemoryAccount
from exporter.model.memory import ENTRY_BYTES, size_of
from exporter.model.workloads import Holding, Ownership, Placed, Pod

Record = TypeVar("Record")

_PLACED_BYTES = 64
_COPY_BYTES = 96 + ENTRY_BYTES
# The workload index gives each distinct record an entry, and at worst a dict or a set of its own.
_INDEX_BYTES = 224 + 2 * ENTRY_BYTES


@define(weakref_slot=False)
class _Copy:
    value: Any
    size: int
    holders: int = 0


class RecordPool:
    def __init__(self, account: MemoryAccount) -> None:
        self._account = account
        self._copies: dict[object, _Copy] = {}

    def hold(self, key: str, record: Record) -> Record:
        """Return the copy to keep under `key`, until `release` is called for it."""
        self._account.add(sys.getsizeof(key) + ENTRY_BYTES)
        shared: Record = self._hold(record)
        return shared

    def release(self, key: str, record: object) -> None:
        self._account.add(-sys.getsizeof(key) - ENTRY_BYTES)
        self._release(record)

    def clear(self) -> None:
        self._copies.clear()

    def _hold(self, value: object) -> Any:
        if isinstance(value, Placed):
            self._account.add(_placed_size(value))
            shared = self._hold(value.record)
            return value if shared is value.record else Placed(shared, value.node)
        copy = self._copies.get(value)
        if copy is None:
            size, resources = _COPY_BYTES, None
            if isinstance(value, Pod | Holding | Ownership):
                size += _INDEX_BYTES
            if isinstance(value, Pod):  # The pods of different Jobs differ, but mostly request the same.
                resources = self._hold(value.resources)
                value = value if resources is value.resources else evolve(value, resources=resources)
            copy = self._copies[value] = _Copy(value, size + size_of(value, without=resources))
            self._account.add(copy.size)
        copy.holders += 1
        return copy.value

    def _release(self, value: object) -> None:
        if isinstance(value, Placed):
            self._account.add(-_placed_size(value))
            value = value.record
        copy = self._copies[value]
        copy.holders -= 1
        if not copy.holders:
            del self._copies[value]
            self._account.add(-copy.size)
            if isinstance(value, Pod):
                self._release(value.resources)


def _placed_size(placed: Placed) -> int:
    """Pods share their Node's name, but a tenant can give each pod a name of its own."""
    return _PLACED_BYTES + len(placed.node)
