"""What a writer hands to the ledger. Times are whole seconds since the epoch."""

from typing import Literal

from msgspec import Struct

from exporter.metering.states import State

# Where a reading comes from, the most trusted first:
# - "measured" is the join, or status where status is the chosen measure;
# - "pools_joined" has the pools by the join and Karpenter by status, because NodeClaims are unknown;
# - "status" is all by status, because the guest is not current;
# - the last two are samples from Prometheus.
Source = Literal["measured", "pools_joined", "status", "imported", "downsampled"]
SOURCES: tuple[Source, ...] = ("measured", "pools_joined", "status", "imported", "downsampled")

IMPORTED_UID = ""  # all that is imported for one cluster ID counts as one object
DUMP_MANAGEMENT_ID = "dump"
MAX_VCPUS = 2**31 - 1  # far above any real cluster


class ClusterObject(Struct, frozen=True, gc=False):
    """One HostedCluster. Several can hold one cluster ID, one after another or during a move."""

    id: str
    uid: str
    namespace: str
    name: str
    created_at: int | None = None  # a hand-written dump may lack it
    deleting_at: int | None = None


class Reading(Struct, frozen=True, gc=False):
    """One HostedCluster at one moment."""

    cluster: ClusterObject
    state: State
    source: Source
    known: bool  # whether the bill has all its parts
    paused: bool = False


class Observation(Struct, frozen=True, gc=False):
    reading: Reading
    start: int
    end: int
    departed: bool = False  # the object was seen to go at `end`
    to_average: bool = False  # the cluster changes so often that this is stored together with its neighbours
