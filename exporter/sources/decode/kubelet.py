"""A kubelet's `stats/summary` (k8s.io/kubelet, stats/v1alpha1) and `configz`."""

from typing import Annotated, TypeVar

import msgspec

from exporter.pressure import DiskUsage, NodeStats, PodUsage, SignalLevel, Threshold, parse_thresholds
from exporter.sources.decode.wire import Name, Wire, has_more_values

Reply = TypeVar("Reply")

_Figure = Annotated[int, msgspec.Meta(ge=0)] | None
_Settings = Annotated[dict[Name, Name], msgspec.Meta(max_length=256)] | None
# Enough for thousands of pods.
_MAX_VALUES = 500_000
_MAX_PODS = 10_000


class _Figures(Wire, frozen=True):
    def __post_init__(self) -> None:
        # A kubelet counts in 64 bits. Prometheus rejects a whole scrape for one number that no float can hold.
        for value in msgspec.structs.astuple(self):
            if isinstance(value, int) and value >= 2**64:
                raise ValueError("a figure does not fit in 64 bits")


class _Filesystem(_Figures, frozen=True):
    name: str = ""  # of a volume
    available_bytes: _Figure = None
    capacity_bytes: _Figure = None
    used_bytes: _Figure = None
    inodes_free: _Figure = None
    inodes: _Figure = None
    inodes_used: _Figure = None


class _Memory(_Figures, frozen=True):
    available_bytes: _Figure = None
    working_set_bytes: _Figure = None


class _Rlimit(_Figures, frozen=True):
    maxpid: _Figure = None
    curproc: _Figure = None


class _Runtime(Wire, frozen=True):
    image_fs: _Filesystem | None = None
    container_fs: _Filesystem | None = None


class _Node(Wire, frozen=True):
    memory: _Memory | None = None
    fs: _Filesystem | None = None
    runtime: _Runtime | None = None
    rlimit: _Rlimit | None = None


class _Container(Wire, frozen=True):
    rootfs: _Filesystem | None = None
    logs: _Filesystem | None = None


class _PodReference(Wire, frozen=True):
    namespace: str
    name: str


class _Pod(Wire, frozen=True):
    pod_ref: _PodReference
    containers: tuple[_Container, ...] | None = None
    volume: tuple[_Filesystem, ...] | None = None


class _Summary(Wire, frozen=True):
    node: _Node
    pods: Annotated[tuple[_Pod, ...], msgspec.Meta(max_length=_MAX_PODS)] | None = None


class _KubeletConfig(Wire, frozen=True):
    eviction_hard: _Settings = None
    eviction_soft: _Settings = None
    eviction_soft_grace_period: _Settings = None
    eviction_minimum_reclaim: _Settings = None


class _Configz(Wire, frozen=True):
    kubeletconfig: _KubeletConfig


def node_stats(body: bytes | bytearray) -> NodeStats:
    """Raises ValueError or msgspec.DecodeError."""
    summary = _decode(body, _Summary)
    return NodeStats(_levels(summary.node), tuple(map(_pod_usage, summary.pods or ())))


def kubelet_thresholds(body: bytes | bytearray) -> tuple[Threshold, ...]:
    """Raises ValueError or msgspec.DecodeError."""
    config = _decode(body, _Configz).kubeletconfig
    return parse_thresholds(
        config.eviction_hard or {},
        config.eviction_soft or {},
        config.eviction_soft_grace_period or {},
        config.eviction_minimum_reclaim or {},
    )


def _decode(body: bytes | bytearray, shape: type[Reply]) -> Reply:
    if has_more_values(body, _MAX_VALUES):
        raise ValueError(f"the reply has more than {_MAX_VALUES} values")
    return msgspec.json.decode(body, type=shape)


def _levels(node: _Node) -> dict[str, SignalLevel]:
    levels = {}
    if node.memory and (available := node.memory.available_bytes) is not None:
        used = node.memory.working_set_bytes
        levels["memory.available"] = SignalLevel(available, None if used is None else available + used)
    if node.rlimit and (most := node.rlimit.maxpid) is not None:
        running = node.rlimit.curproc
        levels["pid.available"] = SignalLevel(None if running is None else most - running, most)
    runtime = node.runtime or _Runtime()
    for name, fs in (
        ("nodefs", node.fs),
        ("imagefs", runtime.image_fs),
        ("containerfs", runtime.container_fs),
    ):
        if fs:
            levels[f"{name}.available"] = SignalLevel(fs.available_bytes, fs.capacity_bytes)
            if fs.inodes != 0:  # Filesystems such as btrfs have no fixed number, and report 0 free of 0.
                levels[f"{name}.inodesFree"] = SignalLevel(fs.inodes_free, fs.inodes)
    return {signal: level for signal, level in levels.items() if level != (None, None)}


def _pod_usage(pod: _Pod) -> PodUsage:
    containers = pod.containers or ()
    return PodUsage(
        namespace=pod.pod_ref.namespace,
        name=pod.pod_ref.name,
        rootfs=tuple(_usage(container.rootfs) for container in containers if container.rootfs),
        logs=tuple(_usage(container.logs) for container in containers if container.logs),
        volumes={volume.name: _usage(volume) for volume in pod.volume or ()},
    )


def _usage(fs: _Filesystem) -> DiskUsage:
    # Not inodes - inodesFree: those two describe the whole filesystem.
    return DiskUsage(fs.used_bytes, fs.inodes_used)
