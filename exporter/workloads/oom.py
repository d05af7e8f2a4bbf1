"""Out-of-memory kills, each counted once and remembered after its pod is gone."""

import sys
from collections.abc import Iterable, Mapping

from attrs import frozen

from exporter.model.memory import ENTRY_BYTES
from exporter.model.quantity import NANO
from exporter.model.workloads import OomKill, Ref

RETENTION = 24 * 3600
_MIN_HEADROOM = 100 * 2**20 * NANO
# A container in back-off dies 288 times a day, so this is some hundreds of loops in one cluster.
_MAX_REMEMBERED = 100_000
_TIME_BYTES = 32
_HISTORY_BYTES = 320  # This includes its figures, and at worst a dict of its own.


@frozen
class OomHistory:
    kills: int
    last_at: float
    memory: int  # billionths, at the last kill

    @property
    def recommendation(self) -> int | None:
        return max(self.memory * 6 // 5, self.memory + _MIN_HEADROOM) if self.memory else None

    def merged(self, other: "OomHistory") -> "OomHistory":
        last_at, memory = max((self.last_at, self.memory), (other.last_at, other.memory))
        return OomHistory(self.kills + other.kills, last_at, memory)


class OomLog:
    def __init__(self) -> None:
        self.size = 0  # in bytes
        self._seen: dict[str, float] = {}
        self._containers = 0
        self._histories: dict[Ref, dict[str, OomHistory]] = {}

    def of(self, workload: Ref) -> Mapping[str, OomHistory]:
        return self._histories.get(workload, {})

    def workloads(self) -> set[Ref]:
        return set(self._histories)

    def record(self, workload: Ref, kill: OomKill, now: float | None) -> None:
        """Count a kill, unless it is known or too old. `now` is None for a dump, in which none is too old."""
        at: float = kill.at or 0
        if now is not None:
            at = min(kill.at or now, now)
            if now - at >= RETENTION:
                return
        is_new = kill.container not in self.of(workload)
        if kill.id in self._seen or (is_new and self._containers >= _MAX_REMEMBERED):
            return
        self._containers += is_new
        if len(self._seen) >= _MAX_REMEMBERED:
            self._forget_kills(list(self._seen)[: _MAX_REMEMBERED // 2])
        self._seen[kill.id] = at
        self.size += _kill_size(kill.id)
        self._add(workload, kill.container, OomHistory(1, at, kill.memory))

    def move(self, source: Ref, target: Ref) -> None:
        """Hand a stand-in controller's kills to the owner that has become known."""
        for container, history in self._histories.pop(source, {}).items():
            self.size -= _history_size(source, container)
            self._add(target, container, history)

    def expire(self, now: float) -> set[Ref]:
        """Forget what is older than the retention, and return the workloads that changed."""
        cutoff = now - RETENTION
        self._forget_kills([kill for kill, at in self._seen.items() if at <= cutoff])
        changed = set()
        for workload, histories in list(self._histories.items()):
            kept = {
                container: history for container, history in histories.items() if history.last_at > cutoff
            }
            if len(kept) < len(histories):
                changed.add(workload)
                self.size -= sum(_history_size(workload, gone) for gone in histories.keys() - kept.keys())
                self._histories[workload] = kept
            if not kept:
                del self._histories[workload]
        self._containers = sum(map(len, self._histories.values()))
        return changed

    def _forget_kills(self, kills: Iterable[str]) -> None:
        for kill in kills:
            del self._seen[kill]
            self.size -= _kill_size(kill)

    def _add(self, workload: Ref, container: str, history: OomHistory) -> None:
        histories = self._histories.setdefault(workload, {})
        if container in histories:
            histories[container] = histories[container].merged(history)
        else:
            histories[container] = history
            self.size += _history_size(workload, container)


def _kill_size(kill: str) -> int:
    return sys.getsizeof(kill) + _TIME_BYTES + ENTRY_BYTES


def _history_size(workload: Ref, container: str) -> int:
    return sum(map(sys.getsizeof, (workload, *workload, container))) + _HISTORY_BYTES + 2 * ENTRY_BYTES
