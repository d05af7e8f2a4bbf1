"""A span of a cluster's time with what is billed for it, and how sure that is."""

from collections.abc import Mapping
from typing import Literal

from exporter.metering.observations import Source
from exporter.metering.states import StateSpan

# "unverified" is status for want of the join, and "bridged" is an unknown span short enough to estimate.
# "absent" is time in which the cluster did not exist.
Basis = Literal[
    "recorded", "amended", "unverified", "imported", "downsampled", "bridged", "unknown", "absent"
]
Quality = Literal["observed", "estimated", "incomplete"]

QUALITY: Mapping[Basis, Quality] = {
    "recorded": "observed",
    "amended": "observed",
    "unverified": "estimated",
    "imported": "estimated",
    "downsampled": "estimated",
    "bridged": "estimated",
    "unknown": "incomplete",
}
BASIS_OF_SOURCE: Mapping[Source, Basis] = {
    "measured": "recorded",
    "pools_joined": "unverified",
    "status": "unverified",
    "imported": "imported",
    "downsampled": "downsampled",
}


class BilledSpan(StateSpan, frozen=True, gc=False):
    account: str
    basis: Basis
    source: Source | None = None  # None where nothing was recorded
    uid: str | None = None  # of the HostedCluster that was read
    of_format_1: bool = False
    amendments: tuple[int, ...] = ()  # the numbers of those that apply
    amended: bool = False  # whether one of them changed the quantity
    estimated_meters: tuple[str, ...] = ()  # those that are estimated, whatever the quality of the vCPUs

    @property
    def quality(self) -> Quality:
        return QUALITY[self.basis]

    @property
    def quality_for_people(self) -> str:
        return "amended" if self.amended and self.quality == "observed" else self.quality

    @property
    def has_view_of_nodes(self) -> bool:
        # Where status is the chosen measure, time without the guest is measured too.
        return self.source == "measured" and self.state.nodes_were_compared

    @property
    def vcpu_seconds(self) -> int:
        return self.state.vcpu_seconds(self.start, self.end)
