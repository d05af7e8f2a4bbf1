"""What the witnesses say of single machines."""

from typing import Literal, get_args

from attrs import frozen
from msgspec import Struct

from exporter.model.clusters import NO_LABELS, MachineLabels
from exporter.model.machines import Size

Witness = Literal["cloud", "machines", "guest"]
WITNESSES: tuple[Witness, ...] = get_args(Witness)  # the firmest first
# "unknown" is a machine that runs while its part of the bill cannot be computed.
Standing = Literal["billed", "transitional", "unbilled", "unknown", "stopped"]


def machine_key(provider_id: str) -> str:
    """Equal for one machine in every witness. On AWS it is the instance ID, and Azure's IDs differ in case."""
    folded = provider_id.lower()
    return folded.rpartition("/")[2] if folded.startswith("aws:") else folded


@frozen
class Instance:
    """A machine as a witness outside the guest has it. What that witness does not tell is empty or None."""

    name: str
    namespace: str = ""
    provider_id: str = ""
    labels: MachineLabels = NO_LABELS
    size: Size | None = None  # where it does not follow from the instance type
    added_milli_gpus: int | None = None  # cards that are attached beside those of the type
    running: bool | None = None
    started_at: int | None = None
    deleting_at: int | None = None
    node_name: str = ""  # A Machine has one once it has joined.
    pool: str = ""  # NAMESPACE/NAME
    infrastructure: str = ""  # the name of a Machine's infrastructure object
    health_changed_at: int | None = None
    problem: str = ""


class Sighting(Struct, frozen=True, cache_hash=True, gc=False):
    """One machine of a cluster at one moment, as the history of machines keeps it."""

    provider_id: str
    node: str  # its Node's name, or else the name that its witness has for it
    instance_type: str
    vcpus: int | None  # of a billed machine, those that are billed
    standing: Standing
    component: str
    pool: str
    witness: Witness  # the firmest that knows it

    @property
    def key(self) -> str:
        return machine_key(self.provider_id) or self.node
