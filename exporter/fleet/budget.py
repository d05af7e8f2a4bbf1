"""The memory that guests may take, each alone and all together."""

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
    def __init__(self, for_each: int, for_all: int) -> None:
        self.for_each = for_each
        self.for_all = for_all
        self.used = 0
        self.shares: set[GuestAllowance] = set()

    def has_room_for(self, size: int) -> bool:
        return size <= self.for_each and self.used + size <= self.for_all

    def enforce(self, grown: "GuestAllowance") -> None:
        if not grown.closed and grown.used > self.for_each:
            grown.drop(
                "guest_memory", f"its workloads need more than --max-guest-memory, {in_units(self.for_each)}"
            )
        while self.used > self.for_all:
            largest = max((share for share in self.shares if share.used), key=lambda share: share.need)
            largest.drop(
                "fleet_memory",
                f"the guests' workloads need more than --max-workload-memory, {in_units(self.for_all)}, "
                f"and with {in_units(largest.need)} or more this guest's are the largest",
            )


class GuestAllowance(MemoryAccount):
    """One guest's part of the budget. `drop` is told a reason and a message, and must close the share."""

    def __init__(self, budget: MemoryBudget, drop: Callable[[str, str], None], earlier_need: int) -> None:
        super().__init__()
        self._drop: Callable[[str, str], None] | None = drop
        # A guest that is coming back ranks by the size that it had reached. If it ranked by what it has read
        # so far, two large guests would push each other out in turn, and neither would be served for long.
        self.earlier_need = earlier_need
        self._budget = budget
        budget.shares.add(self)

    @property
    def need(self) -> int:
        return max(self.used, self.earlier_need)

    @property
    def has_room(self) -> bool:
        return self._budget.has_room_for(self.need)

    def add(self, size: int) -> None:
        if not self.closed:
            self.used += size
            self._budget.used += size

    def enforce(self) -> None:
        self._budget.enforce(self)

    def drop(self, reason: str, message: str) -> None:
        if self._drop:
            self._drop(reason, message)

    def close(self) -> None:
        self.add(-self.used)
        self._budget.shares.discard(self)
        self._drop = None  # It refers to the guest, which refers to this.
        super().close()
