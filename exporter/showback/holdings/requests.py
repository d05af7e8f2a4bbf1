"""How much of each meter one pod, volume claim, Service or device claim holds."""

from collections.abc import Iterator
from typing import NamedTuple

from exporter.metering.meters import GPU, LOAD_BALANCER, MEMORY, STORAGE, VCPU, Meter
from exporter.model import workloads
from exporter.model.memory import small_cache
from exporter.model.quantity import NANO
from exporter.model.workloads import Amounts, Holding, PodResources
from exporter.workloads import mig
from exporter.workloads.requests import pod_footprint

_GIB = 2**30
# Far above any real request. Tenants write these figures, and sums must fit the ledger's integers.
_MAX_LEVEL = 2**36
_WHOLE_GPUS = frozenset(
    {"nvidia.com/gpu", "nvidia.com/gpu.shared", "amd.com/gpu", "gpu.intel.com/i915", "gpu.intel.com/xe"}
)
# The A30 has four compute slices. Other cards have seven.
_QUARTER_PROFILES = ("1g.6gb", "2g.12gb", "4g.24gb")


class Request(NamedTuple):
    meter: str
    level: int  # in the meter's `request_scale`
    storage_class: str = ""
    is_advertised_gpu: bool = False  # a Node may advertise more of these than it has cards


@small_cache
def pod_requests(resources: PodResources) -> tuple[Request, ...]:
    requests = pod_footprint(resources).requests
    whole = sum(amount for name, amount in requests.items() if name in _WHOLE_GPUS)
    found = (
        Request(VCPU.key, _level(VCPU, requests.get("cpu", 0))),
        Request(MEMORY.key, _level(MEMORY, requests.get("memory", 0), _GIB)),
        Request(GPU.key, _level(GPU, whole), is_advertised_gpu=True),
        *_mig_requests(tuple(requests.items())),
    )
    return tuple(each for each in found if each.level)


def holding_requests(holding: Holding) -> Iterator[Request]:
    for name, amount in holding.amounts:
        if name == workloads.STORAGE or name.endswith(workloads.OF_STORAGE_CLASS):
            storage_class = "" if name == workloads.STORAGE else name.removesuffix(workloads.OF_STORAGE_CLASS)
            yield Request(STORAGE.key, _level(STORAGE, amount, _GIB), storage_class)
        elif name == workloads.LOAD_BALANCERS:
            yield Request(LOAD_BALANCER.key, _level(LOAD_BALANCER, amount))
    if holding.gpus:
        yield Request(GPU.key, holding.gpus)


def _mig_requests(amounts: Amounts) -> Iterator[Request]:
    for profile, count in mig.profiles(amounts):
        slices_of_card = 4 if profile.startswith(_QUARTER_PROFILES) else 7
        yield Request(GPU.key, _level(GPU, mig.compute_slices([(profile, count)]), slices_of_card))


def _level(meter: Meter, nanos: int, in_one_unit: int = 1) -> int:
    """Rounded up, as Kubernetes rounds."""
    return min(-(-nanos * meter.request_scale // (NANO * in_one_unit)), _MAX_LEVEL)
