"""Every meter, declared once. Queries, prices, showback and exports all work from this table."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from attrs import frozen

from exporter.metering.states import (
    OVERBILLED,
    ControlPlane,
    Counted,
    Decision,
    Figure,
    Missing,
    Provisioned,
    Setting,
    State,
    UnbilledNode,
)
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
        return self.key not in traits_of(state).unknown_meters

    def unknown_classes(self, state: State) -> list[MachineClass]:
        if self.measures is not Machine:
            return [] if self.is_known_in(state) else [MachineClass()]
        unsized = [
            machine.machine_class
            for machine, count in state.each(Machine)
            if count and self.level(machine) is None
        ]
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
OF_MACHINES = tuple(meter for meter in METERS.values() if meter.measures is Machine)


class Traits(NamedTuple):
    """What a state says besides its quantities. A sum of states with the same traits tells all that they would."""

    setting: Setting
    unknown_meters: frozenset[str]
    unknown_parts: frozenset[Machine | Missing]
    nodes_were_compared: bool
    decisions: frozenset[Decision]  # on its unbilled Nodes


@functools.lru_cache(2048)
def traits_of(state: State) -> Traits:
    """The state's traits, found in one plain loop because the resolver asks for those of every interval."""
    unknown, compared = {meter.key for meter in PROVISIONED}, False
    parts: set[Machine | Missing] = set()
    decisions: set[Decision] = set()
    for item, count in state.counts:
        if type(item) is Machine:
            if count and (item.nodes is None or None in item.size):
                parts.add(item)
                unknown.update(meter.key for meter in OF_MACHINES if meter.level(item) is None)
        elif type(item) is Counted:
            if count == state.seconds:
                unknown.discard(item.meter)
        elif type(item) is Figure:
            compared = compared or item == OVERBILLED
        elif type(item) is Missing:
            parts.add(item)
            unknown.update(meter.key for meter in OF_MACHINES)
        elif type(item) is UnbilledNode and count:
            decisions.add(item.decision)
    return Traits(state.setting, frozenset(unknown), frozenset(parts), compared, frozenset(decisions))
