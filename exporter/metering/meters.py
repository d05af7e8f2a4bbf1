"""Every meter, declared once. Queries, prices and exports all work from this table."""

from collections.abc import Callable, Mapping
from typing import Any

from attrs import frozen

from exporter.metering.states import ControlPlane, Missing, State
from exporter.model.machines import MILLI, Machine


@frozen(eq=False)
class Meter:
    key: str
    title: str  # for people
    unit: str  # as in "GiB-hours"
    measures: type[Machine | ControlPlane]
    level: Callable[[Any], int | None]  # of one such item; None is unknown
    scale: int = 1  # how many of a level make one unit

    def is_known_in(self, state: State) -> bool:
        if self.measures is not Machine:
            return True
        return not any(
            isinstance(item, Missing) or (isinstance(item, Machine) and count and self.level(item) is None)
            for item, count in state.counts
        )


VCPU = Meter("vcpu", "vCPU", "vCPU", Machine, lambda machine: machine.size.vcpus)
CLUSTER = Meter("cluster", "control plane", "cluster", ControlPlane, lambda _: 1)

METERS: Mapping[str, Meter] = {
    meter.key: meter
    for meter in (
        VCPU,
        CLUSTER,
        Meter("node", "nodes", "node", Machine, lambda machine: machine.nodes),
        Meter("memory", "memory", "GiB", Machine, lambda machine: machine.size.memory_mib, scale=1024),
        Meter("gpu", "GPUs", "GPU", Machine, lambda machine: machine.size.milli_gpus, scale=MILLI),
    )
}
