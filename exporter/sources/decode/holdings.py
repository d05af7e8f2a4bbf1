"""What is held beside pods: volume claims, load balancers, and the devices of ResourceClaims."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import msgspec

from exporter.model.quantity import NANO
from exporter.model.workloads import (
    LOAD_BALANCERS,
    OF_DEVICE_CLASS,
    OF_STORAGE_CLASS,
    STORAGE,
    Amounts,
    Holding,
    Placed,
    Ref,
)
from exporter.sources.decode.owners import chosen_labels
from exporter.sources.decode.wire import LabelledMetadata, Name, Wire, cached_quantity
from exporter.workloads.mig import profile_of_device

_FEW = msgspec.Meta(max_length=256)  # Kubernetes allows 32 requests and 32 devices.


class _Annotations(Wire, frozen=True):
    storage_class: Name = msgspec.field(default="", name="volume.beta.kubernetes.io/storage-class")
    pool: Name = msgspec.field(default="", name="metallb.io/ip-allocated-from-pool")
    older_pool: Name = msgspec.field(default="", name="metallb.universe.tf/ip-allocated-from-pool")


class _HolderMetadata(LabelledMetadata, frozen=True):
    def holding(
        self, kind: str, held: Amounts, label_keys: Sequence[str], gpus: tuple[str, ...] = ()
    ) -> Holding:
        return Holding(
            Ref(self.namespace, kind, self.name), held, chosen_labels(self.labels, label_keys), gpus
        )


class _Metadata(_HolderMetadata, frozen=True):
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
    return meta.holding("PersistentVolumeClaim", held, label_keys)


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
    # Until it has an ingress, nothing was provided for it. On AWS the ingress has a host name and no address.
    if source.spec.type != "LoadBalancer" or not source.status.load_balancer.ingress:
        return None
    meta = source.metadata
    held = [(LOAD_BALANCERS, NANO)]
    pool = meta.annotations.pool or meta.annotations.older_pool
    addresses = {ingress.ip for ingress in source.status.load_balancer.ingress if ingress.ip}
    if pool and addresses:
        held.append((f"{pool}.ipaddresspool.metallb.io/requests.ipaddresses", len(addresses) * NANO))
    return meta.holding("Service", tuple(held), label_keys)


class _DeviceAnnotations(Wire, frozen=True):
    for_extended_resource: str | bool = msgspec.field(
        default="", name="resource.kubernetes.io/extended-resource-claim"
    )


class _DeviceMetadata(_HolderMetadata, frozen=True):
    annotations: _DeviceAnnotations = _DeviceAnnotations()


class _OfClass(Wire, frozen=True):
    name: Name = ""
    device_class_name: Name = ""


class _Request(_OfClass, frozen=True):
    """In v1beta1 the request names its class itself."""

    exactly: _OfClass | None = None
    first_available: Annotated[tuple[_OfClass, ...], _FEW] = ()


class _Requests(Wire, frozen=True):
    requests: Annotated[tuple[_Request, ...], _FEW] = ()


class _DeviceSpec(Wire, frozen=True):
    devices: _Requests = _Requests()


class _Result(Wire, frozen=True):
    request: Name  # REQUEST, or REQUEST/SUBREQUEST
    driver: Name
    pool: Name
    device: Name
    admin_access: bool = False


class _Results(Wire, frozen=True):
    results: Annotated[tuple[_Result, ...], _FEW] = ()


class _Requirement(Wire, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[Name, ...] = ()


class _Term(Wire, frozen=True):
    match_fields: tuple[_Requirement, ...] = ()


class _NodeSelector(Wire, frozen=True):
    node_selector_terms: tuple[_Term, ...] = ()


class _Allocation(Wire, frozen=True):
    devices: _Results = _Results()
    node_selector: _NodeSelector = _NodeSelector()


class _DeviceStatus(Wire, frozen=True):
    allocation: _Allocation = _Allocation()


class ResourceClaimObject(Wire, frozen=True):
    metadata: _DeviceMetadata
    spec: _DeviceSpec = _DeviceSpec()
    status: _DeviceStatus = _DeviceStatus()


def resource_claim(source: ResourceClaimObject, label_keys: Sequence[str]) -> Holding | None:
    """The devices that pods hold through a claim, under Dynamic Resource Allocation."""
    classes, devices = _classes(source.spec), _held(source)
    if not devices:
        return None
    for device in devices:
        if not classes.get(device.request):
            raise ValueError(f"a device is allocated for {device.request!r}, which requests no device class")
    counts = Counter(classes[device.request] for device in devices)
    meta = source.metadata
    # The scheduler makes such a claim for a request like nvidia.com/gpu, and the pod counts that already.
    gpus = (
        []
        if meta.annotations.for_extended_resource
        else [device for device in devices if device.driver.startswith("gpu.")]
    )
    held = tuple((f"{name}{OF_DEVICE_CLASS}", count * NANO) for name, count in sorted(counts.items()))
    return meta.holding(
        "ResourceClaim", held, label_keys, tuple(profile_of_device(gpu.device) for gpu in gpus)
    )


def placed_resource_claim(source: ResourceClaimObject, label_keys: Sequence[str]) -> Holding | Placed | None:
    """The claim's record and, if it holds GPUs, its Node's name, which is empty unless there is just one."""
    record = resource_claim(source, label_keys)
    return Placed(record, _node(source.status.allocation.node_selector)) if record and record.gpus else record


def _classes(spec: _DeviceSpec) -> dict[str, str]:
    classes = {}
    for request in spec.devices.requests:
        classes[request.name] = (request.exactly or request).device_class_name
        for choice in request.first_available:
            classes[f"{request.name}/{choice.name}"] = choice.device_class_name
    return classes


def _held(source: ResourceClaimObject) -> list[_Result]:
    """The devices that a claim holds. Admin access takes none, and several shares of one are still one."""
    results = source.status.allocation.devices.results
    held = (result for result in results if not result.admin_access)
    return list({(result.driver, result.pool, result.device): result for result in held}.values())


def _node(selector: _NodeSelector) -> str:
    names = {
        name
        for term in selector.node_selector_terms
        for field in term.match_fields
        if (field.key, field.operator) == ("metadata.name", "In")
        for name in field.values
    }
    return names.pop() if len(names) == 1 else ""
