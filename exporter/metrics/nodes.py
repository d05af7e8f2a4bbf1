"""The series of nodes' eviction signals."""

from exporter.fleet.budget import MemoryAccount
from exporter.fleet.guest import Guest
from exporter.fleet.views import Tenant
from exporter.metrics import families as f
from exporter.metrics.text import Blocks, Samples, block_size, label_pairs
from exporter.pressure.evaluate import NodePressure
from exporter.time_slices import TimeSlicer


def node_blocks(tenant: Tenant, node: str, pressure: NodePressure) -> Blocks:
    samples = Samples(label_pairs(f.NODE, (*tenant, node)))
    for signal, level in pressure.levels.items():
        samples.add(f.SIGNAL_AVAILABLE, level.available, signal)
        samples.add(f.SIGNAL_CAPACITY, level.capacity, signal)
    for state in pressure.thresholds:
        samples.add(f.THRESHOLD, state.value, state.threshold.signal, state.threshold.severity)
        samples.add(f.THRESHOLD_MET, state.met, state.threshold.signal, state.threshold.severity)
    for signal, consumers in pressure.consumers.items():
        for workload, used in consumers:
            samples.add(f.TOP_CONSUMER, used, signal, *workload)
    return samples.blocks()


class NodesText:
    """The series of one guest's nodes, formatted again only after a new poll."""

    def __init__(self, account: MemoryAccount) -> None:
        self.blocks: dict[NodePressure, Blocks] = {}
        self._account = account
        self._size = 0
        account.on_close.add(self.release)

    async def refresh(self, tenant: Tenant, guest: Guest, now: float, slicer: TimeSlicer) -> None:
        current = {
            pressure: node
            for node, pressure in (guest.pressure.items() if guest.nodes.is_current(now) else ())
            if node in guest.nodes.records
        }
        for pressure in self.blocks.keys() - current.keys():
            self._count(-_size(self.blocks.pop(pressure)))
        async for pressure in slicer.over(current.keys() - self.blocks.keys()):
            if self._account.closed:
                return
            blocks = self.blocks[pressure] = node_blocks(tenant, current[pressure], pressure)
            self._count(_size(blocks))
            self._account.enforce()

    def release(self) -> None:
        self._account.on_close.discard(self.release)
        self.blocks = {}
        self._count(-self._size)

    def _count(self, size: int) -> None:
        self._size += size
        self._account.add(size)


def _size(blocks: Blocks) -> int:
    return sum(map(block_size, blocks.values()))
