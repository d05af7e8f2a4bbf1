"""A span of a cluster's time with what is billed for it, and how sure that is."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat, zip_longest
from operator import mul, sub
from typing import Literal

from attrs import frozen

from exporter.metering.meters import traits_of
from exporter.metering.observations import Source
from exporter.metering.states import ControlPlane, Item, Setting, StateSpan
from exporter.model.machines import MachineClass
from exporter.model.spans import HOUR

DEFAULT_MAX_GAP = 6 * HOUR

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
    amendments: tuple[int, ...] = ()  # the numbers of the amendments that apply
    amended: bool = False  # whether one of them changed the quantity
    estimated_meters: tuple[str, ...] = ()  # meter keys, whatever the quality of the vCPUs
    deleting: bool = False  # the cluster is being deleted, so its control plane is not billed
    contested: bool = False  # two unpaused HostedClusters held the ID
    overrides: tuple[int, ...] = ()  # the amendments that change this although it was recorded after them
    # In a sum of a day: each item's part in each hour, or None for an item whose count did not change.
    hourly: Sequence[Sequence[int] | None] = ()

    @property
    def quality(self) -> Quality:
        return QUALITY[self.basis]

    @property
    def quality_for_people(self) -> str:
        return "amended" if self.amended and self.quality == "observed" else self.quality

    @property
    def has_view_of_nodes(self) -> bool:
        # Where status is the chosen measure, time without the guest is measured too.
        return self.source == "measured" and traits_of(self.state).nodes_were_compared

    @property
    def vcpu_seconds(self) -> int:
        return self.state.vcpu_seconds(self.start, self.end)

    def hour_edges(self) -> list[int]:
        return [self.start, *range(self.start - self.start % HOUR + HOUR, self.end, HOUR), self.end]

    def amounts_by_hour(self, weight_of: Callable[[Item], int]) -> Iterator[tuple[Item, Iterable[int]]]:
        """Each item's seconds in each hour of `hour_edges`, times its weight. The control plane is an item too."""
        edges, over = self.hour_edges(), self.state.seconds
        lengths = differences(edges)
        for (item, count), stored in zip_longest(self.state.counts, self.hourly):
            if not (weight := weight_of(item)):
                continue
            if stored or count % over:
                column = stored or differences([count * edge // over for edge in edges])
                yield item, map(mul, column, repeat(weight))
            else:
                yield item, map(mul, lengths, repeat(weight * count // over))
        if not self.deleting and (weight := weight_of(item := control_plane(self.state.setting))):
            yield item, map(mul, lengths, repeat(weight))


def differences(numbers: Sequence[int]) -> list[int]:
    return list(map(sub, numbers[1:], numbers))


@frozen
class Window:
    """Some time within one month, and the longest unknown span that is estimated in it."""

    start: int
    end: int
    max_gap: int = DEFAULT_MAX_GAP

    @property
    def reach(self) -> tuple[int, int]:
        """The window, widened enough to tell whether an unknown span that crosses an edge is within `max_gap`."""
        return self.start - self.max_gap - 1, self.end + self.max_gap + 1


@functools.lru_cache(64)
def control_plane(setting: Setting) -> ControlPlane:
    return ControlPlane(MachineClass(platform=setting.platform, region=setting.region))
