"""What a kubelet reports about its node."""

from collections.abc import Mapping
from typing import NamedTuple

from attrs import frozen


class Level(NamedTuple):
    """One eviction signal. Either figure can be unknown."""

    available: int | None
    capacity: int | None


class Usage(NamedTuple):
    bytes: int | None
    inodes: int | None


@frozen
class PodUsage:
    namespace: str
    name: str
    rootfs: tuple[Usage, ...]
    logs: tuple[Usage, ...]
    volumes: Mapping[str, Usage]


@frozen
class NodeStats:
    levels: Mapping[str, Level]  # by signal
    pods: tuple[PodUsage, ...]
