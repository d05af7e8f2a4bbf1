"""How many GPU cards a machine has, in thousandths, and how it shares them. Slices are never cards."""

import re
from collections.abc import Iterable, Mapping

from exporter.model.clusters import NOT_SHARED, GpuSharing
from exporter.model.machines import MILLI
from exporter.sources.decode.wire import Count, Name, Wire, label_text, milli_gpus
from exporter.workloads import mig
from exporter.workloads.gpu_shares import WHOLE_GPUS

# An administrator may call a host device anything, so only these names tell. They are matched in lower case,
# with _ between words.
_MAX_DEVICE_NAME = 317  # Kubernetes' limit for a resource's name
_SEPARATORS = re.compile(r"[^a-z0-9]+")
# NVIDIA ends a vGPU's name with its memory and series, as in A10-12Q, and a MIG profile's like 1g.5gb.
_SLICE = re.compile(r"grid|vgpu|mdev|shared|_(?:mig|vf)(?:_|$)|_[0-9]+[abcq](?:me)?$|_[0-9]g_?[0-9]+gb")
# These come with a card, and are named after its chip.
_BESIDE_A_CARD = re.compile(r"_(?:audio|nvswitch|usb)(?:_|$)")
# NVIDIA's plugin takes a card's name from the PCI database, where it starts with the chip, as in GA102GL_A10.
_CARD = re.compile(
    r"nvidia_(?:com_)?(?:(?:g[kmpvahb]|tu|ad)[0-9]{3}[a-z]{0,3}(?:_.*)?|pgpu"
    r"|(?:tesla_)?(?:[abhlptv][0-9]{1,3}[gs]?|rtx_?a?[0-9]{4})(?:_(?:pcie|sxm[0-9]?|nvl|[0-9]+gb))*)"
)
_MAY_BE_A_GPU = re.compile(r"gpu|radeon|instinct")
_NO_GPU = re.compile(
    r"(?:^|_)(?:qat|nics?|ethernet|sriov_?net(?:device)?|mellanox|mlx[0-9]?|connectx[0-9]?|bluefield[0-9]?"
    r"|infiniband|rdma|[ex]x?v?[78]10|nvme|ssd|usb|fpga|tpm)(?:_|$)"
)

# Far above any machine. Tenants write these figures, and sums must fit the ledger's integers.
_MAX_CARDS = 10_000
_MAX_RESOURCES = 1024
_MAX_PROFILES = 32
_VENDORS = ("nvidia.com/", "amd.com/", "gpu.intel.com/")
_NVIDIA_GPU = "nvidia.com/gpu"
_INTEL_GPUS = ("gpu.intel.com/i915", "gpu.intel.com/xe")
# NVIDIA's operator, and Node Feature Discovery before it, set these before any driver runs.
_NVIDIA_PRESENT = (
    "nvidia.com/gpu.present",
    "feature.node.kubernetes.io/pci-10de.present",
    "feature.node.kubernetes.io/pci-0300_10de.present",
    "feature.node.kubernetes.io/pci-0302_10de.present",
)
_NVIDIA_DESCRIBED = ("nvidia.com/gpu.count", "nvidia.com/gpu.product", "nvidia.com/gpu.workload.config")
_VGPU_PRODUCT = re.compile(r"-[0-9]+[ABCQ](?:-SHARED)?$")
_MIG_PRODUCT = re.compile(r"-MIG-([1-7][cg]\..+)")
_AMD_PARTITION_LABELS = ("amd.com/gpu.compute-memory-partition", "amd.com/compute-memory-partition")
_AMD_PARTITION = re.compile(r"amd\.com/[a-z]px_nps[0-9]")
_AMD_WHOLE = ("amd.com/gpu", "amd.com/spx_nps1")

_Fields = Mapping[str, object]  # a Node's labels or its capacity, as its tenant wrote them
_Offered = Mapping[str, int]  # thousandths of each resource


class Device(Wire, frozen=True):
    device_name: Name = ""
    count: Count = 1


def cards_among(devices: Iterable[Device]) -> int | None:
    """The cards among a VM's host devices in thousandths, or None if unknown."""
    total = 0
    for device in devices:
        if (cards := _cards_of_device(device.device_name)) is None:
            return None
        total += cards * device.count * MILLI
    return total


def _cards_of_device(name: str) -> int | None:
    words = _words(name)
    if _SLICE.search(words) or len(name) > _MAX_DEVICE_NAME:
        return None
    if _CARD.fullmatch(words):
        return 0 if _BESIDE_A_CARD.search(words) else 1
    return 0 if _NO_GPU.search(words) and not _MAY_BE_A_GPU.search(words) else None


def _words(name: str) -> str:
    return _SEPARATORS.sub("_", name[:_MAX_DEVICE_NAME].lower())


def cards_of_node(labels: _Fields, capacity: _Fields) -> int | None:
    """A Node's cards in thousandths, or None if unknown. Advertised GPUs count unless labels say they are divided."""
    if len(capacity) > _MAX_RESOURCES:
        return None
    offered = {}
    for name, quantity in capacity.items():
        if name.startswith(_VENDORS) and _is_of_a_gpu(name):
            if (milli := milli_gpus(quantity)) is None:
                return None
            offered[name] = milli
    nvidia, amd = _nvidia(labels, offered), _amd(labels, offered)
    if nvidia is None or amd is None:
        return None
    cards = nvidia + amd + _intel(labels, offered)
    if not cards:
        # The kubelet keeps a resource at 0 while its plugin is away, and the cards are still there.
        return None if offered else cards
    return cards if cards <= _MAX_CARDS * MILLI else None


def _is_of_a_gpu(resource: str) -> bool:
    """Whether a resource is a GPU or a slice of one. These vendors also name network cards and much else."""
    if resource.startswith("nvidia.com/"):
        is_slice = _SLICE.search(_words(resource)) and not _NO_GPU.search(_words(resource))
        return bool(resource == _NVIDIA_GPU or is_slice or _cards_of_device(resource))
    return resource in _AMD_WHOLE or resource in _INTEL_GPUS or bool(_AMD_PARTITION.fullmatch(resource))


def _nvidia(labels: _Fields, offered: _Offered) -> int | None:
    own = {name: milli for name, milli in offered.items() if milli and name.startswith("nvidia.com/")}
    for_vms = sum(own.pop(name) for name in list(own) if _cards_of_device(name))
    is_present = any(_is_true(labels, key) for key in _NVIDIA_PRESENT)
    if not (own or for_vms or is_present or any(key in labels for key in _NVIDIA_DESCRIBED)):
        return 0
    cards = _with_nvidias_driver(labels, own)
    if own or not for_vms:
        return None if cards is None else cards + for_vms
    # The count may be of the same cards, from before they were given to VMs, or of others whose plugin is away.
    is_all = label_text(labels.get("nvidia.com/gpu.workload.config")) == "vm-passthrough"
    return for_vms if is_all or cards in (None, for_vms) else None


def _with_nvidias_driver(labels: _Fields, offered: _Offered) -> int | None:
    """The cards that NVIDIA's driver runs, in thousandths, or None if unknown.

    `gpu.count` counts cards however they are shared, also under the MIG strategies `none` and `mixed`. Under
    `single` it counts MIG instances, and nothing says how many of those each card has.
    """
    product = label_text(labels.get("nvidia.com/gpu.product"))
    is_mig = "-MIG-" in product or "nvidia.com/gpu.slices.gi" in labels
    if is_mig or _is_true(labels, "nvidia.com/vgpu.present") or _VGPU_PRODUCT.search(product):
        return None
    replicas = _whole(labels.get("nvidia.com/gpu.replicas"))
    if "nvidia.com/gpu.count" not in labels:
        is_plain = (
            offered.keys() == {_NVIDIA_GPU} and not product.endswith("-SHARED") and replicas in (None, 1)
        )
        return offered[_NVIDIA_GPU] if is_plain else None
    count = _whole(labels["nvidia.com/gpu.count"])
    advertised = offered.get(_NVIDIA_GPU, 0) + offered.get(f"{_NVIDIA_GPU}.shared", 0)
    # With cards of several models, the label counts only one of them.
    if not count or (replicas and advertised > count * replicas * MILLI):
        return None
    return count * MILLI


def _amd(labels: _Fields, offered: _Offered) -> int | None:
    """AMD's cards, or None if they are divided: in any mode but SPX, each partition is advertised as a GPU."""
    own = {name: milli for name, milli in offered.items() if milli and name.startswith("amd.com/")}
    modes = [label_text(labels[key]) for key in _AMD_PARTITION_LABELS if key in labels]
    is_divided = own.keys() - _AMD_WHOLE or not all(mode.startswith("spx") for mode in modes)
    return None if is_divided else sum(own.values())


def _intel(labels: _Fields, offered: _Offered) -> int:
    """Intel's cards, by the label that lists them as in 0.1.2, since the plugin can advertise each many times."""
    if numbers := label_text(labels.get("gpu.intel.com/gpu-numbers")):
        return len(numbers.split(".")) * MILLI
    return sum(offered.get(name, 0) for name in _INTEL_GPUS)


def sharing_of_node(labels: _Fields, capacity: _Fields) -> GpuSharing:
    """How a Node divides its cards. GPU feature discovery labels the replicas under a resource's unshared name."""
    product = label_text(labels.get("nvidia.com/gpu.product"))
    advertised = sum(milli_gpus(capacity[name]) or 0 for name in WHOLE_GPUS if name in capacity)
    if not (product or advertised or "nvidia.com/gpu.count" in labels):
        return NOT_SHARED
    keys = [key for key in labels if key.endswith(".replicas") and len(key) <= _MAX_DEVICE_NAME]
    shared = {
        key.removesuffix(".replicas"): count
        for key in keys[:_MAX_PROFILES]
        if (count := _whole(labels[key]) or 0) > 1
    }
    replicas = dict(mig.profiles(tuple(shared.items())))
    if _NVIDIA_GPU in shared:
        replicas[""] = shared[_NVIDIA_GPU]
    profile = match[1] if (match := _MIG_PRODUCT.search(product)) else ""
    return GpuSharing(advertised, product, profile, tuple(sorted(replicas.items())))


def _is_true(labels: _Fields, key: str) -> bool:
    return labels.get(key) in ("true", True)  # YAML reads a bare true as a boolean


def _whole(label: object) -> int | None:
    milli = milli_gpus(label)
    return None if milli is None or milli % MILLI else milli // MILLI
