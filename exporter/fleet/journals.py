"""Keeps the journals of one plane current, one event at a time."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from exporter.fleet.plane import Plane
from exporter.metering.meters import GPU
from exporter.model.kinds import Kind
from exporter.model.workloads import Holding, Labels, Placed, Pod
from exporter.showback.holdings.journal import Journal, Key, Part, holder_of, in_doubt, unbilled
from exporter.showback.holdings.requests import NOWHERE, Place, holding_levels, pod_levels

_LEVEL_BYTES = 256
_IN_MANAGEMENT: Mapping[Part, Part] = {"pods": "control_plane_pods", "volumes": "control_plane_volumes"}


class _Surroundings(NamedTuple):
    """What a record's keys depend on, besides the record."""

    places: Mapping[str, Place]
    inherited: Mapping[str, Labels] | None  # by namespace; None while Namespaces are unknown


class Journals:
    """A guest has one journal for each part, and the management cluster one for each part of each namespace."""

    def __init__(
        self, plane: Plane, label_keys: tuple[str, ...] = (), *, of_management: bool = False
    ) -> None:
        self.plane = plane
        self.by_scope: defaultdict[tuple[str, Part], Journal] = defaultdict(Journal)
        self._label_keys = label_keys
        self._of_management = of_management
        self._around = _Surroundings({}, None)
        self._namespaces_version: int | None = None
        self._machines, self._capacity = Counter[Key](), Counter[Key]()
        self._devices_known = True
        self._size = 0
        plane.followers.append(self._apply)
        plane.account.on_close.add(self.by_scope.clear)

    def _apply(self, old: object, new: object) -> None:
        if old is None or new is None or not _hold_the_same(old, new):
            second = int(time.time())
            self._add(old, -1, self._around, second)
            self._add(new, 1, self._around, second)

    def set_machines(self, capacity: Counter[Key]) -> None:
        self._machines = capacity
        self._record_capacity()

    def set_devices_known(self, are_known: bool) -> None:
        """While a pod names a claim that cannot be read, a GPU that nothing seems to hold may not be idle."""
        if are_known != self._devices_known:
            self._devices_known = are_known
            self._record_capacity()

    def _record_capacity(self) -> None:
        capacity = self._machines.copy()
        for (machine_class, holder, meter), level in () if self._devices_known else self._machines.items():
            if meter in (GPU.key, unbilled(GPU.key)):
                capacity[machine_class, holder, in_doubt(GPU.key)] += level
        journal, second = self.by_scope["", "pods"], int(time.time())
        for key in capacity.keys() | self._capacity.keys():
            if change := capacity[key] - self._capacity[key]:
                journal.add(key, change, second)
        self._capacity = capacity

    def follow(self, places: Mapping[str, Place] | None) -> Iterable[None]:
        """Move the records whose Node has a new place, or whose Namespace has new labels. None keeps the places.

        The caller must exhaust what is returned, and can pause after each record. Events that come meanwhile use
        the new keys already, which does no harm because sums do not depend on their order.
        """
        before, inherited = self._around, self._inherited()
        self._count_size()
        if places is None and inherited is before.inherited:
            return ()
        after = self._around = _Surroundings(before.places if places is None else places, inherited)
        return map(partial(self._move, before, after), self._affected(before, after))

    def forget_idle(self) -> None:
        for scope in [scope for scope, journal in self.by_scope.items() if journal.is_idle]:
            del self.by_scope[scope]

    def _move(self, before: _Surroundings, after: _Surroundings, record: object) -> None:
        second = int(time.time())
        self._add(record, -1, before, second)
        self._add(record, 1, after, second)

    def _inherited(self) -> Mapping[str, Labels] | None:
        if not self.plane.knows_namespaces(time.monotonic()):
            self._namespaces_version = None
            return None
        store = self.plane.stores[Kind.Namespace]
        if store.version == self._namespaces_version:
            return self._around.inherited
        self._namespaces_version = store.version
        return {namespace.name: namespace.labels for namespace in store.readable()}

    def _affected(self, before: _Surroundings, after: _Surroundings) -> list[object]:
        nodes = {name for name, _ in before.places.items() ^ after.places.items()}
        is_all = (before.inherited is None) != (after.inherited is None)
        namespaces = {name for name, _ in (before.inherited or {}).items() ^ (after.inherited or {}).items()}
        if not (nodes or is_all or namespaces):
            return []

        def is_affected(record: object) -> bool:
            held, node = (record.record, record.node) if isinstance(record, Placed) else (record, "")
            return isinstance(held, Pod | Holding) and (
                is_all or node in nodes or held.controller.namespace in namespaces
            )

        stores = self.plane.stores.values()
        return [record for store in stores for record in store.records.values() if is_affected(record)]

    def _add(self, record: object, sign: int, around: _Surroundings, second: int) -> None:
        if isinstance(record, Placed):
            held, place = record.record, around.places.get(record.node, NOWHERE)
        elif isinstance(record, Holding):
            held, place = record, NOWHERE
        else:
            return
        namespace = held.controller.namespace
        inherited = None if around.inherited is None else around.inherited.get(namespace, ())
        holder = holder_of(namespace, self._label_keys, held.labels, inherited)
        levels = pod_levels(held.resources, place) if isinstance(held, Pod) else holding_levels(held, place)
        for part, machine_class, meter, level in levels:
            if not self._of_management or part in _IN_MANAGEMENT:
                scope = (namespace, _IN_MANAGEMENT[part]) if self._of_management else ("", part)
                journal = self.by_scope[scope]
                journal.add((machine_class, holder, meter), sign * level, second)
                if not journal.levels and journal.is_idle:
                    del self.by_scope[scope]

    def _count_size(self) -> None:
        size = _LEVEL_BYTES * sum([len(journal.levels) for journal in self.by_scope.values()])
        if size != self._size:
            self.plane.account.add(size - self._size)
            self._size = size


def _hold_the_same(old: object, new: object) -> bool:
    """Whether two records of a pod hold the same in the same place, as after a change of readiness."""
    if not (isinstance(old, Placed) and isinstance(new, Placed) and old.node == new.node):
        return False
    one, other = old.record, new.record
    return (
        isinstance(one, Pod)
        and isinstance(other, Pod)
        and (one.resources, one.labels) == (other.resources, other.labels)
    )
