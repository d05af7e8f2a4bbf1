"""What a kubelet reports about its node."""

from collections.abc import Mapping
from typing import NamedTuple

from attrs import frozen


class SignalLevel(NamedTuple):
    """One eviction signal. Either figure can be unknown."""

    available: int | None
    capacity: int | None


class DiskUsage(NamedTuple):
    bytes: int | None
    inodes: int | None


@frozen
class PodUsage:
    namespace: str
    name: str
    rootfs: tuple[DiskUsage, ...]
    logs: tuple[DiskUsage, ...]
    volumes: Mapping[str, DiskUsage]


@frozen
class NodeStats:
    levels: Mapping[str, SignalLevel]  # by signal
    pods: tuple[PodUsage, ...]
