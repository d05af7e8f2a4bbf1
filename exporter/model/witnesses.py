"""What the witnesses say of single machines."""

from typing import Literal, get_args

from attrs import evolve, frozen
from msgspec import Struct

from exporter.model.clusters import NO_LABELS, MachineLabels
from exporter.model.machines import Size

Witness = Literal["cloud", "machines", "guest"]
WITNESSES: tuple[Witness, ...] = get_args(Witness)  # the firmest first
# "unknown" is a machine that runs while its part of the bill cannot be computed.
Standing = Literal["billed", "transitional", "unbilled", "unknown", "stopped"]


def machine_key(provider_id: str) -> str:
    """A key that is equal for one machine in every witness: the instance ID on AWS, else the ID in lower case."""
    folded = provider_id.lower()
    return folded.rpartition("/")[2] if folded.startswith("aws:") else folded


@frozen
class Instance:
    """A machine as a witness outside the guest has it. What that witness does not tell is empty or None."""

    name: str
    namespace: str = ""
    provider_id: str = ""
    labels: MachineLabels = NO_LABELS
    size: Size | None = None  # counts only where no instance type gives a size
    added_milli_gpus: int | None = None  # cards that are attached beside those of the type
    running: bool | None = None
    started_at: int | None = None
    deleting_at: int | None = None
    node_name: str = ""  # A Machine has one once it has joined.
    pool: str = ""  # NAMESPACE/NAME
    infrastructure: str = ""  # the name of a Machine's infrastructure object
    healthy: bool = True  # as Cluster API last found its Node
    health_changed_at: int | None = None
    problem: str = ""

    def corrected_by(self, firmer: "Instance") -> "Instance":
        """A Machine, with what its infrastructure object or the cloud says of the machine itself."""
        return evolve(
            self,
            provider_id=self.provider_id or firmer.provider_id,
            labels=MachineLabels(*(new or old for new, old in zip(firmer.labels, self.labels, strict=True))),
            size=firmer.size or self.size,
            added_milli_gpus=firmer.added_milli_gpus,
            running=self.running if firmer.running is None else firmer.running,
            started_at=max(filter(None, (self.started_at, firmer.started_at)), default=None),
        )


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
