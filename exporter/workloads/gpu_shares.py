"""How much of a card a workload holds with each GPU that it asks for."""

import re
from fractions import Fraction

from exporter.model.clusters import GpuSharing
from exporter.workloads.mig import compute_slices

WHOLE_GPUS = frozenset(
    {"nvidia.com/gpu", "nvidia.com/gpu.shared", "amd.com/gpu", "gpu.intel.com/i915", "gpu.intel.com/xe"}
)
# The cards that do not have seven compute slices, by their model or an instance type that has them.
_SLICES_BY_MODEL = (
    (re.compile(r"\bA30X?\b|RTX-?PRO-?6000|\bg7e\.|\bg4-standard-", re.IGNORECASE), 4),
    (re.compile(r"RTX-?PRO-?(?:4500|5000)", re.IGNORECASE), 2),
)
# Profiles that no card with seven slices has. An H100 NVL has 1g.24gb too, so that one does not tell.
_OF_FOUR_SLICES = re.compile(r"(?:1g\.6|2g\.12|4g\.24|2g\.48|4g\.96)gb|gfx")


def share_of_card(profile: str, sharing: GpuSharing, instance_type: str, milli_cards: int | None) -> Fraction:
    """The part of a card in one GPU of a device plugin. `profile` is empty unless a MIG instance is asked for."""
    share = share_of_device(profile or sharing.profile, sharing, instance_type)
    share /= dict(sharing.replicas).get(profile, 1)
    if profile or not (milli_cards and sharing.milli_advertised):
        return share
    # This holds without any label, and for a machine that has only a part of a card.
    return min(share, Fraction(milli_cards, sharing.milli_advertised))


def share_of_device(profile: str, sharing: GpuSharing, instance_type: str) -> Fraction:
    """The part of a card in a MIG instance that is not shared further. Without a profile it is the whole card."""
    if not profile:
        return Fraction(1)
    by_model = (
        slices for model, slices in _SLICES_BY_MODEL if model.search(f"{sharing.product} {instance_type}")
    )
    slices = next(by_model, 4 if _OF_FOUR_SLICES.search(profile) else 7)
    return Fraction(min(compute_slices([(profile, 1)]), slices), slices)
