"""Which hosted clusters a process is responsible for."""

import functools
import hashlib
import re

from attrs import frozen

MAX_SHARDS = 1024
_IDS_REMEMBERED = 50_000  # A fleet that is larger than this would miss the cache every time.


@frozen
class Shard:
    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """Read `I/N`, where I counts from 0 and may be a StatefulSet pod's name: `exporter-2/3`."""
        match = re.fullmatch(r"(?:[a-z0-9][a-z0-9.-]*-)?([0-9]{1,9})/([0-9]{1,9})", text.strip())
        if not match:
            raise ValueError(f"{text!r} is not a shard; write I/N like 0/3, or POD-NAME/N like exporter-0/3")
        index, count = int(match[1]), int(match[2])
        if not index < count <= MAX_SHARDS:
            raise ValueError(
                f"shard {text!r} does not exist: I counts from 0 to N-1, and N is at most {MAX_SHARDS}"
            )
        return cls(index, count)

    def owns(self, cluster_id: str) -> bool:
        return self.count == 1 or _owner(cluster_id, self.count) == self.index

    @property
    def owns_management(self) -> bool:
        return self.index == 0

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


@functools.lru_cache(_IDS_REMEMBERED)
def _owner(cluster_id: str, shards: int) -> int:
    """Rendezvous hashing: a new shard takes an even share, and no other cluster moves."""
    return max(range(shards), key=lambda index: hashlib.sha256(f"{index}/{cluster_id}".encode()).digest())
