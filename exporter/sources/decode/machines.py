"""Cluster API's Machines, and each platform's infrastructure objects for them."""

import math
import sys
from typing import Any

import msgspec

from exporter.model.clusters import MachineLabels
from exporter.model.kinds import Kind
from exporter.model.machines import MILLI, Size
from exporter.model.memory import small_cache
from exporter.model.quantity import whole_units
from exporter.model.witnesses import Instance
from exporter.sources.decode.gpus import Device, cards_among
from exporter.sources.decode.wire import (
    Count,
    Metadata,
    Name,
    Present,
    TimedCondition,
    Wire,
    cached_quantity,
    mebibytes,
    text_at,
    time_if_given,
    time_if_valid,
)

_RUNS_IN_PHASE = {
    **dict.fromkeys(("Provisioned", "Running", "Updating"), True),
    **dict.fromkeys(("Pending", "Provisioning", "Deleted"), False),
}
# `status.replicas` follows the first of these that the Machine's version has.
_HEALTH = ("Available", "NodeReady", "NodeHealthy")
# As AWS, GCP, OpenStack and PowerVS say it. Azure tells only how provisioning went.
_RUNNING_STATES = ("running", "active", "succeeded", "updating", "migrating")


def aws_capacity_type(market_type: str, reservation_id: str, preference: str) -> str:
    """An open reservation may or may not be there at launch, so it does not count."""
    if market_type == "Spot":
        return "spot"
    is_reserved = market_type.startswith("CapacityBlock") or preference == "CapacityReservationsOnly"
    return "reserved" if is_reserved or reservation_id else "on-demand"


def gcp_capacity_type(provisioning_model: str) -> str:
    return "spot" if provisioning_model in ("Spot", "Preemptible") else "on-demand"


class _Named(Wire, frozen=True):
    name: Name = ""


class _Annotations(Wire, frozen=True):
    pool: Name = msgspec.field(default="", name="hypershift.openshift.io/nodePool")


class _MachineMetadata(Metadata, frozen=True):
    annotations: _Annotations = _Annotations()
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None


class _Spec(Wire, frozen=True):
    provider_id: Name = msgspec.field(default="", name="providerID")


class _MachineSpec(_Spec, frozen=True):
    infrastructure_ref: _Named = _Named()


class _MachineStatus(Wire, frozen=True):
    node_ref: _Named = _Named()
    phase: str = ""
    conditions: tuple[TimedCondition, ...] = ()


class MachineObject(Wire, frozen=True):
    metadata: _MachineMetadata
    spec: _MachineSpec = _MachineSpec()
    status: _MachineStatus = _MachineStatus()


def machine(source: MachineObject) -> Instance:
    meta, status = source.metadata, source.status
    conditions = {condition.type: condition for condition in status.conditions}
    health = next((conditions[name] for name in _HEALTH if name in conditions), None)
    # A Machine can wait for hours until its cloud has room for it.
    launch = conditions.get("InfrastructureReady")
    launched_at = time_if_valid(launch.last_transition_time) if launch and launch.holds else None
    created_at = time_if_given(meta.creation_timestamp)
    infrastructure = source.spec.infrastructure_ref.name
    return Instance(
        name=meta.name,
        namespace=sys.intern(meta.namespace),
        provider_id=source.spec.provider_id,
        running=_RUNS_IN_PHASE.get(
            status.phase, bool(status.node_ref.name) or (False if status.phase else None)
        ),
        started_at=created_at if status.node_ref.name else launched_at or created_at,
        deleting_at=time_if_given(meta.deletion_timestamp),
        node_name=status.node_ref.name,
        pool=sys.intern(meta.annotations.pool),
        infrastructure=meta.name if infrastructure == meta.name else infrastructure,
        healthy=health is None or health.holds,
        health_changed_at=time_if_valid(health.last_transition_time) if health else None,
    )


class _Cpu(Wire, frozen=True):
    cores: Count = 0
    sockets: Count = 0
    threads: Count = 0


class _Amounts(Wire, frozen=True):
    cpu: str | int | float | None = None
    memory: Any = None


class _Resources(Wire, frozen=True):
    requests: _Amounts = _Amounts()


class _Memory(Wire, frozen=True):
    guest: Any = None


class _Devices(Wire, frozen=True):
    host_devices: tuple[Device, ...] = ()
    gpus: tuple[Device, ...] = ()


class _Domain(Wire, frozen=True):
    cpu: _Cpu = _Cpu()
    memory: _Memory = _Memory()
    resources: _Resources = _Resources()
    devices: _Devices = _Devices()

    def size(self) -> Size | None:
        """The VM's size. A guaranteed pool's VMs have CPU requests in place of cores."""
        counts = [count for count in (self.cpu.cores, self.cpu.sockets, self.cpu.threads) if count]
        requests = self.resources.requests
        vcpus = math.prod(counts) if counts else whole_units(cached_quantity(requests.cpu or 0))
        cards = cards_among((*self.devices.host_devices, *self.devices.gpus))
        return Size(vcpus, mebibytes(self.memory.guest or requests.memory), cards) if vcpus else None


class _InstanceSpec(Wire, frozen=True):
    domain: _Domain = _Domain()


class _InstanceTemplate(Wire, frozen=True):
    spec: _InstanceSpec = _InstanceSpec()


class _VmSpec(Wire, frozen=True):
    template: _InstanceTemplate = _InstanceTemplate()


class _VmTemplate(Wire, frozen=True):
    spec: _VmSpec = _VmSpec()


class _Accelerator(Wire, frozen=True):
    count: Count = 0


class _InfrastructureSpec(_Spec, frozen=True):
    """The fields of all platforms, each of which has its own words."""

    instance_type: Name = ""
    vm_size: Name = ""
    flavor: Name = ""
    market_type: str = ""
    spot_market_options: Present | None = None
    spot_vm_options: Present | None = msgspec.field(default=None, name="spotVMOptions")
    capacity_reservation_id: str = ""
    capacity_reservation_preference: str = ""
    tenancy: Name = ""
    provisioning_model: str = ""
    preemptible: bool = False
    guest_accelerators: tuple[_Accelerator, ...] = ()
    virtual_machine_template: _VmTemplate | None = None

    def capacity_type(self, kind: Kind) -> str:
        if self.spot_market_options is not None or self.spot_vm_options is not None or self.preemptible:
            return "spot"
        if kind is Kind.AWSMachine:
            return aws_capacity_type(
                self.market_type, self.capacity_reservation_id, self.capacity_reservation_preference
            )
        return gcp_capacity_type(self.provisioning_model) if kind is Kind.GCPMachine else ""


class _InfrastructureStatus(Wire, frozen=True):
    instance_state: str = ""
    vm_state: str = ""
    ready: bool | None = None


class InfrastructureObject(Wire, frozen=True):
    metadata: Metadata
    spec: _InfrastructureSpec = _InfrastructureSpec()
    status: _InfrastructureStatus = _InfrastructureStatus()


def infrastructure(source: InfrastructureObject, kind: Kind) -> Instance:
    spec, status = source.spec, source.status
    state, vm = (status.instance_state or status.vm_state).lower(), spec.virtual_machine_template
    return Instance(
        name=source.metadata.name,
        namespace=sys.intern(source.metadata.namespace),
        provider_id=spec.provider_id,
        labels=_shared(
            MachineLabels(
                instance_type=spec.instance_type or spec.vm_size or spec.flavor,
                capacity_type=spec.capacity_type(kind),
                tenancy=(spec.tenancy or "default") if kind is Kind.AWSMachine else "",
            )
        ),
        size=vm.spec.template.spec.domain.size() if vm else None,
        added_milli_gpus=sum(card.count for card in spec.guest_accelerators) * MILLI
        if kind is Kind.GCPMachine
        else None,
        running=state in _RUNNING_STATES if state else status.ready,
    )


@small_cache
def _shared(labels: MachineLabels) -> MachineLabels:
    return labels


def salvage_instance(document: object, problem: str) -> Instance:
    """A malformed object's record. It keeps the namespace, so that it spoils only one cluster's witness."""
    namespace, name = (text_at(document, "metadata", field) for field in ("namespace", "name"))
    return Instance(name, namespace, problem=problem)
