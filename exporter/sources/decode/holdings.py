"""Volume claims and load balancers."""

from collections.abc import Sequence
from typing import Any

import msgspec

from exporter.model.quantity import NANO
from exporter.model.workloads import LOAD_BALANCERS, OF_STORAGE_CLASS, STORAGE, Holding, Ref
from exporter.sources.decode.owners import chosen_labels
from exporter.sources.decode.values import cached_quantity
from exporter.sources.decode.wire import Metadata, Name, Wire


class _Annotations(Wire, frozen=True):
    storage_class: Name = msgspec.field(default="", name="volume.beta.kubernetes.io/storage-class")
    pool: Name = msgspec.field(default="", name="metallb.io/ip-allocated-from-pool")
    older_pool: Name = msgspec.field(default="", name="metallb.universe.tf/ip-allocated-from-pool")


class _Metadata(Metadata, frozen=True):
    labels: dict[str, Any] = {}
    annotations: _Annotations = _Annotations()


class _ClaimSpec(Wire, frozen=True):
    storage_class_name: Name = ""


class _Capacity(Wire, frozen=True):
    storage: str | int | float | None = None


class _ClaimStatus(Wire, frozen=True):
    phase: str = ""
    capacity: _Capacity = _Capacity()


class VolumeClaimObject(Wire, frozen=True):
    metadata: _Metadata
    spec: _ClaimSpec = _ClaimSpec()
    status: _ClaimStatus = _ClaimStatus()


def volume_claim(source: VolumeClaimObject, label_keys: Sequence[str]) -> Holding | None:
    meta, size = source.metadata, source.status.capacity.storage
    if source.status.phase != "Bound" or size is None:
        return None
    storage_class = meta.annotations.storage_class or source.spec.storage_class_name  # Kubernetes' own order
    held = ((f"{storage_class}{OF_STORAGE_CLASS}" if storage_class else STORAGE, cached_quantity(size)),)
    return Holding(
        Ref(meta.namespace, "PersistentVolumeClaim", meta.name), held, chosen_labels(meta.labels, label_keys)
    )


class _ServiceSpec(Wire, frozen=True):
    type: str = ""


class _Ingress(Wire, frozen=True):
    ip: str = ""


class _LoadBalancer(Wire, frozen=True):
    ingress: tuple[_Ingress, ...] = ()


class _ServiceStatus(Wire, frozen=True):
    load_balancer: _LoadBalancer = _LoadBalancer()


class ServiceObject(Wire, frozen=True):
    metadata: _Metadata
    spec: _ServiceSpec = _ServiceSpec()
    status: _ServiceStatus = _ServiceStatus()


def service(source: ServiceObject, label_keys: Sequence[str]) -> Holding | None:
    if source.spec.type != "LoadBalancer":
        return None
    meta = source.metadata
    held = [(LOAD_BALANCERS, NANO)]
    pool = meta.annotations.pool or meta.annotations.older_pool
    addresses = {ingress.ip for ingress in source.status.load_balancer.ingress if ingress.ip}
    if pool and addresses:
        held.append((f"{pool}.ipaddresspool.metallb.io/requests.ipaddresses", len(addresses) * NANO))
    return Holding(
        Ref(meta.namespace, "Service", meta.name), tuple(held), chosen_labels(meta.labels, label_keys)
    )
