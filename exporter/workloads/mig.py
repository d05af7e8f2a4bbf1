"""Multi-Instance GPU slices, under the names that NVIDIA and InstaSlice give them."""

import re
from collections.abc import Iterable, Iterator

from exporter.model.workloads import Amounts, PodResources
from exporter.workloads.requests import container_requests, sum_containers

CARD = 7000  # parts of a GPU, so that a seventh, a quarter and a thousandth are all whole

_NVIDIA = "nvidia.com/mig-"
_REWRITTEN = ("instaslice.redhat.com/mig-", "mig.das.com/")
_PREFIXES = (_NVIDIA, *_REWRITTEN)
_PROFILE = re.compile(r"([0-9]{1,3})[cg]\..+")
_MEDIA_EXTENSION = re.compile(r"(?:\.|-plus-)me\b")
# NVIDIA's DRA driver names a device gpu-0-mig-3g20gb-9-4. Earlier releases gave profile ID, start and size.
_DEVICE_BY_PROFILE = re.compile(r"-mig-([1-7][cg])([a-z0-9]{0,20})")
_DEVICE_BY_ID = re.compile(r"-mig-([0-9]{1,3})-[0-9]+-([1-8])$")
# The size counts slices of memory, of which these profiles have more than of compute.
_SLICES_BY_ID = {"0": 7, "9": 3, "15": 1}


def reserved_instances(pod: PodResources) -> dict[str, int]:
    """Billionths by profile. Names are unified first, as an init container may spell its slice differently."""
    return sum_containers(
        (container.role, tuple(profiles(container_requests(container, pod)))) for container in pod.containers
    ).reserved


def compute_slices(instances: Iterable[tuple[str, int]]) -> int:
    return sum(int(match[1]) * count for profile, count in instances if (match := _PROFILE.match(profile)))


def unmapped_containers(pod: PodResources) -> int:
    """Containers that InstaSlice's webhook skipped while it rewrote another in the same pod."""
    asked = [[name for name, amount in container.requests if amount] for container in pod.containers]
    rewritten = [any(name.startswith(_REWRITTEN) for name in names) for names in asked]
    return sum(
        sum(rewritten) > itself and any(name.startswith(_NVIDIA) for name in names)
        for names, itself in zip(asked, rewritten, strict=True)
    )


def profile_of_device(name: str) -> str:
    """The MIG profile that a DRA device's name tells, the smallest if in doubt, or empty for a whole card."""
    if match := _DEVICE_BY_PROFILE.search(name):
        return f"{match[1]}.{match[2] or '?'}"
    if match := _DEVICE_BY_ID.search(name):
        return f"{min(int(match[2]), _SLICES_BY_ID.get(match[1], 7))}g.?"
    return "1g.?" if "-mig-" in name else ""


def is_mig(resource: str) -> bool:
    return resource.startswith(_PREFIXES)


def profiles(amounts: Amounts) -> Iterator[tuple[str, int]]:
    for name, amount in amounts:
        for prefix in _PREFIXES:
            if name.startswith(prefix) and _PROFILE.fullmatch(profile := name.removeprefix(prefix)):
                yield _MEDIA_EXTENSION.sub("+me", profile), amount
