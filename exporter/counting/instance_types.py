"""The size that the name of an Azure or GCP instance type states."""

import re
from collections.abc import Callable, Mapping

from exporter.model.machines import MILLI, Size

# Tenants write these names too. Kubernetes allows 63 characters in a label, and no machine has so many vCPUs.
_MAX_LENGTH = 63
_MAX_VCPUS = 4096
_GIB = 1024


def size_by_name(platform: str, name: str) -> Size | None:
    """The size that a type's name states, or None if in doubt. The cloud need not offer the type."""
    read = _READERS.get(platform)
    size = read(name) if read and len(name) <= _MAX_LENGTH and name.isascii() else None
    return size if size and size.vcpus <= _MAX_VCPUS else None


def _cards(milli_by_vcpus: Mapping[int, int], vcpus: int, memory_mib: int | None = None) -> Size:
    return Size(vcpus, memory_mib, milli_by_vcpus.get(vcpus))


# In Standard_E8-4ds_v5, 4 of the 8 vCPUs are active. The rest may name a GPU or a memory tier, and a version.
_AZURE = re.compile(
    r"standard_(?P<family>[a-z]{1,3})(?P<number>0|[1-9][0-9]{0,3})(?:-(?P<active>[1-9][0-9]{0,3}))?"
    r"(?P<features>[a-z]*)(?P<rest>(?:_[a-z0-9]+)*?)(?:_v(?P<version>[1-9][0-9]?))?(?:_promo)?"
)
_D_SERIES = {1: 1, 2: 2, 3: 4, 4: 8, 5: 16, 11: 2, 12: 4, 13: 8, 14: 16, 15: 20}
_G_SERIES = {1: 2, 2: 4, 3: 8, 4: 16, 5: 32}
# The old series, by family and version, whose number is a rank.
_AZURE_VCPUS_BY_RANK = {
    ("a", 1): {0: 1, 1: 1, 2: 2, 3: 4, 4: 8, 5: 2, 6: 4, 7: 8, 8: 8, 9: 16, 10: 8, 11: 16},
    **{(family, version): _D_SERIES for family in ("d", "ds") for version in (1, 2)},
    **{(family, 1): _G_SERIES for family in ("g", "gs")},
}
_AZURE_WITHOUT_GPUS = {"a", "b", "d", "dc", "e", "ec", "f", "fx", "h", "hb", "hc", "hx", "l", "m", "np", "pb"}
_AZURE_WITH_GPUS = {"nc", "ncc", "nd", "ng", "nv"}
# Thousandths of a card by vCPUs, for each family, accelerator and version.
_AZURE_GPUS: dict[tuple[str, str, int], Mapping[int, int]] = {
    ("nc", "", 3): {6: 1000, 12: 2000, 24: 4000},
    ("nc", "_t4", 3): {4: 1000, 8: 1000, 16: 1000, 64: 4000},
    ("nc", "_a100", 4): {24: 1000, 48: 2000, 96: 4000},
    ("nc", "_h100", 5): {40: 1000, 80: 2000},
    ("nc", "_xl_rtxpro6000bse", 6): {24: 250, 36: 250, 72: 500, 144: 1000, 288: 2000},
    ("ncc", "_h100", 5): {40: 1000},
    ("nd", "", 2): {40: 8000},
    ("nd", "", 4): {96: 8000},
    ("nd", "_a100", 4): {96: 8000},
    ("nd", "_h100", 5): {96: 8000},
    ("nd", "_h200", 5): {96: 8000},
    ("nd", "_mi300x", 5): {96: 8000},
    ("nd", "_ndr_gb200", 6): {128: 4000},
    ("nd", "_gb300", 6): {128: 4000},
    ("ng", "_v620", 1): {8: 250, 16: 500, 32: 1000},
    ("nv", "", 3): {12: 1000, 24: 2000, 48: 4000},
    ("nv", "", 4): {4: 125, 8: 250, 16: 500, 32: 1000},
    ("nv", "_a10", 5): {6: 167, 12: 333, 18: 500, 36: 1000, 72: 2000},
    ("nv", "_v710", 5): {4: 167, 8: 333, 12: 500, 24: 1000, 28: 1000},
}


def _azure(name: str) -> Size | None:
    match = _AZURE.fullmatch(name.lower())
    if match is None:
        return None
    family, number, version = match["family"], int(match["number"]), int(match["version"] or 1)
    ranks = _AZURE_VCPUS_BY_RANK.get((family, version))
    whole = ranks.get(number) if ranks else number
    vcpus = int(match["active"] or whole or 0)
    if not whole or vcpus > whole:
        return None
    if ranks:  # Such a name with more to it, like Standard_D4s, is a newer one that lacks its version.
        return None if match["rest"] or match["features"] not in ("", "i") else Size(vcpus, None, 0)
    if family in _AZURE_WITH_GPUS:
        return _cards(_AZURE_GPUS.get((family, match["rest"], version), {}), vcpus)
    if family not in _AZURE_WITHOUT_GPUS:
        return None
    return Size(vcpus, _azure_memory(family, whole, match["features"], version), 0)


def _azure_memory(family: str, whole: int, features: str, version: int) -> int | None:
    """The memory in MiB, for the D and E types that have a fixed ratio to their vCPUs."""
    if family == "d" and 3 <= version <= 5 and whole <= 96:
        return whole * (2 if "l" in features else 4) * _GIB
    if family == "e" and 3 <= version <= 5 and whole <= 20:
        return whole * 8 * _GIB
    return None


_COUNT = r"[1-9][0-9]{0,3}"
_GCP_PREDEFINED = re.compile(
    rf"(?P<series>[a-z][0-9][a-z]?)-(?P<shape>standard|highcpu|(?:high|mega|ultra|hyper)mem)-(?P<vcpus>{_COUNT})"
    r"(?:-(?:standard|high)?lssd)?(?:-metal)?"
)
_GCP_BY_TERABYTES = re.compile(rf"x4-(?P<vcpus>{_COUNT})-(?P<tib>[1-9][0-9]?)t-metal")
# Without a series it is N1.
_GCP_CUSTOM = re.compile(
    rf"(?:(?P<series>[a-z][0-9][a-z]?)-)?custom-(?P<vcpus>{_COUNT})-(?P<mib>[1-9][0-9]{{2,6}})(?:-ext)?"
)
# The name of an A type states its cards. The values are vCPUs, GiB and cards.
_GCP_ACCELERATED = {
    **{f"a2-highgpu-{cards}g": (12 * cards, 85 * cards, cards) for cards in (1, 2, 4, 8)},
    **{f"a2-ultragpu-{cards}g": (12 * cards, 170 * cards, cards) for cards in (1, 2, 4, 8)},
    **{f"a3-highgpu-{cards}g": (26 * cards, 234 * cards, cards) for cards in (1, 2, 4, 8)},
    "a2-megagpu-16g": (96, 1360, 16),
    "a3-edgegpu-8g": (208, 1872, 8),
    "a3-megagpu-8g": (208, 1872, 8),
    "a3-ultragpu-8g": (224, 2952, 8),
    "a4-highgpu-8g": (224, 3968, 8),
    "a4x-highgpu-4g": (140, 884, 4),
    "a4x-maxgpu-4g-metal": (144, 960, 4),
}
_GCP_NAMED = {
    **{
        name: Size(vcpus, gib * _GIB, cards * MILLI) for name, (vcpus, gib, cards) in _GCP_ACCELERATED.items()
    },
    # Shared cores count as the vCPUs that the machine sees, as a burstable type's do on AWS.
    "e2-micro": Size(2, 1 * _GIB, 0),
    "e2-small": Size(2, 2 * _GIB, 0),
    "e2-medium": Size(2, 4 * _GIB, 0),
    "f1-micro": Size(1, None, 0),
    "g1-small": Size(1, None, 0),
}
_GCP_GPUS = {
    "g2": {4: 1000, 8: 1000, 12: 1000, 16: 1000, 24: 2000, 32: 1000, 48: 4000, 96: 8000},
    "g4": {6: 125, 12: 250, 24: 500, 48: 1000, 96: 2000, 192: 4000, 384: 8000},
}
_GCP_WITHOUT_GPUS = re.compile(r"(?!n1)[cehmntxz].*")  # Cards can be attached to any N1.
# In other series the ratio changes with the size, or is not whole.
_GCP_GIB_PER_VCPU = {
    **{(series, "standard"): 4 for series in ("c2", "c2d", "c3", "c3d", "c4a", "e2", "g2", "t2a", "t2d")},
    **{(series, "standard"): 4 for series in ("n2", "n2d", "n4", "n4a", "n4d")},
    **{(series, "highmem"): 8 for series in ("c2d", "c3", "c3d", "c4a", "e2", "n2d", "n4", "n4a", "n4d")},
    **{(series, "highcpu"): 2 for series in ("c2d", "c4a", "n4", "n4a", "n4d")},
    **{(series, "highcpu"): 1 for series in ("e2", "n2", "n2d")},
}


def _gcp(name: str) -> Size | None:
    if match := _GCP_PREDEFINED.fullmatch(name):
        vcpus, ratio = int(match["vcpus"]), _GCP_GIB_PER_VCPU.get((match["series"], match["shape"]))
        return _in_series(match["series"], vcpus, ratio and ratio * vcpus * _GIB)
    if match := _GCP_CUSTOM.fullmatch(name):
        return _in_series(match["series"] or "n1", int(match["vcpus"]), int(match["mib"]))
    if match := _GCP_BY_TERABYTES.fullmatch(name):
        return Size(int(match["vcpus"]), int(match["tib"]) * 1024 * _GIB, 0)
    return _GCP_NAMED.get(name.removesuffix("-nolssd"))


def _in_series(series: str, vcpus: int, memory_mib: int | None) -> Size:
    if _GCP_WITHOUT_GPUS.fullmatch(series):
        return Size(vcpus, memory_mib, 0)
    return _cards(_GCP_GPUS.get(series, {}), vcpus, memory_mib)


_READERS: dict[str, Callable[[str], Size | None]] = {"Azure": _azure, "GCP": _gcp}
