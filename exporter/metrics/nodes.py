"""The series of one node's eviction signals."""

from exporter.fleet.views import Tenant
from exporter.metrics import families as f
from exporter.metrics.text import Blocks, Samples, label_pairs
from exporter.pressure.evaluate import NodePressure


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
