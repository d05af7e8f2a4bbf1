"""Keep memory small, without long pauses.

A full garbage collection of a 500-cluster fleet holds the event loop for some tenths of a second and finds next to
nothing, since records and connections are freed by reference counting. So it runs only when memory grows.
"""

import asyncio
import ctypes
import gc
import platform
import resource

_START_UP_SECONDS = 180
_GROWTH_THAT_NEEDS_A_LOOK = 1.2
_NEVER = 2**31 - 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


async def manage_memory() -> None:
    _map_large_buffers()
    gc.freeze()  # what was imported never becomes garbage
    youngest, middle, _ = gc.get_threshold()
    gc.set_threshold(youngest, middle, _NEVER)
    for _ in range(_START_UP_SECONDS):
        await _collect_young()
    accepted_peak = _peak_memory()
    while True:
        await _collect_young()
        if _peak_memory() > accepted_peak * _GROWTH_THAT_NEEDS_A_LOOK:
            gc.collect()
            accepted_peak = _peak_memory()


def _map_large_buffers() -> None:
    """Each TLS connection has a 256 KiB buffer, of which a watch touches a few.

    Once glibc has freed a larger block, it carves such buffers from used memory, where all of each is resident.
    That doubles the memory of a large fleet. A fixed threshold keeps them in fresh mappings.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 128 * 2**10)
        libc.mallopt(_M_TRIM_THRESHOLD, 4 * 2**20)  # which the first would pin at a wasteful 128 KiB


async def _collect_young() -> None:
    """Left alone, this runs only when objects grow in number, and then meets minutes' worth of replaced ones."""
    await asyncio.sleep(1)
    gc.collect(1)


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
