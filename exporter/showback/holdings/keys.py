"""Who holds how much of which meter. The ledger stores these names, which released formats therefore fix."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec.structs import replace

from exporter.metering.meters import LOAD_BALANCER, STORAGE
from exporter.model.machines import MachineClass
from exporter.model.memory import small_cache
from exporter.model.workloads import Labels

# Each of these is known or unknown by itself, since it has a watch of its own.
Part = Literal["pods", "volumes", "services", "control_plane_pods", "control_plane_volumes"]
GUEST_PARTS: tuple[Part, ...] = ("pods", "volumes", "services")
_PARTS: Mapping[str, Part] = {STORAGE.key: "volumes", LOAD_BALANCER.key: "services"}

Holder = tuple[str, ...]  # a namespace, and then KEY=VALUE for each label that is known
Key = tuple[MachineClass, Holder, str]  # the last is a meter

# No namespace or label value can have these names.
OTHER = "(other)"
UNKNOWN = "(unknown)"

FOLDED: Holder = (OTHER,)
CAPACITY: Holder = ()  # stands for the machines themselves, which tells how much of them ran in view


def in_doubt(meter: str) -> str:
    """The name for a meter's capacity at times when not all that holds some of it could be read."""
    return f"{meter}?"


def unbilled(meter: str) -> str:
    """The name for a meter's capacity on Nodes that are not billed."""
    return f"{meter}+"


class Subject(NamedTuple):
    cluster_id: str
    part: Part
    account: str


def part_of(meter: str) -> Part:
    """In a guest."""
    return _PARTS.get(meter, "pods")


@small_cache
def holder_of(namespace: str, keys: tuple[str, ...], own: Labels, inherited: Labels | None) -> Holder:
    """`inherited` has the Namespace's labels, and is None if they cannot be read."""
    labels = dict(own) if inherited is None else dict.fromkeys(keys, "") | dict(inherited) | dict(own)
    return namespace, *(f"{key}={labels[key]}" for key in keys if key in labels)


def labels_of(holder: Holder) -> dict[str, str]:
    return {key: value for key, _, value in (label.partition("=") for label in holder[1:])}


def within_cluster(machine_class: MachineClass) -> MachineClass:
    """A class without the dimensions that hold for its whole cluster."""
    return replace(machine_class, platform="", region="")
