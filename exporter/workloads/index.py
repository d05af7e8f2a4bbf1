"""Which records make up which workload, kept current one event at a time."""

import sys
from collections.abc import Collection, Iterator

from exporter.model.kinds import Kind
from exporter.model.memory import ENTRY_BYTES
from exporter.model.workloads import Holding, Namespace, Ownership, Pod, Ref
from exporter.workloads.oom import OomLog
from exporter.workloads.totals import Totals

_MIN_CHANGES_KEPT = 1000


class WorkloadIndex:
    def __init__(self) -> None:
        self._members: dict[Ref, dict[Pod | Holding, int]] = {}  # by direct controller
        self._parents: dict[Ref, Ref] = {}
        self._children: dict[Ref, set[Ref]] = {}
        self._oom = OomLog()
        self._changed: set[Ref] | None = None  # None if any workload may have changed
        self._changed_size = 0

    @property
    def history_size(self) -> int:
        """The bytes of what may outlive the records: kills, and changes that nobody has taken."""
        return self._oom.size + self._changed_size

    def workload_of(self, controller: Ref) -> Ref:
        """Until its owner is known, a controller stands for itself."""
        return self._parents.get(controller, controller)

    def workloads(self) -> set[Ref]:
        return {*map(self.workload_of, self._members), *self._oom.workloads()}

    def members(self, workload: Ref, known: Collection[Kind]) -> Iterator[tuple[Pod | Holding, int]]:
        """Each distinct record and how many objects have it, leaving out the kinds that are not `known`."""
        pods_known = Kind.Pod in known
        itself = () if workload in self._parents else (workload,)
        for controller in (*itself, *self._children.get(workload, ())):
            for record, count in self._members.get(controller, {}).items():
                if pods_known if isinstance(record, Pod) else Kind[controller.kind] in known:
                    yield record, count

    def totals(self, workload: Ref, known: Collection[Kind]) -> Totals:
        totals = Totals()
        for record, count in self.members(workload, known):
            totals.include(record, count)
        if Kind.Pod in known:
            totals.oom = self._oom.of(workload)
        return totals

    def take_changes(self) -> set[Ref] | None:
        """The workloads that changed since the last call, or None if any may have."""
        changed, self._changed, self._changed_size = self._changed, set(), 0
        if changed and (relabelled := {ref.namespace for ref in changed if ref == _all_in(ref.namespace)}):
            changed |= {workload for workload in self.workloads() if workload.namespace in relabelled}
        return changed

    def update(self, old: object, new: object, now: float | None) -> None:
        """Replace one object's record. None and malformed objects add nothing."""
        if old is not None:
            self._count(old, -1)
        if new is not None:
            self._count(new, 1)
        if isinstance(new, Pod) and new.kills:
            earlier = {kill.id for kill in old.kills} if isinstance(old, Pod) else set()
            for kill in new.kills:
                if kill.id not in earlier:
                    self._oom.record(self.workload_of(new.controller), kill, now)

    def expire(self, now: float) -> None:
        for workload in self._oom.expire(now):
            self._touch(workload)

    def _count(self, record: object, step: int) -> None:
        if isinstance(record, (Pod, Holding)):
            self._count_member(record, step)
        elif isinstance(record, Ownership):
            (self._adopt if step > 0 else self._disown)(record.child, record.parent)
        elif isinstance(record, Namespace):
            self._touch(_all_in(record.name))

    def _count_member(self, record: Pod | Holding, step: int) -> None:
        members = self._members.setdefault(record.controller, {})
        if count := members.get(record, 0) + step:
            members[record] = count
        else:
            del members[record]
            if not members:
                del self._members[record.controller]
        if self._changed is not None:
            self._touch(self.workload_of(record.controller))

    def _adopt(self, child: Ref, parent: Ref) -> None:
        self._parents[child] = parent
        self._children.setdefault(parent, set()).add(child)
        self._oom.move(child, parent)
        self._touch(child)
        self._touch(parent)

    def _disown(self, child: Ref, parent: Ref) -> None:
        del self._parents[child]
        self._children[parent].remove(child)
        if not self._children[parent]:
            del self._children[parent]
        self._touch(child)
        self._touch(parent)

    def _touch(self, workload: Ref) -> None:
        if self._changed is not None and workload not in self._changed:
            self._changed.add(workload)
            self._changed_size += sum(map(sys.getsizeof, (workload, *workload))) + 2 * ENTRY_BYTES
            # If nobody scrapes, churn must not grow the set for ever.
            if len(self._changed) > 2 * len(self._members) + _MIN_CHANGES_KEPT:
                self._changed, self._changed_size = None, 0


def _all_in(namespace: str) -> Ref:
    """A stand-in for all of a namespace's workloads, which `take_changes` looks up once."""
    return Ref(namespace, "", "")
