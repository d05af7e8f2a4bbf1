"""Every meter, declared once. Queries, prices, showback and exports all work from this table."""

from collections.abc import Callable, Mapping
from typing import Any

from attrs import frozen

from exporter.metering.states import ControlPlane, Counted, Missing, Provisioned, State
from exporter.model.machines import MILLI, Machine, MachineClass
from exporter.workloads.mig import CARD


@frozen(eq=False)
class Meter:
    key: str
    title: str  # for people
    unit: str  # as in "GiB-hours"
    measures: type[Machine | ControlPlane | Provisioned]
    level: Callable[[Any], int | None]  # of one such item; None is unknown
    scale: int = 1  # how many of a level make one unit
    request_scale: int = 0  # likewise for requests of it; 0 if workloads cannot ask for it
    split_like: str | None = None  # the meter whose requests share this one out in their place

    def is_known_in(self, state: State) -> bool:
        if self.measures is Provisioned:
            return (Counted(self.key), state.seconds) in state.counts
        return self.measures is not Machine or not any(
            isinstance(item, Missing) or (isinstance(item, Machine) and count and self.level(item) is None)
            for item, count in state.counts
        )

    def unknown_classes(self, state: State) -> list[MachineClass]:
        if self.measures is not Machine:
            return [] if self.is_known_in(state) else [MachineClass()]
        unsized = [m.machine_class for m, count in state.each(Machine) if count and self.level(m) is None]
        return unsized + [MachineClass(item.component, item.pool) for item, _ in state.each(Missing)]


def _provisioned(key: str, title: str, unit: str, scale: int = 1) -> Meter:
    return Meter(
        key, title, unit, Provisioned, lambda item: int(item.meter == key), scale, request_scale=scale
    )


VCPU = Meter("vcpu", "vCPU", "vCPU", Machine, lambda machine: machine.size.vcpus, request_scale=MILLI)
CLUSTER = Meter("cluster", "control plane", "cluster", ControlPlane, lambda _: 1)
NODE = Meter("node", "nodes", "node", Machine, lambda machine: machine.nodes, split_like=VCPU.key)
MEMORY = Meter("memory", "memory", "GiB", Machine, lambda machine: machine.size.memory_mib, 2**10, 2**20)
GPU = Meter("gpu", "GPUs", "GPU", Machine, lambda machine: machine.size.milli_gpus, MILLI, CARD)
STORAGE = _provisioned("storage", "storage", "GiB", scale=2**10)
LOAD_BALANCER = _provisioned("load_balancer", "load balancers", "balancer")

METERS: Mapping[str, Meter] = {
    meter.key: meter for meter in (VCPU, CLUSTER, NODE, MEMORY, GPU, STORAGE, LOAD_BALANCER)
}
PROVISIONED = tuple(meter for meter in METERS.values() if meter.measures is Provisioned)
