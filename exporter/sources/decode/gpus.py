"""How many GPU cards a machine has, in thousandths. Slices are never cards, and None is unknown."""

import re
from collections.abc import Iterable

from exporter.model.machines import MILLI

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


def passed_through(device_names: Iterable[str]) -> int | None:
    """The cards among a VM's host devices, of which each has one name."""
    total = 0
    for name in device_names:
        cards = _cards_of_device(name) if len(name) <= _MAX_DEVICE_NAME else None
        if cards is None:
            return None
        total += cards
    return total * MILLI


def _cards_of_device(name: str) -> int | None:
    words = _SEPARATORS.sub("_", name.lower())
    if _SLICE.search(words):
        return None
    if _CARD.fullmatch(words):
        return 0 if _BESIDE_A_CARD.search(words) else 1
    return 0 if _NO_GPU.search(words) and not _MAY_BE_A_GPU.search(words) else None
