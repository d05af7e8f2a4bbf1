"""The memory that guests may take, each alone and all together."""

import math
from collections.abc import Callable

from exporter.model.display import format_amount
from exporter.model.quantity import NANO


def in_units(size: float) -> str:
    return format_amount("memory", int(size) * NANO)


class MemoryAccount:
    """The bytes that are held for one purpose. Whoever keeps or frees something adds its size here."""

    def __init__(self) -> None:
        self.used = 0
        self.closed = False
        self.on_close: set[Callable[[], object]] = set()

    def add(self, size: int) -> None:
        self.used += size

    def enforce(self) -> None:
        """Apply the limits, which may close any account. Call it only between whole changes."""

    def close(self) -> None:
        """Have every holder free what it keeps."""
        self.closed = True
        while self.on_close:
            self.on_close.pop()()


class MemoryBudget:
    """Workloads and Nodes are each sure of half of `for_all`, and may use what the other leaves.

    Both make bills, so neither may push all of the other out.
    """

    def __init__(self, for_each: int, for_all: int) -> None:
        self.for_each = for_each
        self.for_all = for_all
        self.workloads = Purpose(self, "workloads", for_each)
        self.nodes = Purpose(self, "Nodes or NodeClaims", math.inf)  # Their feeds limit each guest's.

    @property
    def used(self) -> int:
        return self.workloads.used + self.nodes.used

    def enforce(self) -> None:
        while self.used > self.for_all:
            purpose = max(self.workloads, self.nodes, key=lambda purpose: purpose.used)
            largest = max((share for share in purpose.shares if share.used), key=lambda share: share.need)
            largest.drop(
                "fleet_memory",
                f"the guests need more than --max-workload-memory, {in_units(self.for_all)}, "
                f"and with {in_units(largest.need)} or more this guest's {purpose.name} are the largest",
            )


class Purpose:
    """The guests' shares for one sort of record, which are ranked against each other."""

    def __init__(self, budget: MemoryBudget, name: str, for_each: float) -> None:
        self.budget = budget
        self.name = name
        self.for_each = for_each
        self.used = 0
        self.shares: set[GuestAllowance] = set()

    def has_room_for(self, size: int) -> bool:
        for_all = self.budget.for_all
        return size <= min(self.for_each, max(for_all - self.budget.used, for_all // 2 - self.used))


class GuestAllowance(MemoryAccount):
    """One guest's part of the budget. `drop` is called with a reason and a message, and must close the share."""

    def __init__(self, purpose: Purpose, drop: Callable[[str, str], None], earlier_need: int) -> None:
        super().__init__()
        self._drop: Callable[[str, str], None] | None = drop
        # A guest that is coming back ranks by the size that it had reached. If it ranked by what it has read
        # so far, two large guests would push each other out in turn, and neither would be served for long.
        self.earlier_need = earlier_need
        self._purpose = purpose
        purpose.shares.add(self)

    @property
    def need(self) -> int:
        return max(self.used, self.earlier_need)

    @property
    def has_room(self) -> bool:
        return self._purpose.has_room_for(self.need)

    def add(self, size: int) -> None:
        if not self.closed:
            self.used += size
            self._purpose.used += size

    def enforce(self) -> None:
        if self.used > (most := self._purpose.for_each):
            self.drop("guest_memory", f"its workloads need more than --max-guest-memory, {in_units(most)}")
        self._purpose.budget.enforce()

    def drop(self, reason: str, message: str) -> None:
        if self._drop:
            self._drop(reason, message)

    def close(self) -> None:
        self.earlier_need = self.need
        self.add(-self.used)
        self._purpose.shares.discard(self)
        self._drop = None  # It refers to the guest, which refers to this.
        super().close()
