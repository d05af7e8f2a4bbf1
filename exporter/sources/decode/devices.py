"""ResourceClaims, through which pods hold devices under Dynamic Resource Allocation."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from exporter.model.quantity import NANO
from exporter.model.workloads import OF_DEVICE_CLASS, Holding, Placed, Ref
from exporter.sources.decode.owners import chosen_labels
from exporter.sources.decode.wire import Metadata, Name, Wire
from exporter.workloads.mig import parts_of_device

_FEW = msgspec.Meta(max_length=256)  # Kubernetes allows 32 requests and 32 devices.


class _Annotations(Wire, frozen=True):
    for_extended_resource: str | bool = msgspec.field(
        default="", name="resource.kubernetes.io/extended-resource-claim"
    )


class _Metadata(Metadata, frozen=True):
    labels: dict[str, Any] = {}
    annotations: _Annotations = _Annotations()


class _OfClass(Wire, frozen=True):
    name: Name = ""
    device_class_name: Name = ""


class _Request(_OfClass, frozen=True):
    """In v1beta1 the request names its class itself."""

    exactly: _OfClass | None = None
    first_available: Annotated[tuple[_OfClass, ...], _FEW] = ()


class _Requests(Wire, frozen=True):
    requests: Annotated[tuple[_Request, ...], _FEW] = ()


class _Spec(Wire, frozen=True):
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


class _Status(Wire, frozen=True):
    allocation: _Allocation = _Allocation()


class ResourceClaimObject(Wire, frozen=True):
    metadata: _Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()


def resource_claim(source: ResourceClaimObject, label_keys: Sequence[str]) -> Holding | None:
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
        [] if meta.annotations.for_extended_resource else [d for d in devices if d.driver.startswith("gpu.")]
    )
    return Holding(
        Ref(meta.namespace, "ResourceClaim", meta.name),
        tuple((f"{name}{OF_DEVICE_CLASS}", count * NANO) for name, count in sorted(counts.items())),
        chosen_labels(meta.labels, label_keys),
        sum(parts_of_device(gpu.device) for gpu in gpus),
    )


def placed_resource_claim(source: ResourceClaimObject, label_keys: Sequence[str]) -> Holding | Placed | None:
    """The claim's record and, if it holds GPUs, its Node's name, which is empty unless there is just one."""
    record = resource_claim(source, label_keys)
    return Placed(record, _node(source.status.allocation.node_selector)) if record and record.gpus else record


def _classes(spec: _Spec) -> dict[str, str]:
    classes = {}
    for request in spec.devices.requests:
        classes[request.name] = (request.exactly or request).device_class_name
        for choice in request.first_available:
            classes[f"{request.name}/{choice.name}"] = choice.device_class_name
    return classes


def _held(source: ResourceClaimObject) -> list[_Result]:
    """The devices that a claim holds. Admin access takes none, and several shares of one are still one."""
    results = source.status.allocation.devices.results
    return list({(r.driver, r.pool, r.device): r for r in results if not r.admin_access}.values())


def _node(selector: _NodeSelector) -> str:
    names = {
        name
        for term in selector.node_selector_terms
        for field in term.match_fields
        if (field.key, field.operator) == ("metadata.name", "In")
        for name in field.values
    }
    return names.pop() if len(names) == 1 else ""
